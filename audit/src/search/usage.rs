//! How each tool is used: its calls, who makes them, and whom the rules on trial would have stopped.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::count::{Group, Grouping, Person};
use super::rows::Search;
use crate::AuditError;

/// How many people are named for one tool or rule. The rest are only counted.
const MAX_NAMED_CALLERS: usize = 10;

/// A tool that is published, whether or not it was called.
pub struct KnownTool {
    pub tenant: String,
    pub namespace: String,
    pub name: String,
    /// The rules and guards on trial that may see its calls.
    pub on_trial: Vec<String>,
}

pub struct Usage {
    /// With the most calls first, so the unused come last.
    pub tools: Vec<ToolUsage>,
    pub trials: Vec<TrialUsage>,
}

#[derive(Serialize)]
pub struct ToolUsage {
    pub tenant: String,
    pub namespace: String,
    pub tool: String,
    #[serde(flatten)]
    pub counts: Group,
    pub callers: i64,
    pub invalid_arguments: i64,
    pub longest_ms: Option<f64>,
    pub mean_answer_bytes: Option<i64>,
}

/// The calls of one tool that a rule or guard on trial would have stopped. One that would have stopped none has no tool.
#[derive(Serialize)]
pub struct TrialUsage {
    pub tenant: String,
    pub rule: String,
    /// `would_refuse` or `would_require`.
    pub effect: Option<String>,
    pub tool: Option<String>,
    pub calls: i64,
    pub callers: usize,
    /// Those with the most such calls.
    pub people: Vec<Person>,
}

/// The people whose calls have reached one tool.
#[derive(Default)]
pub struct RecentCallers {
    pub count: i64,
    /// The latest of them.
    pub people: Vec<Person>,
}

impl Search<'_> {
    /// Sums up the matching calls for each tool that has any, and for each of `known`.
    pub async fn usage(&mut self, known: &[KnownTool]) -> Result<Usage, AuditError> {
        let unused =
            known.iter().map(|tool| (format!("{}/{}/{}", tool.tenant, tool.namespace, tool.name), Group::default()));
        let used =
            self.count(Grouping::ServedTool, u32::MAX).await?.into_iter().map(|group| (group.key.clone(), group));
        let by_key: BTreeMap<String, Group> = unused.chain(used).collect();
        let row = |(key, counts): (String, Group)| {
            let mut parts = key.splitn(3, '/').map(str::to_owned);
            let [tenant, namespace, tool] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            let Group { callers, invalid_arguments, longest_ms, mean_answer_bytes, .. } = counts;
            ToolUsage { tenant, namespace, tool, counts, callers, invalid_arguments, longest_ms, mean_answer_bytes }
        };
        let mut tools: Vec<_> = by_key.into_iter().map(row).collect();
        tools.sort_by_key(|tool| -tool.counts.calls);

        let mut trials = self.trials().await?;
        for tool in known {
            for rule in &tool.on_trial {
                if !trials.iter().any(|listed| listed.rule == *rule && listed.tenant == tool.tenant) {
                    let (tenant, rule) = (tool.tenant.clone(), rule.clone());
                    trials.push(TrialUsage {
                        tenant,
                        rule,
                        effect: None,
                        tool: None,
                        calls: 0,
                        callers: 0,
                        people: Vec::new(),
                    });
                }
            }
        }
        Ok(Usage { tools, trials })
    }

    async fn trials(&mut self) -> Result<Vec<TrialUsage>, AuditError> {
        let mut conditions = self.conditions();
        conditions.add("trials IS NOT NULL");
        let sql = self.union(&mut conditions, |rows| {
            format!("SELECT tenant, trials, tool, caller, COUNT(*) AS calls, MAX(lead_seq) AS newest {rows} GROUP BY 1, 2, 3, 4")
        });
        let mut found: BTreeMap<[String; 4], HashMap<String, (i64, i64)>> = BTreeMap::new();
        let add = |(tenant, trials, tool, caller, calls, newest): (String, String, String, String, i64, i64)| {
            for (effect, rule) in trials.lines().filter_map(|line| line.split_once(' ')) {
                let callers = found.entry([&tenant, rule, effect, &tool].map(str::to_owned)).or_default();
                let seen = callers.entry(caller.clone()).or_default();
                *seen = (seen.0 + calls, seen.1.max(newest));
            }
            Ok(())
        };
        self.index().for_each::<_, sqlx::Error>(&sql, &conditions.parameters(), add).await?;
        let mut trials = Vec::new();
        for ([tenant, rule, effect, tool], callers) in found {
            let mut people: Vec<_> = callers
                .into_iter()
                .map(|(subject, (calls, newest))| Person { subject, name: None, calls, newest })
                .collect();
            people.sort_by(|one, other| (other.calls, &one.subject).cmp(&(one.calls, &other.subject)));
            let calls = people.iter().map(|person| person.calls).sum();
            let callers = people.len();
            people.truncate(MAX_NAMED_CALLERS);
            trials.push(TrialUsage { tenant, rule, effect: Some(effect), tool: Some(tool), calls, callers, people });
        }
        self.name(trials.iter_mut().flat_map(|trial| &mut trial.people).collect()).await?;
        Ok(trials)
    }

    /// For each of these tools, the callers of the matching calls that were let through.
    pub async fn recent_callers(&mut self, tools: &[&str]) -> Result<HashMap<String, RecentCallers>, AuditError> {
        let mut conditions = self.conditions();
        let names: Vec<String> = tools.iter().chain([&""]).map(|tool| conditions.bind((*tool).to_owned())).collect();
        conditions.add(&format!(
            "tool IN ({}) AND (state IN ('succeeded', 'failed', 'unfinished') OR outcome = 'input_required')",
            names.join(", ")
        ));
        let parts = self.union(&mut conditions, |rows| {
            format!("SELECT tool, caller, COUNT(*) AS calls, MAX(lead_seq) AS newest {rows} GROUP BY 1, 2")
        });
        let sql = format!(
            "SELECT tool, callers, caller, calls, newest FROM (
                SELECT tool, caller, CAST(SUM(calls) AS BIGINT) AS calls, MAX(newest) AS newest, COUNT(*) OVER (PARTITION BY tool) AS callers,
                    ROW_NUMBER() OVER (PARTITION BY tool ORDER BY MAX(newest) DESC) AS place
                FROM ({parts}) AS parts GROUP BY 1, 2) AS ranked
             WHERE place <= {MAX_NAMED_CALLERS} ORDER BY place"
        );
        let mut by_tool: HashMap<String, RecentCallers> = HashMap::new();
        for (tool, count, subject, calls, newest) in self.index().all(&sql, &conditions.parameters()).await? {
            let callers = by_tool.entry(tool).or_default();
            callers.count = count;
            callers.people.push(Person { subject, name: None, calls, newest });
        }
        self.name(by_tool.values_mut().flat_map(|callers| &mut callers.people).collect()).await?;
        Ok(by_tool)
    }
}
