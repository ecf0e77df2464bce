//! The `toolberth` binary. Each module wires up one command.

mod access;
mod approvals;
mod audit;
mod block;
mod bridge;
mod check;
mod check_stores;
mod columns;
mod connect;
mod demo;
mod dry_run;
mod explain;
mod gateway;
mod import;
mod login;
mod mcp_request;
mod operator;
mod options;
mod process;
mod production;
mod saved_login;
mod serve;
mod sessions;
mod stores;
mod tenant_url;
mod test;
mod token;
mod tools;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Publishes services in a Kubernetes cluster as governed MCP tools.
#[derive(Parser)]
#[command(version = concat!(env!("CARGO_PKG_VERSION"), " (", env!("TOOLBERTH_BUILT_FROM"), ")"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How much to log on stderr: error, warn, info, debug or trace
    #[arg(long, global = true, env = "TOOLBERTH_LOG_LEVEL", default_value = "info", value_name = "LEVEL", value_parser = parse_log_level)]
    log_level: LevelFilter,
}

/// Parses `--log-level`, with an empty value as `info`. `tracing` reads that as `error`, which would silence warnings.
fn parse_log_level(text: &str) -> Result<LevelFilter, tracing::level_filters::ParseLevelFilterError> {
    if text.is_empty() { Ok(LevelFilter::INFO) } else { text.parse() }
}

#[derive(Subcommand)]
enum Command {
    /// Run the example service behind a gateway, with a login for two made-up people
    Demo(demo::Args),
    /// Serve resources from files, with no cluster, reloading them when they change
    Serve(serve::Args),
    /// Print the status that each resource in the files would get
    Check(check::Args),
    /// Try Valkey and the audit store as a gateway would use them; exits with 1 if one fails
    CheckStores(check_stores::Args),
    /// Say, step by step, why a caller can or cannot call a tool
    Explain(explain::Args),
    /// Take a file of cases through the checks of a gateway; exits with 1 if one does not end as expected
    Test(test::Args),
    /// Say who can call each tool of a tenant; exits with 2 if some tools are not known from the files
    Access(access::Args),
    /// Print an `AgentTool` for each chosen operation of a service
    #[command(subcommand)]
    Import(import::ImportSource),
    /// Sign in to an endpoint through the browser, for the commands below
    Login(login::Args),
    /// End that sign-in
    Logout(login::EndpointUrlArg),
    /// Let an MCP client that only speaks stdio use an endpoint
    Connect(options::RemoteEndpointArgs),
    /// List the tools that you have at an endpoint
    Tools(tools::ListToolsArgs),
    /// Call a tool, and print its result; exits with 1 unless it succeeds
    Call(tools::CallToolArgs),
    /// List and decide the calls that wait for approval
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// List and end people's sign-ins
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// Stop callers, applications or tools at once; succeeds when every gateway enforces that
    Block(block::BlockArgs),
    /// Lift a block
    Unblock(block::UnblockArgs),
    /// Query and verify the audit trail
    #[command(subcommand)]
    Audit(audit::Command),
    /// Print the custom resource definitions
    Crds,
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Run the operator in a cluster
    Operator(operator::Args),
    /// Run a gateway in a cluster
    Gateway(gateway::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, log_level } = Cli::parse();
    process::prepare(log_level, matches!(command, Command::Operator(_) | Command::Gateway(_)));
    let result = match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Check(args) => check::run(&args),
        Command::CheckStores(args) => check_stores::run(args).await,
        Command::Login(args) => login::login(args).await,
        Command::Logout(endpoint) => login::logout(endpoint).await,
        Command::Sessions(command) => sessions::run(command).await,
        Command::Tools(args) => tools::list(args).await,
        Command::Call(args) => tools::call(args).await,
        Command::Connect(remote) => connect::run(remote).await,
        Command::Import(source) => import::run(source).await,
        Command::Approvals(command) => approvals::run(command).await,
        Command::Block(args) => block::block(args).await,
        Command::Unblock(args) => block::unblock(args).await,
        Command::Access(args) => return process::report_exit_code(access::run(args)),
        Command::Audit(command @ audit::Command::Usage { .. }) => {
            return process::report_exit_code(audit::run(command).await);
        }
        Command::Audit(command) => audit::run(command).await,
        Command::Explain(args) => return process::Answer::exit_code(explain::run(args).await),
        Command::Test(args) => return process::Answer::exit_code(test::run(args).await),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "toolberth", &mut script);
            process::print(&String::from_utf8_lossy(&script))
        }
        Command::Crds => process::print(&toolberth_crds::definitions_yaml()),
        Command::Operator(args) => operator::run(args).await,
        Command::Gateway(args) => gateway::run(args).await,
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
