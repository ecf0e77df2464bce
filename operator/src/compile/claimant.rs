//! A tool as one tenant sees it, and that tenant's ruling on it.

use toolberth_crds::TenantVerdict;
use toolberth_table::{Tool, VersionStatus};

use crate::report::Finding;
use crate::resource::Key;
use crate::spec::tool::NameClaim;

/// A tool that claims a name in one tenant, with what is needed to choose between it and its rivals.
pub struct Claimant<'a> {
    pub key: &'a Key,
    pub claim: &'a NameClaim,
    pub is_enabled: bool,
    pub tool: Option<&'a Tool>,
    /// What keeps it from serving here, whatever its rivals.
    pub fault: Option<Finding>,
    pub recorded_owner: Option<&'a str>,
    pub has_served: bool,
    /// Whether a set has made it.
    pub is_derived: bool,
}

/// The decision on whether one tool serves in one tenant, and to which callers.
pub struct Ruling<'a> {
    pub key: &'a Key,
    pub finding: Finding,
    pub owner: Option<String>,
    pub has_served: bool,
    /// Whether some callers get this version, or would if it were not faulty.
    pub has_callers: bool,
    pub standing: Option<VersionStatus>,
    pub warning: Option<String>,
}

impl<'a> Ruling<'a> {
    /// Starts a ruling on a tool, with this finding and as yet no callers and no owner of the name.
    pub fn on(claimant: &Claimant<'a>, finding: Finding) -> Self {
        Self {
            key: claimant.key,
            finding,
            owner: None,
            has_served: claimant.has_served && claimant.is_enabled,
            has_callers: false,
            standing: None,
            warning: None,
        }
    }

    /// Converts the ruling into the entry for this tenant in the tool's `status.tenants`.
    pub fn verdict(&self, tenant: &str) -> TenantVerdict {
        TenantVerdict {
            name: tenant.to_owned(),
            reason: self.finding.reason.to_string(),
            message: self.finding.message.clone(),
            owner: self.owner.clone(),
            has_served: self.has_served,
        }
    }
}
