//! A tenant's guard, as the table carries it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Secret, Trust};

/// A service that is asked whether a call may run, or its result be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guard {
    pub name: String,
    pub url: String,
    pub stages: Vec<Stage>,
    /// CEL. `None` for every call.
    pub when: Option<String>,
    pub timeout: Duration,
    pub bearer: Option<Secret>,
    pub trust: Trust,
    /// Its answers are only recorded.
    pub is_on_trial: bool,
}

impl Guard {
    /// What it is asked about, as the end of a sentence: "the call and the result".
    pub fn stages_in_words(&self) -> String {
        self.stages.iter().map(|stage| format!("the {}", stage.name())).collect::<Vec<_>>().join(" and ")
    }
}

/// What a guard is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Call,
    Result,
}

impl Stage {
    /// The name of the action in a guard's request, and the value of the metrics' label `stage`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::Result => "result",
        }
    }
}
