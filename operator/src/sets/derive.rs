//! Decides which tools a set has: it pairs what the source offers with what was published, and keeps what has gone.

use std::collections::{BTreeMap, BTreeSet};

use toolberth_crds::{AgentToolSetSpec, AgentToolSetStatus, PublishedOperation};
use toolberth_table::LIST_ENTRY_BYTES;
use toolberth_table::json::Compact;
use toolberth_table::names::folded;

use super::arguments;
use super::hold::{self, HoldDecision};
use super::overrides::{by_name, overrides};
use super::placement::Placement;
use super::template::{could_be_readable, major, name, published_spec};
use crate::offer::{Definition, Offer, OperationLabels, Selection, SkipReason};
use crate::report::printable;
use crate::resource::derived_suffix;

/// The most entries of one kind in a set's status: skipped operations, held changes, or warnings about overrides.
const MAX_NOTES: usize = 200;
/// The most tools that a set keeps, counting disabled ones that its source no longer offers.
/// Each is a Kubernetes resource.
const MAX_REMEMBERED_TOOLS: usize = 1500;

/// From this many hashed names on, a set is told of `readableNames`.
const MANY_HASHED_NAMES: usize = 5;

/// The tools derived for an `AgentToolSet`, and the status that describes them.
#[derive(Default)]
pub struct Derivation {
    /// The derived tools, keyed by the name of their `AgentTool` resource.
    pub tools: BTreeMap<String, Derived>,
    pub status: AgentToolSetStatus,
}

/// One tool derived for an `AgentToolSet`: its `AgentTool` spec, and the definition that it was made from.
pub struct Derived {
    pub spec: Compact,
    pub is_enabled: bool,
    pub definition: Definition,
}

/// Computes a set's tools and status from what its source offers and the definitions published before, `pinned`.
/// Without an offer, those definitions go on serving.
pub fn derive(set: &str, spec: &AgentToolSetSpec, offer: Option<&Offer>, pinned: &[Definition]) -> Derivation {
    let mut derivation = Derivation::default();
    let selection = Selection::of(spec);
    let known = pinned.iter().find_map(|definition| definition.withheld.as_ref());
    let is_kept = |definition: &&Definition| {
        definition.digest.is_some() == spec.mcp.is_some()
            && (spec.mcp.is_some() || selection.chooses(&definition.identity))
    };
    let mut pinned: PublishedDefinitions =
        pinned.iter().filter(is_kept).map(|definition| (definition.identity.key.as_str(), definition)).collect();
    let (withheld, overflow) = offer.map_or_else(
        || (known.cloned(), None),
        |offer| {
            let mut placement = Placement::new(spec, known, &offer.excluded);
            derivation.add_offered(set, spec, offer, &mut pinned, &mut placement);
            placement.into_memory()
        },
    );
    // Of the tools that have left, the guarded ones stay, and one more if no other could keep what is withheld.
    for before in pinned.into_values() {
        if offer.is_none() {
            derivation.add(set, spec, before, !before.is_gone && selection.chooses(&before.identity));
        } else if (hold::is_guarded(spec, before) || (withheld.is_some() && derivation.tools.is_empty()))
            && (spec.mcp.is_some() || derivation.tools.len() < MAX_REMEMBERED_TOOLS)
        {
            derivation.add(set, spec, before, false);
        }
    }
    if let Some(offer) = offer {
        derivation.status.warnings = derivation.warnings(spec, offer);
    }
    derivation.status.warnings.extend(overflow);
    if let Some(smallest) = derivation.tools.values_mut().min_by_key(|tool| tool.spec.text().len()) {
        smallest.definition.withheld = withheld;
    }
    derivation.status.published.sort_by(|a, b| a.operation.cmp(&b.operation));
    derivation
}

/// The definitions that a set has already published, keyed by operation.
type PublishedDefinitions<'a> = BTreeMap<&'a str, &'a Definition>;

/// Finds, for each offered definition, the published definition of the same operation, and removes that from `pinned`.
/// They match by key or, where an `operationId` has changed, by method and path or by tool name.
fn take_predecessors<'a>(
    spec: &AgentToolSetSpec,
    offered: &[Definition],
    pinned: &mut PublishedDefinitions<'a>,
) -> Vec<Option<&'a Definition>> {
    let mut found: Vec<_> = offered.iter().map(|definition| pinned.remove(definition.identity.key.as_str())).collect();
    let route = |definition: &Definition| definition.identity.aliases.last().cloned().unwrap_or_default();
    let tool_name = |definition: &Definition| folded(&name(spec, definition));
    let traits: [&dyn Fn(&Definition) -> String; 2] = [&route, &tool_name];
    for trait_of in traits.into_iter().filter(|_| spec.mcp.is_none()) {
        let keys: BTreeMap<String, &str> = pinned.iter().map(|(key, before)| (trait_of(before), *key)).collect();
        for (before, definition) in found.iter_mut().zip(offered).filter(|(before, _)| before.is_none()) {
            *before = keys.get(&trait_of(definition)).and_then(|key| pinned.remove(key));
        }
    }
    found
}

impl Derivation {
    fn warnings(&self, spec: &AgentToolSetSpec, offer: &Offer) -> Vec<String> {
        let kept = self.tools.values().map(|tool| &tool.definition);
        // Warn of an override whose operation has left the document too: it may be meant for that one's replacement.
        let known: Vec<&OperationLabels> = (offer.definitions.iter())
            .chain(kept.filter(|definition| !definition.is_gone || spec.mcp.is_some()))
            .map(|definition| &definition.identity)
            .chain(offer.skipped.iter().map(|(identity, _)| identity))
            .collect();
        let idle = spec.overrides.keys().filter(|key| !known.iter().any(|identity| identity.has_alias_matching(key)));
        let idle =
            idle.map(|key| printable(&format!("spec.overrides has {key:.256}, which matches no chosen operation.")));
        let slips = offer.definitions.iter().flat_map(|definition| {
            let patches = overrides(spec, &definition.identity).filter_map(|own| own.input_schema.as_ref());
            let slips =
                patches.flat_map(|patch| arguments::likely_mistakes_in(patch, &definition.input_schema.value()));
            slips.map(|slip| {
                printable(&format!("The override of {:.256}'s inputSchema {slip}.", definition.identity.key))
            })
        });
        let hashed = offer.definitions.iter().filter(|definition| could_be_readable(spec, definition)).count();
        let advice = (hashed >= MANY_HASHED_NAMES).then(|| {
            format!(
                "{hashed} names are cut and end in a hash. With readableNames: true they would not; that renames the tools, so \
                 change the rules, views and blocks that name them."
            )
        });
        offer.unmatched.iter().cloned().chain(idle).chain(slips.take(MAX_NOTES)).chain(advice).collect()
    }

    /// Adds a tool, or a note that it is skipped or held, for each operation in the offer.
    /// Leaves in `pinned` only the definitions that the source no longer offers.
    fn add_offered(
        &mut self,
        set: &str,
        spec: &AgentToolSetSpec,
        offer: &Offer,
        pinned: &mut PublishedDefinitions,
        placement: &mut Placement,
    ) {
        let namesakes: BTreeMap<String, &Definition> =
            pinned.values().map(|before| (folded(&before.identity.name), *before)).collect();
        let by_route: BTreeMap<&String, &Definition> =
            pinned.values().filter_map(|before| Some((before.identity.aliases.last()?, *before))).collect();
        let mut holders: BTreeMap<String, &str> =
            pinned.values().map(|before| (folded(&name(spec, before)), before.identity.key.as_str())).collect();
        let mut room = MAX_REMEMBERED_TOOLS.saturating_sub(pinned.len());

        for (identity, SkipReason { reason, was_misread, is_uncallable }) in &offer.skipped {
            let has_worked = |before: &Definition| !(*is_uncallable || (*was_misread && before.source.is_none()));
            match pinned.remove(identity.key.as_str()) {
                Some(before) if !before.is_gone && has_worked(before) => {
                    self.status
                        .held
                        .push(identity.note(&format!("it keeps its last definition, since {reason}"), None));
                    self.add(set, spec, before, true);
                }
                gone => {
                    self.status.skipped.push(identity.note(reason, None));
                    pinned.extend(gone.map(|before| (before.identity.key.as_str(), before)));
                }
            }
        }
        for (offered, before) in offer.definitions.iter().zip(take_predecessors(spec, &offer.definitions, pinned)) {
            let same_route = offered.identity.aliases.last().and_then(|route| by_route.get(route).copied());
            // Skip a new operation whose tool name is taken. Otherwise it would take over that name, unreviewed, once
            // the present holder left.
            let is_placed_by_owner =
                by_name(spec, &offered.identity).any(|own| own.name.is_some() || own.version.is_some());
            if spec.mcp.is_none() && before.is_none() && !is_placed_by_owner {
                let holder = *holders.entry(folded(&name(spec, offered))).or_insert(&offered.identity.key);
                if holder != offered.identity.key {
                    let reason = format!("{holder} has the same name; give this one another in spec.overrides");
                    self.status.skipped.push(offered.identity.note(&reason, None));
                    continue;
                }
            }
            let offered = &with_former_names(spec, offered, before.into_iter().chain(same_route));
            if let Some(note) = placement.hold(before, same_route, offered) {
                self.status.held.push(note);
                if let Some(before) = before {
                    self.add(set, spec, before, !before.is_gone);
                }
                continue;
            }
            let HoldDecision { serving, held } = if spec.mcp.is_none() {
                hold::for_openapi(spec, before, offered)
            } else if before.is_none() && room == 0 {
                let reason =
                    "the set keeps too many tools that the server has dropped; delete the set and apply it again";
                HoldDecision { serving: None, held: vec![offered.identity.note(reason, None)] }
            } else {
                // Another spelling of a pinned name is a change to that tool, not a new one.
                let namesake = before.or(namesakes.get(&folded(&offered.identity.name)).copied());
                hold::for_mcp(spec, before, namesake, offered)
            };
            self.status.held.extend(held);
            if let Some(definition) = serving {
                room = room.saturating_sub(before.is_none().into());
                self.add(set, spec, &definition, true);
            }
        }
    }

    /// Adds the `AgentTool` for one definition, and lists it in the status if it is enabled.
    /// It is disabled unless `is_offered`.
    fn add(&mut self, set: &str, set_spec: &AgentToolSetSpec, definition: &Definition, is_offered: bool) {
        let identity = &definition.identity;
        let mut spec = published_spec(set_spec, definition);
        let digests = hold::accepted_digest(set_spec, definition).zip(definition.digest.as_ref());
        if !is_offered || digests.is_some_and(|(accepted, own)| accepted != own) {
            spec["enabled"] = false.into();
        }
        // A stored definition keeps its major version. Only one fresh from the source (major 0) takes the spec's.
        let major = if definition.major == 0 { major(&spec) } else { definition.major };
        let slug = format!("{:.40}", identity.name.to_ascii_lowercase().replace('_', "-"));
        let resource = format!("{set:.180}-{slug}-{}", derived_suffix(set, &identity.key)).replace(".-", "-");
        if spec["enabled"] != false {
            let size = |field: &str| spec.get(field).map_or(0, |value| value.to_string().len());
            self.status.list_bytes += LIST_ENTRY_BYTES
                + ["name", "title", "description", "inputSchema", "outputSchema"].map(size).iter().sum::<usize>();
            self.status.tools += 1;
            self.status.published.push(PublishedOperation {
                operation: identity.note("", None).operation,
                name: spec["name"].as_str().unwrap_or_default().replace('.', "_"),
                resource: resource.clone(),
                digest: definition.digest.clone().or_else(|| hold::pin_digest(set_spec, definition)),
            });
        }
        self.tools.insert(
            resource,
            Derived {
                is_enabled: spec["enabled"] != false,
                spec: spec.into(),
                definition: Definition { is_gone: !is_offered, major, withheld: None, ..definition.clone() },
            },
        );
    }

    /// The set's status, with its lists of skipped and held operations truncated to a size that the API server stores.
    pub fn bounded_status(&self) -> AgentToolSetStatus {
        let mut status = self.status.clone();
        for (name, notes) in [("skipped", &mut status.skipped), ("held", &mut status.held)] {
            if notes.len() > MAX_NOTES {
                status.warnings.push(format!("{} more operations are {name}.", notes.len() - MAX_NOTES));
                notes.truncate(MAX_NOTES);
            }
        }
        status
    }
}

/// Copies an offered definition, and adds those of its earlier aliases that the set's overrides name.
/// So an override, which may guard the operation, still applies after a change of `operationId`, method or path. A readable
/// name stays only if the set asks for those.
fn with_former_names<'a>(
    spec: &AgentToolSetSpec,
    offered: &Definition,
    predecessors: impl Iterator<Item = &'a Definition>,
) -> Definition {
    let mut seen: BTreeSet<&String> = offered.identity.aliases.iter().collect();
    let former = predecessors.flat_map(|before| &before.identity.aliases);
    let former = former.filter(|alias| spec.overrides.contains_key(*alias) && seen.insert(alias));
    let mut definition = offered.clone();
    definition.identity.aliases.splice(..0, former.cloned());
    definition.identity.readable_name.take_if(|_| spec.readable_names != Some(true));
    definition
}
