//! What a tool is indexed under.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use serde_json::Value;
use toolberth_table::Tool;

use super::actions::Action;
use super::words::{Stem, Tokenizer, Word, Words, letters_of, stem};

/// The most words that are indexed from one field of a tool. A field has said what it is about by then, and the bound
/// keeps one wordy tool from filling the index.
pub const MAX_WORDS_OF_A_FIELD: usize = 400;
/// The fewest and most letters of a word's start that stand for it, as `org` does for "organization".
pub const MIN_PART_LETTERS: usize = 3;
const MAX_PART_LETTERS: usize = 6;

/// A part of a tool's text that the search index weighs separately.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Name,
    Keywords,
    /// The description, with the title and the tags.
    Description,
    /// The names of the arguments at any depth, and the values that they allow.
    Arguments,
    ArgumentDescriptions,
    /// The path, and the names of the answer's fields.
    PathAndAnswer,
}

/// Every field of a tool that the search indexes, with how much a match in it counts in BM25F.
pub const FIELDS: [(Field, f32); 6] = [
    (Field::Name, 3.0),
    (Field::Keywords, 3.0),
    (Field::Description, 1.0),
    (Field::Arguments, 0.5),
    (Field::ArgumentDescriptions, 0.25),
    (Field::PathAndAnswer, 0.25),
];

/// A search term: something that a tool is indexed under, and that a query looks up.
#[derive(Hash)]
pub enum Term<'a> {
    Word(Stem),
    /// Two words that follow each other.
    Pair(Stem, Stem),
    /// Words that the tool has apart, run together: `workorder` finds `work_order_get`.
    Joined(Stem),
    Action(Action),
    Character(char),
    /// A particle, such as "on" or "off", in a tool's name.
    Particle(Stem),
    /// A word of a tool's name, in the singular.
    InName(&'a str),
    /// The first few letters of one.
    StartInName(&'a str),
    /// The first letters of two neighbouring words of a tool's name.
    Initials([u8; 2]),
    /// A tool's whole name.
    Name(&'a str),
}

/// The hash that stands for a search term in the index.
pub type TermId = u64;

impl Term<'_> {
    pub fn id(&self) -> TermId {
        FixedState::default().hash_one(self)
    }
}

/// The id of the search term for a whole tool name. It is equal for a name and for a query which is that name, in any
/// case style.
pub fn name_id(text: &str) -> TermId {
    Term::Name(&letters_of(text)).id()
}

/// Extracts a tool's searchable text, as one string for each of [`FIELDS`].
pub fn texts_of(tool: &Tool) -> [String; FIELDS.len()] {
    let input = tool.input_schema.value();
    let (mut arguments, mut descriptions) = (Vec::new(), Vec::new());
    // Level by level, so that the bound on a field's words cuts the deepest.
    let mut level = vec![&input];
    while !level.is_empty() && arguments.len() < MAX_WORDS_OF_A_FIELD {
        let values = level.iter().filter_map(|schema| schema["enum"].as_array()).flatten();
        arguments.extend(values.filter_map(Value::as_str));
        let fields: Vec<_> = level.iter().flat_map(|schema| properties(schema)).collect();
        arguments.extend(fields.iter().map(|(name, _)| name.as_str()));
        descriptions.extend(fields.iter().filter_map(|(_, schema)| schema["description"].as_str()));
        let items = level.iter().filter_map(|schema| schema.get("items"));
        let choices = level.iter().flat_map(|schema| [&schema["anyOf"], &schema["oneOf"]]).filter_map(Value::as_array);
        level = fields.into_iter().map(|(_, schema)| schema).chain(items).chain(choices.flatten()).collect();
    }
    let (_, path) = tool.method_and_path();
    let output = tool.output_schema.as_ref().map(toolberth_table::json::Compact::value).unwrap_or_default();
    let fixed_segments = path.split('/').filter(|segment| !segment.starts_with('{'));
    let prose = tool.title.iter().chain(&tool.tags).chain([&tool.description]).map(String::as_str);
    [
        tool.published_name.clone(),
        tool.keywords.join("\n"),
        prose.collect::<Vec<_>>().join("\n"),
        arguments.join("\n"),
        descriptions.join("\n"),
        fixed_segments.chain(properties(&output).map(|(name, _)| name.as_str())).collect::<Vec<_>>().join("\n"),
    ]
}

/// Whether a word of a name says what the tool is about. The `id` of `get_order_by_id` does not.
pub fn is_noun(word: &Word) -> bool {
    Action::of_word(word).is_none() && &*word.spelling != "id"
}

/// The word for what a tool acts on: the last noun of its path's fixed segments, or without a path, of its name.
pub fn object_of(splitter: &mut Tokenizer, tool: &Tool) -> Words {
    let (_, path) = tool.method_and_path();
    let segment = path.rsplit('/').find(|segment| !segment.is_empty() && !segment.starts_with('{'));
    let words = splitter.split(segment.unwrap_or(&tool.published_name), MAX_WORDS_OF_A_FIELD).all;
    Words { all: words.into_iter().rfind(is_noun).into_iter().collect(), ..Words::default() }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Calls `each` for every occurrence of a term in one field of a tool, with how many of its name's nouns that stands for.
pub fn of_field(field: Field, words: &Words, mut each: impl FnMut(Term, u8)) {
    let is_name = field == Field::Name;
    let is_noun = |word: &Word| is_name && self::is_noun(word);
    for word in &words.all {
        each(Term::Word(word.stem), is_noun(word).into());
    }
    words.characters.iter().for_each(|character| each(Term::Character(*character), 0));
    // Word pairs and actions are indexed only for the fields that say what a tool does.
    if matches!(field, Field::Name | Field::Keywords | Field::Description) {
        words.all.array_windows().for_each(|neighbours| each(pair(neighbours), 0));
        words.all.iter().filter_map(Action::of_word).for_each(|action| each(Term::Action(action), 0));
    }
    let mut joined = words.unsplit.clone();
    joined.extend(words.all.array_windows().filter(|_| is_name).map(run_together));
    joined.sort_unstable();
    joined.dedup();
    for stem in joined {
        each(Term::Joined(stem), 2 * u8::from(is_name));
    }
    if !is_name {
        return;
    }
    words.particles.iter().for_each(|particle| each(Term::Particle(*particle), 0));
    // A published name is ASCII, so it can be cut anywhere.
    for letters in words.all.iter().filter(|word| is_noun(word)).map(Word::singular) {
        each(Term::InName(letters), 1);
        for start in (MIN_PART_LETTERS..letters.len().min(MAX_PART_LETTERS + 1)).filter_map(|end| letters.get(..end)) {
            each(Term::StartInName(start), 1);
        }
    }
    for neighbours in words.all.array_windows::<2>().filter(|neighbours| neighbours.iter().all(is_noun)) {
        each(Term::Initials(neighbours.each_ref().map(|word| word.spelling.bytes().next().unwrap_or_default())), 2);
    }
}

/// The search term for two neighbouring words (a bigram).
pub fn pair([first, second]: &[Word; 2]) -> Term<'static> {
    Term::Pair(first.stem, second.stem)
}

/// The stem of two neighbouring words written as one, such as `workorder` for "work order".
pub fn run_together([first, second]: &[Word; 2]) -> Stem {
    stem(&[&*first.spelling, &*second.spelling].concat())
}
