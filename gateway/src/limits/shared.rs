//! Limits that all gateways share through Valkey.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use redis::Script;
use toolberth_table::RateLimit;

use super::{Counter, Exceeded, Limited, Limits, Slot, buckets};
use crate::auth::unique_id;
use crate::store::{Store, Unavailable, Valkey, ms};

static ADMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("admit.lua")));
static GIVE_BACK: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("give_back.lua")));

fn rate_key(key: &buckets::Key) -> String {
    format!("{}rate:{key}", Valkey::PREFIX)
}

/// If the store is away, the call stays counted.
pub(super) async fn give_back(
    valkey: &Valkey,
    call: &buckets::Call<'_>,
    [of_tenant, of_tool]: [&[RateLimit]; 2],
    ago: Duration,
) {
    let mut script = GIVE_BACK.arg(ago.as_secs_f64() * 1e3);
    for (set_by, per, _) in buckets::groups(of_tenant, of_tool) {
        script.key(rate_key(&call.key(set_by, per)));
    }
    let _: Result<(), _> = valkey.run(&script).await;
}

impl Limits {
    /// All limits in one round trip.
    pub(super) async fn admit_shared(
        &self,
        valkey: &Valkey,
        call: &buckets::Call<'_>,
        [of_tenant, of_tool]: [&[RateLimit]; 2],
        most: Option<u32>,
        lifetime: Duration,
    ) -> Result<Result<Slot, Limited>, Unavailable> {
        let shared = most.map(|_| {
            (
                self.store.clone(),
                format!("{}running:{}", Valkey::PREFIX, call.tool),
                format!("{}:{}", valkey.gateway, unique_id()),
            )
        });
        // Made first, so that a call that is dropped while it waits gives its place back.
        let mut slot = Slot { _local: None, shared, counted: Some((Counter::Valkey, Instant::now())) };
        let (mut script, mut limits) = (ADMIT.prepare_invoke(), Vec::new());
        script.arg(most.unwrap_or_default()).arg(slot.shared.as_ref().map_or("", |(.., id)| id)).arg(ms(lifetime));
        for (set_by, per, all) in buckets::groups(of_tenant, of_tool) {
            let own = all.iter().filter(|limit| limit.per == per);
            script.key(rate_key(&call.key(set_by, per))).arg(own.clone().count());
            for limit in own {
                script.arg(format!(
                    "{:e}/{}",
                    f64::from(limit.requests) / limit.period.as_secs_f64() / 1e3,
                    limit.burst
                ));
                limits.push((set_by, *limit));
            }
        }
        if let Some((_, key, _)) = &slot.shared {
            script.key(key);
        }
        let (wait, verdict): (u64, i64) = valkey.run(&script).await?;
        if verdict == 0 {
            return Ok(Ok(slot));
        }
        slot.shared = None;
        Ok(Err(match usize::try_from(verdict - 1).ok().and_then(|index| limits.get(index)) {
            Some(&(set_by, limit)) => Limited::Rate(Exceeded { limit, set_by, wait: Duration::from_millis(wait) }),
            None => Limited::AtOnce(most.unwrap_or_default()),
        }))
    }
}

impl Slot {
    /// Unlike dropping it, this has freed the place by the time that the caller has its answer.
    pub async fn release(mut self) {
        if let Some(shared) = self.shared.take() {
            free(shared).await;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.take() {
            tokio::spawn(free(shared));
        }
    }
}

async fn free((store, key, id): (Arc<Store>, String, String)) {
    if let Store::Valkey(valkey) = &*store {
        let _: Result<(), _> = valkey.send(redis::cmd("ZREM").arg(key).arg(id)).await;
    }
}
