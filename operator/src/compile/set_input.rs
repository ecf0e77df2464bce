//! Compiles a set: where its operations come from, which tools it should own, and how those are doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use toolberth_crds::{AgentToolSetSpec, Reason, Risk, TenantVerdict};
use toolberth_table::names::family_of;

use super::inputs::Inputs;
use super::refusal::NO_EFFECT_WARNING_PREFIX;
use super::set_record::SetRecord;
use super::set_source::discovery;
use super::stamp::stamp;
use super::write::{Write, WriteOperation};
use crate::offer::{Definition, Offer};
use crate::report::{Finding, Report, Status};
use crate::resource::{Incarnation, Key, Kind, Provenance};
use crate::sets::{self, Derivation, Derived, SourceLocation, SourceSettings};
use crate::spec::set;

/// How many faults of its tools a set's status lists.
const MAX_LISTED_FAULTS: usize = 10;

/// An `AgentToolSet` as the compiler holds it: its spec, what its source offers, and the tools derived from that.
pub struct SetInput {
    pub identity: Incarnation,
    spec: Result<AgentToolSetSpec, Finding>,
    pub discovery: Option<Arc<SourceSettings>>,
    /// `None` until the source has been asked.
    offer: Option<Result<Arc<Offer>, Finding>>,
    derived: Option<Derivation>,
    /// What the set had published before this process started, where no derived tools remember that.
    pub restored: Vec<Definition>,
    /// The origin that each derived tool should have, and its [`stamp`].
    stamps: BTreeMap<String, (Provenance, String)>,
    is_stale: bool,
    /// Why the API server refuses to write one of its tools.
    pub refusal: Option<String>,
    pub record: SetRecord,
    /// Why it was derived from only those of its tools that a restore had brought back by then.
    awaited_restore: Option<Finding>,
    /// What keeps its source from being found.
    unresolved: Option<Finding>,
}

impl SetInput {
    pub fn new(identity: Incarnation, spec: Value, previous: Option<Self>) -> Self {
        let (discovery, offer, derived, restored, record, awaited_restore) = previous
            .map(|old| (old.discovery, old.offer, old.derived, old.restored, old.record, old.awaited_restore))
            .unwrap_or_default();
        Self {
            identity,
            spec: set::check(spec),
            discovery,
            offer,
            derived,
            restored,
            stamps: BTreeMap::new(),
            is_stale: true,
            refusal: None,
            record,
            awaited_restore,
            unresolved: None,
        }
    }

    /// The definitions of the tools that the set has derived. `None` until the set has been valid once.
    pub fn definitions(&self) -> Option<Vec<&Definition>> {
        Some(self.derived.as_ref()?.tools.values().map(|tool| &tool.definition).collect())
    }

    /// The full output schema, as the source gives it, of the derived tool with this resource name.
    pub fn whole_output(&self, resource: &str) -> Option<Value> {
        sets::whole_output(self.spec.as_ref().ok()?, &self.derived.as_ref()?.tools.get(resource)?.definition)
    }

    /// Whether the set's source is a destination outside the cluster, rather than a Service.
    pub fn has_destination(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.destination.is_some())
    }

    /// Stores the operations that the set's source offers, or the error in fetching them, so that its tools are derived
    /// again.
    pub fn offered(&mut self, offer: Result<Arc<Offer>, Finding>) {
        self.offer = Some(offer);
        self.is_stale = true;
    }

    /// Finds the set's source, and derives its tools again if anything that they depend on has changed.
    pub fn refresh(&mut self, inputs: &Inputs, key: &Key) {
        let resolved = self.spec.as_ref().ok().map(|spec| discovery(inputs, key, spec));
        self.unresolved = resolved.clone().and_then(Result::err);
        let discovery = resolved.and_then(Result::ok);
        if discovery.as_ref() != self.discovery.as_deref() {
            let in_files = discovery.as_ref().and_then(|found| {
                if let SourceLocation::InFiles(bytes) = &found.place { Some(found.read(bytes)) } else { None }
            });
            self.discovery = discovery.map(Arc::new);
            self.offer = in_files;
            self.is_stale = true;
        }
        let origins: Vec<_> = inputs.owned_by(key).filter_map(|(_, tool)| Some(&tool.origin.as_ref()?.0)).collect();
        // While a restored set waits for its tools, its policy still reaches those that are back, as when its source is
        // unreachable.
        let awaited = self.record.still_missing(key, origins.len());
        if std::mem::replace(&mut self.awaited_restore, awaited).is_some() || self.awaited_restore.is_some() {
            self.derived = None;
            self.is_stale = true;
        }
        if std::mem::take(&mut self.is_stale) {
            self.derive(key, origins.into_iter());
        }
    }

    /// The tools that the set should have, by resource name. An invalid set wants none: it fails closed, like a faulty tool.
    fn wanted(&self) -> Option<&BTreeMap<String, Derived>> {
        self.derived.as_ref().filter(|_| self.spec.is_ok()).map(|derived| &derived.tools)
    }

    /// Those of the set's tools that it is about to disable or delete. They stop serving at once, since the API server
    /// takes many seconds over a large set. No other change goes ahead of its write, which a cluster's policies may refuse.
    pub fn withdrawn(&self, inputs: &Inputs, key: &Key) -> BTreeSet<Key> {
        let owned: BTreeMap<&str, _> = inputs.owned_by(key).map(|tool| (tool.0.name.as_str(), tool)).collect();
        // A tool that is to be deleted may be handing its name to one that is yet to be made, and serves until then.
        let published = self.derived.iter().filter(|_| self.spec.is_ok()).flat_map(|derived| &derived.status.published);
        let to_be_made = published.filter(|tool| !owned.contains_key(tool.resource.as_str()));
        let awaited_names: BTreeSet<String> = to_be_made.map(|tool| family_of(&tool.name)).collect();
        let withdrawn =
            owned.values().filter(|(tool, input)| match self.wanted().and_then(|all| all.get(&tool.name)) {
                Some(wanted) => !wanted.is_enabled,
                None => !awaited_names.contains(&input.family(tool)),
            });
        withdrawn.map(|(tool, _)| (*tool).clone()).collect()
    }

    /// Returns the set's report, and the writes that create, replace or delete its `AgentTool`s.
    /// The report is left out until the source has been asked, so that a restart changes no status.
    pub fn compile(&self, inputs: &Inputs, key: &Key) -> (Option<Report>, Vec<Write>) {
        let owned: BTreeMap<&str, &String> =
            inputs.owned_by(key).filter_map(|(tool, input)| Some((&*tool.name, &input.origin.as_ref()?.1))).collect();
        let tool_key = |name: &str| Key::new(Kind::AgentTool, &key.namespace, name);
        let mut writes = Vec::new();
        let mut faults = Vec::new();
        let (mut serving, mut partly_serving) = (0, 0);
        let wanted = self.wanted();
        for (name, tool) in wanted.into_iter().flatten() {
            let (origin, wanted_stamp) = &self.stamps[name];
            match (inputs.tools.get(&tool_key(name)), owned.get(name.as_str())) {
                (Some(input), Some(stamp)) if *stamp == wanted_stamp => match &input.fault {
                    Some(fault) => {
                        faults.push(Finding::new(fault.reason, format!("AgentTool {name}: {}", fault.message)));
                        let serves_in = |verdict: &TenantVerdict| verdict.reason == Reason::Serving.to_string();
                        partly_serving += usize::from(input.record.tenants.iter().any(serves_in));
                    }
                    None => serving += usize::from(tool.is_enabled),
                },
                (Some(_), None) => faults.push(Finding::new(
                    Reason::NameConflict,
                    format!("AgentTool {name} is not this set's; delete it."),
                )),
                (present, _) => {
                    let spec = tool.spec.clone();
                    let origin = origin.clone();
                    let change = match present {
                        Some(input) => WriteOperation::Replace { uid: input.identity.uid.clone(), spec, origin },
                        None => WriteOperation::Create { spec, origin },
                    };
                    writes.push(Write { key: tool_key(name), change });
                }
            }
        }
        writes.extend(
            owned
                .keys()
                .filter(|name| wanted.is_none_or(|wanted| !wanted.contains_key(**name)))
                .map(|name| deletion(inputs, tool_key(name))),
        );
        if self.discovery.is_some() && self.offer.is_none() {
            return (None, writes);
        }
        let unresolved = self.unresolved.clone().or_else(|| self.offer.clone()?.err());
        let unresolved = self.spec.is_ok().then(|| unresolved.into_iter().collect());
        let mut report = self.report(key, unresolved, faults, writes.is_empty().then_some(serving));
        if report.standing.is_none() && partly_serving > 0 {
            let words = format!("Tools that are served in only some of its tenants: {partly_serving}.");
            report.standing = Some(Finding::new(Reason::Serving, words));
        }
        if let Status::Set(details) = &mut report.details {
            details.warnings.extend(self.idle_safeguards(inputs, key));
            details.warnings.extend(super::read_arguments::warnings_of_set(inputs, key));
        }
        if let Some(awaited) = self.awaited_restore.clone() {
            report.refusals.insert(0, awaited);
        }
        if writes.is_empty() {
            writes.extend(self.record.write(key, owned.len()));
        }
        (Some(report), writes)
    }

    /// Derives the set's tools from its spec, its source's operations and its pinned definitions.
    /// `owned` are the origins of the tools that exist, which hold the pins until the set has been derived once.
    fn derive<'a>(&mut self, key: &Key, owned: impl Iterator<Item = &'a Provenance>) {
        let Ok(spec) = &self.spec else { return };
        let pinned: Vec<Definition> = if let Some(before) = self.derived.take() {
            before.tools.into_values().map(|tool| tool.definition).collect()
        } else {
            let annotated = owned.filter_map(|origin| serde_json::from_str(&origin.definition).ok());
            annotated.chain(std::mem::take(&mut self.restored)).collect()
        };
        let offer =
            self.offer.as_ref().and_then(|offer| offer.as_deref().ok()).filter(|_| self.awaited_restore.is_none());
        let derived = sets::derive(&key.name, spec, offer, &pinned);
        self.stamps.clear();
        for (name, tool) in &derived.tools {
            let origin = self.origin(key, &tool.definition);
            let stamp = stamp(&tool.spec.value(), &origin);
            self.stamps.insert(name.clone(), (origin, stamp));
        }
        self.derived = Some(derived);
    }

    /// Collects the warnings of the set's tools about protective settings that have no effect. If the template has an
    /// `approverScope` and some tools write, Read tools are left out.
    fn idle_safeguards(&self, inputs: &Inputs, key: &Key) -> BTreeSet<String> {
        let names = self.derived.iter().flat_map(|derived| derived.tools.keys());
        let tools = names.filter_map(|name| inputs.tools.get(&Key::new(Kind::AgentTool, &key.namespace, name)));
        let (reads, writes): (Vec<_>, Vec<_>) = tools.partition(|tool| tool.checked.risk == Some(Risk::Read));
        let has_scope =
            self.spec.as_ref().is_ok_and(|spec| spec.template.iter().any(|all| all.approver_scope.is_some()));
        let judged = writes.iter().chain(reads.iter().filter(|_| writes.is_empty() || !has_scope));
        judged
            .flat_map(|tool| &tool.record.warnings)
            .filter(|warning| warning.starts_with(NO_EFFECT_WARNING_PREFIX))
            .cloned()
            .collect()
    }

    /// The provenance of a tool that this set derives: the set's name and UID, and the tool's definition as JSON.
    fn origin(&self, key: &Key, definition: &Definition) -> Provenance {
        Provenance {
            set: key.name.clone(),
            set_uid: self.identity.uid.clone(),
            definition: json!(definition).to_string().into(),
        }
    }

    /// Builds the set's report from its own faults and its tools'. `serving` is the number of tools that are ready, or
    /// `None` while tools are still being written.
    fn report(
        &self,
        key: &Key,
        unresolved: Option<Vec<Finding>>,
        faults: Vec<Finding>,
        serving: Option<usize>,
    ) -> Report {
        let mut details = self.derived.as_ref().map(Derivation::bounded_status).unwrap_or_default();
        let mut refusals: Vec<Finding> = self.spec.as_ref().err().into_iter().cloned().collect();
        let refusal = self.refusal.as_ref().filter(|_| serving.is_none());
        refusals.extend(refusal.map(|words| Finding::new(Reason::WriteRefused, words)));
        let is_disabled =
            self.spec.iter().flat_map(|spec| &spec.template).any(|template| template.enabled == Some(false));
        let standing = match serving {
            None => Some(Finding::new(Reason::Pending, "Writing its tools.")),
            Some(0) if is_disabled && faults.is_empty() => {
                Some(Finding::new(Reason::Disabled, "Its template disables its tools."))
            }
            Some(0) => None,
            Some(count) => Some(Finding::new(Reason::Serving, format!("Tools that are ready: {count}."))),
        };
        if standing.is_some() {
            details.warnings.extend(
                faults.iter().take(MAX_LISTED_FAULTS).map(|fault| format!("{}: {}", fault.reason, fault.message)),
            );
        } else if !faults.is_empty() {
            refusals.extend(faults.into_iter().take(MAX_LISTED_FAULTS));
        } else if unresolved.as_ref().is_some_and(Vec::is_empty) {
            refusals.push(Finding::new(Reason::NoTools, "No operation is published; check spec.include, and see the status for what was skipped, held or not matched. An OpenAPI document can also mark operations with x-agent-tool."));
        }
        Report {
            key: key.clone(),
            identity: self.identity.clone(),
            refusals,
            unresolved,
            standing,
            details: Status::Set(details),
        }
    }
}

/// Makes the write that deletes a derived `AgentTool`, provided that its UID is unchanged.
pub fn deletion(inputs: &Inputs, tool: Key) -> Write {
    Write { change: WriteOperation::Delete { uid: inputs.tools[&tool].identity.uid.clone() }, key: tool }
}
