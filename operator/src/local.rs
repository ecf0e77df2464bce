//! The operator without a cluster: compiles files, and again whenever they change.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use toolberth_crds::Reason;
use toolberth_table::Changes;

use crate::compile::{Compiled, Compiler, Installation};
use crate::files::{self, FileError, Manifests};
use crate::report::{Finding, Report};
use crate::resource::{Key, Resource};

type Fingerprint = Option<Vec<(PathBuf, Option<(SystemTime, u64)>)>>;

pub struct FileSource {
    paths: Vec<PathBuf>,
    compiler: Compiler,
    applied: HashMap<Key, Resource>,
    loaded: Fingerprint,
    seen: Fingerprint,
}

impl FileSource {
    /// Refuses a spec that `kubectl apply` would refuse too, since someone is there to see it. Other faults, and all
    /// faults on a reload, cost only their own resource.
    pub fn open(paths: Vec<PathBuf>, installation: Installation) -> Result<(Self, Changes), FileError> {
        let loaded = fingerprint(&paths);
        let Manifests { resources, sources } = files::read(&paths)?;
        let mut source = Self {
            paths,
            compiler: Compiler::new(installation),
            applied: HashMap::new(),
            seen: loaded.clone(),
            loaded,
        };
        let Compiled { changes, reports } = source.compile(resources);
        for report in &reports {
            if let Some(fault) = report.faults().find(|fault| fault.reason == Reason::InvalidSpec) {
                return Err(FileError::new(&sources[&report.key], format!("{}: {}", report.key, fault.message)));
            }
        }
        log(&reports, &sources);
        Ok((source, changes))
    }

    /// The table's changes, if the files have changed and then held still since the last poll.
    pub fn poll(&mut self) -> Option<Changes> {
        let now = fingerprint(&self.paths);
        let is_still = std::mem::replace(&mut self.seen, now) == self.seen;
        if !is_still || self.seen == self.loaded {
            return None;
        }
        let manifests = files::read(&self.paths);
        if fingerprint(&self.paths) != self.seen {
            return None;
        }
        self.loaded.clone_from(&self.seen);
        let Manifests { resources, sources } =
            manifests.inspect_err(|error| tracing::error!("{error}; still serving what was read before")).ok()?;
        let Compiled { changes, reports } = self.compile(resources);
        log(&reports, &sources);
        Some(changes)
    }

    fn compile(&mut self, resources: Vec<Resource>) -> Compiled {
        let mut gone = std::mem::take(&mut self.applied);
        for resource in resources {
            if gone.remove(&resource.key).as_ref() != Some(&resource) {
                self.compiler.set(resource.clone());
            }
            self.applied.insert(resource.key.clone(), resource);
        }
        for key in gone.keys() {
            self.compiler.remove(key);
        }
        self.compiler.compile()
    }
}

fn fingerprint(paths: &[PathBuf]) -> Fingerprint {
    let stamp =
        |file: &PathBuf| file.metadata().ok().and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())));
    Some(files::list(paths).ok()?.into_iter().map(|file| (file.clone(), stamp(&file))).collect())
}

fn log(reports: &[Report], sources: &HashMap<Key, PathBuf>) {
    for report @ Report { key, .. } in reports {
        let file = sources[key].display();
        for Finding { reason, message } in report.faults() {
            let hint = if *reason == Reason::ServiceNotFound {
                " With no cluster, give its address with --service."
            } else {
                ""
            };
            tracing::warn!("{file}: {key} is not ready: {reason}: {message}{hint}");
        }
        for warning in report.details.warnings() {
            tracing::warn!("{file}: {key}: {warning}");
        }
        if let (Some(standing), crate::resource::Kind::AgentTenant) = (&report.standing, key.kind) {
            tracing::info!("{key}: {}", standing.message);
        }
    }
}
