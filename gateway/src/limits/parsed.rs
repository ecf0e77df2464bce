//! The memory that request bodies take once they are parsed, which can be a hundred times that of their text.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::allowance::Permit;
use crate::runtime::{Busy, MAX_WAIT};

const GATEWAY_BYTES: u32 = 128 << 20;
const TENANT_BYTES: u32 = GATEWAY_BYTES / 2;
const FREE_BYTES: usize = 32 << 10;
const MAX_WAITING: usize = 1024;

/// What `serde_json` allocates: a whole node of a B-tree for an object, room for four items for an array, and for each
/// further item or field its own size, twice over since they grow by doubling.
const OBJECT_BYTES: usize = 640;
const ARRAY_BYTES: usize = 128;
const MEMBER_BYTES: usize = 64;

/// How much memory this JSON takes when parsed, at the most. It allocates nothing, and takes any bytes.
pub fn parsed_size(json: &[u8]) -> usize {
    let (mut size, mut rest) = (json.len(), json);
    while let Some((byte, after)) = rest.split_first() {
        rest = after;
        match (byte, after.first()) {
            (b'"', _) => rest = after_string(after),
            (b'{', Some(b'}')) | (b'[', Some(b']')) => {}
            (b'{', _) => size += OBJECT_BYTES,
            (b'[', _) => size += ARRAY_BYTES,
            (b',' | b':', _) => size += MEMBER_BYTES,
            _ => {}
        }
    }
    size
}

fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', text) {
        if text[at] == b'"' {
            return &text[at + 1..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// The room for the parsed bodies of all tenants.
pub struct GatewayRoom(Arc<Semaphore>);

/// One tenant's part of that room. Unlike other capacity it is waited for, since most bodies need it only for a moment.
pub struct TenantRoom {
    own: Arc<Semaphore>,
    gateway: Arc<Semaphore>,
    waiting: Semaphore,
}

/// What one request's body is charged. It goes back with the last clone, so it can follow a call that outlives its client.
#[derive(Clone, Default)]
pub struct BodyCharge {
    _text: Option<Arc<Permit>>,
    parsed: Option<Arc<[OwnedSemaphorePermit; 2]>>,
}

impl GatewayRoom {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(GATEWAY_BYTES as usize)))
    }

    pub fn for_tenant(&self) -> TenantRoom {
        let own = Arc::new(Semaphore::new(TENANT_BYTES as usize));
        TenantRoom { own, gateway: self.0.clone(), waiting: Semaphore::new(MAX_WAITING) }
    }
}

impl TenantRoom {
    /// A body that needs more than the tenant's part takes all of it, and so is the tenant's only one.
    pub async fn take(&self, bytes: usize, text: Option<Permit>) -> Result<BodyCharge, Busy> {
        let _waiting = self.waiting.try_acquire().map_err(|_| Busy)?;
        let bytes = u32::try_from(bytes).unwrap_or(u32::MAX).min(TENANT_BYTES);
        let both = async {
            let own = self.own.clone().acquire_many_owned(bytes).await.ok()?;
            Some([own, self.gateway.clone().acquire_many_owned(bytes).await.ok()?])
        };
        let permits = timeout(MAX_WAIT, both).await.ok().flatten().ok_or(Busy)?;
        Ok(BodyCharge { _text: text.map(Arc::new), parsed: Some(Arc::new(permits)) })
    }
}

impl BodyCharge {
    /// `None` if a body of this parsed size needs room.
    pub fn if_small(bytes: usize, text: &mut Option<Permit>) -> Option<Self> {
        (bytes <= FREE_BYTES).then(|| Self { _text: text.take().map(Arc::new), parsed: None })
    }

    /// For a call that keeps its arguments only as the text of its backend's request.
    pub fn release_parsed(&mut self) {
        self.parsed = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_structure_outside_strings_counts_beside_the_text() {
        let beyond_text = |json: &str| parsed_size(json.as_bytes()) - json.len();
        assert_eq!(beyond_text(r#""{[,:\"{\\""#), 0);
        assert_eq!(beyond_text(r#"["\\",{},[]]"#), ARRAY_BYTES + 2 * MEMBER_BYTES);
        assert_eq!(beyond_text(r#"{"a":{"b":1}}"#), 2 * (OBJECT_BYTES + MEMBER_BYTES));
        assert_eq!(beyond_text(r#"["unfinished\"#), ARRAY_BYTES);
    }
}
