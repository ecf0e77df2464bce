//! The parts of a credential that are secret on their own, and that a service may quote without the rest.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// A shorter part could be part of an honest answer, unless it is known to be a password.
pub const MIN_PART_BYTES: usize = 8;
/// What APIs ask for in place of a password when the user name is the key, beside nothing and a row of `x`.
const PLACEHOLDERS: &[&str] =
    &["x-oauth-basic", "api_token", "api_key", "apikey", "token", "none", "unused", "ignored", "empty", "na", "n/a"];
/// Nobody's user name is this long and has only a short password beside it.
const MIN_KEY_AS_USER_BYTES: usize = 20;
/// Each part adds to the pattern that answers are searched with.
const MAX_PARAMETERS: usize = 8;
/// Among several parameters, the names of those that hold a secret contain one of these.
const SECRET_NAMES: &[&str] = &["token", "key", "secret", "pass", "session", "sid", "auth", "sig"];

/// The credential itself, and whatever secrets it holds after a scheme, in parameters or as a Basic pair.
pub fn secret_parts(credential: &str) -> Vec<String> {
    let value = after_scheme(credential);
    let mut parts = vec![credential.to_owned()];
    parts.extend(parameters(value).chain([value]).filter(|part| part.len() >= MIN_PART_BYTES).map(str::to_owned));
    let decoded = BASE64_STANDARD_NO_PAD.decode(value.trim_end_matches('=')).ok();
    if let Some(pair) = decoded.and_then(|bytes| String::from_utf8(bytes).ok()) {
        parts.extend(secret_half(&pair).map(str::to_owned));
    } else {
        parts.extend(secret_half(value).filter(|half| half.len() >= MIN_PART_BYTES).map(str::to_owned));
    }
    parts
}

/// `KEY` in `token KEY`.
fn after_scheme(credential: &str) -> &str {
    let is_scheme = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    credential.split_once(' ').filter(|(word, _)| is_scheme(word)).map_or(credential, |(_, rest)| rest.trim())
}

/// `KEY` in `token="KEY"`, or in a cookie such as `theme=dark; session=KEY`.
fn parameters(value: &str) -> impl Iterator<Item = &str> {
    let is_only = !value.contains([',', ';']);
    let pairs = value.split([',', ';']).filter_map(|parameter| parameter.split_once('='));
    pairs
        .filter(move |(name, _)| is_only || SECRET_NAMES.iter().any(|part| name.to_ascii_lowercase().contains(part)))
        .map(|(_, value)| value.trim().trim_matches('"'))
        .take(MAX_PARAMETERS)
}

/// The password of `user:password`, or the user name where that is the key.
fn secret_half(pair: &str) -> Option<&str> {
    let (user, password) = pair.split_once(':')?;
    let is_placeholder = password.len() <= 1
        || password.bytes().all(|byte| byte.eq_ignore_ascii_case(&b'x'))
        || PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(password))
        || (password.len() < MIN_PART_BYTES && user.len() >= MIN_KEY_AS_USER_BYTES && !user.contains('@'));
    if is_placeholder { Some(user).filter(|key| key.len() >= MIN_PART_BYTES) } else { Some(password) }
}
