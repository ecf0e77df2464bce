//! Keyed, audited writes with Valkey and PostgreSQL: the path of a cluster that is set up for production.

use std::time::{Duration, Instant};

use crate::calls::{CALLERS, calls_to_one_tool, report};
use crate::harness::*;
use crate::load::{Load, fresh_name, quantile};
use crate::rig::{Rig, SUCCESS, callers};
use crate::stores::{Stores, keyed_write, keyless_write};

/// Long beside all else that a call takes, so that its time counts the round trips.
const DELAY: Duration = Duration::from_millis(50);
/// In all, however many gateways share them.
const CONNECTIONS: u32 = 48;
const THROUGHPUT_ROUNDS: usize = 5;
const THROUGHPUT_SECONDS: u32 = 2;

fn writes_to(rig: &Rig) -> Load {
    Load::new(callers(&rig.acme, CALLERS).map(|caller| keyed_write(&caller)), SUCCESS)
}

pub async fn writes() {
    round_trips().await;
    cpu().await;
    throughput().await;
}

async fn round_trips() {
    let stores = Stores::start().await;
    let rig = stores.distant_gateway(DELAY).await;
    let caller = callers(&rig.acme, 1).next().unwrap();
    let mut trips = Vec::new();
    for _ in 0..21 {
        let started = Instant::now();
        send(caller.keyed("note", json!({"id": "T-1"}), &fresh_name())).await.success();
        trips.push(started.elapsed().div_duration_f64(DELAY));
    }
    println!("keyed write: {:.1} store round trips in a row", quantile(trips, 50));
}

/// Each case has stores of its own and runs alone, since a gateway goes on storing records after its load has ended.
async fn cpu() {
    let reads: fn(&Rig) -> Load = |rig| calls_to_one_tool(&rig.acme);
    let keyless: fn(&Rig) -> Load =
        |rig| Load::new(callers(&rig.acme, CALLERS).map(|caller| keyless_write(&caller)), SUCCESS);
    for (what, load) in [("keyed write", writes_to as _), ("write without a key", keyless), ("read", reads)] {
        let stores = Stores::start().await;
        let rig = stores.gateway().await;
        report(&[(&format!("{what}, Valkey and PostgreSQL"), &rig, &load(&rig))]).await;
    }
}

async fn throughput() {
    let stores = Stores::start().await;
    let mut rigs = [stores.gateway().await, stores.gateway().await, stores.gateway().await];
    let mut rates = [const { Vec::new() }; 3];
    let mut answered = 0.0;
    for _ in 0..THROUGHPUT_ROUNDS {
        for (count, rates) in (1..).zip(&mut rates) {
            let mut loads: Vec<Load> = rigs.iter().take(count as usize).map(writes_to).collect();
            let start = |load: &mut Load| {
                load.connections = CONNECTIONS / count;
                load.start(THROUGHPUT_SECONDS)
            };
            let running: Vec<Process> = loads.iter_mut().map(start).collect();
            let calls: f64 = futures::future::join_all(running.into_iter().map(Load::finish)).await.iter().sum();
            rates.push(calls / f64::from(THROUGHPUT_SECONDS));
            answered += calls;
        }
    }
    for (count, rates) in (1..).zip(rates) {
        println!("keyed writes, gateways: {count}: {:.0} a second", quantile(rates, 50));
    }
    for rig in &mut rigs {
        rig.gateway.signal("TERM");
        assert!(rig.gateway.exits_successfully().await);
    }
    assert!(stores.verified_records() as f64 >= 2.0 * answered, "records were lost");
}
