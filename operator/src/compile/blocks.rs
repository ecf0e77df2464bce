//! Puts blocks into the tenants that they name, and says of each what it stops, and what of it may stop nobody.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use toolberth_crds::{AgentBlockSpec, AgentBlockStatus, Reason};
use toolberth_table::json::one_or_many;
use toolberth_table::names::folded;
use toolberth_table::{Authentication, Block, Table, Tool, View};

use crate::report::{Finding, Report, Status, printable};
use crate::resource::{Incarnation, Key, Kind};
use crate::spec::block::{self, CheckedBlock};

const MAX_WARNINGS: usize = 32;
const MAX_SUMMARY_CHARACTERS: usize = 200;

/// All `AgentBlock`s, by name.
#[derive(Default)]
pub struct Blocks(BTreeMap<String, BlockInput>);

struct BlockInput {
    identity: Incarnation,
    /// The last valid spec, which outlasts a faulty edit.
    valid: Option<CheckedBlock>,
    fault: Option<Finding>,
    reported: Option<Report>,
}

impl Blocks {
    /// Adds or replaces a block. `status` carries its last valid spec across a restart.
    pub fn set(&mut self, name: &str, identity: Incarnation, spec: Value, status: &Value) {
        let previous = self.0.remove(name).filter(|previous| previous.identity.uid == identity.uid);
        let stored = || block::check(name, serde_json::from_str(status["lastValidSpec"].as_str()?).ok()?).ok();
        let (valid, fault) = match block::check(name, spec) {
            Ok(checked) => (Some(checked), None),
            Err(fault) => (previous.and_then(|previous| previous.valid).or_else(stored), Some(fault)),
        };
        self.0.insert(name.to_owned(), BlockInput { identity, valid, fault, reported: None });
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    fn in_force(&self, now: Timestamp) -> impl Iterator<Item = &CheckedBlock> {
        self.0.values().filter_map(|input| input.valid.as_ref()).filter(move |valid| !valid.block.has_ended(now))
    }

    pub fn of_tenant(&self, tenant: &str, now: Timestamp) -> Vec<Block> {
        self.in_force(now).filter(|valid| valid.holds_in(tenant)).map(|valid| valid.block.clone()).collect()
    }

    /// When the next block ends.
    pub fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.in_force(now).filter_map(|valid| valid.block.until).min()
    }

    /// The reports that have changed, now that the table is what it is.
    pub fn changed_reports(&mut self, table: &Table, now: Timestamp) -> Vec<Report> {
        let changed = self.0.iter_mut().filter_map(|(name, input)| {
            let report = input.report(name, table, now);
            (input.reported.replace(report.clone()).as_ref() != Some(&report)).then_some(report)
        });
        changed.collect()
    }
}

impl BlockInput {
    fn report(&self, name: &str, table: &Table, now: Timestamp) -> Report {
        let in_force = self.valid.as_ref().filter(|valid| !valid.block.has_ended(now));
        let until = |valid: &CheckedBlock| valid.block.until.map_or("deleted".to_owned(), |until| until.to_string());
        let standing = self.valid.as_ref().map(|valid| match in_force {
            Some(_) => {
                Finding::new(Reason::InForce, format!("It blocks {} until {}.", summary(&valid.spec), until(valid)))
            }
            None => Finding::new(Reason::Expired, format!("It ended at {}, and can be deleted.", until(valid))),
        });
        let consequence = if in_force.is_some() { "The block stays in force as it was." } else { "It blocks nothing." };
        let refusal =
            self.fault.as_ref().map(|fault| Finding::new(fault.reason, format!("{} {consequence}", fault.message)));
        Report {
            key: Key::new(Kind::AgentBlock, "", name),
            identity: self.identity.clone(),
            refusals: refusal.into_iter().collect(),
            unresolved: Some(Vec::new()),
            standing,
            details: Status::Block(AgentBlockStatus {
                blocks: in_force.map(|valid| summary(&valid.spec)),
                until: self.valid.as_ref().map(until),
                last_valid_spec: self.valid.as_ref().map(|valid| json!(valid.spec).to_string()),
                warnings: in_force.map(|valid| warnings(valid, table)).unwrap_or_default(),
                ..AgentBlockStatus::default()
            }),
        }
    }
}

/// What a block stops, such as: callers ada, tools forge_* in acme.
fn summary(spec: &AgentBlockSpec) -> String {
    let spec = json!(spec);
    let listed = |field: &str| {
        let entries = one_or_many(&spec[field]);
        entries.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    let given =
        ["callers", "clients", "tools", "namespaces", "minRisk"].into_iter().filter(|field| !spec[field].is_null());
    let parts = given.map(|field| format!("{field} {}", listed(field))).collect::<Vec<_>>().join(", ");
    let parts = if parts.is_empty() { "everyone" } else { &parts };
    printable(&format!("{parts:.MAX_SUMMARY_CHARACTERS$} in {:.MAX_SUMMARY_CHARACTERS$}", listed("tenants")))
}

/// The parts of a block that match nothing, or that are easy to get around.
fn warnings(valid @ CheckedBlock { spec, block }: &CheckedBlock, table: &Table) -> Vec<String> {
    let tools: Vec<(&str, &Tool)> = (table.tools.iter())
        .filter(|(_, tool)| !block.shuts_out() && tool.tenants.keys().any(|tenant| valid.holds_in(tenant)))
        .map(|(id, tool)| (id.namespace.as_str(), &**tool))
        .collect();
    let is_idle = |part: View| !tools.iter().any(|(namespace, tool)| part.admits(namespace, tool));
    let mut warnings = Vec::new();
    for tenant in spec.tenants.iter().filter(|tenant| tenant.0 != "*") {
        match table.tenants.get(&tenant.0).map(|entry| &entry.authentication) {
            None => warnings.push(format!("There is no tenant {tenant}.")),
            Some(Authentication::Anonymous) if !block.covers_everyone() => {
                warnings.push(format!(
                    "The callers of tenant {tenant} are anonymous, so no caller or client matches there."
                ));
            }
            Some(_) => {}
        }
    }
    let patterns =
        spec.tools.iter().flatten().filter(|name| is_idle(View { tools: vec![folded(name)], ..View::default() }));
    warnings.extend(patterns.map(|pattern| format!("No tool of its tenants is called {pattern}.")));
    let namespaces = block.tools.namespaces.iter();
    let namespaces = namespaces.filter(|name| is_idle(View { namespaces: vec![(*name).clone()], ..View::default() }));
    warnings.extend(namespaces.map(|namespace| format!("No tool of its tenants is from the namespace {namespace}.")));
    if warnings.is_empty()
        && !block.shuts_out()
        && !tools.iter().any(|(namespace, tool)| block.covers_tool(namespace, tool))
    {
        warnings.push("No tool matches all of its tools, namespaces and minRisk together.".into());
    }
    if block.clients.iter().any(|client| client.starts_with("dynamic:")) {
        warnings.push(
            "A dynamic: client can register anew under another name, and get another id. Block its callers too.".into(),
        );
    }
    warnings.truncate(MAX_WARNINGS);
    warnings
}
