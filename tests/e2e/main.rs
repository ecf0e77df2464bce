//! Tests of the `toolberth` binary as users meet it. Those marked `ignore` need the tools that `tests/run` installs.
#![allow(
    clippy::unwrap_used,
    clippy::needless_pass_by_value,
    clippy::too_many_lines,
    clippy::similar_names,
    clippy::unchecked_time_subtraction,
    reason = "tests"
)]

mod check;
mod clients;
mod cluster_install;
mod connect;
mod console;
mod controls {
    mod blocks;
    pub mod examples;
    mod guards;
    mod proofs;
    mod rules;
}
mod demo;
mod derived {
    mod bodies;
    mod conformance;
    mod corpus;
    mod documents;
    mod holds;
    pub mod mcp;
    pub mod openapi;
    mod outlines;
    mod overrides;
    pub mod servers;
    pub mod sessions;
    mod uploads;
}
mod services {
    mod fastapi;
    mod gitea;
    mod kubernetes;
    mod spring;
}
mod gateway {
    mod advertised;
    mod answers;
    mod api_keys;
    mod authentication;
    mod coercion;
    mod compression;
    mod delegation;
    mod floods;
    mod governance;
    mod grants;
    mod introspection;
    mod limits;
    mod network;
    mod notes;
    mod policy;
    mod protocol;
    mod providers;
    mod rates;
    mod reload;
    mod requests;
    mod resilience;
    mod rules;
    mod telemetry;
    mod tokens;
    mod versions;
}
mod grpc {
    mod calls;
    mod clients;
    mod deriving;
    mod hostile;
    mod memory;
    mod protos;
    mod values;
}
mod destinations;
mod endings;
mod explain;
mod harness;
mod hostile;
mod layers;
mod long_running {
    mod keep_alive;
    mod polling;
    mod streams;
}
mod manual {
    mod examples;
    mod fields;
    mod how_tos;
    mod links;
}
mod released {
    mod open;
    mod record;
    mod sets;
    mod valkey;
}
mod requests {
    mod limits;
    mod older_release;
    mod pages;
    pub mod story;
    mod webhook;
}
mod sign_in;
mod stores {
    mod failover;
    mod outages;
    mod postgres;
    mod settings;
}
mod tasks;
mod times;
mod tools;
mod trail {
    mod access;
    mod day;
    mod search;
    mod usage;
}
mod views {
    mod budget;
    mod dispatchers;
    mod fields;
    mod finding;
    mod narrowing;
    mod recall;
    mod status;
    mod tokens;
}
mod writes {
    pub mod approval;
    mod audit;
    pub mod confirmation;
    mod consent_rules;
    mod databases;
    mod interrupted;
    mod keyed;
    mod keyless;
    mod outages;
    mod ownership;
    mod records;
    mod replicas;
    mod sealing;
}
mod kubernetes {
    mod admission;
    mod blocks;
    mod chart;
    mod definitions;
    mod operator;
    mod restore;
    mod strain;
    mod stream;
}
