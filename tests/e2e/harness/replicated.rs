//! A real Valkey primary and its replica, under Sentinel or in a cluster, that a test can make fail over.

use tempfile::TempDir;

use super::{Process, VALKEY_PASSWORD, Valkey, eventually, free_port, program};

#[derive(Clone, Copy, PartialEq)]
pub enum Topology {
    Sentinel,
    Cluster,
}

pub struct ReplicatedValkey {
    pub primary: Valkey,
    pub replica: Valkey,
    /// The server that the URL names: the Sentinel, or the primary of the cluster's other shard.
    entry: Valkey,
    topology: Topology,
}

impl ReplicatedValkey {
    pub async fn start(topology: Topology) -> Self {
        let node = async || {
            let in_cluster = format!("--cluster-enabled yes --cluster-port {}", free_port());
            let flags = if topology == Topology::Cluster { &*in_cluster } else { "" };
            Valkey::start_with(&format!(
                "--appendonly no --repl-diskless-sync-delay 0 --masterauth {VALKEY_PASSWORD} {flags}"
            ))
            .await
        };
        let primary = node().await;
        let replica = node().await;
        let entry = if topology == Topology::Cluster {
            let other_shard = node().await;
            form_cluster(&primary, &replica, &other_shard).await;
            other_shard
        } else {
            replica.command(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
            has_replica(&primary).await;
            start_sentinel(&primary).await
        };
        Self { primary, replica, entry, topology }
    }

    /// The flag that makes `serve` use it.
    pub fn flag(&self) -> String {
        match self.topology {
            Topology::Cluster => self.entry.flag(),
            Topology::Sentinel => {
                // Nothing answers at the first Sentinel's address.
                format!(
                    "--valkey-url=redis+sentinel://:{VALKEY_PASSWORD}@127.0.0.1:1,127.0.0.1:{}/main",
                    self.entry.port
                )
            }
        }
    }

    /// From now on, the replica gets none of the primary's changes.
    pub async fn cut_off_the_replica(&self) {
        until_it_answers(&self.replica, &["CONFIG", "SET", "masterauth", "wrong"], "OK").await;
        until_it_answers(&self.replica, &["CLIENT", "KILL", "TYPE", "master"], "").await;
    }

    /// Kills the primary, and starts it again as a replica once the other has taken over.
    pub async fn fail_over(&mut self) {
        self.primary.process = None;
        until_it_answers(&self.replica, &["CONFIG", "SET", "masterauth", VALKEY_PASSWORD], "OK").await;
        if self.topology == Topology::Cluster {
            // Of two primaries, one is no majority, so the cluster would never decide this itself.
            self.replica.command("CLUSTER FAILOVER TAKEOVER");
        }
        until_it_answers(&self.replica, &["INFO", "replication"], "role:master").await;
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.replica.resume().await;
        if self.topology == Topology::Sentinel {
            until_it_answers(&self.replica, &["REPLICAOF", "127.0.0.1", &self.primary.port.to_string()], "OK").await;
        }
        has_replica(&self.primary).await;
    }
}

/// Repeats a command until its answer holds `expected`.
async fn until_it_answers(server: &Valkey, words: &[&str], expected: &str) {
    let what = format!("{words:?} to answer {expected:?}");
    eventually(&what, async || server.try_run(words).is_ok_and(|answer| answer.contains(expected))).await;
}

async fn has_replica(primary: &Valkey) {
    until_it_answers(primary, &["INFO", "replication"], "state=online").await;
}

async fn form_cluster(primary: &Valkey, replica: &Valkey, other_shard: &Valkey) {
    let slot: u16 = primary.command("CLUSTER KEYSLOT {toolberth}").trim().parse().unwrap();
    primary.command(&format!("CLUSTER ADDSLOTSRANGE 0 {slot}"));
    other_shard.command(&format!("CLUSTER ADDSLOTSRANGE {} 16383", slot + 1));
    let bus_port = |node: &Valkey| node.command("CONFIG GET cluster-port").lines().nth(1).unwrap().to_owned();
    for (node, peer) in [(replica, primary), (other_shard, primary), (other_shard, replica)] {
        node.command(&format!("CLUSTER MEET 127.0.0.1 {} {}", peer.port, bus_port(peer)));
    }
    for node in [primary, replica, other_shard] {
        eventually("the cluster to form", async || node.command("CLUSTER INFO").contains("cluster_state:ok")).await;
    }
    replica.command(&format!("CLUSTER REPLICATE {}", primary.command("CLUSTER MYID").trim()));
    has_replica(primary).await;
}

async fn start_sentinel(primary: &Valkey) -> Valkey {
    let folder = TempDir::new().unwrap();
    let port = free_port();
    let settings = format!(
        "port {port}\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main {VALKEY_PASSWORD}\n\
         sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n",
        primary.port
    );
    std::fs::write(folder.path().join("sentinel.conf"), settings).unwrap();
    let process = Process::start(program("valkey-server").current_dir(&folder).args(["sentinel.conf", "--sentinel"]));
    process.stdout.find("+slave").await;
    Valkey { port, process: Some(process), folder, flags: String::new() }
}
