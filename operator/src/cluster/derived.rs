//! Creates, replaces and deletes the tools that sets own.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use kube::Client;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use toolberth_crds::API_VERSION;

use super::watch;
use crate::compile::Write;
use crate::resource::{DEFINITION_ANNOTATION, Key, Kind, Origin};

const SET_LABEL: &str = "toolberth.dev/set";
const CONCURRENT_WRITES: usize = 8;
const WRITE_TIME: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct DerivedTools {
    client: Client,
    /// By set. Each compile of a set replaces its queue.
    queues: BTreeMap<Key, (u64, VecDeque<Write>)>,
    editions: u64,
    busy: HashSet<Key>,
    running: JoinSet<(Key, u64, Write, bool)>,
}

impl DerivedTools {
    pub fn new(client: Client) -> Self {
        Self { client, queues: BTreeMap::new(), editions: 0, busy: HashSet::new(), running: JoinSet::new() }
    }

    pub fn want(&mut self, writes: Vec<(Key, Vec<Write>)>) {
        for (set, writes) in writes {
            self.editions += 1;
            self.queues.remove(&set);
            self.queues.extend((!writes.is_empty()).then(|| (set, (self.editions, writes.into()))));
        }
    }

    /// Makes one step of progress, or waits for ever if there is none to make. It is safe to cancel.
    pub async fn work(&mut self) {
        for (set, (edition, queue)) in &mut self.queues {
            while self.running.len() < CONCURRENT_WRITES
                && let Some(write) =
                    queue.iter().position(|(tool, _)| !self.busy.contains(tool)).and_then(|index| queue.remove(index))
            {
                self.busy.insert(write.0.clone());
                let (client, set, edition) = (self.client.clone(), set.clone(), *edition);
                self.running.spawn(async move {
                    let outcome = tokio::time::timeout(WRITE_TIME, apply(client, &write)).await;
                    let problem = outcome.map_or_else(
                        |late| Some(late.to_string()),
                        |result| result.err().map(|error| error.to_string()),
                    );
                    if let Some(error) = &problem {
                        tracing::warn!(resource = %write.0, error, "cannot write a derived tool; retrying");
                        tokio::time::sleep(RETRY_DELAY).await;
                    }
                    (set, edition, write, problem.is_none())
                });
            }
        }
        let Some(Ok((set, edition, write, is_done))) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        self.busy.remove(&write.0);
        if let Some((_, queue)) = self.queues.get_mut(&set).filter(|(current, _)| !is_done && *current == edition) {
            queue.push_back(write);
        }
    }
}

/// A tool gets none of its set's labels, or a GitOps tool would take it for its own and prune it.
async fn apply(client: Client, (key, wanted): &Write) -> kube::Result<()> {
    let tools = watch::api(client, Kind::AgentTool, &key.namespace);
    let Some((spec, Origin { set, set_uid, definition })) = wanted else {
        return match tools.delete(&key.name, &DeleteParams::default()).await {
            Err(kube::Error::Api(refusal)) if refusal.code == 404 => Ok(()),
            outcome => outcome.map(drop),
        };
    };
    let spec = spec.value();
    let owners =
        json!([{"apiVersion": API_VERSION, "kind": "AgentToolSet", "name": set, "uid": set_uid, "controller": true}]);
    let annotations = json!({DEFINITION_ANNOTATION: definition});
    let labels: Value = json!({SET_LABEL: format!("{set:.63}").trim_end_matches(['-', '.'])});
    let metadata = json!({"name": key.name, "labels": labels, "annotations": annotations, "ownerReferences": owners});
    let tool = json!({"apiVersion": API_VERSION, "kind": "AgentTool", "metadata": metadata, "spec": spec});
    match tools.create(&PostParams::default(), &watch::Document::to_send(tool)).await {
        Err(kube::Error::Api(refusal)) if refusal.code == 409 => {}
        outcome => return outcome.map(drop),
    }
    let operations = json!([
        {"op": "test", "path": "/metadata/ownerReferences/0/name", "value": set},
        {"op": "add", "path": "/metadata/ownerReferences", "value": owners},
        {"op": "add", "path": "/metadata/annotations", "value": annotations},
        {"op": "add", "path": "/spec", "value": spec},
    ]);
    let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
    tools.patch(&key.name, &PatchParams::default(), &patch).await.map(drop)
}
