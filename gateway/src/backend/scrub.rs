//! Keeps a credential from reaching the model through a backend that echoes it.

use http::HeaderValue;
use memchr::memmem;

use super::media::Media;

const REPLACEMENT: &str = "[redacted]";

pub fn scrub(media: &mut Media, authorization: &HeaderValue) {
    let token = authorization.to_str().unwrap_or_default().trim_start_matches("Bearer ");
    // The signature is what makes a token usable, and some servers quote it alone.
    let Some((_, signature)) = token.rsplit_once('.') else { return };
    match media {
        Media::Json(text) | Media::Text(text) => {
            if memmem::find(text.as_bytes(), signature.as_bytes()).is_some() {
                *text = text.replace(token, REPLACEMENT).replace(signature, REPLACEMENT);
            }
        }
        Media::Binary { bytes, .. } => {
            for start in memmem::find_iter(bytes, signature).collect::<Vec<_>>() {
                bytes[start..start + signature.len()].fill(b'*');
            }
        }
    }
}
