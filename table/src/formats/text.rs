//! Shows a piece of someone's input in a message.

/// The text in quotes, cut to `max_characters`, with escapes only for what cannot be seen.
pub fn quoted(text: &str, max_characters: usize) -> String {
    let mut quoted = String::from('"');
    for (character, is_hidden) in mark_hidden(text).take(max_characters) {
        if is_hidden {
            quoted.extend(character.escape_unicode());
        } else if character.is_control()
            || matches!(character, '"' | '\\')
            || (character.is_whitespace() && character != ' ')
        {
            quoted.extend(character.escape_debug());
        } else {
            quoted.push(character);
        }
    }
    quoted + if text.chars().nth(max_characters).is_some() { "\"..." } else { "\"" }
}

/// The text cut to `max_characters`, with an ellipsis if any is left out.
pub fn shortened(text: &str, max_characters: usize) -> String {
    text.char_indices().nth(max_characters).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Each character of a text, and whether it is invisible or changes the direction of text. The one joiner or selector
/// that is part of an emoji is neither. Nor are the first 32 control characters, which JSON escapes itself.
pub fn mark_hidden(text: &str) -> impl Iterator<Item = (char, bool)> {
    let is_pictograph = |character: char| matches!(u32::from(character), 0xa9 | 0xae | 0x203c | 0x2049 | 0x2122..=0x27bf | 0x2b00..=0x2bff | 0x1f000..=0x1faff);
    text.char_indices().map(move |(at, character)| {
        let before = || text[..at].chars().next_back();
        let after = || text[at + character.len_utf8()..].chars().next();
        let is_hidden = match u32::from(character) {
            0xfe0f => !before().is_some_and(is_pictograph) && after() != Some('\u{20e3}'),
            0x200d => {
                !(before().is_some_and(|before| before == '\u{fe0f}' || is_pictograph(before))
                    && after().is_some_and(is_pictograph))
            }
            0x7f..=0x9f
            | 0xad
            | 0x34f
            | 0x61c
            | 0x115f
            | 0x1160
            | 0x180e
            | 0x200b..=0x200f
            | 0x2028..=0x202e
            | 0x2060..=0x206f
            | 0x3164
            | 0xfe00..=0xfe0f
            | 0xfeff
            | 0xffa0
            | 0xfff9..=0xfffb
            | 0xe0000..=0xe01ef => true,
            _ => false,
        };
        (character, is_hidden)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_past_the_limit_is_cut_and_shows_that() {
        assert_eq!(quoted("é\nb", 3), r#""é\nb""#);
        assert_eq!(quoted("é\nbc", 3), r#""é\nb"..."#);
        assert_eq!([shortened("éab", 3), shortened("éabc", 3)], ["éab", "éab…"]);
    }

    #[test]
    fn thai_and_emoji_stay_as_typed_and_what_hides_behind_them_does_not() {
        for typed in ["ไม่อนุมัติ", "❤️ 👩🏽‍💻 🏳️‍🌈 1️⃣", "l'été"] {
            assert_eq!(quoted(typed, 100), format!("\"{typed}\""));
        }
        assert_eq!(quoted("❤\u{fe0f}\u{fe0f}a\u{200d}b\u{202e}", 100), "\"❤\u{fe0f}\\u{fe0f}a\\u{200d}b\\u{202e}\"");
    }
}
