//! A plain MCP client, and its answers.

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};

use super::{KEY, PATIENCE, Value, json, merged};

pub const MODERN: &str = "2026-07-28";

pub fn http() -> reqwest::Client {
    http_builder().build().unwrap()
}

pub fn install_crypto_provider() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

pub fn http_builder() -> reqwest::ClientBuilder {
    install_crypto_provider();
    reqwest::Client::builder().no_proxy().timeout(PATIENCE)
}

/// A tenant's endpoint, as one caller speaks to it.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    token: Option<String>,
    revision: &'static str,
    takes_tasks: bool,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub raw: String,
    pub body: Value,
}

impl Endpoint {
    pub fn new(address: &str, tenant: &str) -> Self {
        Self {
            url: format!("http://{address}/t/{tenant}/mcp"),
            token: Some(KEY.token(json!({}))),
            revision: MODERN,
            takes_tasks: false,
        }
    }

    pub fn with_token(&self, token: impl Into<Option<String>>) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub fn token(&self) -> &str {
        self.token.as_deref().unwrap()
    }

    pub fn with_claims(&self, claims: Value) -> Self {
        self.with_token(KEY.token(claims))
    }

    pub fn view(&self, name: &str) -> Self {
        Self { url: format!("{}/{name}", self.url), ..self.clone() }
    }

    /// The document that the endpoint's challenge points to.
    pub async fn metadata(&self) -> Value {
        let refused = self.with_token(None).list().await;
        get(refused.challenge().split("resource_metadata=\"").nth(1).unwrap().split('"').next().unwrap().into())
            .await
            .body
    }

    pub fn speaking(&self, revision: &'static str) -> Self {
        Self { revision, ..self.clone() }
    }

    /// The same caller, through a client that declares the tasks extension.
    pub fn taking_tasks(&self) -> Self {
        Self { takes_tasks: true, ..self.clone() }
    }

    pub fn bare(&self, method: Method) -> RequestBuilder {
        let request = http().request(method, &self.url).header("accept", "application/json, text/event-stream");
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub fn post(&self, body: impl ToString) -> RequestBuilder {
        self.bare(Method::POST).header("content-type", "application/json").body(body.to_string())
    }

    pub fn request(&self, method: &str, mut params: Value) -> RequestBuilder {
        let mut headers = vec![("mcp-protocol-version", self.revision.to_owned())];
        if self.revision == MODERN {
            let capabilities =
                if self.takes_tasks { json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}) } else { json!({}) };
            let meta = json!({"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": capabilities});
            params["_meta"] = merged(meta, params.get("_meta").cloned().unwrap_or(json!({})));
            headers.push(("mcp-method", method.to_owned()));
            headers.extend(
                params["name"].as_str().or(params["taskId"].as_str()).map(|name| ("mcp-name", name.to_owned())),
            );
        }
        let request = self.post(json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}));
        headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }

    pub fn call_request(&self, name: &str, arguments: Value) -> RequestBuilder {
        self.request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    pub fn keyed(&self, name: &str, arguments: Value, key: &str) -> RequestBuilder {
        self.call_request(name, arguments).header("idempotency-key", key)
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Answer {
        send(self.call_request(name, arguments)).await
    }

    /// At a search view, the answer of `find_tools`.
    pub async fn find(&self, query: &str) -> Value {
        serde_json::from_str(self.call("find_tools", json!({"query": query})).await.success()).unwrap()
    }

    pub async fn list(&self) -> Answer {
        send(self.request("tools/list", json!({}))).await
    }

    pub async fn names(&self) -> Vec<String> {
        tool_names(&self.list().await.body["result"])
    }

    /// Opens the revision's stream of list changes, and returns once it is established.
    pub async fn listen(&self) -> Events {
        let request = if self.revision == MODERN {
            self.request("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}))
        } else {
            self.bare(Method::GET).header("mcp-protocol-version", self.revision)
        };
        Events::of(request).await
    }
}

pub fn tool_names(list: &Value) -> Vec<String> {
    list["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

/// The risk that an entry of the list shows through its annotations.
pub fn risk_of(entry: &Value) -> &'static str {
    match ["readOnlyHint", "destructiveHint"].map(|hint| entry["annotations"][hint] == true) {
        [true, _] => "Read",
        [false, false] => "Write",
        [false, true] => "Destructive",
    }
}

pub async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let headers = response.headers().clone();
    let raw = response.text().await.unwrap();
    Answer { status, headers, body: serde_json::from_str(&raw).unwrap_or_default(), raw }
}

pub async fn get(url: String) -> Answer {
    send(http().get(url)).await
}

impl Answer {
    #[track_caller]
    fn text_if(&self, is_error: bool) -> &str {
        assert_eq!((self.status, &self.body["result"]["isError"]), (200, &json!(is_error)), "{:.2000}", self.raw);
        self.body["result"]["content"][0]["text"].as_str().unwrap_or_default()
    }

    /// The text of a result, which must be a success.
    #[track_caller]
    pub fn success(&self) -> &str {
        self.text_if(false)
    }

    /// The text of a result, which must be an error.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert!(self.body["result"].get("structuredContent").is_none());
        self.text_if(true)
    }

    /// What a call without a key is told in place of running: our statement, and the text of the first call's result.
    #[track_caller]
    pub fn suppressed(&self) -> (&str, &str) {
        super::assert_has(self.failure(), "Not run: you made this same call");
        (self.failure(), self.body["result"]["content"][1]["text"].as_str().unwrap())
    }

    /// Checks the status of a refusal, and that its body or its challenge gives this reason.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, reason: &str) {
        assert_eq!(self.status, status, "{:.2000}", self.raw);
        super::assert_has(format!("{} {:?}", self.raw, self.headers.get("www-authenticate")), reason);
    }

    pub fn is_replay(&self) -> bool {
        self.body["result"]["_meta"]["toolberth.dev/replayed"] == true
    }

    /// The HTTP status and the JSON-RPC error code.
    pub fn error(&self) -> (u16, i64) {
        (self.status, self.body["error"]["code"].as_i64().unwrap_or_default())
    }

    pub fn challenge(&self) -> &str {
        self.headers["www-authenticate"].to_str().unwrap()
    }
}

pub struct Events {
    response: reqwest::Response,
    text: String,
}

impl Events {
    pub async fn of(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, text: String::new() }
    }

    /// The next message, or `None` at the end of the stream.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.text.find('\n') {
                if let Some(data) = self.text.drain(..=end).as_str().strip_prefix("data:") {
                    return Some(serde_json::from_str(data).unwrap());
                }
            }
            self.text += str::from_utf8(&self.response.chunk().await.unwrap()?).unwrap();
        }
    }
}
