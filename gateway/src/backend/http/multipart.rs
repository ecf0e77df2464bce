//! Arguments as a multipart form: a part for each value that a plain form would have, and then one for each file.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolberth_table::json::one_or_many;
use toolberth_table::{Operation, Parameter, Secret, Style};

use super::file::File;
use super::query::{self, MAX_FORM_BYTES};
use crate::backend::error::RequestError;
use crate::backend::http::file_types::TypesOf;

/// Builds a `multipart/form-data` body from a call's arguments, and returns it with its boundary.
pub fn body(
    fields: &[Parameter],
    operation: &Operation,
    arguments: &Value,
    types_of: TypesOf,
) -> Result<(Vec<u8>, String), RequestError> {
    // The multipart boundary is random, since a caller who could guess it could add parts that no CEL rule has seen.
    let mut parts =
        MultipartWriter { boundary: hex::encode(&Secret::generate().expose()[..16]), body: Vec::new(), overhead: 0 };
    for (name, value) in query::form(fields, operation, arguments)?.split('&').filter_map(|pair| pair.split_once('=')) {
        let [name, value] = [name, value].map(|text| percent_decode_str(text).decode_utf8_lossy());
        let is_json = fields.iter().any(|field| field.name == name && field.style == Some(Style::Json));
        parts.add(&name, None, is_json.then_some("application/json"), value.as_bytes())?;
    }
    for Parameter { argument, name, .. } in fields.iter().filter(|field| field.style == Some(Style::File)) {
        let given = &arguments[argument];
        let files = one_or_many(given);
        for file in files.iter().filter(|file| !file.is_null()) {
            let file = File::read(argument, file)?;
            // Servers take a part without a file name for a plain field.
            let file_name = file.name.ok_or_else(|| RequestError::File(argument.clone(), "it needs a name"))?;
            parts.add(name, Some(file_name), Some(types_of(argument).of_part(file.media_type)), &file.content)?;
        }
    }
    parts.body.extend(format!("--{}--\r\n", parts.boundary).bytes());
    Ok((parts.body, parts.boundary))
}

/// A `multipart/form-data` body that is being built.
struct MultipartWriter {
    boundary: String,
    body: Vec<u8>,
    /// The bytes of the parts' heads, which can be far more than the arguments have.
    overhead: usize,
}

impl MultipartWriter {
    /// Appends one field or file to the multipart body. Fails once the parts' headers together are too large.
    fn add(
        &mut self,
        name: &str,
        file_name: Option<&str>,
        media_type: Option<&str>,
        content: &[u8],
    ) -> Result<(), RequestError> {
        let file_name = file_name.map(|name| format!("; filename=\"{}\"", escaped(name))).unwrap_or_default();
        let media_type = media_type.map(|name| format!("Content-Type: {name}\r\n")).unwrap_or_default();
        let boundary = &self.boundary;
        let name = escaped(name);
        let head =
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"{file_name}\r\n{media_type}\r\n");
        self.overhead += head.len();
        for piece in [head.as_bytes(), content, b"\r\n"] {
            self.body.extend_from_slice(piece);
        }
        if self.overhead > MAX_FORM_BYTES { Err(RequestError::TooLong) } else { Ok(()) }
    }
}

/// Escapes a field or file name for use between quotes in `Content-Disposition`. Quotes and line breaks are
/// percent-encoded, as browsers do, and so are backslashes, since servers differ on what they escape.
pub fn escaped(name: &str) -> String {
    name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A").replace('\\', "%5C")
}
