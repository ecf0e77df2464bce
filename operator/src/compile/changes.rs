//! Takes in changes to resources, and notes which tenants, families and sets each one makes stale.

use std::collections::BTreeMap;

use serde_json::Value;
use toolberth_crds::{Reason, Risk};
use toolberth_table::Tool;
use toolberth_table::json::Compact;

use super::inputs::{ClusterIssuer, TenantInput, ToolInput};
use super::ledger::Ledger;
use super::refusal::action_for;
use super::set_input::SetInput;
use super::stamp::stamp;
use super::write::StoredRecord;
use super::{Compiler, tenant};
use crate::compatibility::{self, Compatibility};
use crate::report::{Finding, Report, Status};
use crate::resource::{Incarnation, Key, Kind, Provenance, Resource, ResourceContent};
use crate::sets::Offered;
use crate::spec::{References, tool};
use crate::{loosening, providers};

impl Compiler {
    /// Adds or replaces a resource in the compiler's inputs, and marks whatever depends on it as stale.
    pub fn set(&mut self, Resource { key, identity, content }: Resource) {
        self.terminating_sets.remove(&key);
        self.farewells.retain(|report| report.key != key);
        let changed = match content {
            ResourceContent::Ours { spec, status, origin } if key.kind == Kind::AgentTool => {
                return self.set_tool(key, identity, &spec, &status.value(), origin);
            }
            ResourceContent::Ours { spec, .. } if key.kind == Kind::AgentToolSet => {
                let previous = self.sets.remove(&key).filter(|previous| previous.identity.uid == identity.uid);
                self.sets.insert(key.clone(), SetInput::new(identity, spec.value(), previous));
                self.stale_sets.insert(key);
                return;
            }
            ResourceContent::Ours { spec, status, .. } if key.kind == Kind::AgentBlock => {
                return self.inputs.blocks.set(&key.name, identity, spec.value(), &status.value());
            }
            ResourceContent::Endpoints(service) => return self.set_slice(&key, service),
            ResourceContent::ConfigMap(data) => replace(&mut self.inputs.config_maps, key.clone(), data),
            ResourceContent::Ours { spec, status, .. } => {
                self.stale_tenants.insert(key.name.clone());
                let unadvertised =
                    serde_json::from_value(status.value()["unadvertisedScopes"].take()).unwrap_or_default();
                let input = TenantInput { identity, spec: tenant::check(&key.name, spec.value()), unadvertised };
                self.note_risk_actions(&key, &input);
                self.inputs.tenants.insert(key.name.clone(), input);
                true
            }
            ResourceContent::Namespace(labels) => replace(&mut self.inputs.namespaces, key.name.clone(), labels),
            ResourceContent::Service(service) => replace(&mut self.inputs.services, key.clone(), service),
            ResourceContent::Secret(secret) => replace(&mut self.inputs.secrets, key.clone(), secret),
        };
        if changed {
            self.touch_dependents(&key);
        }
    }

    /// Gives a set the operations that its source offers, or the error in fetching them. An answer from a source that
    /// the set no longer has is ignored.
    pub fn offer(&mut self, Offered { set, discovery, offer }: Offered) {
        if let Some(input) = self.sets.get_mut(&set).filter(|input| input.discovery.as_ref() == Some(&discovery)) {
            input.offered(offer);
            self.stale_sets.insert(set);
        }
    }

    /// Records whether the API server refuses to list a namespace's tools. While it does, the sets there are not
    /// compiled, since they cannot see their pins.
    pub fn note_hidden_tools(&mut self, namespace: &str, are_hidden: bool) {
        let hidden = &mut self.inputs.namespaces_with_hidden_tools;
        let has_changed = if are_hidden { hidden.insert(namespace.to_owned()) } else { hidden.remove(namespace) };
        if has_changed {
            self.stale_sets.extend(self.sets.keys().filter(|set| set.namespace == namespace).cloned());
        }
    }

    /// Takes in the stored annotation in which a tenant or set keeps what must outlast a restore. In a cluster, it is
    /// called after [`Self::set`].
    pub fn note_record(&mut self, key: Key, stored: StoredRecord) {
        if key.kind == Kind::AgentTenant {
            let known = self.inputs.ledgers.remove(&key.name).filter(|ledger| ledger.uid() == stored.uid);
            let is_first_sight = known.is_none();
            let mut ledger = known.unwrap_or_else(|| Ledger::new(stored.uid.clone()));
            self.stale_families.extend(ledger.observe(stored, is_first_sight));
            self.inputs.ledgers.insert(key.name, ledger);
        } else if let Some(set) = self.sets.get_mut(&key)
            && set.record.observe(stored)
        {
            self.stale_sets.insert(key);
        }
    }

    /// Notes why the API server refuses a write of this resource's compile, or that it has ceased to. Returns whether a
    /// report changes.
    pub fn note_refusal(&mut self, owner: &Key, refusal: Option<String>) -> bool {
        let Some(set) = self.sets.get_mut(owner).filter(|set| set.refusal != refusal) else { return false };
        set.refusal = refusal;
        self.stale_sets.insert(owner.clone());
        true
    }

    /// Stores what was learned from an identity provider, and marks the tenants that use it as stale.
    pub fn set_provider_findings(&mut self, (provider, metadata): providers::ProviderAnswer) {
        let users =
            self.table.tenants.iter().filter(|(_, tenant)| tenant::provider_of(tenant).as_ref() == Some(&provider));
        self.stale_tenants.extend(users.map(|(name, _)| name.clone()));
        self.inputs.providers.insert(provider, metadata);
    }

    /// Has the next compile report on a tool, or a tenant and its tools, though nothing of them has changed.
    pub fn report_again(&mut self, key: &Key) {
        self.stale_families.extend(self.inputs.tools.get(key).map(|tool| tool.family(key)));
        if key.kind == Kind::AgentTenant {
            self.stale_tenants.insert(key.name.clone());
            self.touch_dependents(key);
        }
    }

    /// Makes a set read its document or descriptors from these bytes. It must be called before the set is added.
    pub fn set_source_file(&mut self, set: Key, bytes: &[u8]) {
        self.inputs.source_files.insert(set, bytes.into());
    }

    /// Makes the compiler take every Secret that is named to exist, with a random value. It must be called before any
    /// resource is added.
    pub fn assume_secrets_exist(&mut self) {
        self.inputs.supposes_secrets = true;
    }

    /// Sets the issuer of the cluster's service account tokens, and marks every tenant as stale.
    pub fn set_cluster_issuer(&mut self, issuer: Option<ClusterIssuer>) {
        self.inputs.cluster_issuer = issuer;
        self.stale_tenants.extend(self.inputs.tenants.keys().cloned());
    }

    /// Removes a resource that only a finalizer still holds, and reports that. A set's tools go too, unless it `orphans` them.
    pub fn terminate(&mut self, key: Key, identity: Incarnation, orphans: bool) {
        self.remove(&key);
        if key.kind == Kind::AgentToolSet && !orphans {
            self.terminating_sets.insert(key.clone());
        }
        if key.kind.is_ours() {
            self.farewells.push(Report {
                refusals: vec![Finding::new(
                    Reason::Terminating,
                    "It has been deleted, and only a finalizer holds it.",
                )],
                unresolved: Some(Vec::new()),
                standing: None,
                details: Status::decode(key.kind, &Value::Null),
                identity,
                key,
            });
        }
    }

    /// Removes a resource from the compiler's inputs, and marks whatever depended on it as stale.
    pub fn remove(&mut self, key: &Key) {
        self.terminating_sets.remove(key);
        self.farewells.retain(|report| report.key != *key);
        let existed = match key.kind {
            Kind::AgentTool => {
                self.take_tool(key);
                self.removed_tools.insert(key.clone());
                return;
            }
            Kind::AgentTenant => {
                self.stale_tenants.insert(key.name.clone());
                self.inputs.ledgers.remove(&key.name);
                self.inputs.tenants.remove(&key.name).is_some()
            }
            Kind::AgentToolSet => {
                self.sets.remove(key);
                self.stale_sets.insert(key.clone());
                return;
            }
            Kind::AgentBlock => return self.inputs.blocks.remove(&key.name),
            Kind::EndpointSlice => return self.set_slice(key, None),
            Kind::ConfigMap => self.inputs.config_maps.remove(key).is_some(),
            Kind::Namespace => self.inputs.namespaces.remove(&key.name).is_some(),
            Kind::Service => self.inputs.services.remove(key).is_some(),
            Kind::Secret => self.inputs.secrets.remove(key).is_some(),
        };
        if existed {
            self.touch_dependents(key);
        }
    }

    /// Raises an alarm if an edit of a tenant asks less of the calls of some risk.
    fn note_risk_actions(&mut self, key: &Key, new: &TenantInput) {
        let old = self.inputs.tenants.get(&key.name).filter(|old| old.identity.uid == new.identity.uid);
        let Some((Ok(old), Ok(new))) = old.map(|old| (&old.spec, &new.spec)) else { return };
        let edit = |risk: Risk| {
            action_for(old, risk).zip(action_for(new, risk)).map(|((field, old), (_, new))| (field, old, new))
        };
        let finding =
            loosening::of_risk_actions(&key.name, [Risk::Write, Risk::Destructive].into_iter().filter_map(edit));
        self.alarms.extend(finding.map(|finding| (key.clone(), finding)));
    }

    /// Validates and stores an `AgentTool`, and marks its family as stale. It raises an alarm if the edit breaks the
    /// callers of a version that has served, or loosens it.
    fn set_tool(
        &mut self,
        key: Key,
        identity: Incarnation,
        spec: &Compact,
        status: &Value,
        origin: Option<Provenance>,
    ) {
        self.removed_tools.remove(&key);
        let previous = self.take_tool(&key).filter(|previous| previous.identity.uid == identity.uid);
        let parsed = spec.value();
        let origin = origin.map(|origin| {
            let stamp = stamp(&parsed, &origin);
            (origin, stamp)
        });
        let mut checked = tool::check(&key, parsed, origin.is_some());
        let served = previous
            .as_ref()
            .filter(|previous| previous.record.tenants.iter().any(|verdict| verdict.has_served))
            .and_then(|previous| previous.checked.tool());
        if let Some((old, new)) = served.zip(checked.tool())
            && old.published_name == new.published_name
            && (&old.input_schema, &old.output_schema) != (&new.input_schema, &new.output_schema)
            && let Compatibility::Breaking(change) = compatibility::compare(old.into(), new.into())
        {
            let message = format!(
                "This edit breaks callers of {}: {change}. Undo it, and publish the change as a new major version.",
                new.published_name
            );
            self.alarms.push((key.clone(), Finding::new(Reason::BreakingChange, message)));
        }
        let loosening = served.zip(checked.tool()).and_then(|(old, new)| loosening::of_tool(old, new));
        self.alarms.extend(loosening.map(|finding| (key.clone(), finding)));
        // Prefer the compiler's own record of the tool to its stored status, which is older and only carries it across
        // restarts.
        let record = match previous {
            Some(previous) => {
                if checked.references.is_none() && previous.checked.claim.is_some() {
                    checked.claim = previous.checked.claim;
                }
                previous.record
            }
            None => serde::Deserialize::deserialize(status).unwrap_or_default(),
        };
        let input = ToolInput { identity, checked, record, origin, is_withdrawn: false, fault: None };
        self.stale_sets.extend(input.set(&key));
        let family = input.family(&key);
        let members = self.families.entry(family.clone()).or_default();
        members.insert(members.partition_point(|member| *member < key), key.clone());
        self.sunsets.extend(input.checked.tool().and_then(Tool::sunset).map(|sunset| (sunset, family.clone())));
        self.stale_families.insert(family);
        self.touch_fellow_impersonators(&key, &input);
        self.inputs.tools.insert(key, Box::new(input));
    }

    /// Records for which Service, if any, an `EndpointSlice` has a ready endpoint, and marks that Service's tools as
    /// stale.
    fn set_slice(&mut self, key: &Key, ready_for: Option<String>) {
        let before = match ready_for.clone() {
            Some(service) => self.inputs.ready_slices.insert(key.clone(), service),
            None => self.inputs.ready_slices.remove(key),
        };
        if before != ready_for {
            for service in before.into_iter().chain(ready_for) {
                self.touch_dependents(&Key::new(Kind::Service, &key.namespace, &service));
            }
        }
    }

    /// Removes a tool from the inputs and from its family, marks what it affected as stale, and returns it.
    fn take_tool(&mut self, key: &Key) -> Option<Box<ToolInput>> {
        let input = self.inputs.tools.remove(key)?;
        self.stale_sets.extend(input.set(key));
        let family = input.family(key);
        if let Some(members) = self.families.get_mut(&family) {
            members.retain(|member| member != key);
            if members.is_empty() {
                self.families.remove(&family);
            }
        }
        self.stale_families.insert(family);
        self.touch_fellow_impersonators(key, &input);
        Some(input)
    }

    /// Marks as stale the tools that send callers' names in a header to the same Service as this tool. That is the one
    /// case in which families affect each other.
    fn touch_fellow_impersonators(&mut self, key: &Key, tool: &ToolInput) {
        if let Some(service) = tool.impersonated_service() {
            self.touch_tools(&key.namespace, |other| other.impersonated_service() == Some(service));
        }
    }

    /// Marks as stale the tenants, families of tools and sets that depend on this resource.
    pub(super) fn touch_dependents(&mut self, key: &Key) {
        let refers =
            |tool: &ToolInput, test: &dyn Fn(&References) -> bool| tool.checked.references.as_ref().is_some_and(test);
        self.stale_sets.extend(self.sets.keys().filter(|set| set.namespace == key.namespace).cloned());
        match key.kind {
            Kind::AgentTenant => {
                let is_affected =
                    |tool: &ToolInput| tool.tenants().contains(&key.name) || tool.impersonated_service().is_some();
                let affected = self.inputs.tools.iter().filter(|(_, tool)| is_affected(tool));
                self.stale_families.extend(affected.map(|(key, tool)| tool.family(key)));
                self.touch_sets_at_destinations();
            }
            Kind::Namespace => self.touch_tools(&key.name, |_| true),
            Kind::Service => {
                self.touch_tools(&key.namespace, |tool| refers(tool, &|to| to.service() == Some(&key.name)));
            }
            Kind::Secret => {
                self.touch_tools(&key.namespace, |tool| refers(tool, &|to| to.uses_secret(&key.name)));
                if key.namespace == self.inputs.installation.namespace {
                    self.stale_tenants.extend(self.inputs.tenants.keys().cloned());
                    let outside =
                        self.inputs.tools.iter().filter(|(_, tool)| refers(tool, &|to| to.service().is_none()));
                    self.stale_families.extend(outside.map(|(key, tool)| tool.family(key)));
                    self.touch_sets_at_destinations();
                }
            }
            Kind::AgentTool | Kind::AgentToolSet | Kind::AgentBlock | Kind::ConfigMap | Kind::EndpointSlice => {}
        }
    }

    /// Marks as stale every set whose source is a destination outside the cluster.
    fn touch_sets_at_destinations(&mut self) {
        self.stale_sets.extend(self.sets.iter().filter(|(_, set)| set.has_destination()).map(|(key, _)| key.clone()));
    }

    /// Marks as stale the family of each tool in the namespace for which `affected` holds.
    fn touch_tools(&mut self, namespace: &str, affected: impl Fn(&ToolInput) -> bool) {
        let touched = self.inputs.tools_in(namespace).filter(|(_, tool)| affected(tool));
        self.stale_families.extend(touched.map(|(key, tool)| tool.family(key)));
    }
}

/// Inserts a value into a map, and returns whether that changed the map.
fn replace<K: Ord, V: PartialEq>(entries: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    let changed = entries.get(&key) != Some(&value);
    entries.insert(key, value);
    changed
}
