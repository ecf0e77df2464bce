//! Turns a multipart form into the URL-encoded one that the console's pages read.

use std::collections::BTreeMap;
use std::convert::Infallible;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use url::form_urlencoded;

/// Far more than a tool has arguments, or a person chooses files.
const MAX_PARTS: usize = 2000;

/// The files that were chosen for a field become its value: a JSON list of `{name, mediaType, base64}`.
pub async fn as_urlencoded(
    body: Vec<u8>,
    boundary: String,
) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
    let mut parts = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut fields = Vec::new();
    let mut files = BTreeMap::<String, Vec<Value>>::new();
    while let Some(part) = parts.next_field().await? {
        if part.index() == MAX_PARTS {
            return Err(format!("it has more than {MAX_PARTS} parts").into());
        }
        let field = part.name().unwrap_or_default().to_owned();
        let media_type = part.content_type().map(ToString::to_string);
        // Browsers write a quote in a name like this, and send a part with no name where no file was chosen.
        match part.file_name().map(|name| name.replace("%22", "\"")) {
            None => fields.push((field, String::from_utf8(part.bytes().await?.into())?)),
            Some(name) if name.is_empty() => {}
            Some(name) => {
                let base64 = BASE64_STANDARD.encode(part.bytes().await?);
                files.entry(field).or_default().push(json!({"name": name, "mediaType": media_type, "base64": base64}));
            }
        }
    }
    fields.extend(files.into_iter().map(|(field, files)| (field, Value::from(files).to_string())));
    Ok(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into_bytes())
}
