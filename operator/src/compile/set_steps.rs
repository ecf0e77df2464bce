//! The two steps of a compile that concern sets: one before the tools are compiled, and one after.

use super::set_input::deletion;
use super::{Compiled, Compiler};

impl Compiler {
    /// Derives the tools of the stale sets, withdraws those that are about to go, and adds changed sources to `compiled`.
    pub(super) fn refresh_sets(&mut self, compiled: &mut Compiled) {
        for key in &self.stale_sets {
            if self.inputs.namespaces_with_hidden_tools.contains(&key.namespace) {
                continue;
            }
            let withdrawn = self.sets.get_mut(key).map(|set| {
                let before = set.discovery.clone();
                set.refresh(&self.inputs, key);
                if set.discovery != before {
                    compiled.discoveries.push((key.clone(), set.discovery.clone()));
                }
                set.withdrawn(&self.inputs, key)
            });
            let is_terminating = self.terminating_sets.contains(key);
            for tool in self.owned_by(key) {
                let is_withdrawn = withdrawn.as_ref().map_or(is_terminating, |tools| tools.contains(&tool));
                if let Some(input) = self.inputs.tools.get_mut(&tool).filter(|input| input.is_withdrawn != is_withdrawn)
                {
                    input.is_withdrawn = is_withdrawn;
                    self.stale_families.insert(input.family(&tool));
                }
            }
        }
    }

    /// Adds the reports and writes of the stale sets to `compiled`.
    pub(super) fn compile_sets(&mut self, compiled: &mut Compiled) {
        for key in std::mem::take(&mut self.stale_sets) {
            let writes = match self.sets.get(&key) {
                Some(_) if self.inputs.namespaces_with_hidden_tools.contains(&key.namespace) => Vec::new(),
                Some(set) => {
                    let (report, writes) = set.compile(&self.inputs, &key);
                    compiled.reports.extend(report);
                    writes
                }
                None => {
                    compiled.discoveries.push((key.clone(), None));
                    let doomed = if self.terminating_sets.contains(&key) { self.owned_by(&key) } else { Vec::new() };
                    doomed.into_iter().map(|tool| deletion(&self.inputs, tool)).collect()
                }
            };
            compiled.writes.push((key, writes));
        }
    }
}
