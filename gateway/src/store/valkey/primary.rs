//! The connections to the server that takes writes, and the wait for its replicas.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, InfoDict, RedisResult, Script, ScriptInvocation};
use tokio::sync::Mutex;

use super::connect::{Address, open};
use super::options::ValkeyOptions;
use crate::runtime::{ms, sent_with_others};
use crate::store::change::{Change, Swapped};
use crate::store::index::{INDEX_LIFETIME, IndexAction, IndexChange, IndexEntry, total_key};

/// The start of every key. The 1 is the version of the records' format.
pub const PREFIX: &str = "toolberth:1:";
/// The same in a cluster, with a hash tag, since a script's keys must all lie in one slot.
pub const CLUSTER_PREFIX: &str = "{toolberth}:1:";

/// How long a replica has to confirm a change.
const REPLICA_TIMEOUT: Duration = Duration::from_secs(1);

/// A script that makes a write even on a full server, which refuses a script only at a first write that is no removal.
const WRITE_MARKER: &str = "redis.call('DEL', KEYS[1]) redis.call('SET', KEYS[1], 1, 'PX', 1000)";

static SWAP: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("swap.lua")));

/// The server that takes writes, with one connection that all calls share.
pub struct Primary {
    /// `None` for the server that the URL names.
    pub address: Option<Address>,
    pub prefix: &'static str,
    connection: MultiplexedConnection,
    /// How many replicas must have a change before it counts.
    pub replicas_needed: AtomicUsize,
    /// How many waits for a replica have begun.
    waits_begun: AtomicU64,
    waiter: Mutex<ReplicaWaiter>,
}

/// The connection for `WAIT`, which blocks all other commands on it, and the number and result of its last wait.
struct ReplicaWaiter {
    connection: MultiplexedConnection,
    last_wait: u64,
    was_confirmed: bool,
}

impl Primary {
    pub async fn new(
        options: &ValkeyOptions,
        address: Option<Address>,
        mut connection: MultiplexedConnection,
        prefix: &'static str,
    ) -> RedisResult<Self> {
        let mut for_waiting = open(&options.client_at(address.as_ref())?).await?;
        if run_id(&mut connection).await != run_id(&mut for_waiting).await {
            return Err(std::io::Error::other("its address leads to more than one server").into());
        }
        let waiter = ReplicaWaiter { connection: for_waiting, last_wait: 0, was_confirmed: false };
        Ok(Self {
            address,
            prefix,
            connection,
            replicas_needed: 0.into(),
            waits_begun: 0.into(),
            waiter: waiter.into(),
        })
    }

    /// A record's key as the server has it.
    pub fn key(&self, key: &str) -> String {
        [self.prefix, key].concat()
    }

    pub async fn send<T: FromRedisValue>(&self, command: &redis::Cmd) -> RedisResult<T> {
        sent_with_others(command.query_async(&mut self.connection.clone())).await
    }

    pub async fn send_all<T: FromRedisValue>(&self, commands: &redis::Pipeline) -> RedisResult<T> {
        commands.query_async(&mut self.connection.clone()).await
    }

    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        sent_with_others(script.invoke_async(&mut self.connection.clone())).await
    }

    pub async fn swap(&self, changes: &[&Change]) -> RedisResult<Swapped> {
        let mut script = SWAP.prepare_invoke();
        script.arg(changes.len()).arg(ms(INDEX_LIFETIME));
        for Change { key, from, to, .. } in changes {
            let (bytes, lifetime) = to.as_ref().map_or((&[][..], 0), |(bytes, lifetime)| (bytes, ms(*lifetime)));
            script.key(self.key(key)).arg(from.as_deref().unwrap_or_default()).arg(bytes).arg(lifetime);
        }
        for IndexChange { index, entry, action } in changes.iter().flat_map(|change| &change.indexes) {
            script.key(self.key(index)).key(self.key(&total_key(index)));
            script.arg(if *action == IndexAction::Remove { "ZREM" } else { "ZADD" });
            script.arg(entry.to_string()).arg(entry.bytes);
            match *action {
                IndexAction::AddWithin { since, most } => script.arg(IndexEntry::at(since).to_string()).arg(most),
                IndexAction::Add | IndexAction::Remove => script.arg("").arg(""),
            };
        }
        Ok(match self.run::<u8>(&script).await? {
            1 => Swapped::Made,
            2 => Swapped::Full,
            _ => Swapped::Conflict,
        })
    }

    /// Whether the replicas have all that this server held when the call began. True at once if no replica is needed.
    ///
    /// `WAIT` covers only its own connection's writes, so a write goes before it: a replica that has that write has all
    /// earlier ones. Callers who arrive during one wait share the next.
    pub async fn is_replicated(&self) -> RedisResult<bool> {
        let needed = self.replicas_needed.load(SeqCst);
        if needed == 0 {
            return Ok(true);
        }
        let begun_before = self.waits_begun.load(SeqCst);
        let mut waiter = self.waiter.lock().await;
        if waiter.last_wait <= begun_before {
            let number = self.waits_begun.fetch_add(1, SeqCst) + 1;
            let mut commands = redis::pipe();
            commands.cmd("EVAL").arg(WRITE_MARKER).arg(1).arg(self.key("replication")).ignore();
            commands.cmd("WAIT").arg(needed).arg(ms(REPLICA_TIMEOUT));
            let replicas: RedisResult<(usize,)> = commands.query_async(&mut waiter.connection).await;
            waiter.last_wait = number;
            waiter.was_confirmed = matches!(replicas, Ok((count,)) if count >= needed);
            replicas?;
        }
        Ok(waiter.was_confirmed)
    }
}

/// The id of the process at the other end, if it says.
async fn run_id(connection: &mut MultiplexedConnection) -> Option<String> {
    redis::cmd("INFO").arg("server").query_async::<InfoDict>(connection).await.ok()?.get("run_id")
}
