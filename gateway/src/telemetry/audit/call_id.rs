//! The id of a call.

/// A tool call's random id, which ties its audit records to each other and to its response.
#[derive(Clone, Copy)]
pub struct CallId([u8; 18]);

impl CallId {
    pub(super) fn new() -> Self {
        let mut json = [b'"'; 18];
        // The id starts with a letter, so that no spreadsheet takes it for a number.
        hex::encode_to_slice(fastrand::u64(0xa << 60..).to_be_bytes(), &mut json[1..17])
            .expect("two digits for each byte");
        Self(json)
    }

    /// The id that [`Self::as_str`] has given, or `None` for any other text.
    pub fn parse(text: &str) -> Option<Self> {
        let json = format!("\"{text}\"").into_bytes().try_into().ok();
        json.filter(|_| text.bytes().all(|byte| byte.is_ascii_hexdigit())).map(Self)
    }

    /// The call id as a JSON string, with its quotes.
    pub fn as_json(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    pub fn as_str(&self) -> &str {
        &self.as_json()[1..17]
    }
}
