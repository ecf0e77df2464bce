//! The parts of an answer that a model has asked for, by paths such as `user.login`.

use serde_json::{Value, json};
use toolberth_table::json::for_each_member;
use toolberth_table::text::quoted;

use super::signs;

const MAX_PATHS: usize = 64;
const MAX_PATH_BYTES: usize = 256;
/// A prefix that paths into a top-level list may have. Some clients are shown a list as `{"result": [...]}`, since
/// their structured content must be an object.
const LIST_WRAPPER_PREFIX: &str = "result.";

/// The dotted paths, such as `user.login`, that a model gave in `fields` to select parts of a JSON answer.
#[derive(Clone)]
pub struct Fields(pub Vec<String>);

/// A path's index among the [`Fields`], and the part of the path that is still to be matched at some depth.
type RemainingPath<'a> = (usize, &'a str);

/// Whether a requested path was found in an answer. Over the items of a list, the greatest variant counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// The path led only to nulls and empty lists, which do not show that it is wrong.
    Unknown,
    Lacking,
    Found,
}

impl Fields {
    /// Parses and validates the `fields` argument. `None` for an empty list, which some models send for every argument
    /// that they do not use.
    pub fn parse(given: Value) -> Result<Option<Self>, String> {
        let paths: Vec<String> = serde_json::from_value(given)
            .map_err(|_| r#"fields must be a list of paths, such as ["id", "user.login"]"#.to_owned())?;
        if paths.len() > MAX_PATHS {
            return Err(format!("fields may have {MAX_PATHS} paths"));
        }
        if paths.iter().any(|path| path.len() > MAX_PATH_BYTES) {
            return Err(format!("a path in fields may have at most {MAX_PATH_BYTES} bytes"));
        }
        let is_plain = |path: &str| {
            !path.contains(['[', ']', '*', ',']) && path.split('.').all(|step| !step.is_empty() && step != "$")
        };
        match paths.iter().find(|path| !is_plain(path)) {
            Some(path) => Err(format!(
                "{} in fields is no path; write names with dots between, and nothing for a list, as in items.user.login",
                quoted(path, 100)
            )),
            None => Ok((!paths.is_empty()).then_some(Self(paths))),
        }
    }

    /// Reduces valid JSON to the requested paths, and any fields that may report a failure. `None` if no path leads to
    /// a value. Records in `found` whether each path was present.
    pub fn choose(&self, json: &str, is_stream: bool, found: &mut Vec<Presence>) -> Option<String> {
        let json = json.trim();
        let mut here = vec![Presence::Unknown; self.0.len()];
        let mut paths: Vec<RemainingPath> = self.0.iter().map(String::as_str).enumerate().collect();
        if json.starts_with('[') {
            paths.extend(
                self.0
                    .iter()
                    .enumerate()
                    .filter_map(|(place, path)| Some((place, path.strip_prefix(LIST_WRAPPER_PREFIX)?))),
            );
        }
        let mut chosen = String::new();
        if is_stream && json.starts_with('[') {
            write_stream(json, &paths, &mut here, &mut chosen);
        } else {
            let signs = if json.starts_with('[') { signs::OF_AN_ITEM } else { signs::OF_AN_ANSWER };
            write_chosen(json, &paths, signs, &mut here, &mut chosen);
        }
        found.resize(here.len(), Presence::Unknown);
        found.iter_mut().zip(&here).for_each(|(anywhere, here)| *anywhere = (*anywhere).max(*here));
        here.contains(&Presence::Found).then_some(chosen)
    }

    /// Returns a note that tells the model which requested paths the answer lacks, or why `fields` was not applied.
    pub fn note(&self, found: &[Presence]) -> Option<String> {
        let missing = self
            .0
            .iter()
            .zip(found)
            .filter(|(_, presence)| **presence == Presence::Lacking)
            .map(|(path, _)| path.as_str());
        match missing.collect::<Vec<_>>() {
            _ if found.is_empty() => Some("The answer is not JSON, so `fields` was not applied.".into()),
            missing if missing.is_empty() => (!found.contains(&Presence::Found))
                .then(|| "`fields` led only to nulls or empty lists, so they were not applied.".into()),
            missing if missing.len() == found.len() => {
                Some("The answer has none of `fields`, so they were not applied.".into())
            }
            missing => Some(format!("The answer lacks these of `fields`: {:.400}.", missing.join(", "))),
        }
    }
}

/// Writes the requested paths of each item of a stream to `chosen`. An item stays whole if it reports a failure, or has
/// none of the paths, since it is then another kind of message. So does the last item, if it may say how the work
/// ended.
fn write_stream(array: &str, paths: &[RemainingPath], found: &mut [Presence], chosen: &mut String) {
    chosen.push('[');
    let mut last = None;
    let mut in_item = found.to_vec();
    let _ = for_each_member(array, |_, item| {
        if last.is_some() {
            chosen.push(',');
        }
        let start = chosen.len();
        last = Some((start, item));
        in_item.fill(Presence::Unknown);
        write_chosen(item, paths, signs::OF_AN_ITEM, &mut in_item, chosen);
        if !in_item.contains(&Presence::Found) || signs::is_failure(item) {
            chosen.replace_range(start.., item);
        }
        found.iter_mut().zip(&in_item).for_each(|(anywhere, here)| *anywhere = (*anywhere).max(*here));
    });
    if let Some((start, item)) = last.filter(|(_, item)| signs::may_report_outcome(item)) {
        chosen.replace_range(start.., item);
    }
    chosen.push(']');
}

/// Writes the parts of `json` that `paths` select to `chosen`. A path goes through a list to each of its items. The
/// fields named in `signs` stay whole, at this level only.
fn write_chosen(json: &str, paths: &[RemainingPath], signs: &[&str], found: &mut [Presence], chosen: &mut String) {
    let (open, close) = match json.as_bytes().first() {
        Some(b'{') => ('{', '}'),
        Some(b'[') if !json[1..].trim_start().starts_with(']') => ('[', ']'),
        first => {
            if !matches!(first, Some(b'n' | b'[')) {
                record_presence(paths, Presence::Lacking, found);
            }
            return chosen.push_str(json);
        }
    };
    chosen.push(open);
    let start = chosen.len();
    let mut unmatched = if open == '{' { paths.to_vec() } else { Vec::new() };
    let _ = for_each_member(json, |name, member| {
        let separator = if chosen.len() > start { "," } else { "" };
        let Some(name) = name else {
            chosen.push_str(separator);
            return write_chosen(member, paths, signs, found, chosen);
        };
        let below: Vec<RemainingPath> =
            paths.iter().filter_map(|(place, path)| Some((*place, strip_path_segment(path, &name)?))).collect();
        let is_sign = signs::is_among(signs, &name);
        if below.is_empty() && !is_sign {
            return;
        }
        unmatched.retain(|(_, path)| strip_path_segment(path, &name).is_none());
        chosen.extend([separator, &json!(name).to_string(), ":"]);
        if below.iter().any(|(_, rest)| rest.is_empty()) {
            record_presence(&below, if member == "null" { Presence::Unknown } else { Presence::Found }, found);
            chosen.push_str(member);
        } else if is_sign {
            write_chosen(member, &below, &[], found, &mut String::new());
            chosen.push_str(member);
        } else {
            write_chosen(member, &below, &[], found, chosen);
        }
    });
    record_presence(&unmatched, Presence::Lacking, found);
    chosen.push(close);
}

/// Raises the entry in `found` of each of `paths` to at least `presence`.
fn record_presence(paths: &[RemainingPath], presence: Presence, found: &mut [Presence]) {
    for (place, _) in paths {
        found[*place] = found[*place].max(presence);
    }
}

/// Returns the rest of a dotted path that starts with the field `name`. The name may have dots, as `@odata.count` has.
fn strip_path_segment<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(name)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') }
}
