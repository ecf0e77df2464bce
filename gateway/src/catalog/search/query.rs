//! What a query looks up. A short one is read as a request for one tool, and a long one only as words.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::actions::{Action, Intent};
use super::terms::{MIN_PART_LETTERS, Term, TermId, name_id, pair, run_together};
use super::words::{Stem, Tokenizer, Word, Words, stem};

/// The longest query that asks for one tool. A longer one is a task, whose first verb says little of its steps.
const MAX_REQUEST_BYTES: usize = 50;
/// The weight of two neighbouring words (a bigram), and of a single Chinese character. Both repeat what the words say.
const REPEATING_WEIGHT: f32 = 0.25;
/// The weight of the very verb that a task or a request uses. Its action already counts fully, and which verb was used for
/// that matters less, however rare it is.
const VERB_WEIGHT_IN_TASK: f32 = 0.5;
const VERB_WEIGHT_IN_REQUEST: f32 = 0.25;
/// The weight of an action that a request only implies, as a question does.
const IMPLIED_ACTION_WEIGHT: f32 = 0.5;
/// The weight of a particle such as "on" or "in". Most queries mean nothing by one, so it only settles near ties.
const PARTICLE_WEIGHT: f32 = 0.1;
/// How much a word's short form, a part of it or its synonym counts, against the word itself.
const LIKENESS: f32 = 0.8;

/// Words that APIs of any field use for one another.
const SYNONYMS: [&str; 9] = [
    "latest newest recent last",
    "user account person people someone",
    "statistic stats summary overview metric",
    "config configuration setting preference",
    "image picture photo",
    "history audit activity log",
    "detail info information",
    "count total number",
    "status state health",
];

static SYNONYMS_OF_STEM: LazyLock<HashMap<Stem, Vec<Stem>>> = LazyLock::new(|| {
    let of_group =
        |group: &'static str| group.split(' ').map(|word| (stem(word), group.split(' ').map(stem).collect()));
    SYNONYMS.into_iter().flat_map(of_group).collect()
});

pub struct Query {
    pub sought: Vec<Sought>,
    /// The term of a tool whose name is the whole query.
    pub name: TermId,
    /// `None` for a task.
    pub request: Option<Request>,
}

pub struct Request {
    pub intent: Intent,
    /// Whether it speaks of several things, so that a list fits it better than a tool for one.
    pub is_plural: bool,
}

/// One thing that a query looks for. A tool scores for the best of the terms that it has.
pub struct Sought {
    /// Each with its share of the weight.
    pub terms: Vec<(TermId, f32)>,
    pub weight: f32,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A word that says what the query is about.
    Subject,
    /// It counts only for a tool that something before it has found.
    Hint,
    Other,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let Words { all, unsplit, characters, particles } =
            Tokenizer::default().split(&with_initials_whole(text), usize::MAX);
        // "Who is on the team" is about people, whatever its nouns are, so the tool that is named by those is the wrong one.
        let is_request = text.len() <= MAX_REQUEST_BYTES && !text.to_lowercase().starts_with("who ");
        let request = is_request.then(|| Request {
            intent: Intent::of(text),
            is_plural: all.iter().any(Word::is_plural) || all.first().is_some_and(|first| &*first.spelling == "list"),
        });
        let asked = request
            .as_ref()
            .and_then(|request| if let Intent::To(action) = request.intent { Some(action) } else { None });
        let mut sought: Vec<Sought> = all.iter().map(|word| Sought::word(word, is_request)).collect();
        // A leading "open" or "close" is a verb, though tools have it as a state too.
        if let Some(first) = sought.first_mut().filter(|_| asked.is_some() && Action::leads(&all[0])) {
            (first.weight, first.role) = (VERB_WEIGHT_IN_REQUEST, Role::Other);
        }
        let stems = all.iter().map(|word| word.stem).chain(unsplit.iter().copied());
        let terms = (unsplit.iter().map(|stem| (Term::Word(*stem), 1.0)))
            .chain(stems.map(|stem| (Term::Joined(stem), 1.0)))
            // Neighbouring words of the query are also looked up as one word, so that `work order` finds `workorder_get`.
            .chain(all.array_windows().map(|neighbours| (Term::Word(run_together(neighbours)), 1.0)))
            .chain(all.array_windows().map(|neighbours| (pair(neighbours), REPEATING_WEIGHT)))
            .chain(all.iter().filter_map(Action::of_word).map(|action| (Term::Action(action), 1.0)))
            .chain(characters.into_iter().map(|character| (Term::Character(character), REPEATING_WEIGHT)))
            .chain(particles.into_iter().map(|particle| (Term::Particle(particle), PARTICLE_WEIGHT)));
        sought.extend(terms.map(|(term, weight)| Sought { terms: vec![(term.id(), 1.0)], weight, role: Role::Other }));
        let implied = |action| Sought {
            terms: vec![(Term::Action(action).id(), 1.0)],
            weight: IMPLIED_ACTION_WEIGHT,
            role: Role::Hint,
        };
        sought.extend(asked.map(implied));
        let mut seen = HashSet::default();
        sought.retain(|one| seen.insert(one.terms[0].0));
        Self { sought, name: name_id(text), request }
    }
}

impl Sought {
    fn word(word: &Word, is_in_request: bool) -> Self {
        let mut terms = vec![(Term::Word(word.stem).id(), 1.0)];
        if Action::of_word(word).is_some() {
            let weight = if is_in_request { VERB_WEIGHT_IN_REQUEST } else { VERB_WEIGHT_IN_TASK };
            return Self { terms, weight, role: Role::Other };
        }
        let is_subject = !word.spelling.contains(|character: char| character.is_ascii_digit());
        if is_in_request && is_subject && word.spelling.is_ascii() {
            terms.extend(likenesses(word).map(|term| (term.id(), LIKENESS)));
        }
        Self { terms, weight: 1.0, role: if is_subject { Role::Subject } else { Role::Other } }
    }
}

/// What else a tool may have for a word: `repo` for "repositories" and the other way around, `hook` for "webhook",
/// `pull_request` for "PR", and a synonym.
fn likenesses(word: &Word) -> impl Iterator<Item = Term<'_>> {
    let letters = word.singular();
    let starts = (MIN_PART_LETTERS..letters.len().saturating_sub(1)).map(|end| &letters[..end]);
    let ends = (2..letters.len().saturating_sub(MIN_PART_LETTERS)).map(|start| &letters[start..]);
    let initials = <[u8; 2]>::try_from(letters.as_bytes()).ok().map(Term::Initials);
    let synonyms = SYNONYMS_OF_STEM.get(&word.stem).into_iter().flatten().map(|stem| Term::Word(*stem));
    starts.chain(ends).map(Term::InName).chain([Term::StartInName(letters)]).chain(initials).chain(synonyms)
}

/// The text with plurals such as "PRs" in lower case, which would otherwise be split at their last capital.
fn with_initials_whole(text: &str) -> String {
    let is_initials = |word: &str| {
        word.strip_suffix('s').is_some_and(|start| start.bytes().all(|letter| letter.is_ascii_uppercase()))
    };
    text.split(' ')
        .map(|word| if is_initials(word) { word.to_lowercase() } else { word.to_owned() })
        .collect::<Vec<_>>()
        .join(" ")
}
