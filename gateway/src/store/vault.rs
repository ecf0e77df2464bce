//! One tenant's way to keep private things in the store, which does not hold the key to them.

use toolberth_table::Settings;

use crate::seal::Sealer;

pub struct Vault {
    pub tenant: String,
    pub sealer: Sealer,
}

impl Vault {
    pub fn new(tenant: &str, settings: &Settings) -> Self {
        Self { tenant: tenant.to_owned(), sealer: Sealer::new("records", tenant, settings) }
    }
}
