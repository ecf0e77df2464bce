//! The options of commands that call an endpoint: its URL, and where the token comes from.

use std::path::PathBuf;

use axum::http::Uri;

use crate::saved_login::SavedLogin;
use crate::tenant_url::TenantUrl;
use crate::token::Token;

#[derive(clap::Args)]
pub struct RemoteEndpointArgs {
    /// The tenant's endpoint, which ends in /t/TENANT/mcp, or a view's
    #[arg(value_parser = parse_http_url)]
    pub url: Uri,
    #[command(flatten)]
    pub token: TokenSourceArgs,
}

#[derive(clap::Args)]
pub struct TokenSourceArgs {
    /// A file that holds the token, read again for each request [default: the token in `TOOLBERTH_TOKEN`, or else that
    /// of `toolberth login` for an endpoint]
    #[arg(long, value_name = "PATH")]
    token_file: Option<PathBuf>,
}

pub fn parse_http_url(text: &str) -> Result<Uri, &'static str> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or("expected a URL such as https://mcp.example.com/t/acme/mcp")
}

/// Parses the id of an approval request or session, as `list` prints it: hexadecimal digits and hyphens.
pub fn parse_listed_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_id.then(|| text.to_owned()).ok_or("expected an id as `list` prints it")
}

impl RemoteEndpointArgs {
    pub fn with_token_file(url: Uri, token_file: PathBuf) -> Self {
        Self { url, token: TokenSourceArgs { token_file: Some(token_file) } }
    }

    /// The token that was given, or else the endpoint's login. A process with no home folder can have no login.
    pub async fn token(&self) -> anyhow::Result<Token> {
        Ok(match self.token.get().await? {
            Token::None => SavedLogin::of(TenantUrl::new(&self.url)).map_or(Token::None, Token::Login),
            given => given,
        })
    }
}

impl TokenSourceArgs {
    /// The token source that `--token-file` or `TOOLBERTH_TOKEN` gives, once checked to be readable. There is no flag
    /// for the token itself, since other users can read a process's arguments.
    pub async fn get(&self) -> anyhow::Result<Token> {
        let token = match &self.token_file {
            Some(path) => Token::File(path.clone()),
            None => std::env::var("TOOLBERTH_TOKEN")
                .ok()
                .filter(|token| !token.is_empty())
                .map_or(Token::None, Token::Fixed),
        };
        token.header().await.map_err(anyhow::Error::msg)?;
        Ok(token)
    }
}
