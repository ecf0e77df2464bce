//! The quickstart without a cluster, and the two parts of it that a cluster needs: its service and its tokens.

mod agents;
mod all_in_one;
mod brief_lines;
mod login;

use std::io::Read;
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use serde_json::json;
use toolberth_table::Secret;

use self::all_in_one::QUICKSTART_TOKEN_ISSUER;
use self::login::{SCOPES, sign_access_token};
use crate::options::HttpServerArgs;
use crate::process;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    part: Option<DemoSubcommand>,
    /// Where to serve MCP
    #[arg(long, value_name = "ADDRESS", default_value_t = crate::options::DEFAULT_LISTEN)]
    listen: SocketAddr,
    #[command(flatten)]
    serving: HttpServerArgs,
}

#[derive(clap::Subcommand)]
enum DemoSubcommand {
    /// Run only the example work-order service
    Service {
        /// Where to serve it
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9000")]
        listen: SocketAddr,
        /// The tenant whose assertions to trust, as in its status.assertionIssuer
        #[arg(long, value_name = "URL")]
        issuer: String,
        /// The service's own name, as SERVICE.NAMESPACE
        #[arg(long)]
        audience: String,
    },
    /// Print a token for the quickstart's tenant, signed with the secret on stdin
    Token {
        /// Who it names; the example service knows dispatcher and technician
        subject: String,
        /// Its scopes, separated by spaces
        #[arg(long, default_value = SCOPES)]
        scope: String,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.part {
        None => all_in_one::run(args.listen, &args.serving).await,
        Some(DemoSubcommand::Service { listen, issuer, audience }) => {
            let stop = process::stop_signal()?;
            let service = toolberth_workorders::router(&issuer, &audience);
            Ok(axum::serve(process::listen("work orders", listen)?, service).with_graceful_shutdown(stop).await?)
        }
        Some(DemoSubcommand::Token { subject, scope }) => {
            let mut secret = Vec::new();
            std::io::stdin().read_to_end(&mut secret).context("cannot read the secret from stdin")?;
            ensure!(!secret.is_empty(), "stdin has no secret");
            let claims = json!({"iss": QUICKSTART_TOKEN_ISSUER, "sub": subject, "scope": scope});
            process::print(&(sign_access_token(&Secret::new(secret), claims)? + "\n"))
        }
    }
}
