//! Why valid arguments make no request, in words for the model.

use toolberth_table::path::UnsafeValue;

/// The longest path and query of a request to a backend. It is what common servers accept in a request line.
pub const MAX_TARGET_BYTES: usize = 8 << 10;

/// Why a call's arguments cannot be made into a request to its backend.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    UnsafeValue(#[from] UnsafeValue),
    #[error(
        "`{0:.100}` goes into the request's URL, so it must be a string, number or boolean, or a flat list of them"
    )]
    NotScalar(String),
    #[error("`{0:.100}` would take the place of another argument in the request")]
    Collision(String),
    #[error("`{0:.100}` is sent as a list with {1:?} between its items, so no item may contain that")]
    Delimiter(String, char),
    #[error("a key of `{0:.100}` holds a square bracket, which would change its place in the request")]
    Bracket(String),
    #[error("`{0:.100}` goes into a header, so it must be one line of ASCII, with no comma in an item of a list")]
    Header(String),
    #[error("`{0:.100}` is sent as it is, so it must be a string")]
    NotText(String),
    #[error("`{0:.100}` is a file, so {1}")]
    File(String, &'static str),
    #[error("`{0:.100}` has a mediaType that cannot be sent: {1}")]
    FileType(String, String),
    #[error("they do not make the method's request: {0}")]
    Protobuf(String),
    #[error("they make the request too long; its URL may have {MAX_TARGET_BYTES} bytes")]
    TooLong,
}

impl RequestError {
    /// The argument at fault, where that is one which the tool declares, and a word for what is wrong with it.
    pub fn argument_and_constraint(&self) -> (Option<&str>, &'static str) {
        match self {
            Self::UnsafeValue(UnsafeValue(argument)) => (Some(argument), "path"),
            Self::NotScalar(argument) | Self::NotText(argument) => (Some(argument), "type"),
            Self::Delimiter(argument, _) | Self::Bracket(argument) => (Some(argument), "style"),
            Self::Header(argument) => (Some(argument), "header"),
            Self::File(argument, _) | Self::FileType(argument, _) => (Some(argument), "file"),
            Self::Collision(_) => (None, "collision"),
            Self::Protobuf(_) => (None, "protobuf"),
            Self::TooLong => (None, "size"),
        }
    }
}
