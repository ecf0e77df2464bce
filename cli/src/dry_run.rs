//! A gateway that is made from files and sends nothing, for `explain`, `test` and the reports on tools.

use std::collections::BTreeMap;

use anyhow::{anyhow, bail, ensure};
use prometheus::Registry;
use toolberth_gateway::{Config, Explanation, Gateway, Origin, Proof, ToolAccess};
use toolberth_operator::local::CompiledFiles;
use toolberth_operator::report::{Finding, Report, Status, printable};
use toolberth_operator::resource::{Key, Kind};
use toolberth_table::Update;
use toolberth_table::names::folded;

use crate::options::{self, ManifestFileArgs, SourceFileArgs};

#[derive(clap::Args)]
pub struct DryRunArgs {
    #[command(flatten)]
    files: ManifestFileArgs,
    #[command(flatten)]
    documents: SourceFileArgs,
    /// The installation's publicUrl, which sets the audience that a token needs by default
    #[arg(long, value_name = "URL", default_value = "http://toolberth-gateway.toolberth.svc:8080")]
    public_url: Origin,
    /// The namespace of the tenant's Secrets in the files
    #[arg(long, value_name = "NAME", default_value = "default")]
    operator_namespace: String,
}

pub struct DryRun {
    gateway: &'static Gateway,
    reports: BTreeMap<Key, Report>,
    /// What the files leave open, in words.
    pub not_checked: Vec<&'static str>,
    pub sets_without_source: Vec<Key>,
    /// The sets of which the files hold no tool, whatever their protocol.
    sets_without_tools: Vec<Key>,
}

/// A call to explain. `arguments` are JSON text, as a client would send them.
pub struct SupposedCall<'a> {
    pub tenant: &'a str,
    pub view: Option<&'a str>,
    pub tool: &'a str,
    pub proof: Proof,
    pub arguments: Option<&'a str>,
}

impl DryRun {
    pub fn new(DryRunArgs { files, documents, public_url, operator_namespace }: DryRunArgs) -> anyhow::Result<Self> {
        let mut installation = options::local_installation(&public_url, &public_url, files.stand_ins, files.backends);
        installation.namespace = operator_namespace;
        let settings = installation.settings.clone();
        let CompiledFiles { compiler, reports, sources, sets_without_source } =
            CompiledFiles::read_assuming_a_cluster(&files.paths, &documents.source_files, installation)?;
        for set in documents.source_files.iter().map(|file| &file.set).filter(|set| compiler.owned_by(set).is_empty()) {
            if let Some(fault) = reports.get(set).and_then(|report| report.faults().next()) {
                bail!("{set}: {}", fault.message);
            }
        }
        let gateway = Gateway::new(Config::default(), &Registry::new(), std::io::sink());
        gateway.apply(Update::Snapshot(settings, compiler.table().contents()));
        let gaps = [
            (Kind::Service, "Service: not checked, since the files hold none."),
            (Kind::Secret, "Secrets: not checked, since the files hold none. No token can be verified with one."),
        ];
        let gaps = gaps.into_iter().filter(|(kind, _)| !sources.keys().any(|key| key.kind == *kind));
        let not_checked = gaps.map(|(_, words)| words).collect();
        let sets = reports.keys().filter(|key| key.kind == Kind::AgentToolSet);
        let sets_without_tools = sets.filter(|set| compiler.owned_by(set).is_empty()).cloned().collect();
        Ok(Self { gateway, reports, not_checked, sets_without_source, sets_without_tools })
    }

    /// As [`Self::new`], for a command whose files are optional.
    pub fn if_given(args: DryRunArgs) -> anyhow::Result<Option<Self>> {
        if args.files.paths.is_empty() {
            ensure!(args.documents.source_files.is_empty(), "--source needs the set's manifest; give it with -f");
            return Ok(None);
        }
        Self::new(args).map(Some)
    }

    /// Who can call each tool of one tenant, or of all in the files. It fails if such a tenant is not served.
    pub fn access(&self, tenant: Option<&str>) -> anyhow::Result<Vec<ToolAccess>> {
        let all = self.reports.keys().filter(|key| key.kind == Kind::AgentTenant).map(|key| &*key.name);
        let names: Vec<&str> = tenant.map_or_else(|| all.collect(), |name| vec![name]);
        ensure!(!names.is_empty(), "the files hold no AgentTenant");
        let mut tools = Vec::new();
        for name in names {
            tools.extend(self.gateway.access(name).ok_or_else(|| self.why_tenant_is_absent(name))?);
        }
        Ok(tools)
    }

    /// Names each resource whose tools a report leaves out. It fails if a cluster may serve some of them.
    pub fn check_all_tools_are_known(&self) -> anyhow::Result<()> {
        let mut unknown = 0;
        for report in self.reports.values() {
            let Some(fault) = report.faults().next() else { continue };
            let is_set = self.sets_without_tools.contains(&report.key);
            let advice = match self.sets_without_source.contains(&report.key) {
                true => " Give its document with --source.",
                false if is_set => " Add its AgentTools from the cluster to the files.",
                false => "",
            };
            unknown += usize::from(is_set || report.faults().any(Finding::is_about_absence));
            eprintln!("{}: {}{advice}", report.key, printable(&fault.message));
        }
        ensure!(
            unknown == 0,
            "the report is incomplete: the files do not tell the tools of {unknown} of these resources"
        );
        Ok(())
    }

    /// Takes a call through the gateway's own checks. It fails if the tenant is not served.
    pub async fn explain(&self, call: SupposedCall<'_>) -> anyhow::Result<Explanation> {
        let SupposedCall { tenant, view, tool, proof, arguments } = call;
        let name = tool.replace('.', "_");
        let explained = self
            .gateway
            .explain(tenant, view, &name, proof, arguments, || self.why_tool_is_absent(tenant, &name))
            .await;
        explained.ok_or_else(|| self.why_tenant_is_absent(tenant))
    }

    /// What `check` would say against the files, each with its resource.
    pub fn faults_and_warnings(&self) -> impl Iterator<Item = String> {
        self.reports.values().flat_map(|report| {
            let faults = report.faults().filter(|fault| !fault.is_about_absence()).map(|fault| fault.message.clone());
            faults.chain(report.details.notes()).map(|words| format!("{}: {words}", report.key))
        })
    }

    fn why_tenant_is_absent(&self, tenant: &str) -> anyhow::Error {
        let fault =
            self.reports.get(&Key::new(Kind::AgentTenant, "", tenant)).and_then(|report| report.faults().next());
        let hint = if fault.is_some_and(Finding::is_about_absence) {
            " If it exists, add it to the files, and name its namespace with --operator-namespace."
        } else {
            ""
        };
        let cause = fault.map_or("the files do not hold it", |fault| &fault.message);
        anyhow!("tenant {} is not served: {cause}{hint}", printable(tenant))
    }

    /// Says why a tenant has no tool of this name: its verdict on each `AgentTool` that has the name, or else that none
    /// has, with the faults of the sets that might have made one.
    fn why_tool_is_absent(&self, tenant: &str, name: &str) -> String {
        let verdicts = self.reports.values().filter_map(|report| {
            let Status::Tool(status) = &report.details else { return None };
            let published = status.published_name.as_ref().filter(|published| folded(published) == folded(name))?;
            let verdict = status.tenants.iter().find(|verdict| verdict.name == tenant);
            let words = verdict.map_or("It does not name this tenant.", |verdict| &verdict.message);
            Some(format!("{} ({published}): {words}", report.key))
        });
        let mut reasons: Vec<String> = verdicts.collect();
        if reasons.is_empty() {
            reasons.push("no AgentTool in the files has this name.".into());
            let sets = self.reports.values().filter(|report| report.key.kind == Kind::AgentToolSet);
            reasons.extend(sets.filter_map(|set| Some(format!("{}: {}", set.key, set.faults().next()?.message))));
        }
        reasons.join(" ")
    }
}
