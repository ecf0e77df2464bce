//! Compiles the tools that could claim the same name, tenant by tenant.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use toolberth_crds::{AgentToolStatus, Reason};
use toolberth_table::names::{family_of, folded};
use toolberth_table::{Tenant, Tool};

use super::backend::Resolved;
use super::claimant::{Claimant, Ruling};
use super::inputs::{Inputs, ToolInput};
use super::ledger::Tenure;
use super::{ownership, pins, refusal, versions};
use crate::report::{Finding, Report, Status, printable};
use crate::resource::Key;
use crate::spec::needs_port_in_host;

/// One tool of a family, which is the tools that could claim the same name, with its backend resolved.
struct Member<'a> {
    key: &'a Key,
    input: &'a ToolInput,
    backend: Option<Result<Resolved, Vec<Finding>>>,
    has_endpoint: Option<bool>,
    idle_safeguards: Vec<String>,
}

/// The result of compiling a family, which is the tools that could claim the same name.
#[derive(Default)]
pub struct CompiledFamily {
    pub tools: Vec<(Report, Option<Tool>)>,
    /// By tenant.
    pub tenures: BTreeMap<String, Tenure>,
}

/// Decides for each tenant which tools of one family serve, and returns each tool's report and table entry.
pub fn compile(inputs: &Inputs, tenants: &BTreeMap<String, Arc<Tenant>>, family: &str, keys: &[Key]) -> CompiledFamily {
    let mut members: Vec<Member> = keys.iter().map(|key| Member::new(inputs, key)).collect();
    members.sort_by_key(|member| &member.input.identity.seniority);

    let mut by_tenant: BTreeMap<&str, Vec<Claimant>> = BTreeMap::new();
    for member in &members {
        for tenant in member.input.tenants() {
            by_tenant.entry(tenant).or_default().extend(member.as_claimant(inputs, family, tenant));
        }
    }
    let mut rulings: BTreeMap<&Key, Vec<(&str, Ruling)>> = BTreeMap::new();
    let mut tenures = BTreeMap::new();
    for (tenant, claimants) in &by_tenant {
        let of_tenant = decide_for_tenant(inputs, tenant, is_served(tenants.get(*tenant)), family, claimants);
        tenures.insert((*tenant).to_owned(), Tenure::of(&of_tenant));
        for ruling in of_tenant {
            rulings.entry(ruling.key).or_default().push((tenant, ruling));
        }
    }
    let tools =
        members.iter().map(|member| member.report_and_table_entry(rulings.get(member.key).map_or(&[], Vec::as_slice)));
    CompiledFamily { tools: tools.collect(), tenures }
}

/// Whether a tenant is in the routing table and is not faulty.
pub fn is_served(tenant: Option<&Arc<Tenant>>) -> bool {
    tenant.is_some_and(|tenant| !tenant.is_faulty)
}

/// Rules on each tool that claims a family's name in one tenant: whether its namespace is admitted, whether that owns
/// the name, and which versions serve.
fn decide_for_tenant<'a>(
    inputs: &Inputs,
    tenant: &str,
    is_served: bool,
    family: &str,
    claimants: &'a [Claimant],
) -> Vec<Ruling<'a>> {
    // While a tenant is missing or faulty, its tool names keep their recorded owners.
    let suspend = |claimant: &'a Claimant, finding: Finding| Ruling {
        owner: claimant.recorded_owner.map(str::to_owned),
        has_served: claimant.has_served,
        ..Ruling::on(claimant, finding)
    };
    let not_ready =
        || Finding::new(Reason::TenantNotReady, format!("Tenant {tenant} is not ready; its status says why."));
    let spec = match inputs.tenants.get(tenant).map(|input| &input.spec) {
        Some(Ok(spec)) => spec,
        Some(Err(_)) => return claimants.iter().map(|claimant| suspend(claimant, not_ready())).collect(),
        None => {
            let message = format!(
                "There is no AgentTenant {tenant}; correct spec.tenants, or ask the platform team to create it."
            );
            let absent = Finding::new(Reason::TenantNotFound, message);
            let mut faults = versions::faults_among_neighbours(tenant, claimants, inputs.now);
            return claimants
                .iter()
                .map(|claimant| suspend(claimant, faults.remove(claimant.key).unwrap_or_else(|| absent.clone())))
                .collect();
        }
    };

    let refuse = |key: &'a Key, finding: Finding| Ruling {
        key,
        finding,
        owner: None,
        has_served: false,
        has_callers: false,
        standing: None,
        warning: None,
    };
    let mut unadmitted = Vec::new();
    let mut admitted = Vec::new();
    for claimant in claimants {
        match ownership::admit(inputs, tenant, spec, &claimant.key.namespace) {
            Ok(()) => admitted.push(claimant),
            Err(finding) => unadmitted.push(refuse(claimant.key, finding)),
        }
    }
    let held = inputs.holder(tenant, family);
    let Some(owner) = ownership::owner(spec, family, &admitted, held) else { return unadmitted };
    if let Some(missing) =
        held.filter(|held| held.namespace == owner).and_then(|held| held.still_missing(tenant, &admitted))
    {
        return admitted.into_iter().map(|claimant| Ruling::on(claimant, missing.clone())).chain(unadmitted).collect();
    }

    let mut rulings = Vec::new();
    let mut by_name: BTreeMap<String, Vec<&Claimant>> = BTreeMap::new();
    for claimant in admitted {
        let name = &claimant.claim.name.published;
        if claimant.key.namespace == owner {
            by_name.entry(folded(name)).or_default().push(claimant);
        } else {
            let message = format!(
                "In tenant {tenant} the name {name} belongs to namespace {owner}; choose another spec.name, or ask the \
                 tenant's owner to reassign it in spec.owners."
            );
            rulings.push(refuse(claimant.key, Finding::new(Reason::NameConflict, message)));
        }
    }
    let pin = pins::of(spec, family);
    rulings.extend(by_name.into_values().flat_map(|rivals| versions::select(tenant, rivals, pin.as_ref(), inputs.now)));
    let is_inside = |ruling: &Ruling| ruling.standing.is_some() || ruling.finding.reason == Reason::Canary;
    if let Some(pin) = pin.filter(|_| !rulings.iter().any(is_inside)) {
        let message = format!(
            "Tenant {tenant} pins this tool to {}, and no version in that range serves; add one, or ask its owner to change spec.pins.",
            pin.text
        );
        for ruling in rulings.iter_mut().filter(|ruling| ruling.finding.reason == Reason::NotPinned) {
            ruling.finding = Finding::new(Reason::PinUnmatched, &message);
        }
    }
    for ruling in &mut rulings {
        ruling.owner = Some(owner.clone());
        if !is_served && is_healthy(&ruling.finding) {
            ruling.finding = not_ready();
            ruling.standing = None;
        }
    }
    rulings.extend(unadmitted);
    rulings
}

/// The reasons that are no fault, in order of precedence for a tool that has several tenants.
const HEALTHY_REASONS: [Reason; 6] =
    [Reason::Serving, Reason::Canary, Reason::Sunset, Reason::Superseded, Reason::NotPinned, Reason::Disabled];

/// Whether a finding describes a normal state of a tool, such as serving or superseded, and no fault.
fn is_healthy(finding: &Finding) -> bool {
    HEALTHY_REASONS.contains(&finding.reason)
}

impl<'a> Member<'a> {
    fn new(inputs: &'a Inputs, key: &'a Key) -> Self {
        let input = &inputs.tools[key];
        let backend = input
            .checked
            .references
            .as_ref()
            .map(|references| references.resolve(inputs, &key.namespace, &input.checked));
        let has_endpoint = input
            .checked
            .references
            .as_ref()
            .and_then(|references| inputs.has_ready_endpoint(&key.namespace, references.service()?));
        let idle_safeguards =
            input.tenants().iter().flat_map(|tenant| refusal::idle_safeguards(inputs, tenant, input)).collect();
        Self { key, input, backend, has_endpoint, idle_safeguards }
    }

    /// The faults found in resolving the tool's backend, such as a missing Service or Secret.
    fn unresolved(&self) -> &[Finding] {
        self.backend.as_ref().and_then(|backend| backend.as_ref().err()).map_or(&[], Vec::as_slice)
    }

    /// Describes the tool as a candidate for its name in one tenant. `None` if it claims no name.
    fn as_claimant(&self, inputs: &Inputs, family: &str, tenant: &str) -> Option<Claimant<'_>> {
        let ToolInput { checked, record, .. } = self.input;
        let claim = checked.claim.as_ref()?;
        // A status that was recorded while the tool had another name gives it no right to its present name.
        let recorded_name = record.published_name.as_deref().filter(|name| family_of(name) == family);
        let verdict = recorded_name.and(record.tenants.iter().find(|verdict| verdict.name == tenant));
        let has_served = verdict.is_some_and(|verdict| verdict.has_served)
            || inputs.holder(tenant, family).is_some_and(|holder| holder.includes(self.key));
        Some(Claimant {
            key: self.key,
            claim,
            is_enabled: claim.enabled && !self.input.is_withdrawn,
            tool: checked.tool(),
            fault: refusal::refusal(inputs, tenant, self.key, self.input)
                .or_else(|| checked.draft.as_ref().err().or(self.unresolved().first()).cloned()),
            is_derived: self.input.origin.is_some(),
            recorded_owner: verdict.and_then(|verdict| verdict.owner.as_deref()),
            has_served: has_served && recorded_name.is_none_or(|name| name == claim.name.published),
        })
    }

    /// Combines all tenants' rulings on a tool into its report and, if it is published, its table entry.
    fn report_and_table_entry(&self, rulings: &[(&str, Ruling)]) -> (Report, Option<Tool>) {
        let checked = &self.input.checked;
        let findings = || rulings.iter().map(|(_, ruling)| &ruling.finding);
        let own_fault = checked.draft.as_ref().err();
        let by_tenants = findings().filter(|finding| {
            !is_healthy(finding) && own_fault != Some(finding) && !self.unresolved().contains(finding)
        });
        // A disabled version needs no Service: it may outlive the one that it called.
        let is_disabled = checked.claim.as_ref().is_some_and(|claim| !claim.enabled);
        let unresolved = if is_disabled { &[] } else { self.unresolved() };

        let doubts: BTreeSet<&String> = rulings.iter().filter_map(|(_, ruling)| ruling.warning.as_ref()).collect();
        let report = Report {
            key: self.key.clone(),
            identity: self.input.identity.clone(),
            refusals: own_fault.into_iter().chain(by_tenants).cloned().collect(),
            unresolved: self.backend.is_some().then(|| unresolved.to_vec()),
            standing: findings()
                .filter(|finding| is_healthy(finding))
                .min_by_key(|finding| HEALTHY_REASONS.iter().position(|reason| *reason == finding.reason))
                .cloned(),
            details: Status::Tool(AgentToolStatus {
                published_name: checked.claim.as_ref().map(|claim| claim.name.published.clone()),
                version: checked.claim.as_ref().map(|claim| claim.version.to_string()),
                risk: checked.risk,
                backend: self.has_endpoint.map(|has_one| if has_one { "Available" } else { "NoEndpoints" }.to_owned()),
                tenants: rulings.iter().map(|(tenant, ruling)| ruling.verdict(tenant)).collect(),
                warnings: checked
                    .draft
                    .iter()
                    .flat_map(|draft| &draft.warnings)
                    .chain(doubts)
                    .chain(&self.idle_safeguards)
                    .map(|warning| printable(warning))
                    .collect(),
                ..AgentToolStatus::default()
            }),
        };
        (report, self.entry(rulings))
    }

    /// Builds the tool's entry in the routing table. `None` if it is invalid, its backend is unresolved or no tenant
    /// has it.
    fn entry(&self, rulings: &[(&str, Ruling)]) -> Option<Tool> {
        let draft = self.input.checked.draft.as_ref().ok()?;
        let Resolved { location, base, credential, tls } = self.backend.as_ref()?.as_ref().ok()?;
        let mut tool = draft.tool.clone();
        tool.tenants = rulings
            .iter()
            .filter_map(|(tenant, ruling)| Some(((*tenant).to_owned(), ruling.standing.clone()?)))
            .collect();
        tool.backend.address.clone_from(&location.address);
        tool.backend.host_header = location.host(draft.host.as_deref(), needs_port_in_host(&tool.backend.target));
        if let Some(base) = base {
            base.prefix_path(&mut tool.backend.target);
            tool.backend.destination_path = Some(base.path().to_owned());
        }
        tool.backend.credential = credential.clone();
        tool.backend.tls.clone_from(tls);
        (!tool.tenants.is_empty()).then_some(tool)
    }
}
