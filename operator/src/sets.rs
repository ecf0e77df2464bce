//! Tools derived from what a service publishes.
//!
//! ```text
//! follow ─► openapi, mcp, grpc ─► Offer ─► derive ─► AgentTools, which are then compiled like any other
//! ```
//!
//! Each derived tool keeps its [`Definition`] in an annotation. That is what pins it, and what a set's policy is applied
//! to while its service is away.

mod arguments;
mod derive;
mod follow;
mod hold;
mod mcp;
mod outline;
mod overrides;
mod own_token;
mod placement;
mod source;
mod template;
#[cfg(test)]
mod tests;

use toolberth_crds::AgentToolSetSpec;

pub use derive::{Derivation, Derived, derive};
pub use follow::{Followers, Offered};
pub use source::{SourceEndpoint, SourceLocation, SourceSettings};
pub use template::whole_output;

use crate::offer::{Room, Selection};
use crate::source::grpc;
use crate::source::openapi;
use crate::spec::{set, tool};

/// Derives the tools that a set would have for an OpenAPI document or a gRPC descriptor set, with no memory of earlier
/// tools.
pub fn import(set: &str, spec: &AgentToolSetSpec, document: &[u8]) -> Result<Derivation, String> {
    let offer = match &spec.openapi {
        Some(source) => openapi::offer(document, source, &Selection::of(spec), Room::OF_AN_IMPORT)?,
        None => grpc::offer(document, &Selection::of(spec), Room::OF_AN_IMPORT)?,
    };
    Ok(derive(set, spec, Some(&offer), &[]))
}

/// Fuzzing entry point: asserts that any bytes, read as an OpenAPI document, are refused or give valid tools.
#[doc(hidden)]
pub fn check_any_document(document: &[u8]) {
    assert_imported_tools_are_valid(document, "openapi", &serde_json::json!({"path": "/"}));
}

/// Fuzzing entry point: asserts that any bytes, read as a gRPC descriptor set, are refused or give valid tools.
#[doc(hidden)]
pub fn check_any_descriptors(descriptors: &[u8]) {
    assert_imported_tools_are_valid(descriptors, "grpc", &serde_json::json!({}));
}

fn assert_imported_tools_are_valid(document: &[u8], protocol: &str, source: &serde_json::Value) {
    let spec = serde_json::json!({"tenants": ["t"], "service": {"name": "s", "port": 80}, protocol: source, "include": [{"operations": ["*"]}]});
    let Ok(derived) = import("s", &set::check(spec).expect("a valid set"), document) else { return };
    for (name, tool) in derived.tools {
        let key = crate::resource::Key::new(crate::resource::Kind::AgentTool, "n", &name);
        assert_eq!(tool::check(&key, tool.spec.value(), true).draft.err(), None);
    }
}
