//! Resources in; table changes and reports out.
//!
//! A tenant is compiled alone. A tool is compiled with its *family*, the tools that could claim the same name, since
//! nothing else can affect it. Both steps are pure functions of [`Inputs`]; the [`Compiler`] only remembers which of
//! them a change has touched, so work is proportional to what changed.

mod advertised;
mod alone;
mod api_keys;
mod approval;
mod backend;
mod blocks;
mod changes;
mod claimant;
mod destination;
mod dialects;
mod family;
mod guards;
mod inputs;
mod installation;
mod issuers;
mod ledger;
mod list_sizes;
mod ownership;
mod pins;
mod read_arguments;
mod refusal;
mod service;
mod set_input;
mod set_record;
mod set_source;
mod set_steps;
mod sign_in;
mod stamp;
mod tenant;
#[cfg(test)]
mod tests;
mod tool_scopes;
mod versions;
mod views;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use toolberth_crds::Reason;
use toolberth_table::names::family_of;
use toolberth_table::{Changes, Table, Tenant, Tool, ToolId};

pub use alone::own_fault;
pub use inputs::ClusterIssuer;
pub use installation::{AllowedBackends, Installation, StandIn};
pub use write::{StoredRecord, Write, WriteOperation};

use crate::compatibility::Contract;
use crate::offer::Definition;
use crate::providers::ProviderSettings;
use crate::report::{Finding, Report, Status, printable};
use crate::resource::{Key, Kind};
use crate::sets::SourceSettings;
use inputs::Inputs;
use ledger::Tenure;
use list_sizes::ListSizes;
use set_input::SetInput;

/// The output of one run of the compiler: changes to the routing table, reports, and work for the operator to do.
#[derive(Default)]
pub struct Compiled {
    pub changes: Changes,
    /// One for each resource that was compiled again, whether or not its outcome changed.
    pub reports: Vec<Report>,
    /// For each set or tenant that was compiled, all that is still to be written for it.
    pub writes: Vec<(Key, Vec<Write>)>,
    /// The sets whose source has changed.
    pub discoveries: Vec<(Key, Option<Arc<SourceSettings>>)>,
    /// All the providers to ask for their scopes, if that may have changed.
    pub providers: Option<HashSet<ProviderSettings>>,
    /// Edits that took effect, but that their owners should hear about.
    pub alarms: Vec<(Key, Finding)>,
}

/// The incremental compiler from resources to the routing table. It recompiles only what a change touches.
pub struct Compiler {
    inputs: Inputs,
    table: Table,
    list_sizes: ListSizes,
    families: BTreeMap<String, Vec<Key>>,
    stale_tenants: BTreeSet<String>,
    stale_families: BTreeSet<String>,
    removed_tools: BTreeSet<Key>,
    sets: BTreeMap<Key, SetInput>,
    stale_sets: BTreeSet<Key>,
    terminating_sets: BTreeSet<Key>,
    /// Reports on resources that are terminating.
    farewells: Vec<Report>,
    alarms: Vec<(Key, Finding)>,
    /// When a family's status changes with no change of any resource.
    sunsets: BTreeSet<(Timestamp, String)>,
}

impl Compiler {
    pub fn new(installation: Installation) -> Self {
        Self {
            inputs: Inputs::new(installation),
            table: Table::default(),
            list_sizes: ListSizes::default(),
            families: BTreeMap::new(),
            stale_tenants: BTreeSet::new(),
            stale_families: BTreeSet::new(),
            removed_tools: BTreeSet::new(),
            sets: BTreeMap::new(),
            stale_sets: BTreeSet::new(),
            terminating_sets: BTreeSet::new(),
            farewells: Vec::new(),
            alarms: Vec::new(),
            sunsets: BTreeSet::new(),
        }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The tools that a set owns.
    pub fn owned_by(&self, set: &Key) -> Vec<Key> {
        self.inputs.owned_by(set).map(|(key, _)| key.clone()).collect()
    }

    /// The definitions that a set has published, held or pinned.
    pub fn definitions_of(&self, set: &Key) -> Option<Vec<&Definition>> {
        self.sets.get(set)?.definitions()
    }

    /// Gives a set that has not been compiled yet the definitions that it had in an earlier process.
    pub fn restore_definitions(&mut self, set: &Key, definitions: Vec<Definition>) {
        if let Some(input) = self.sets.get_mut(set) {
            input.restored = definitions;
        }
    }

    /// The earliest time at which a tool is retired or a block ends, when the compiler must run again though no resource
    /// has changed.
    pub fn next_sunset(&self) -> Option<Timestamp> {
        self.sunsets
            .first()
            .map(|(time, _)| *time)
            .into_iter()
            .chain(self.inputs.blocks.next_end(self.inputs.now))
            .min()
    }

    /// Each valid and enabled tool, with its key and version, whether or not it serves.
    pub fn contracts(&self) -> impl Iterator<Item = (&Key, &semver::Version, &Tool)> {
        self.inputs.tools.iter().filter_map(|(key, input)| {
            Some((key, &input.checked.claim.as_ref().filter(|claim| claim.enabled)?.version, input.checked.tool()?))
        })
    }

    /// Returns a tool's contract with its callers, for compatibility checks. A derived tool lists only an outline of
    /// its output schema, but its contract has the whole schema.
    pub fn contract_of(&self, key: &Key, tool: &Tool) -> Contract {
        let set = self.inputs.tools.get(key).and_then(|input| self.sets.get(&input.set(key)?));
        let listed = Contract::from(tool);
        Contract { output: set.and_then(|set| set.whole_output(&key.name)).or(listed.output), ..listed }
    }

    /// Recompiles the tenants, families of tools and sets that are stale, and returns the table's changes, reports and
    /// writes.
    pub fn compile(&mut self, now: Timestamp) -> Compiled {
        let mut compiled = Compiled::default();
        compiled.reports.append(&mut self.farewells);
        self.inputs.now = now;
        self.refresh_sets(&mut compiled);
        self.stale_families.extend(self.sunsets.extract_if(.., |(time, _)| *time <= now).map(|(_, family)| family));
        let has_other_blocks = |(name, tenant): &(&String, &Arc<Tenant>)| {
            !tenant.is_faulty && tenant.blocks != self.inputs.blocks.of_tenant(name, now)
        };
        self.stale_tenants.extend(self.table.tenants.iter().filter(has_other_blocks).map(|(name, _)| name.clone()));
        let is_pinning = |spec: &toolberth_crds::AgentTenantSpec| {
            spec.pins.keys().any(|name| self.stale_families.contains(&family_of(name)))
        };
        let mut tenant_reports: BTreeMap<String, Report> = self
            .inputs
            .tenants
            .keys()
            .filter(|name| !self.stale_tenants.contains(*name) && self.inputs.tenant_spec(name).is_some_and(is_pinning))
            .filter_map(|name| Some((name.clone(), tenant::compile(&self.inputs, name)?.0)))
            .collect();

        let gone = self.stale_tenants.iter().filter(|name| !self.inputs.tenants.contains_key(*name));
        compiled.writes.extend(gone.map(|name| (Key::new(Kind::AgentTenant, "", name), Vec::new())));
        let mut tenants = self.compile_tenants(&mut tenant_reports);

        let mut tools: Vec<_> =
            std::mem::take(&mut self.removed_tools).iter().map(|key| (key.tool_id(), None)).collect();
        for family in std::mem::take(&mut self.stale_families) {
            let members = self.families.get(&family).map_or(&[][..], Vec::as_slice);
            let family::CompiledFamily { tools: outcomes, mut tenures } =
                family::compile(&self.inputs, &self.table.tenants, &family, members);
            // Update only the ledgers of valid tenants: while a tenant is faulty, its tool names keep their owners.
            for (name, ledger) in &mut self.inputs.ledgers {
                if self.inputs.tenants.get(name).is_some_and(|tenant| tenant.spec.is_ok()) {
                    ledger.update(&family, tenures.remove(name).unwrap_or(Tenure::Vacant));
                }
            }
            for (report, tool) in outcomes {
                if let (Some(input), Status::Tool(record)) = (self.inputs.tools.get_mut(&report.key), &report.details) {
                    input.record = record.clone();
                    input.fault = report.faults().next().cloned();
                    self.stale_sets.extend(input.set(&report.key));
                }
                tools.push((report.key.tool_id(), tool.map(Arc::new)));
                compiled.reports.push(report);
            }
        }
        for (id, tool) in &tools {
            let old = self.table.tools.get(id).map(Arc::as_ref);
            self.stale_tenants.extend(self.inputs.tool_scopes.replace(old, tool.as_deref()));
        }
        let compiled_ids: Vec<ToolId> = tools.iter().map(|(id, _)| id.clone()).collect();
        let tools = self.table.apply(Changes { tenants: Vec::new(), tools }).tools;
        self.count_lists(&compiled_ids, &mut tenant_reports);
        // The scopes that a tenant advertises depend on its tools' scopes, so compile such tenants again.
        self.stale_tenants
            .retain(|name| self.table.tenants.get(name).and_then(|own| advertised::provider_of(own)).is_some());
        tenants.extend(self.compile_tenants(&mut tenant_reports));
        compiled.changes = Changes { tenants: tenants.into_iter().collect(), tools };
        compiled.alarms = std::mem::take(&mut self.alarms);
        if !compiled.changes.tenants.is_empty() {
            let providers = self.providers();
            self.inputs.providers.retain(|provider, _| providers.contains(provider));
            compiled.providers = Some(providers);
        }

        compiled.reports.extend(self.inputs.blocks.changed_reports(&self.table, now));
        self.compile_sets(&mut compiled);
        for (name, ledger) in &mut self.inputs.ledgers {
            let key = Key::new(Kind::AgentTenant, "", name);
            compiled.writes.extend(ledger.take_writes(&key).map(|writes| (key, writes)));
        }
        // As with a set, a tenant is not reported until its provider has been asked, so that a restart changes no status.
        tenant_reports
            .retain(|name, _| !self.table.tenants.get(name).is_some_and(|tenant| self.awaits_provider(tenant)));
        compiled.reports.splice(
            ..0,
            tenant_reports
                .into_values()
                .map(|report| self.with_findings_on_tools(self.with_unmatched_pin_warnings(report))),
        );
        compiled
    }

    /// Compiles the stale tenants into the table, adds their reports to `reports`, and returns the entries that have
    /// changed.
    fn compile_tenants(&mut self, reports: &mut BTreeMap<String, Report>) -> BTreeMap<String, Option<Arc<Tenant>>> {
        let mut tenants = Vec::new();
        for name in std::mem::take(&mut self.stale_tenants) {
            let (report, tenant) = tenant::compile(&self.inputs, &name).unzip();
            reports.extend(report.map(|report| (name.clone(), report)));
            self.list_sizes.follow_tenant(&name, tenant.as_ref());
            let edit = self.table.tenants.get(&name).zip(tenant.as_ref()).filter(|(old, new)| old.uid == new.uid);
            let loosening = edit.and_then(|(old, new)| crate::loosening::of_tenant(&name, old, new));
            self.alarms.extend(loosening.map(|finding| (Key::new(Kind::AgentTenant, "", &name), finding)));
            let tenant = tenant.map(Arc::new);
            if family::is_served(tenant.as_ref()) != family::is_served(self.table.tenants.get(&name)) {
                self.touch_dependents(&Key::new(Kind::AgentTenant, "", &name));
            }
            tenants.push((name, tenant));
        }
        self.table.apply(Changes { tenants, tools: Vec::new() }).tenants.into_iter().collect()
    }

    /// Updates the sizes of tenants' tool lists for these tools, and reports again on each tenant whose lists they have
    /// changed.
    fn count_lists(&mut self, ids: &[ToolId], reports: &mut BTreeMap<String, Report>) {
        let mut touched = BTreeSet::new();
        for id in ids {
            let listed =
                self.table.tools.get(id).filter(|tool| tool.sunset().is_none_or(|time| self.inputs.now < time));
            self.list_sizes.follow_tool(id, listed, &mut touched);
        }
        touched.retain(|name| !reports.contains_key(name));
        reports.extend(
            touched.into_iter().filter_map(|name| Some((name.clone(), tenant::compile(&self.inputs, &name)?.0))),
        );
    }

    /// Adds to a tenant's report what depends on all of its tools: the sizes of its lists, and the arguments that its
    /// rules miss.
    fn with_findings_on_tools(&self, mut report: Report) -> Report {
        if let (Status::Tenant(details), Some(tenant)) = (&mut report.details, self.table.tenants.get(&report.key.name))
        {
            self.list_sizes.report(&report.key.name, tenant, &self.inputs.installation.settings, details);
            details.warnings.extend(read_arguments::warnings_of_tenant(&self.inputs, &report.key.name, tenant));
        }
        report
    }

    /// The identity providers that the operator must poll for the tenants in the table.
    pub fn providers(&self) -> HashSet<ProviderSettings> {
        self.table.tenants.values().filter_map(|tenant| tenant::provider_of(tenant)).collect()
    }

    /// Whether any tenant's identity provider has yet to be asked for the first time.
    pub fn awaits_any_provider(&self) -> bool {
        self.table.tenants.values().any(|tenant| self.awaits_provider(tenant))
    }

    /// Whether the tenant depends on an identity provider that has yet to be asked for the first time.
    fn awaits_provider(&self, tenant: &Tenant) -> bool {
        tenant::provider_of(tenant).is_some_and(|provider| !self.inputs.providers.contains_key(&provider))
    }

    /// Adds to a tenant's report a warning for each version pin that matches no serving tool. That is known only once
    /// the tools are compiled.
    fn with_unmatched_pin_warnings(&self, mut report: Report) -> Report {
        let tenant = report.key.name.as_str();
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
            !self.families.get(&family_of(name)).is_some_and(|members| members.iter().any(is_inside))
        });
        if let Status::Tenant(details) = &mut report.details {
            details.warnings.extend(idle.map(|(name, range)| {
                printable(&format!(
                    "The pin of {name:.100} to {range} matches no version that serves, so that tool is unavailable."
                ))
            }));
        }
        report
    }
}
