//! `toolberth explain`: says whether a caller could call a tool, and which check would stop them.

use std::fmt::Write;

use serde_json::{Map, Value, json};
use toolberth_gateway::{Explanation, Proof};
use toolberth_operator::report::printable;
use toolberth_table::json::Bounded;

use crate::columns::OutputFormat;
use crate::dry_run::{DryRun, DryRunArgs, SupposedCall};
use crate::options::TokenSourceArgs;
use crate::process::{self, Answer};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dry_run: DryRunArgs,
    /// The tenant's name
    #[arg(long, value_name = "NAME")]
    tenant: String,
    /// The view at which the call comes [default: the tenant's own endpoint]
    #[arg(long, value_name = "NAME")]
    view: Option<String>,
    /// The tool's published name
    #[arg(long, value_name = "NAME")]
    tool: String,
    #[command(flatten)]
    token: TokenSourceArgs,
    /// The claims of a token, in place of one
    #[arg(long, value_name = "JSON", value_parser = parse_json_object, conflicts_with = "token_file")]
    claims: Option<Map<String, Value>>,
    /// The call's arguments, to check them and the rules on them too
    #[arg(long, value_name = "JSON", value_parser = |text: &str| parse_json_object(text).map(|_| text.to_owned()))]
    arguments: Option<String>,
    /// Lines for people, or JSON
    #[arg(long, short, value_enum, default_value_t)]
    output: OutputFormat,
}

fn parse_json_object(text: &str) -> Result<Map<String, Value>, &'static str> {
    Bounded::refusing_past(32)
        .parse(text.as_bytes())
        .ok()
        .and_then(|value| value.as_object().cloned())
        .ok_or("expected a JSON object")
}

pub async fn run(args: Args) -> anyhow::Result<Answer> {
    let mut dry_run = DryRun::new(args.dry_run)?;
    let proof = match args.claims {
        Some(claims) => Proof::Claims(claims),
        None => Proof::Token(args.token.get().await?.header().await.map_err(anyhow::Error::msg)?),
    };
    let (view, arguments) = (args.view.as_deref(), args.arguments.as_deref());
    let explanation =
        dry_run.explain(SupposedCall { tenant: &args.tenant, view, tool: &args.tool, proof, arguments }).await?;
    process::print(&match args.output {
        OutputFormat::Text => format_text(&explanation, &dry_run.not_checked)?,
        OutputFormat::Json => {
            dry_run.not_checked.extend(arguments.is_none().then_some("Arguments: not checked without --arguments."));
            let mut json = json!(explanation);
            json["notChecked"] = json!(dry_run.not_checked);
            format!("{json:#}\n")
        }
    })?;
    let name = printable(&args.tool);
    anyhow::ensure!(explanation.absent.is_none(), "the tenant serves no {name} there");
    Ok(if has_passed(&explanation) { Answer::Yes } else { Answer::No(format!("this caller cannot call {name}")) })
}

fn has_passed(explanation: &Explanation) -> bool {
    explanation.steps.iter().all(|step| step.passed)
}

fn format_text(explanation: &Explanation, not_checked: &[&str]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for step in &explanation.steps {
        writeln!(text, "{}  {}", if step.passed { "ok " } else { "NO " }, printable(&step.message))?;
    }
    not_checked.iter().try_for_each(|words| writeln!(text, "?    {words}"))?;
    if let Some(lines) = &explanation.request {
        text += "\nThe service would be sent this, with the call's trace context:\n\n";
        lines.iter().try_for_each(|line| writeln!(text, "    {}", printable(line)))?;
        text += "\n";
    }
    if has_passed(explanation) {
        text += "This caller may call it, within its rate limits and with any consent or guard named above. The service's \
                 own checks then decide.\n";
    }
    Ok(text)
}
