//! Why a tool does not take a call's arguments, in words for the model.

use super::rules::Denied;

/// How arguments do not fit. The words are for the model, and may quote a value. The rest is for the audit record, and
/// holds none.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{words}")]
pub struct Misfit {
    pub words: String,
    /// The first argument at fault, such as `address/city`.
    pub argument: Option<String>,
    /// The keyword of JSON Schema that it breaks, or else a word for the gateway's own demand.
    pub constraint: String,
}

impl Misfit {
    pub fn new(argument: Option<&str>, constraint: &str, words: impl Into<String>) -> Self {
        Self { words: words.into(), argument: argument.map(str::to_owned), constraint: constraint.to_owned() }
    }

    /// For an argument that the tool does not have. The caller has made up its name, so only a plain one is kept.
    pub fn unknown(name: &str, words: impl Into<String>) -> Self {
        let is_plain = name.len() <= 64
            && name.chars().all(|character| character.is_ascii_alphabetic() || "_-".contains(character));
        Self::new(Some(if is_plain { name } else { "*" }), "additionalProperties", words)
    }
}

/// Why a tool refuses a call's arguments, in words for the model.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("invalid arguments: {0}. Correct them and call again.")]
    Invalid(Misfit),
    #[error(
        "invalid arguments: a number would be rounded, since it does not fit in 64 bits; give a decimal at most 15 \
         digits, and write an integer in plain digits. Correct them and call again."
    )]
    Rounded,
    /// These arguments are null, which their schema forbids. In the body of a PUT or PATCH, leaving them out could keep
    /// a value that the caller meant to clear.
    #[error(
        "invalid arguments: {0} cannot be null, and so cannot be cleared that way. To keep a value, leave the \
         field out and call again."
    )]
    CannotClear(String),
    /// The arguments fit the published schema, but not the one that the service has now.
    #[error(
        "the service has changed, and no longer understands this call: {0}. If the tool's schema leaves no way around \
         that, tell the user that its owner has to publish the new version."
    )]
    Outdated(Misfit),
    /// A search view's dispatcher was called without the name of a tool.
    #[error("invalid arguments: {0}. Correct them and call again.")]
    NoToolNamed(String),
    #[error("this gateway cannot check the tool's arguments. Tell the user.")]
    FaultySchema,
    #[error("this tool needs the claim {0}, which your token lacks or has in another form. Tell the user.")]
    MissingClaim(String),
    #[error(transparent)]
    Rule(#[from] Denied),
}
