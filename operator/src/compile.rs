//! Resources in; table changes and reports out.
//!
//! A tenant is compiled alone. A tool is compiled with its *family*, the tools that could claim the same name, since
//! nothing else can affect it. Both steps are pure functions of [`Inputs`]; the [`Compiler`] only remembers which of
//! them a change has touched, so work is proportional to what changed.

mod approval;
mod backend;
mod consent;
mod family;
pub(crate) mod headers;
mod inputs;
mod installation;
mod issuers;
pub(crate) mod names;
pub(crate) mod operation;
pub(crate) mod output;
mod ownership;
mod pins;
mod policy;
mod service;
pub mod set;
pub(crate) mod spec;
mod tenant;
#[cfg(test)]
mod tests;
pub(crate) mod tool;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use toolberth_crds::Reason;
use toolberth_table::{Changes, Table, Tool};

pub use inputs::ClusterIssuer;
pub use installation::{AllowedBackends, Installation, StandIn};

use crate::compatibility::{self, Verdict};
use crate::report::{Finding, Report, Status, printable};
use crate::resource::{Content, Identity, Key, Kind, Origin, Resource};
use crate::sets::{Discovery, Offered};
use backend::References;
use inputs::{Inputs, TenantInput, ToolInput};
use set::SetInput;

#[derive(Default)]
pub struct Compiled {
    pub changes: Changes,
    /// One for each resource that was compiled again, whether or not its outcome changed.
    pub reports: Vec<Report>,
    /// For each set that was compiled, all that its tools still lack.
    pub writes: Vec<(Key, Vec<set::Write>)>,
    /// The sets whose source has changed.
    pub discoveries: Vec<(Key, Option<Arc<Discovery>>)>,
    /// Edits that took effect, but that their owners should hear about.
    pub alarms: Vec<(Key, Finding)>,
}

pub struct Compiler {
    inputs: Inputs,
    table: Table,
    families: BTreeMap<String, Vec<Key>>,
    stale_tenants: BTreeSet<String>,
    stale_families: BTreeSet<String>,
    removed_tools: BTreeSet<Key>,
    sets: BTreeMap<Key, SetInput>,
    stale_sets: BTreeSet<Key>,
    alarms: Vec<(Key, Finding)>,
    /// When a family's status changes with no change of any resource.
    sunsets: BTreeSet<(Timestamp, String)>,
}

impl Compiler {
    pub fn new(installation: Installation) -> Self {
        Self {
            inputs: Inputs::new(installation),
            table: Table::default(),
            families: BTreeMap::new(),
            stale_tenants: BTreeSet::new(),
            stale_families: BTreeSet::new(),
            removed_tools: BTreeSet::new(),
            sets: BTreeMap::new(),
            stale_sets: BTreeSet::new(),
            alarms: Vec::new(),
            sunsets: BTreeSet::new(),
        }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn set(&mut self, Resource { key, identity, content }: Resource) {
        let changed = match content {
            Content::Ours { spec, status, origin } if key.kind == Kind::AgentTool => {
                return self.set_tool(key, identity, spec.value(), &status.value(), origin);
            }
            Content::Ours { spec, .. } if key.kind == Kind::AgentToolSet => {
                let previous = self.sets.remove(&key).filter(|previous| previous.identity.uid == identity.uid);
                self.sets.insert(key.clone(), SetInput::new(identity, spec.value(), previous));
                self.stale_sets.insert(key);
                return;
            }
            Content::Endpoints(service) => return self.set_slice(&key, service),
            Content::ConfigMap(data) => replace(&mut self.inputs.config_maps, key.clone(), data),
            Content::Ours { spec, .. } => {
                self.stale_tenants.insert(key.name.clone());
                self.inputs
                    .tenants
                    .insert(key.name.clone(), TenantInput { identity, spec: tenant::check(&key.name, spec.value()) });
                true
            }
            Content::Namespace(labels) => replace(&mut self.inputs.namespaces, key.name.clone(), labels),
            Content::Service(service) => replace(&mut self.inputs.services, key.clone(), service),
            Content::Secret(secret) => replace(&mut self.inputs.secrets, key.clone(), secret),
        };
        if changed {
            self.touch_dependents(&key);
        }
    }

    pub fn offer(&mut self, Offered { set, discovery, offer }: Offered) {
        if let Some(input) = self.sets.get_mut(&set).filter(|input| input.discovery.as_ref() == Some(&discovery)) {
            input.offered(offer);
            self.stale_sets.insert(set);
        }
    }

    /// The tools that a set owns.
    pub fn owned_by(&self, set: &Key) -> Vec<Key> {
        let owned = self
            .inputs
            .tools_in(&set.namespace)
            .filter(|(_, tool)| tool.origin.as_ref().is_some_and(|(origin, _)| origin.set == set.name));
        owned.map(|(key, _)| key.clone()).collect()
    }

    pub fn set_cluster_issuer(&mut self, issuer: Option<ClusterIssuer>) {
        self.inputs.cluster_issuer = issuer;
        self.stale_tenants.extend(self.inputs.tenants.keys().cloned());
    }

    pub fn remove(&mut self, key: &Key) {
        let existed = match key.kind {
            Kind::AgentTool => {
                self.take_tool(key);
                self.removed_tools.insert(key.clone());
                return;
            }
            Kind::AgentTenant => {
                self.stale_tenants.insert(key.name.clone());
                self.inputs.tenants.remove(&key.name).is_some()
            }
            Kind::AgentToolSet => {
                self.sets.remove(key);
                self.stale_sets.insert(key.clone());
                return;
            }
            Kind::EndpointSlice => return self.set_slice(key, None),
            Kind::ConfigMap => self.inputs.config_maps.remove(key).is_some(),
            Kind::Namespace => self.inputs.namespaces.remove(&key.name).is_some(),
            Kind::Service => self.inputs.services.remove(key).is_some(),
            Kind::Secret => self.inputs.secrets.remove(key).is_some(),
        };
        if existed {
            self.touch_dependents(key);
        }
    }

    pub fn next_sunset(&self) -> Option<Timestamp> {
        self.sunsets.first().map(|(time, _)| *time)
    }

    /// Each valid and enabled tool, whether or not it serves.
    pub fn contracts(&self) -> impl Iterator<Item = (&Key, &semver::Version, &Tool)> {
        self.inputs.tools.iter().filter_map(|(key, input)| {
            Some((key, &input.checked.claim.as_ref().filter(|claim| claim.enabled)?.version, input.tool()?))
        })
    }

    pub fn compile(&mut self, now: Timestamp) -> Compiled {
        let mut compiled = Compiled { alarms: std::mem::take(&mut self.alarms), ..Compiled::default() };
        self.inputs.now = now;
        self.stale_families.extend(self.sunsets.extract_if(.., |(time, _)| *time <= now).map(|(_, family)| family));
        let is_pinning = |spec: &toolberth_crds::AgentTenantSpec| {
            spec.pins.keys().any(|name| self.stale_families.contains(&names::family_of(name)))
        };
        let mut reported: BTreeSet<String> = self
            .inputs
            .tenants
            .keys()
            .filter(|name| self.inputs.tenant_spec(name).is_some_and(is_pinning))
            .cloned()
            .collect();

        for name in std::mem::take(&mut self.stale_tenants) {
            let tenant = tenant::compile(&self.inputs, &name).and_then(|(_, tenant)| tenant).map(Arc::new);
            reported.insert(name.clone());
            if tenant.is_some() != self.table.tenants.contains_key(&name) {
                self.touch_dependents(&Key::new(Kind::AgentTenant, "", &name));
            }
            compiled.changes.tenants.push((name, tenant));
        }
        compiled.changes = self.table.apply(compiled.changes);

        let mut tools: Vec<_> =
            std::mem::take(&mut self.removed_tools).iter().map(|key| (key.tool_id(), None)).collect();
        for family in std::mem::take(&mut self.stale_families) {
            let Some(members) = self.families.get(&family) else { continue };
            for (report, tool) in family::compile(&self.inputs, &self.table.tenants, &family, members) {
                if let (Some(input), Status::Tool(record)) = (self.inputs.tools.get_mut(&report.key), &report.details) {
                    (input.record, input.fault) = (record.clone(), report.faults().next().cloned());
                    self.stale_sets.extend(input.set(&report.key));
                }
                tools.push((report.key.tool_id(), tool.map(Arc::new)));
                compiled.reports.push(report);
            }
        }
        compiled.changes.tools = self.table.apply(Changes { tenants: Vec::new(), tools }).tools;
        self.compile_sets(&mut compiled);
        let tenants: Vec<Report> = reported.iter().filter_map(|name| self.tenant_report(name)).collect();
        compiled.reports.splice(..0, tenants);
        compiled
    }

    /// Only once the tools are compiled is it known which pins match one.
    fn tenant_report(&self, tenant: &str) -> Option<Report> {
        let (mut report, _) = tenant::compile(&self.inputs, tenant)?;
        let is_inside = |key: &Key| {
            let reasons = [Reason::Serving, Reason::Canary].map(|reason| reason.to_string());
            self.inputs.tools[key]
                .record
                .tenants
                .iter()
                .any(|verdict| verdict.name == tenant && reasons.contains(&verdict.reason))
        };
        let pins = self.inputs.tenant_spec(tenant).into_iter().flat_map(|spec| &spec.pins);
        let idle = pins.filter(|(name, _)| {
            !self.families.get(&names::family_of(name)).is_some_and(|members| members.iter().any(is_inside))
        });
        if let Status::Tenant(details) = &mut report.details {
            details.warnings.extend(idle.map(|(name, range)| {
                printable(&format!(
                    "The pin of {name:.100} to {range} matches no version that serves, so that tool is unavailable."
                ))
            }));
        }
        Some(report)
    }

    fn compile_sets(&mut self, compiled: &mut Compiled) {
        for key in std::mem::take(&mut self.stale_sets) {
            let Some(input) = self.sets.get_mut(&key) else {
                compiled.discoveries.push((key.clone(), None));
                compiled.writes.push((key, Vec::new()));
                continue;
            };
            let before = input.discovery.clone();
            let (report, writes) = input.compile(&self.inputs, &key);
            if input.discovery != before {
                compiled.discoveries.push((key.clone(), input.discovery.clone()));
            }
            compiled.reports.extend(report);
            compiled.writes.push((key, writes));
        }
    }

    fn set_tool(&mut self, key: Key, identity: Identity, spec: Value, status: &Value, origin: Option<Origin>) {
        self.removed_tools.remove(&key);
        let previous = self.take_tool(&key).filter(|previous| previous.identity.uid == identity.uid);
        let origin = origin.map(|origin| {
            let stamp = set::stamp(&spec, &origin);
            (origin, stamp)
        });
        let mut checked = tool::check(&key, spec);
        let served = previous
            .as_ref()
            .filter(|previous| previous.record.tenants.iter().any(|verdict| verdict.has_served))
            .and_then(|previous| previous.tool());
        if let Some((old, new)) = served.zip(checked.draft.as_ref().ok().map(|draft| &draft.tool))
            && old.published_name == new.published_name
            && let Verdict::Breaking(change) = compatibility::compare(old.into(), new.into())
        {
            let message = format!(
                "This edit breaks callers of {}: {change}. Undo it, and publish the change as a new major version.",
                new.published_name
            );
            self.alarms.push((key.clone(), Finding::new(Reason::BreakingChange, message)));
        }
        // The compiler's own record is newer than the stored one, which only carries it across restarts.
        let record = match previous {
            Some(previous) => {
                if checked.references.is_none() && previous.checked.claim.is_some() {
                    checked.claim = previous.checked.claim;
                }
                previous.record
            }
            None => serde::Deserialize::deserialize(status).unwrap_or_default(),
        };
        let input = ToolInput { identity, checked, record, origin, fault: None };
        let family = input.family(&key);
        let members = self.families.entry(family.clone()).or_default();
        members.insert(members.partition_point(|member| *member < key), key.clone());
        self.sunsets.extend(input.tool().and_then(|tool| Some((tool.deprecation.as_ref()?.sunset?, family.clone()))));
        self.stale_families.insert(family);
        self.touch_fellow_impersonators(&key, &input);
        self.inputs.tools.insert(key, Box::new(input));
    }

    fn set_slice(&mut self, key: &Key, ready_for: Option<String>) {
        let before = match ready_for.clone() {
            Some(service) => self.inputs.ready_slices.insert(key.clone(), service),
            None => self.inputs.ready_slices.remove(key),
        };
        if before != ready_for {
            for service in before.into_iter().chain(ready_for) {
                self.touch_dependents(&Key::new(Kind::Service, &key.namespace, &service));
            }
        }
    }

    fn take_tool(&mut self, key: &Key) -> Option<Box<ToolInput>> {
        let input = self.inputs.tools.remove(key)?;
        self.stale_sets.extend(input.set(key));
        let family = input.family(key);
        if let Some(members) = self.families.get_mut(&family) {
            members.retain(|member| member != key);
            if members.is_empty() {
                self.families.remove(&family);
            }
        }
        self.stale_families.insert(family);
        self.touch_fellow_impersonators(key, &input);
        Some(input)
    }

    /// Tools that name callers to the same Service are the one case in which families affect each other.
    fn touch_fellow_impersonators(&mut self, key: &Key, tool: &ToolInput) {
        if let Some(service) = tool.impersonated_service() {
            self.touch_tools(&key.namespace, |other| other.impersonated_service() == Some(service));
        }
    }

    fn touch_dependents(&mut self, key: &Key) {
        let refers =
            |tool: &ToolInput, test: &dyn Fn(&References) -> bool| tool.checked.references.as_ref().is_some_and(test);
        self.stale_sets.extend(self.sets.keys().filter(|set| set.namespace == key.namespace).cloned());
        match key.kind {
            Kind::AgentTenant => {
                let is_affected =
                    |tool: &ToolInput| tool.tenants().contains(&key.name) || tool.impersonated_service().is_some();
                let affected = self.inputs.tools.iter().filter(|(_, tool)| is_affected(tool));
                self.stale_families.extend(affected.map(|(key, tool)| tool.family(key)));
            }
            Kind::Namespace => self.touch_tools(&key.name, |_| true),
            Kind::Service => self.touch_tools(&key.namespace, |tool| refers(tool, &|to| *to.service.name == *key.name)),
            Kind::Secret => {
                self.touch_tools(&key.namespace, |tool| refers(tool, &|to| to.uses_secret(&key.name)));
                if key.namespace == self.inputs.installation.namespace {
                    self.stale_tenants.extend(self.inputs.tenants.keys().cloned());
                }
            }
            Kind::AgentTool | Kind::AgentToolSet | Kind::ConfigMap | Kind::EndpointSlice => {}
        }
    }

    fn touch_tools(&mut self, namespace: &str, affected: impl Fn(&ToolInput) -> bool) {
        let touched = self.inputs.tools_in(namespace).filter(|(_, tool)| affected(tool));
        self.stale_families.extend(touched.map(|(key, tool)| tool.family(key)));
    }
}

fn replace<K: Ord, V: PartialEq>(entries: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    let changed = entries.get(&key) != Some(&value);
    entries.insert(key, value);
    changed
}
