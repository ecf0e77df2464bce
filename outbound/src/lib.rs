//! The one way out: every request that Toolberth makes goes through a [`Client`], which checks each address as it
//! connects and follows no redirect.

mod client;
pub mod destination;
pub mod grpc;
mod guard;
pub mod mcp;
pub mod oauth;
mod proxy;
mod reach;
pub mod reflection;
mod server;
pub mod sse;
mod status;
pub mod upstream;
mod weak_map;

pub use client::{Client, Clients, FetchError, Peer, tls_config};
pub use reach::Reach;
pub use server::{AnswerBody, SendError, Server, USER_AGENT, describe};
pub use status::{is_refusal, retry_after};
pub use weak_map::WeakMap;
