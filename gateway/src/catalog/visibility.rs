//! Which of a tenant's tools a caller sees, in a list and in a search alike.

use std::sync::Arc;

use jiff::Timestamp;

use super::finder::{Finder, SearchResults, VisibleToolsKey};
use super::route::{Route, Versions};
use super::tenant::ServedTenant;
use super::tool::ServedTool;
use super::view::ServedView;
use crate::identity::auth::Caller;
use crate::policy::Known;
use crate::runtime::{Busy, clock, inline};

/// The cost of listing a tool for which the tenant's rules must be checked, as a multiple of the cost without rules.
const RULE_WEIGHT: usize = 16;

impl ServedTenant {
    /// Whether working out a caller's list would hold up the other calls on a serving thread.
    pub fn is_listing_heavy(&self) -> bool {
        self.routes.len() * if self.rules.need(Known::Tool) { RULE_WEIGHT } else { 1 } > inline::MAX_LISTED_ROUTES
    }

    /// The tools that a caller sees in `tools/list` at a view.
    pub fn listed_for<'a>(
        &'a self,
        view: &'a ServedView,
        caller: &'a Caller,
    ) -> impl Iterator<Item = &'a Arc<ServedTool>> {
        self.listed_among(self.routes.values(), view, caller)
    }

    /// The tools among `names` that a caller sees at a view, each in the version that the caller gets.
    pub fn listed_among<'a>(
        &'a self,
        names: impl Iterator<Item = &'a Versions>,
        view: &'a ServedView,
        caller: &'a Caller,
    ) -> impl Iterator<Item = &'a Arc<ServedTool>> {
        self.listed_if(names, view, caller, |route| self.has_scopes(caller, Some(route)))
    }

    /// Whether the person could use a tool after a new sign-in, since they hold the scopes that their session lacks.
    pub fn is_withheld(&self, caller: &Caller, route: &Route) -> bool {
        !self.has_scopes(caller, Some(route))
            && self.holds_scopes(caller, route)
            && route.is_listed()
            && self.check_rules(caller, route).is_ok()
    }

    fn holds_scopes(&self, caller: &Caller, route: &Route) -> bool {
        self.needed_scopes(Some(route)).all(|scope| caller.holds(scope))
    }

    fn listed_if<'a>(
        &'a self,
        names: impl Iterator<Item = &'a Versions>,
        view: &'a ServedView,
        caller: &'a Caller,
        has_scopes: impl Fn(&Route) -> bool,
    ) -> impl Iterator<Item = &'a Arc<ServedTool>> {
        let is_same_for_all = !self.rules.need(Known::Tool);
        let mut is_admitted = None;
        let is_listed = move |route: &&Arc<Route>| {
            route.is_listed() && view.admits(route) && has_scopes(route) && {
                let verdict =
                    is_admitted.filter(|_| is_same_for_all).unwrap_or_else(|| self.check_rules(caller, route).is_ok());
                *is_admitted.insert(verdict)
            }
        };
        names.filter_map(|versions| versions.for_caller(Some(caller))).filter(is_listed).map(|route| &route.tool)
    }

    /// The next time at which one of the tenant's tools retires, which changes its list without an update of the table.
    pub fn next_sunset(&self, now: Timestamp) -> Option<Timestamp> {
        self.sunsets.range(now..).next().copied()
    }

    /// Searches the tools that a caller sees, and returns up to `most` of the best matches for the query.
    pub async fn search(
        &self,
        view: &ServedView,
        caller: &Caller,
        query: &str,
        most: usize,
    ) -> Result<SearchResults, Busy> {
        let build = || {
            self.finder.get_or_init(|| {
                self.metrics.indexes_built.inc();
                Finder::new(self.routes.values())
            })
        };
        let finder = self.capacity.discovery.offload_if(self.finder.get().is_none(), build).await?;
        let key = VisibleToolsKey {
            edition: self.edition,
            view: view.name.clone(),
            token_id: caller.identity.as_ref().map(|identity| identity.token_id),
            next_sunset: self.next_sunset(clock::now()),
            counts_withheld_scopes: false,
        };
        let find = || {
            let mut found = finder.find(&finder.visible(key.clone(), self.listed_for(view, caller)), query, most);
            if caller.has_withheld_scopes() {
                let held = self.listed_if(self.routes.values(), view, caller, |route| self.holds_scopes(caller, route));
                let wider = finder.find(
                    &finder.visible(VisibleToolsKey { counts_withheld_scopes: true, ..key }, held),
                    query,
                    1,
                );
                let lacks_scope =
                    |tool: &Arc<ServedTool>| tool.spec.scopes.iter().any(|scope| !caller.scopes.contains(scope));
                found.is_best_withheld = !wider.is_poor && wider.tools.iter().any(lacks_scope);
            }
            found
        };
        let is_heavy = self.is_listing_heavy()
            || self.routes.len() > inline::MAX_SEARCHED_ROUTES
            || query.len() > inline::MAX_QUERY_BYTES;
        let found = self.capacity.discovery.offload_if(is_heavy, find).await?;
        self.metrics.count_search(found.matches > 0);
        Ok(found)
    }
}
