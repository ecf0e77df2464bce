//! An inverted index of tools, and BM25F over it. A tool is known by its place in the list that the index was built from.
#![allow(clippy::cast_precision_loss, reason = "a score needs no exact count")]

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use toolberth_table::Tool;

use super::actions::{Action, Intent};
use super::query::{Query, Request, Role};
use super::terms::{self, FIELDS, Field, MAX_WORDS_OF_A_FIELD, TermId};
use super::words::{Tokenizer, Word};

/// BM25's term-frequency saturation, at its usual value: how soon repeats of a term stop counting.
const BM25_K1: f32 = 1.2;
/// BM25's length normalization, at its usual value: how much less a match in a long field counts.
const BM25_B: f32 = 0.75;

/// The factor on a tool's score for each noun of its name that a request lacks. So `create_issue` comes before
/// `create_issue_attachment`.
const UNASKED_NOUN_FACTOR: f32 = 0.88;
/// The factor for a read that gives a list if the request is in the plural, and one thing if it is not.
const SAME_NUMBER_FACTOR: f32 = 1.08;
/// The factor for a tool that acts on something that the request names.
const OBJECT_FACTOR: f32 = 1.5;
/// A tool fits poorly if the strengths of its matches with a query's subjects add up to less than this, which is about one
/// word of its description; or in a request, if their mean is less than the second.
const MIN_FIT: f32 = 0.5;
const MIN_MEAN_FIT: f32 = 0.25;

/// An inverted index of tools, which ranks them for a query by BM25F.
pub struct Index {
    /// The terms, sorted. The postings of `terms[n]` are those from `starts[n]` to `starts[n + 1]`.
    terms: Box<[TermId]>,
    starts: Box<[u32]>,
    postings: Box<[Posting]>,
    traits: Box<[Traits]>,
}

/// What a request is held against, beside a tool's words.
struct Traits {
    action: Option<Action>,
    is_list: bool,
    /// How many different words its name has that are no verbs.
    nouns: usize,
}

/// How one tool matches a query.
#[derive(Clone, Default)]
struct Match {
    score: f32,
    /// The sum of the strengths of its matches with the query's subjects.
    fit: f32,
    nouns: usize,
    has_keyword: bool,
    has_object: bool,
}

/// An entry of the inverted index: a tool that contains a term, and the strength of that match, from 0 to 1.
#[derive(Clone, Copy)]
struct Posting {
    tool: u32,
    strength: f32,
    /// How many nouns of the tool's name the term stands for.
    nouns: u8,
    is_keyword: bool,
    /// Whether it stands for the last word of the tool's path or name, which is what the tool acts on.
    is_object: bool,
}

/// How often a term stands in each field of one tool.
struct Occurrences {
    term: TermId,
    tool: u32,
    counts: [u8; FIELDS.len()],
    nouns: u8,
    is_object: bool,
}

/// The tools that best match a query, as their positions in the index.
pub struct Ranking {
    /// The positions of the matching tools, best first. Ties go to the tool that is earlier in the index.
    pub best: Vec<usize>,
    /// How many tools match at all.
    pub matches: usize,
    /// How many at the start of `best` have the query as their name.
    pub named: usize,
    /// Whether even the best has little of what the query is about.
    pub is_poor: bool,
}

impl Index {
    pub fn new<'a>(tools: impl Iterator<Item = &'a Tool>) -> Self {
        let mut splitter = Tokenizer::default();
        let mut all = Vec::new();
        let (lengths, traits): (Vec<_>, Vec<_>) =
            (0..).zip(tools).map(|(place, tool)| count_terms(&mut splitter, tool, place, &mut all)).unzip();
        all.sort_unstable_by_key(|one| (one.term, one.tool));

        let mean_lengths: [f32; FIELDS.len()] = std::array::from_fn(|field| {
            lengths.iter().map(|of_tool| of_tool[field]).sum::<usize>().max(1) as f32 / lengths.len() as f32
        });
        let posting = |Occurrences { tool, counts, nouns, is_object, .. }: &Occurrences| {
            let in_field = |field: usize| {
                // Few tools have keywords, so any list of them is far longer than the mean.
                let is_exempt = FIELDS[field].0 == Field::Keywords;
                let relative_length =
                    if is_exempt { 1.0 } else { lengths[*tool as usize][field] as f32 / mean_lengths[field] };
                FIELDS[field].1 * f32::from(counts[field]) / (1.0 - BM25_B + BM25_B * relative_length)
            };
            let frequency: f32 = (0..FIELDS.len()).map(in_field).sum();
            let is_keyword = counts[Field::Keywords as usize] > 0;
            Posting {
                tool: *tool,
                strength: frequency / (BM25_K1 + frequency),
                nouns: *nouns,
                is_keyword,
                is_object: *is_object,
            }
        };
        let by_term = || all.chunk_by(|one, next| one.term == next.term);
        let ends = by_term().scan(0, |end, same| {
            *end += u32::try_from(same.len()).ok()?;
            Some(*end)
        });
        Self {
            terms: by_term().map(|same| same[0].term).collect(),
            starts: std::iter::once(0).chain(ends).collect(),
            postings: all.iter().map(posting).collect(),
            traits: traits.into(),
        }
    }

    /// The memory that the index takes, in bytes.
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.terms)
            + size_of_val(&*self.starts)
            + size_of_val(&*self.postings)
            + size_of_val(&*self.traits)
    }

    /// Ranks the `visible` tools for a query, and returns up to `most` of them.
    pub fn rank(&self, query: &Query, visible: &FixedBitSet, most: usize) -> Ranking {
        let mut found = self.matches(query, visible);
        let mut best: Vec<usize> = (0..found.len()).filter(|tool| found[*tool].score > 0.0).collect();
        if let Some(request) = &query.request {
            for tool in &best {
                found[*tool].score *= self.traits[*tool].factor(request, &found[*tool]);
            }
        }
        let mut named = 0;
        for tool in
            self.postings_of(query.name).iter().map(|one| one.tool as usize).filter(|tool| visible.contains(*tool))
        {
            best.extend((found[tool].score == 0.0).then_some(tool));
            found[tool].score = f32::INFINITY;
            named += 1;
        }

        let matches = best.len();
        let by_rank = |a: &usize, b: &usize| found[*b].score.total_cmp(&found[*a].score).then(a.cmp(b));
        if most < matches {
            best.select_nth_unstable_by(most, by_rank);
            best.truncate(most);
        }
        best.sort_unstable_by(by_rank);
        let subjects = query.sought.iter().filter(|sought| sought.role == Role::Subject).count() as f32;
        let needed = if query.request.is_some() { MIN_FIT.max(MIN_MEAN_FIT * subjects) } else { MIN_FIT };
        let is_poor = named == 0 && subjects > 0.0 && best.first().is_some_and(|first| found[*first].fit < needed);
        Ranking { named: named.min(best.len()), best, matches, is_poor }
    }

    /// Scores each tool by BM25F. A term's rarity is counted among visible tools alone, or the order would tell which words
    /// the hidden tools have.
    fn matches(&self, query: &Query, visible: &FixedBitSet) -> Vec<Match> {
        let mut found = vec![Match::default(); visible.len()];
        let population = visible.count_ones(..) as f32;
        let mut holders: Vec<Posting> = Vec::new();
        for sought in &query.sought {
            holders.clear();
            for (term, share) in &sought.terms {
                let postings = self.postings_of(*term).iter().filter(|one| visible.contains(one.tool as usize));
                holders.extend(postings.map(|one| Posting { strength: one.strength * share, ..*one }));
            }
            if sought.terms.len() > 1 {
                holders.sort_by_key(|one| one.tool);
                holders.dedup_by(|other, kept| {
                    let is_same_tool = other.tool == kept.tool;
                    if is_same_tool {
                        kept.take_best_of(*other);
                    }
                    is_same_tool
                });
            }
            let count = holders.len() as f32;
            let worth = sought.weight * ((population - count + 0.5) / (count + 0.5)).ln_1p();
            for posting in &holders {
                let tool = &mut found[posting.tool as usize];
                if sought.role == Role::Hint && tool.score == 0.0 {
                    continue;
                }
                tool.score += worth * posting.strength;
                tool.fit += if sought.role == Role::Subject || posting.nouns > 0 { posting.strength } else { 0.0 };
                tool.nouns += usize::from(posting.nouns);
                tool.has_keyword |= posting.is_keyword;
                tool.has_object |= posting.is_object;
            }
        }
        found
    }

    fn postings_of(&self, term: TermId) -> &[Posting] {
        let span = |place: usize| self.starts[place] as usize..self.starts[place + 1] as usize;
        self.terms.binary_search(&term).map_or(&[], |place| &self.postings[span(place)])
    }
}

impl Posting {
    /// Takes in another match of the same tool.
    fn take_best_of(&mut self, other: Self) {
        self.strength = self.strength.max(other.strength);
        self.nouns = self.nouns.max(other.nouns);
        self.is_keyword |= other.is_keyword;
        self.is_object |= other.is_object;
    }
}

impl Traits {
    fn of(tool: &Tool, name: &[Word]) -> Self {
        let nouns: Vec<&Word> = name.iter().filter(|word| terms::is_noun(word)).collect();
        let says_so = name.iter().any(|word| ["list", "search"].contains(&&*word.spelling));
        Self {
            action: Action::of_tool(tool, name),
            is_list: says_so || nouns.last().is_some_and(|noun| noun.is_plural()),
            nouns: nouns.iter().map(|noun| noun.stem).collect::<BTreeSet<_>>().len(),
        }
    }

    /// The factor on the tool's score for how near it is to the request. A keyword is its author's word that it fits.
    fn factor(&self, request: &Request, found: &Match) -> f32 {
        let unasked = i32::try_from(self.nouns.saturating_sub(found.nouns)).unwrap_or(i32::MAX);
        let action = self.action.filter(|_| !found.has_keyword).map_or(1.0, |action| request.intent.fit(action));
        let may_be_read = matches!(request.intent, Intent::To(Action::Read) | Intent::Unknown);
        let has_same_number = may_be_read && self.action == Some(Action::Read) && self.is_list == request.is_plural;
        let number = if has_same_number { SAME_NUMBER_FACTOR } else { 1.0 };
        let object = if found.has_object { OBJECT_FACTOR } else { 1.0 };
        UNASKED_NOUN_FACTOR.powi(unasked) * action * number * object
    }
}

/// Adds one tool's terms to `all`, and returns the lengths of its fields and its traits.
fn count_terms(
    splitter: &mut Tokenizer,
    tool: &Tool,
    place: u32,
    all: &mut Vec<Occurrences>,
) -> ([usize; FIELDS.len()], Traits) {
    let words = terms::texts_of(tool).map(|text| splitter.split(&text, MAX_WORDS_OF_A_FIELD));
    let mut found = vec![(terms::name_id(&tool.published_name), 0, 0)];
    for ((field, _), words) in FIELDS.into_iter().zip(&words) {
        terms::of_field(field, words, |term, nouns| found.push((term.id(), field as usize, nouns)));
    }
    found.sort_unstable();
    let mut of_object = Vec::new();
    terms::of_field(Field::Name, &terms::object_of(splitter, tool), |term, _| of_object.push(term.id()));
    for same in found.chunk_by(|one, next| one.0 == next.0) {
        let mut counts = [0_u8; FIELDS.len()];
        for (_, field, _) in same {
            counts[*field] = counts[*field].saturating_add(1);
        }
        all.push(Occurrences {
            term: same[0].0,
            tool: place,
            counts,
            nouns: same[0].2,
            is_object: of_object.contains(&same[0].0),
        });
    }
    (words.each_ref().map(|words| words.all.len()), Traits::of(tool, &words[Field::Name as usize].all))
}
