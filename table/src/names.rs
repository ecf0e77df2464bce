//! The forms of a tool's name that count as one.

/// Without the differences that a reader, or a client that rewrites names, would miss.
pub fn folded(name: &str) -> String {
    name.to_ascii_lowercase().replace(['.', '-'], "_")
}

pub fn family_of(name: &str) -> String {
    let name = folded(name);
    let mut stem = name.as_str();
    while let Some((before, major)) = stem.rsplit_once("_v")
        && !major.is_empty()
        && major.bytes().all(|digit| digit.is_ascii_digit())
    {
        stem = before;
    }
    stem.to_owned()
}
