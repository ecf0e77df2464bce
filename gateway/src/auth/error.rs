//! Why a request has no caller.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthError {
    Missing,
    Malformed,
    /// With words that are safe in a header, and quote nothing from the token.
    Invalid(&'static str),
    KeysUnavailable,
}
