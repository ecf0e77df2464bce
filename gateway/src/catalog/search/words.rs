//! Splits text into stemmed words, whatever its script or case style.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use frostem::{Algorithm, Stemmer};
use heck::ToSnakeCase;
use unicode_normalization::UnicodeNormalization;

/// Stop words that tell a tool from its opposite, as in `light_turn_on` and `scale_down`.
const PARTICLES: [&str; 8] = ["on", "off", "up", "down", "in", "out", "all", "not"];

static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| stop_words::get("en").iter().copied().collect());

/// The hash of a word's stem, which takes less room than its letters.
pub type Stem = u64;

/// One word of a text, with its stem.
#[derive(Clone)]
pub struct Word {
    /// The word in lower case, and not stemmed.
    pub spelling: Rc<str>,
    pub stem: Stem,
}

impl Word {
    pub fn is_plural(&self) -> bool {
        self.spelling.ends_with('s') && !["ss", "us", "is"].iter().any(|ending| self.spelling.ends_with(ending))
    }

    /// Its spelling without a plural's `s`.
    pub fn singular(&self) -> &str {
        &self.spelling[..self.spelling.len() - usize::from(self.is_plural())]
    }
}

/// A text split into words, for indexing or for a query.
#[derive(Default)]
pub struct Words {
    /// The words in their order, without stop words.
    pub all: Vec<Word>,
    /// What was split at its capitals, such as `GitHub`, as one word.
    pub unsplit: Vec<Stem>,
    /// Each Chinese character, since one may be a word on its own.
    pub characters: Vec<char>,
    pub particles: Vec<Stem>,
}

/// A tokenizer that splits text into stemmed words.
/// It remembers the runs of letters that it has read, since tools repeat each other's words.
#[derive(Default)]
pub struct Tokenizer(HashMap<Box<str>, Vec<Word>>);

impl Tokenizer {
    /// Splits a text into stemmed words, and keeps the first `most` of them.
    pub fn split(&mut self, text: &str, most: usize) -> Words {
        let text = normalized(text);
        let mut words = Words::default();
        for run in runs(&text) {
            if run.starts_with(is_written_without_spaces) {
                words.all.extend(overlapping_pairs(run).take(most).map(word));
                words.characters.extend(run.chars().filter(|character| is_han(*character)).take(most));
            } else {
                let parts = match self.0.get(run) {
                    Some(known) => known,
                    None => self.0.entry(run.into()).or_insert_with(|| parts_of(run)),
                };
                let is_split = parts.first().is_some_and(|first| first.spelling.len() < run.len());
                words.unsplit.extend(is_split.then(|| stem(&run.to_lowercase())));
                for part in parts {
                    if PARTICLES.contains(&&*part.spelling) {
                        words.particles.push(part.stem);
                    } else {
                        words.all.push(part.clone());
                    }
                }
            }
            if words.all.len() >= most {
                words.all.truncate(most);
                break;
            }
        }
        words
    }
}

/// Reduces a name to its letters and digits in lower case, which are the same in every case style.
pub fn letters_of(name: &str) -> String {
    normalized(name).chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Reduces a lower-case word to its English stem, and returns the stem's hash.
pub fn stem(lower_case: &str) -> Stem {
    FixedState::default().hash_one(Stemmer::new(Algorithm::English).stem(lower_case))
}

/// Applies Unicode NFKC normalization. Japanese text often has Latin letters in full width, and katakana in half width.
fn normalized(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfkc().collect() }
}

/// Builds a [`Word`], with its stem, from a spelling in lower case.
fn word(lower_case: &str) -> Word {
    Word { spelling: lower_case.into(), stem: stem(lower_case) }
}

/// Splits a run of letters such as `getOrderById` into words at its capitals, and drops stop words other than
/// particles.
fn parts_of(run: &str) -> Vec<Word> {
    run.to_snake_case()
        .split('_')
        .filter(|part| !STOP_WORDS.contains(part) || PARTICLES.contains(part))
        .map(word)
        .collect()
}

/// Splits a text into runs of letters and digits. A run also ends where a script with spaces meets one without.
fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let kind = is_written_without_spaces(rest.chars().next()?);
            let run;
            (run, rest) =
                rest.split_at(rest.find(|next| is_written_without_spaces(next) != kind).unwrap_or(rest.len()));
            Some(run)
        })
    })
}

/// Splits Chinese, Japanese or Korean text into overlapping pairs of characters (bigrams), which stand in for words
/// since there is no dictionary. A lone character is returned as it is.
fn overlapping_pairs(run: &str) -> impl Iterator<Item = &str> {
    let starts = run.char_indices().map(|(start, _)| start);
    starts.clone().zip(starts.skip(2).chain([run.len()])).map(|(start, end)| &run[start..end])
}

/// Whether a character is Chinese, Japanese or Korean. Korean has spaces, but its words carry their particles.
fn is_written_without_spaces(character: char) -> bool {
    is_han(character) || matches!(character, '\u{3005}' | '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}')
}

fn is_han(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}
