//! Searches among the tools that one caller would find in a list.
//!
//! A tenant's index is built at its first search, and again at the first one after its tools have changed. It holds every
//! version of every tool, and each caller sees its own part.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use quick_cache::sync::Cache;

use super::route::Versions;
use super::tool::ServedTool;
use crate::catalog::search::{Index, Query, Ranking};

/// How many callers' sets of visible tools a tenant caches. Working out a set costs more than a search, and a set takes
/// one bit for each tool.
const CACHED_VISIBLE_SETS: usize = 1024;
/// The most bytes of tags that are suggested when a search finds no tool.
const MAX_SUGGESTED_TAG_BYTES: usize = 1024;

/// A tenant's tool search: an index of every version of every tool, and a cache of which tools each caller sees.
pub struct Finder {
    /// Every version of every tool, in the order of `tools/list`.
    tools: Vec<Arc<ServedTool>>,
    index: Index,
    visible_sets: Cache<VisibleToolsKey, Arc<VisibleTools>>,
}

/// The cache key of a [`VisibleTools`]: all that decides which tools a caller sees.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct VisibleToolsKey {
    pub edition: u64,
    pub view: Option<Arc<str>>,
    /// `None` for an anonymous caller.
    pub token_id: Option<u64>,
    pub next_sunset: Option<Timestamp>,
    /// Whether it is of the tools that the person could see after a new sign-in.
    pub counts_withheld_scopes: bool,
}

/// The tools that one caller sees.
pub struct VisibleTools {
    visible: FixedBitSet,
    tags: OnceLock<Vec<String>>,
}

/// The result of a search for tools.
pub struct SearchResults {
    /// The matching tools, best first.
    pub tools: Vec<Arc<ServedTool>>,
    /// How many tools match at all.
    pub matches: usize,
    /// Whether the query is the name of the first tool.
    pub is_by_name: bool,
    /// Whether even the first has little of what the query is about.
    pub is_poor: bool,
    /// If none fits, the commonest tags of the tools that the caller sees.
    pub tags: Vec<String>,
    /// Whether a better tool than the first needs a scope that the person holds, and this session lacks.
    pub is_best_withheld: bool,
}

impl Finder {
    pub fn new<'a>(names: impl Iterator<Item = &'a Versions>) -> Self {
        let tools: Vec<_> = names.flat_map(|versions| versions.0.iter()).map(|route| route.tool.clone()).collect();
        Self {
            index: Index::new(tools.iter().map(|tool| &*tool.spec)),
            tools,
            visible_sets: Cache::new(CACHED_VISIBLE_SETS),
        }
    }

    pub fn index_bytes(&self) -> usize {
        self.index.bytes() + size_of_val(&*self.tools)
    }

    /// Returns the set of tools that a caller sees, from the cache if possible. `listed` gives the caller's tools in
    /// the order of `tools/list`, and is read only on a cache miss.
    pub fn visible<'a>(
        &self,
        key: VisibleToolsKey,
        listed: impl Iterator<Item = &'a Arc<ServedTool>>,
    ) -> Arc<VisibleTools> {
        self.visible_sets.get(&key).unwrap_or_else(|| {
            let mut visible = FixedBitSet::with_capacity(self.tools.len());
            let mut all = self.tools.iter().enumerate();
            visible.extend(listed.filter_map(|tool| Some(all.find(|(_, own)| Arc::ptr_eq(own, tool))?.0)));
            let visible = Arc::new(VisibleTools { visible, tags: OnceLock::new() });
            self.visible_sets.insert(key, visible.clone());
            visible
        })
    }

    /// Searches the visible tools for the query, and returns up to `most` of the best matches.
    pub fn find(&self, visible: &VisibleTools, query: &str, most: usize) -> SearchResults {
        let Ranking { mut best, matches, named, is_poor } = self.index.rank(&Query::new(query), &visible.visible, most);
        // `order_get` and `orderGet` may be two tools. Each comes first for its own spelling.
        best[..named].sort_by_key(|place| self.tools[*place].spec.published_name != query.trim());
        SearchResults {
            tools: best.into_iter().map(|place| self.tools[place].clone()).collect(),
            matches,
            is_by_name: named > 0,
            is_poor,
            is_best_withheld: false,
            tags: if matches == 0 || is_poor {
                visible.tags.get_or_init(|| self.commonest_tags(visible)).clone()
            } else {
                Vec::new()
            },
        }
    }

    fn commonest_tags(&self, visible: &VisibleTools) -> Vec<String> {
        let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
        for tag in visible.visible.ones().flat_map(|place| &self.tools[place].spec.tags) {
            *counts.entry(tag).or_default() += 1;
        }
        let (mut tags, mut bytes): (Vec<_>, _) = (counts.into_iter().collect(), 0);
        tags.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let fits = |tag: &&String| {
            bytes += tag.len() + r#""","#.len();
            bytes <= MAX_SUGGESTED_TAG_BYTES
        };
        tags.into_iter().map(|(tag, _)| tag).take_while(fits).cloned().collect()
    }
}
