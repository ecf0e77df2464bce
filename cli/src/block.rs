//! `toolberth block` and `toolberth unblock`: the emergency stop, through the kubeconfig.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use toolberth_crds::{READY, Reason};
use toolberth_operator::cluster::Blocks;
use toolberth_operator::report::printable;

use crate::process;

#[derive(clap::Args)]
pub struct BlockArgs {
    /// A tenant in which it applies, or * for all; this and the next four can be repeated
    #[arg(long = "tenant", value_name = "NAME", required = true)]
    tenants: Vec<String>,
    /// A caller's subject, email address or user name [default: everyone]
    #[arg(long = "caller", value_name = "NAME")]
    callers: Vec<String>,
    /// An application's client id, as the audit trail shows it [default: any]
    #[arg(long = "client", value_name = "ID")]
    clients: Vec<String>,
    /// A tool's name, which may end in * [default: all]
    #[arg(long = "tool", value_name = "NAME")]
    tools: Vec<String>,
    /// The namespace that tools are from [default: any]
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<String>,
    /// Only tools of at least this risk
    #[arg(long, value_name = "RISK", value_parser = ["Read", "Write", "Destructive"])]
    min_risk: Option<String>,
    /// How long it lasts, such as 4h [default: until it is lifted]
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration, conflicts_with = "until")]
    duration: Option<Duration>,
    /// When it ends, such as 2030-01-01T08:00:00Z
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    /// For the audit trail; the caller is not told it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The block's name [default: a new one]
    #[arg(long)]
    name: Option<String>,
    /// How long to wait until every gateway enforces it
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct UnblockArgs {
    /// The block, as `kubectl get agentblocks` lists it
    name: String,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
struct ClusterArgs {
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl BlockArgs {
    fn spec(&self) -> anyhow::Result<Value> {
        let now = Timestamp::now();
        // The end is rounded up to a whole second, which reads better.
        let after = |duration| Timestamp::from_second(now.checked_add(duration)?.as_second() + 1);
        let until = self.duration.map(after).transpose().context("--for is too long")?.or(self.until);
        ensure!(until.is_none_or(|until| until > now), "--until has passed, so this would block nobody");
        let mut spec = json!({
            "tenants": self.tenants, "callers": self.callers, "clients": self.clients, "tools": self.tools,
            "namespaces": self.namespaces, "minRisk": self.min_risk, "until": until, "reason": self.reason,
        });
        if let Value::Object(fields) = &mut spec {
            fields.retain(|_, value| !value.is_null() && *value != json!([]));
        }
        Ok(spec)
    }
}

pub async fn block(args: BlockArgs) -> anyhow::Result<()> {
    let spec = args.spec()?;
    let blocks = Blocks::connect(args.cluster.context).await?;
    let name = blocks.make(args.name, spec).await.context("nothing is blocked")?;
    let status = blocks.await_verdict(&name, args.timeout).await;
    for warning in &status.warnings {
        eprintln!("warning: {}", printable(warning));
    }
    match status.conditions.iter().find(|condition| condition.type_ == READY) {
        Some(ready) if ready.reason == Reason::InForce.to_string() => process::print(&format!(
            "Every gateway enforces {name}. {}\nTo lift it: toolberth unblock {name}\n",
            printable(&ready.message)
        )),
        Some(ready) => bail!("the block {name} is made, but not in force everywhere. {}", printable(&ready.message)),
        None => bail!("the block {name} is made, but no operator has seen it, so no gateway is known to enforce it"),
    }
}

pub async fn unblock(UnblockArgs { name, cluster }: UnblockArgs) -> anyhow::Result<()> {
    Blocks::connect(cluster.context).await?.lift(&name).await?;
    process::print(&format!(
        "Deleted the block {}. Gateways lift it as soon as the operator tells them.\n",
        printable(&name)
    ))
}
