//! Checks that no record was changed, added or removed since it was written.

use crate::chain::{BROKEN, FIRST_CHECKPOINT, LAST_CHECKPOINT, LOST, Link, Record};
use crate::{AuditError, Database, PublicKey};

const MAX_REPORTED_PROBLEMS: usize = 20;

/// The result of verifying the audit chain.
#[derive(Default)]
pub struct Verdict {
    pub records: i64,
    /// The `started` records that are not in the chain yet. Only a gateway can check those.
    pub waiting: i64,
    /// Kept elsewhere, it shows later that the whole store was not put back to an earlier state.
    pub last: Link,
    /// The anchor lies before the oldest record, so it proves nothing.
    pub is_anchor_retired: bool,
    pub problems: Vec<String>,
    /// The places at which a gateway says that it could not store some records.
    pub losses: Vec<i64>,
    /// The places of the breaks that were found, and accepted.
    pub accepted_breaks: Vec<i64>,
}

impl Database {
    /// Verifies the audit chain's hashes and signed checkpoints, and the index. `anchor` is the `last` of an
    /// earlier verdict, which the chain must still contain. A gateway's note of a break is a problem unless it is
    /// among `accepted`.
    pub async fn verify(
        &mut self,
        key: &PublicKey,
        mut anchor: Option<Link>,
        accepted: &[Link],
    ) -> Result<Verdict, AuditError> {
        let mut verdict = Verdict::default();
        let mut ends = [Link::default(), Link::default()];
        for (name, end) in [FIRST_CHECKPOINT, LAST_CHECKPOINT].into_iter().zip(&mut ends) {
            let (link, signature) = self.checkpoint(name).await?;
            if !key.has_signed(name, &link, &signature) {
                verdict.problems.push(format!("the {name} checkpoint is not signed by this key"));
            }
            *end = link;
        }
        let [mut link, last] = ends;
        verdict.is_anchor_retired = anchor.take_if(|anchor| anchor.seq < link.seq).is_some();
        anchor.take_if(|anchor| *anchor == link);
        let mut unseen: Vec<&Link> = accepted.iter().filter(|known| known.seq > link.seq).collect();
        self.for_each_record([i64::MIN, i64::MAX], |stored, record| {
            let problem = match stored.seq {
                seq if seq > link.seq.saturating_add(1) => {
                    Some(format!("records {} to {} are missing", link.seq + 1, seq - 1))
                }
                seq if stored != link.followed_by(&record) => Some(format!("record {seq} was altered, added or moved")),
                _ if record.outcome != BROKEN => None,
                seq if accepted.contains(&stored) => {
                    unseen.retain(|known| **known != stored);
                    verdict.accepted_breaks.push(seq);
                    None
                }
                seq => Some(format!(
                    "before record {seq}, a gateway found the chain changed: {}; once you know why, add --accept-break {stored}",
                    reason_in(&record)
                )),
            };
            verdict.problems.extend(problem.filter(|_| verdict.problems.len() < MAX_REPORTED_PROBLEMS));
            verdict.losses.extend((record.outcome == LOST).then_some(stored.seq));
            verdict.records += 1;
            anchor.take_if(|anchor| *anchor == stored);
            link = stored;
            Ok(())
        })
        .await?;
        if link != last {
            verdict.problems.push(format!(
                "the chain should end at record {}, but ends at {} or with another hash",
                last.seq, link.seq
            ));
        }
        verdict.problems.extend(anchor.map(|anchor| format!("the checkpoint {anchor} is not in the chain")));
        verdict.problems.extend(unseen.iter().map(|known| format!("the accepted break {known} is not in the chain")));
        let (stored,): (i64,) = self.connection.one("SELECT COUNT(*) FROM audit_records").await?;
        if stored != verdict.records {
            verdict.problems.push(format!("{} records have no place in the chain", stored - verdict.records));
        }
        if verdict.problems.is_empty()
            && let Some(seq) = self.first_misindexed().await?
        {
            verdict.problems.push(format!(
                "the records are intact, but the table audit_index was altered, and may hide record {seq}; drop it, and gateways make it anew"
            ));
        }
        verdict.last = last;
        verdict.waiting = self.count_intents().await?;
        Ok(verdict)
    }
}

/// The reason that a gateway's note gives, made safe for a terminal.
fn reason_in(note: &Record) -> String {
    let note: serde_json::Value = serde_json::from_str(&note.json).unwrap_or_default();
    format!("{:.200}", note["reason"].as_str().unwrap_or_default()).escape_debug().to_string()
}
