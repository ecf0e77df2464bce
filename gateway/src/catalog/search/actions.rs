//! What a tool does, and what a request asks to have done.

use std::sync::LazyLock;

use foldhash::HashMap;
use heck::ToSnakeCase;
use toolberth_table::{Method, Risk, Target, Tool};

use super::words::{Stem, Word, stem};

/// One of the few things that APIs do, under many verbs.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Action {
    Create,
    Delete,
    Update,
    Read,
    Search,
}

/// For each action: the verbs that mean it wherever they stand, and those that do only as a request's first word.
const VERBS: [(Action, &str, &str); 5] = [
    (
        Action::Create,
        "create add new make",
        "open start register insert post submit put generate book schedule raise record log upload attach file write \
         invite grant give",
    ),
    (
        Action::Delete,
        "delete remove erase",
        "drop cancel revoke destroy clear purge discard stop end kick take unassign withdraw",
    ),
    (
        Action::Update,
        "update edit modify change set",
        "rename patch alter correct fix mark close reopen amend adjust configure enable disable turn move switch replace reset",
    ),
    (
        Action::Read,
        "get show read fetch retrieve list view",
        "see check display describe inspect download tell count look what which whose when where why how is are was \
         were has have did does do any",
    ),
    (Action::Search, "search find query lookup", ""),
];
/// The words that may stand before a request's verb.
const COURTESIES: [&str; 13] =
    ["help", "me", "please", "i", "we", "want", "need", "would", "like", "to", "can", "could", "you"];
/// The words that show that the word before them is a verb, as in "approve the invoice".
const DETERMINERS: [&str; 13] =
    ["me", "a", "an", "the", "this", "that", "my", "on", "all", "it", "his", "her", "their"];

static ACTION_OF_STEM: LazyLock<HashMap<Stem, Action>> = LazyLock::new(|| {
    VERBS.into_iter().flat_map(|(action, verbs, _)| verbs.split(' ').map(move |verb| (stem(verb), action))).collect()
});

impl Action {
    /// The action that a word means wherever it stands.
    pub fn of_word(word: &Word) -> Option<Self> {
        ACTION_OF_STEM.get(&word.stem).copied()
    }

    /// Whether a word means an action as a request's first.
    pub fn leads(word: &Word) -> bool {
        VERBS.iter().any(|(.., leading)| leading.split_whitespace().any(|verb| verb == &*word.spelling))
    }

    /// What a tool does, by its risk, its HTTP method and the words of its name.
    pub fn of_tool(tool: &Tool, name: &[Word]) -> Option<Self> {
        let method = if let Target::Http(operation) = &tool.backend.target { Some(operation.method) } else { None };
        let named = name.iter().find_map(Self::of_word).map(Self::in_effect);
        match method {
            _ if tool.risk == Risk::Read => Some(Self::Read),
            Some(Method::Get) => Some(Self::Read),
            Some(Method::Delete) => Some(Self::Delete),
            Some(Method::Put | Method::Patch) => named.or(Some(Self::Update)),
            Some(Method::Post) => named.or(Some(Self::Create)),
            None => named,
        }
    }

    fn in_effect(self) -> Self {
        if self == Self::Search { Self::Read } else { self }
    }
}

/// What a request asks for, as its first words say.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    To(Action),
    /// It starts with a verb of the API's own field, such as "approve", which is likely to add or change something.
    ToAct,
    Unknown,
}

impl Intent {
    pub fn of(request: &str) -> Self {
        let spelled = request.to_snake_case();
        let openings = ["how_do_", "how_can_", "how_to_"];
        let spelled = openings.iter().find_map(|opening| spelled.strip_prefix(opening)).unwrap_or(&spelled);
        let mut words = spelled.split('_').skip_while(|word| COURTESIES.contains(word));
        let [first, second] = [words.next(), words.next()].map(Option::unwrap_or_default);
        let has_verb = |(_, always, leading): &(Action, &str, &str)| {
            always.split(' ').chain(leading.split_whitespace()).any(|verb| verb == first)
        };
        match VERBS.into_iter().find(has_verb) {
            _ if (first, second) == ("set", "up") => Self::To(Action::Create),
            Some((action, ..)) => Self::To(action.in_effect()),
            None if DETERMINERS.contains(&second) => Self::ToAct,
            None => Self::Unknown,
        }
    }

    /// The factor on the score of a tool that does this. People and APIs often say "add" and "update" for each other.
    pub fn fit(self, done: Action) -> f32 {
        match (self, done) {
            (Self::Unknown, _) | (Self::ToAct, Action::Create | Action::Update) => 1.0,
            (Self::To(asked), _) if asked == done => 1.0,
            (Self::To(Action::Create | Action::Update), Action::Create | Action::Update) => 0.7,
            _ => 0.5,
        }
    }
}
