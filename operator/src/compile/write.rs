//! What the compiler wants changed in the cluster, beside statuses.

use toolberth_table::json::Compact;

use crate::resource::{Key, Origin};

#[derive(Clone, PartialEq)]
pub struct Write {
    pub key: Key,
    pub change: Change,
}

/// Each `uid` is that of the object as it was seen, so that no other of its name is changed.
#[derive(Clone, PartialEq)]
pub enum Change {
    Create { spec: Compact, origin: Origin },
    Replace { uid: String, spec: Compact, origin: Origin },
    Delete { uid: String },
}
