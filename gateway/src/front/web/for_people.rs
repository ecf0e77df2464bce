//! Rewords what the gateway tells a model about a call, for a person who has made the call themselves.

/// The advice to a model, and what stands for it. Longer phrases come before their parts.
const ADVICE: [(&str, &str); 17] = [
    ("Do not retry; tell the user that", "Trying again will not help:"),
    ("Do not retry; tell the user.", "Trying again will not help."),
    ("Do not retry; tell the user", "Trying again will not help"),
    ("Do not repeat it unchanged; tell the user.", "Repeating it unchanged will not help."),
    (" Do not repeat it; tell the user.", ""),
    (" Do not repeat it unless they ask.", ""),
    ("Tell the user that the", "The"),
    ("tell the user that ", ""),
    ("Tell the user; the", "The"),
    ("Tell the user; once", "Once"),
    ("Tell the user; calling", "Calling"),
    (". Tell the user", ""),
    ("Ask the user to open", "Open"),
    (" You cannot do that for them.", ""),
    (" You cannot confirm for them.", ""),
    ("Give them this link, and do not open it yourself", "Open this link"),
    ("Once they have confirmed", "Once you have confirmed"),
];
const PRONOUNS: [(&str, &str); 5] = [
    ("the user's", "your"),
    ("the user must confirm this call in their", "you must confirm this call in your"),
    ("the user must", "you must"),
    ("the user has withdrawn their", "you have withdrawn your"),
    ("the user did", "you did"),
];

/// The words of a failed call, addressed to its caller.
pub fn for_people(words: &str) -> String {
    let reworded = |text: &str, table: &[(&str, &str)]| {
        table.iter().fold(text.to_owned(), |text, (for_model, for_person)| text.replace(for_model, for_person))
    };
    // A service's answer or a quoted reason may speak of some other user.
    let own_length = if words.starts_with("Not run") { words.find('"').unwrap_or(words.len()) } else { 0 };
    let (own, rest) = words.split_at(own_length);
    reworded(&(reworded(own, &PRONOUNS) + rest), &ADVICE)
}

#[cfg(test)]
mod tests {
    use super::for_people;

    #[test]
    fn only_the_gateways_own_words_are_turned_to_the_caller() {
        for (for_model, for_person) in [
            (
                "Not run: the user did not confirm this call. Do not repeat it unless they ask.",
                "Not run: you did not confirm this call.",
            ),
            ("Not run: it has no token. Tell the user.", "Not run: it has no token."),
            (
                "HTTP 403. Do not retry; tell the user.\nthe user must pay",
                "HTTP 403. Trying again will not help.\nthe user must pay",
            ),
        ] {
            assert_eq!(for_people(for_model), for_person);
        }
    }
}
