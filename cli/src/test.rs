//! `toolberth test`: takes a file of cases through the gateway's own checks, and says which do not end as expected.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use toolberth_gateway::{Absent, Explanation, Proof};
use toolberth_operator::files;
use toolberth_operator::report::printable;

use crate::dry_run::{DryRun, DryRunArgs, SupposedCall};
use crate::process::{self, Answer};

#[derive(clap::Args)]
pub struct Args {
    /// The cases, in YAML or JSON
    file: PathBuf,
    #[command(flatten)]
    dry_run: DryRunArgs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cases {
    tenant: Option<String>,
    #[serde(default)]
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    name: Option<String>,
    tenant: Option<String>,
    view: Option<String>,
    /// Without them, the caller has no token.
    claims: Option<Map<String, Value>>,
    tool: String,
    arguments: Option<Map<String, Value>>,
    expect: String,
    would_refuse: Option<Vec<String>>,
    would_require: Option<Vec<String>>,
}

pub async fn run(Args { file, dry_run }: Args) -> anyhow::Result<Answer> {
    let cases = read(&file)?;
    let dry_run = DryRun::new(dry_run)?;
    let mut text = String::new();
    dry_run.faults_and_warnings().try_for_each(|words| writeln!(text, "warning: {}", printable(&words)))?;
    let mut failures = 0;
    for (number, case) in (1..).zip(&cases) {
        let name = printable(&case.name.clone().unwrap_or_else(|| format!("case {number}")));
        let explained =
            dry_run.explain(case.call(&Value::from(case.arguments.clone().unwrap_or_default()).to_string())).await;
        match explained.map_err(|error| error.to_string()).and_then(|explanation| case.judge(explanation, &dry_run)) {
            Ok(None) => writeln!(text, "ok    {name}")?,
            Ok(Some(remark)) => writeln!(text, "ok    {name} ({})", printable(&remark))?,
            Err(problem) => {
                failures += 1;
                writeln!(text, "FAIL  {name}: {}", printable(&problem))?;
            }
        }
    }
    writeln!(text, "{} passed, {failures} failed", cases.len() - failures)?;
    process::print(&text)?;
    Ok(if failures == 0 { Answer::Yes } else { Answer::No(format!("{failures} of {} cases failed", cases.len())) })
}

/// Reads the cases of all of a file's documents, each with its tenant.
fn read(file: &Path) -> anyhow::Result<Vec<Case>> {
    let shown = printable(&file.to_string_lossy());
    let bytes = std::fs::read(file).context(shown.clone())?;
    let mut all = Vec::new();
    files::for_each_document(file, &bytes, |_, document| {
        let read: Option<Cases> = serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
        let Some(Cases { tenant, cases }) = read else { return Ok(()) };
        for (index, mut case) in cases.into_iter().enumerate() {
            case.tenant = case.tenant.or_else(|| tenant.clone());
            if case.tenant.is_none() {
                return Err(format!("cases[{index}]: name a tenant, in the case or for the whole file"));
            }
            if !Explanation::OUTCOMES.contains(&case.expect.as_str()) {
                return Err(format!("cases[{index}].expect: use one of {}", Explanation::OUTCOMES.join(", ")));
            }
            all.push(case);
        }
        Ok(())
    })?;
    ensure!(!all.is_empty(), "{shown}: it has no case");
    Ok(all)
}

impl Case {
    fn call<'a>(&'a self, arguments: &'a str) -> SupposedCall<'a> {
        SupposedCall {
            tenant: self.tenant.as_deref().unwrap_or_default(),
            view: self.view.as_deref(),
            tool: &self.tool,
            proof: self.claims.clone().map_or(Proof::Token(None), Proof::Claims),
            arguments: Some(arguments),
        }
    }

    /// Compares what would happen with what is expected. If they agree, returns any remark: which rule has refused,
    /// since a slip can make one refuse everything, or which guards would be asked.
    fn judge(&self, explanation: Explanation, dry_run: &DryRun) -> Result<Option<String>, String> {
        let Explanation { outcome, absent, cause, guards, would_refuse, would_require, .. } = explanation;
        let cause = cause.as_deref().unwrap_or("Every check has passed.");
        if absent.is_some_and(|absent| absent != Absent::Tool || self.expect != "unknown_tool") {
            return Err(format!("it names something that is not there. {cause}"));
        }
        if let Some(set) = dry_run.sets_without_source.first().filter(|_| absent.is_some()) {
            return Err(format!("{set} may have such a tool; give its document with --source."));
        }
        if absent.is_none() && outcome != self.expect {
            return Err(format!("expected {}, but it is {outcome}. {cause}", self.expect));
        }
        let on_trial =
            [("wouldRefuse", &self.would_refuse, would_refuse), ("wouldRequire", &self.would_require, would_require)];
        for (field, expected, mut found) in on_trial {
            let Some(mut expected) = expected.clone() else { continue };
            expected.sort();
            found.sort();
            if expected != found {
                return Err(format!("expected {field} {expected:?}, but it is {found:?}."));
            }
        }
        let of_guards = || (!guards.is_empty()).then(|| format!("guards that would be asked: {}", guards.join(", ")));
        Ok((outcome == "rule_denied").then(|| cause.to_owned()).or_else(of_guards))
    }
}
