//! Tests of the `toolberth` binary as users meet it. Those marked `ignore` need the tools that `tests/run` installs.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, clippy::too_many_lines, reason = "tests")]

mod check;
mod clients;
mod cluster_install;
mod demo;
mod gateway {
    mod answers;
    mod authentication;
    mod governance;
    mod limits;
    mod protocol;
    mod reload;
    mod requests;
}
mod harness;
mod kubernetes {
    mod chart;
    mod definitions;
    mod operator;
}
