//! Holds an operation that a document has moved to where the set's patterns or `exclude` guard it less.
//!
//! Those go by names and tags, which the document chooses. The set's owner wrote them for the operations of that day.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use toolberth_crds::{AgentToolSetSpec, OperationNote, ToolOverride};

use super::hold::{accepted_digest, effective_risk, held_change_note, review_digest};
use super::overrides::{by_pattern, places_by_name};
use super::template::spec_under;
use crate::json::listed;
use crate::offer::{Definition, OperationLabels, Withheld, hex_digest};

/// The key in [`Withheld::by_cause`] of the new operations that wait because of a pattern.
const BY_PATTERNS: &str = "patterns";
/// The most aliases that are remembered, which then fill half of a tool's room for annotations.
const MAX_REMEMBERED_ALIASES: usize = 12_000;
/// The lists in a tool's spec that guard it by each of their items.
const GUARDING_LISTS: [&str; 4] = ["/scopes", "/rules", "/rateLimits", "/response/redact"];
/// The other fields that guard it, and may do so less with any other value.
const GUARDING_VALUES: [&str; 7] = [
    "/approval",
    "/approverScope",
    "/maxConcurrentCalls",
    "/deduplicate",
    "/audit",
    "/response/select",
    "/backend/tls",
];

/// Judges the operations of one offer by what the set had kept out before.
pub struct Placement<'a> {
    set: &'a AgentToolSetSpec,
    /// `None` until the set has been published with patterns or `exclude`.
    known: Option<&'a Withheld>,
    /// The keys in [`Withheld::by_cause`] of the present entries of `exclude`.
    exclusions: Vec<String>,
    /// The key there of the operations that have left a pattern. It changes with the patterns, which ends those holds.
    by_moves: String,
    next: Withheld,
}

impl<'a> Placement<'a> {
    pub fn new(set: &'a AgentToolSetSpec, known: Option<&'a Withheld>, excluded: &[OperationLabels]) -> Self {
        let mut by_cause = BTreeMap::<_, BTreeSet<String>>::new();
        let exclusions: Vec<String> = set.exclude.iter().map(short_digest).collect();
        for operation in excluded {
            if let Some(index) = set.exclude.iter().position(|entry| operation.matches_entry(entry)) {
                by_cause
                    .entry(exclusions[index].clone())
                    .or_default()
                    .extend(operation.aliases.iter().map(short_digest));
            }
        }
        // An operation that has left the document stays known, or it could come back elsewhere as a new one.
        for (cause, aliases) in
            known.iter().flat_map(|known| &known.by_cause).filter(|(cause, _)| exclusions.contains(cause))
        {
            by_cause.entry(cause.clone()).or_default().extend(aliases.iter().cloned());
        }
        let patterns: Vec<_> = set.overrides.iter().filter(|(key, _)| ToolOverride::is_pattern(key)).collect();
        let next = Withheld { include: short_digest(&set.include), by_cause };
        Self { set, known, exclusions, by_moves: format!("moved-{}", short_digest(&patterns)), next }
    }

    /// The note for an operation that must wait for the set's owner. `before` is its published definition, and `same_route`
    /// the one that had its method and path.
    pub fn hold(
        &mut self,
        before: Option<&Definition>,
        same_route: Option<&Definition>,
        offered: &Definition,
    ) -> Option<OperationNote> {
        let known = self.known.filter(|_| places_by_name(self.set))?;
        let served = before.filter(|before| !before.is_gone).map_or(&[][..], |before| &before.identity.aliases);
        let new_aliases: Vec<String> =
            offered.identity.aliases.iter().filter(|alias| !served.contains(alias)).map(short_digest).collect();
        let digest = review_digest(self.set, offered);
        if accepted_digest(self.set, offered) == Some(&digest) {
            self.next
                .by_cause
                .values_mut()
                .for_each(|remembered| remembered.retain(|alias| !new_aliases.contains(alias)));
            return None;
        }
        let is_among = |remembered: &BTreeSet<String>| new_aliases.iter().any(|alias| remembered.contains(alias));
        if self.exclusions.iter().filter_map(|cause| self.next.by_cause.get(cause)).any(is_among) {
            return Some(held_change_note(offered, "the document has taken it out of spec.exclude", &digest));
        }
        // The tool that had its route may move on, so a move is remembered.
        let whole = short_digest(&(&offered.identity.key, offered.identity.aliases.last()));
        let was_moved = known.by_cause.get(&self.by_moves).is_some_and(|remembered| remembered.contains(&whole));
        let same_route = same_route.filter(|_| served.last() != offered.identity.aliases.last());
        let moved = before.into_iter().chain(same_route).find_map(|former| self.loosening_move(former, offered));
        if let Some(what) =
            moved.or(was_moved.then(|| "the document has moved it to where the patterns guard it less".into()))
        {
            self.next.by_cause.entry(self.by_moves.clone()).or_default().insert(whole);
            return Some(held_change_note(offered, &what, &digest));
        }
        // What comes in because the owner has changed `include`, or an entry that excluded it, is no change of the document.
        let was_excluded =
            known.by_cause.iter().any(|(cause, remembered)| cause != BY_PATTERNS && is_among(remembered));
        let is_let_in = (known.include != self.next.include || was_excluded)
            && !known.by_cause.get(BY_PATTERNS).is_some_and(is_among);
        if before.is_some() || is_let_in {
            return None;
        }
        let fields = self.loosened(offered, &[], &by_pattern(self.set, &offered.identity))?;
        self.next.by_cause.entry(BY_PATTERNS.into()).or_default().extend(new_aliases);
        Some(held_change_note(
            offered,
            &format!("it is new, and a pattern in spec.overrides would loosen its {fields}"),
            &digest,
        ))
    }

    /// Says how the patterns guard an operation less than they did under its former name, path and method.
    fn loosening_move(&self, former: &Definition, offered: &Definition) -> Option<String> {
        let [old, new] = [former, offered].map(|definition| by_pattern(self.set, &definition.identity));
        if old != new {
            Some(format!(
                "the document has moved it among the patterns, which loosens its {}",
                self.loosened(offered, &old, &new)?
            ))
        } else if former.identity.method == offered.identity.method {
            None
        } else {
            let fields = self
                .loosened(offered, &[], &new)
                .filter(|now| Some(now) != self.loosened(former, &[], &new).as_ref())?;
            Some(format!("it has a new method, and a pattern in spec.overrides would loosen its {fields}"))
        }
    }

    /// What the set must remember for its next offer, or a warning if that is more than it can.
    pub fn into_memory(mut self) -> (Option<Withheld>, Option<String>) {
        let mut room = MAX_REMEMBERED_ALIASES;
        let is_too_much = self.next.by_cause.values().map(BTreeSet::len).sum::<usize>() > room;
        for aliases in self.next.by_cause.values_mut() {
            *aliases = std::mem::take(aliases).into_iter().take(room).collect();
            room -= aliases.len();
        }
        let warning =
            "spec.exclude matches too many operations to notice each that leaves it; narrow spec.include instead.";
        (places_by_name(self.set).then_some(self.next), is_too_much.then(|| warning.to_owned()))
    }

    /// The fields that guard an operation less under the patterns `after` than under `before`, with commas between.
    fn loosened(&self, operation: &Definition, before: &[&ToolOverride], after: &[&ToolOverride]) -> Option<String> {
        let [old, new] = [before, after].map(|patterns| spec_under(self.set, operation, patterns));
        let at = |pointer: &str| [&old, &new].map(|spec| spec.pointer(pointer).unwrap_or(&Value::Null));
        let drops_item = |pointer: &&str| {
            let [old, new] = at(pointer).map(listed);
            old.iter().any(|item| !new.contains(item))
        };
        let changes_value = |pointer: &&str| match at(pointer) {
            [_, new] if *pointer == "/approval" && *new == json!({"require": "Approve"}) => false,
            // Without a window, retries are still suppressed. One of zero turns that off.
            [old, new]
                if new["window"].as_str().is_some_and(|time| !time.contains(|digit| matches!(digit, '1'..='9'))) =>
            {
                old != new
            }
            [old, new] => !old.is_null() && old != new,
        };
        let frees_argument = old["fixedArguments"]
            .as_object()
            .into_iter()
            .flatten()
            .any(|(name, value)| new["fixedArguments"][name] != *value);
        let others = [
            ("risk", effective_risk(&new, operation) < effective_risk(&old, operation)),
            ("enabled", old["enabled"] == false && new["enabled"] != false),
            ("fixedArguments", frees_argument),
            ("inputSchema", before.iter().any(|own| own.input_schema.is_some() && !after.contains(own))),
            ("backend.auth", old["backend"]["auth"] != new["backend"]["auth"]),
        ];
        let pointers =
            GUARDING_LISTS.into_iter().filter(drops_item).chain(GUARDING_VALUES.into_iter().filter(changes_value));
        let named = others.into_iter().filter(|(_, is_loosened)| *is_loosened).map(|(field, _)| field.to_owned());
        let fields: Vec<String> = named.chain(pointers.map(|pointer| pointer[1..].replace('/', "."))).collect();
        (!fields.is_empty()).then(|| fields.join(", "))
    }
}

fn short_digest(value: &impl Serialize) -> String {
    format!("{:.8}", hex_digest(json!(value).to_string().as_bytes()))
}
