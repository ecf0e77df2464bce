//! A backend that records its requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::{Value, json, unverified_claims};

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn bearer(&self) -> &str {
        self.header("authorization").unwrap().strip_prefix("Bearer ").unwrap()
    }

    pub fn claims(&self) -> Value {
        unverified_claims(self.bearer())
    }
}

type Handler = Arc<dyn Fn(Seen) -> BoxFuture<'static, Response> + Send + Sync>;

/// An HTTP server that records what it is sent. It answers `{"ok":true}` where it was told nothing else.
#[derive(Clone)]
pub struct Backend {
    pub address: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    handlers: Arc<Mutex<HashMap<String, Handler>>>,
}

impl Backend {
    pub async fn start() -> Self {
        Self::start_at("127.0.0.1:0").await
    }

    pub async fn start_at(address: &str) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let backend = Self {
            address: listener.local_addr().unwrap().to_string(),
            seen: Arc::default(),
            handlers: Arc::default(),
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(Self::handle).with_state(backend.clone())).into_future(),
        );
        backend
    }

    async fn handle(State(backend): State<Self>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let body = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().to_vec()).unwrap();
        let seen = Seen { method: head.method.to_string(), target: head.uri.to_string(), headers: head.headers, body };
        backend.seen.lock().unwrap().push(seen.clone());
        let handler = backend.handlers.lock().unwrap().get(head.uri.path()).cloned();
        match handler {
            Some(handler) => handler(seen).await,
            None => axum::Json(json!({"ok": true})).into_response(),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn on<F>(&self, path: &str, handler: impl Fn(Seen) -> F + Send + Sync + 'static)
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |seen| handler(seen).map(IntoResponse::into_response).boxed());
        self.handlers.lock().unwrap().insert(path.to_owned(), handler);
    }

    pub fn answer(&self, path: &str, answer: impl IntoResponse + Clone + Send + Sync + 'static) {
        self.on(path, move |_| std::future::ready(answer.clone()));
    }

    /// Requests for the path wait until the gate is set to true, and are then answered with `done`.
    pub fn gate(&self, path: &str) -> watch::Sender<bool> {
        let gate = watch::Sender::new(false);
        let opened = gate.subscribe();
        self.on(path, move |_| {
            let mut opened = opened.clone();
            async move { opened.wait_for(|is_open| *is_open).await.map_or("", |_| "done") }
        });
        gate
    }

    pub async fn has_seen(&self, count: usize) {
        super::eventually(&format!("{count} requests"), async || self.seen().len() == count).await;
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().expect("the backend was called")
    }
}
