//! Who holds each of a tenant's contested names, kept on the tenant so that it outlasts a restore.
//!
//! Tools remember this in their statuses, which a restore drops. And they come back one at a time, so a rival or an older
//! version would serve until the holder was back. The tenant is the place for it, since nothing serves without the tenant,
//! and no tool's author can write to it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolberth_crds::Reason;

use super::claimant::{Claimant, Ruling};
use super::write::{GIVE_UP, StoredRecord, Write};
use crate::report::Finding;
use crate::resource::{Key, RECORD_ANNOTATION};

/// The most that a tenant's ledger may take in its annotation.
/// An object's annotations may have 256 KiB, and `kubectl apply` keeps a copy of the spec there.
const MAX_BYTES: usize = 160 << 10;

/// A tenant's record of who owns each tool name that several tools claim. An annotation keeps it through a restore.
pub struct Ledger {
    stored: StoredRecord,
    /// By family. Only one that several tools claim has an entry.
    names: BTreeMap<String, NameOwner>,
    has_changed: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    uid: String,
    names: BTreeMap<String, NameOwner>,
}

/// The namespace that owns a contested tool name, and its tools that serve under that name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct NameOwner {
    pub namespace: String,
    /// The resources that have callers, or had them until they turned faulty.
    pub tools: BTreeSet<String>,
    /// The tenant has been restored, and these have not all been seen since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaited: bool,
}

impl Ledger {
    pub fn new(uid: String) -> Self {
        Self { stored: StoredRecord { uid, text: None }, names: BTreeMap::new(), has_changed: true }
    }

    /// The UID of the `AgentTenant` to which the ledger belongs.
    pub fn uid(&self) -> &str {
        &self.stored.uid
    }

    /// Takes in the ledger's annotation as the tenant now stores it, and returns the families that must be compiled
    /// again.
    /// Memory is newer than what the operator itself wrote, so such an annotation counts only at first sight.
    pub fn observe(&mut self, stored: StoredRecord, is_first_sight: bool) -> Vec<String> {
        if self.stored == stored {
            return Vec::new();
        }
        let record = stored.text.as_deref().and_then(|text| serde_json::from_str::<Record>(text).ok());
        self.stored = stored;
        self.has_changed = true;
        match record {
            Some(Record { uid, names }) if is_first_sight || uid != self.stored.uid => {
                let families = names.keys().cloned().collect();
                let is_restored = uid != self.stored.uid;
                let awaiting = |holder: NameOwner| NameOwner { awaited: holder.awaited || is_restored, ..holder };
                self.names.extend(names.into_iter().map(|(family, holder)| (family, awaiting(holder))));
                families
            }
            None if self.stored.gives_up() => {
                self.names.extract_if(.., |_, holder| holder.awaited).map(|(family, _)| family).collect()
            }
            Some(_) | None => Vec::new(),
        }
    }

    /// The recorded owner of a family's tool name, if several tools claim that name.
    pub fn holder(&self, family: &str) -> Option<&NameOwner> {
        self.names.get(family)
    }

    /// Records who owns a family's tool name after a compile. Only a contested name is kept, or one whose owner is
    /// awaited after a restore.
    pub fn update(&mut self, family: &str, tenure: Tenure) {
        let before = self.names.get(family);
        let holder = match tenure {
            Tenure::Vacant if before.is_some_and(|holder| holder.awaited) => return,
            Tenure::Vacant | Tenure::Uncontested => None,
            Tenure::Contested(holder) => Some(holder),
        };
        if before != holder.as_ref() {
            self.has_changed = true;
            match holder {
                Some(holder) => self.names.insert(family.to_owned(), holder),
                None => self.names.remove(family),
            };
        }
    }

    /// Returns the write, if one is needed, that stores the ledger in the tenant's annotation.
    /// `None` if nothing has changed since the last call.
    pub fn take_writes(&mut self, tenant: &Key) -> Option<Vec<Write>> {
        std::mem::take(&mut self.has_changed).then_some(())?;
        let mut bytes = 0;
        let fits = |(family, holder): &(&String, &NameOwner)| {
            bytes += family.len() + json!(holder).to_string().len() + 4;
            bytes <= MAX_BYTES
        };
        let names: BTreeMap<_, _> =
            self.names.iter().take_while(fits).map(|(family, holder)| (family.clone(), holder.clone())).collect();
        if names.len() < self.names.len() {
            tracing::warn!(%tenant, "too many contested names to record; a restore may give the rest to other tools");
        }
        let text = (!names.is_empty()).then(|| json!(Record { uid: self.stored.uid.clone(), names }).to_string());
        Some(self.stored.write_if_other(tenant, text).into_iter().collect())
    }
}

/// The ownership of a tool name in one tenant: whether any tool holds the name, and whether others claim it too.
pub enum Tenure {
    /// No tool was given the name.
    Vacant,
    Uncontested,
    Contested(NameOwner),
}

impl Tenure {
    /// Works out from one tenant's rulings on a family whether its name is vacant, uncontested or contested.
    pub fn of(rulings: &[Ruling]) -> Self {
        let owners: Vec<&String> = rulings.iter().filter_map(|ruling| ruling.owner.as_ref()).collect();
        let holding = rulings.iter().filter(|ruling| ruling.has_callers && ruling.has_served);
        let tools = holding.map(|ruling| ruling.key.name.clone());
        match owners[..] {
            [] => Self::Vacant,
            [_] => Self::Uncontested,
            [owner, ..] => {
                Self::Contested(NameOwner { namespace: owner.clone(), tools: tools.collect(), awaited: false })
            }
        }
    }
}

impl NameOwner {
    /// Whether this tool is one of those recorded as serving under the contested name.
    pub fn includes(&self, tool: &Key) -> bool {
        self.namespace == tool.namespace && self.tools.contains(&tool.name)
    }

    /// Why no tool may serve under the name yet, if some of those that held it are still missing.
    pub fn still_missing(&self, tenant: &str, admitted: &[&Claimant]) -> Option<Finding> {
        let present: BTreeSet<&String> =
            admitted.iter().filter(|own| own.key.namespace == self.namespace).map(|own| &own.key.name).collect();
        let missing = match self.tools.iter().find(|tool| !present.contains(tool)) {
            _ if !self.awaited => return None,
            Some(tool) => format!("AgentTool {}/{tool}", self.namespace),
            None if present.is_empty() => format!("a tool in namespace {}", self.namespace),
            None => return None,
        };
        let advice = format!(
            "Tenant {tenant} was restored, and {missing}, which owned this name, is not back. Restore it. Or let rivals \
             and older versions serve under every name that waits: kubectl annotate --overwrite agenttenant {tenant} \
             {RECORD_ANNOTATION}={GIVE_UP}"
        );
        Some(Finding::new(Reason::AwaitingRestore, advice))
    }
}
