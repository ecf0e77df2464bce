//! The operator's settings, which come from its command line.

use std::time::Duration;

use crate::compile::AllowedBackends;
use crate::resource::Labels;

pub struct Config {
    pub namespace: String,
    pub public_url: String,
    pub issuer_url: String,
    pub keys_secret: String,
    pub ca_config_map: String,
    pub gateway_service_account: String,
    pub gateway_labels: Labels,
    pub allowed_backends: AllowedBackends,
    /// Whether Secrets are read in every namespace, or only in the installation's own.
    pub reads_tool_secrets: bool,
    pub key_rotation: Schedule,
    pub lease: String,
    pub lease_duration: Duration,
    /// Empty for all.
    pub watched_namespaces: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Schedule {
    /// Zero for only on request.
    pub every: Duration,
    /// How long both keys are published, before the new one signs and again after.
    pub overlap: Duration,
}
