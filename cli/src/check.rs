use std::fmt::Write;

use anyhow::{bail, ensure};
use toolberth_operator::compile::Compiler;
use toolberth_operator::report::{Finding, printable};
use toolberth_operator::{files, local};

use crate::options::{self, Files};
use crate::process;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Count a Service, Secret, Namespace or tenant that the files do not hold as a fault
    #[arg(long)]
    strict: bool,
}

pub fn run(Args { files, strict }: &Args) -> anyhow::Result<()> {
    let manifests = files::read(&files.paths)?;
    let url = options::local_url(crate::serve::DEFAULT_LISTEN)?;
    let mut compiler = Compiler::new(options::local_installation(&url, &url, files.stand_ins.clone(), files.backends));
    manifests.resources.into_iter().for_each(|resource| compiler.set(resource));
    let mut reports: Vec<_> = local::judge(&mut compiler)
        .into_values()
        .filter(|report| manifests.sources.contains_key(&report.key))
        .collect();
    reports.sort_by_key(|report| report.identity.seniority);
    ensure!(!reports.is_empty(), "the files hold no AgentTenant, AgentTool or AgentToolSet");

    let (mut text, mut faulty, mut unchecked) = (String::new(), 0, 0);
    for report in &reports {
        let is_fault = |finding: &Finding| *strict || !finding.is_about_absence();
        let verdict = if report.faults().any(is_fault) {
            faulty += 1;
            "Not ready"
        } else if report.faults().next().is_some() {
            unchecked += 1;
            "Valid"
        } else {
            "Ready"
        };
        let file = printable(&manifests.sources[&report.key].to_string_lossy());
        writeln!(text, "{file}: {}: {verdict}", report.key)?;
        for finding @ Finding { reason, message } in report.faults() {
            writeln!(text, "  {}{reason}: {message}", if is_fault(finding) { "" } else { "not checked: " })?;
        }
        if let Some(Finding { reason, message }) = &report.standing {
            writeln!(text, "  {reason}: {message}")?;
        }
        for warning in report.details.notes() {
            writeln!(text, "  warning: {warning}")?;
        }
    }
    writeln!(
        text,
        "{} ready, {unchecked} valid with references not checked, {faulty} faulty",
        reports.len() - faulty - unchecked
    )?;
    process::print(&text)?;
    if faulty > 0 {
        bail!("{faulty} of {} resources would not be ready", reports.len());
    }
    Ok(())
}
