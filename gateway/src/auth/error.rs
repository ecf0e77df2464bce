//! Why a request has no caller.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthError {
    Missing,
    Malformed,
    /// The token is refused. Holds a reason that is safe in a header, and quotes nothing from the token.
    Invalid(&'static str),
    KeysUnavailable,
}
