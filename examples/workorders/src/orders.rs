//! The API and its permissions: the dispatcher may do anything, and others may read, escalate and work on their own orders.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::assertion::Verifier;

const DISPATCHER: &str = "dispatcher";

#[derive(Clone, Serialize)]
struct Order {
    id: &'static str,
    summary: &'static str,
    assignee: &'static str,
    priority: u8,
    /// Each start and stop of the work, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    log: Vec<Step>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Start,
    Stop,
}

struct Service {
    verifier: Verifier,
    orders: Mutex<BTreeMap<&'static str, Order>>,
}

type Shared = State<Arc<Service>>;
type Refusal = (StatusCode, Json<Value>);

pub fn router(issuer: &str, audience: &str) -> Router {
    let orders = [
        ("WO-2001", "Replace the badge reader at gate 2", "technician", 3),
        ("WO-2002", "Review the quarterly on-call rota", DISPATCHER, 4),
        ("WO-2003", "Reseal the loading dock door", "technician", 5),
        ("WO-2004", "Reseal the dock door (entered twice)", DISPATCHER, 5),
    ]
    .map(|(id, summary, assignee, priority)| (id, Order { id, summary, assignee, priority, log: Vec::new() }));
    let orders = Mutex::new(orders.into());
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/orders", get(list))
        .route("/orders/{id}", get(read).delete(delete))
        .route("/orders/{id}/escalate", post(escalate))
        .route("/orders/{id}/work/{step}", post(log_work))
        .with_state(Arc::new(Service { verifier: Verifier::new(issuer, audience), orders }))
}

fn refusal(status: StatusCode, message: &str) -> Refusal {
    (status, Json(json!({"error": message})))
}

struct User(String);

impl FromRequestParts<Arc<Service>> for User {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Result<Self, Refusal> {
        let token = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let user = service.verifier.user(token.unwrap_or_default()).await;
        user.map(Self).ok_or_else(|| refusal(StatusCode::UNAUTHORIZED, "a valid token is required"))
    }
}

impl User {
    fn may_see(&self, order: &Order) -> bool {
        self.0 == DISPATCHER || self.0 == order.assignee
    }

    fn open<'a>(&self, orders: &'a mut BTreeMap<&str, Order>, id: &str) -> Result<&'a mut Order, Refusal> {
        match orders.get_mut(id) {
            Some(order) if self.may_see(order) => Ok(order),
            Some(_) => Err(refusal(StatusCode::FORBIDDEN, &format!("{id} is not assigned to {}", self.0))),
            None => Err(refusal(StatusCode::NOT_FOUND, &format!("there is no work order {id}"))),
        }
    }
}

#[derive(Deserialize)]
struct Filter {
    assignee: Option<String>,
}

async fn list(State(service): Shared, user: User, Query(filter): Query<Filter>) -> Json<Value> {
    let is_wanted = |order: &&Order| filter.assignee.as_ref().is_none_or(|assignee| assignee == order.assignee);
    let orders: Vec<Order> =
        service.orders.lock().values().filter(|order| user.may_see(order)).filter(is_wanted).cloned().collect();
    Json(json!({"user": user.0, "orders": orders}))
}

async fn read(State(service): Shared, user: User, Path(id): Path<String>) -> Result<Json<Order>, Refusal> {
    Ok(Json(user.open(&mut service.orders.lock(), &id)?.clone()))
}

#[derive(Deserialize)]
struct Escalation {
    priority: u8,
}

async fn escalate(
    State(service): Shared,
    user: User,
    Path(id): Path<String>,
    Json(to): Json<Escalation>,
) -> Result<Json<Order>, Refusal> {
    let mut orders = service.orders.lock();
    let order = user.open(&mut orders, &id)?;
    order.priority = to.priority;
    Ok(Json(order.clone()))
}

async fn log_work(
    State(service): Shared,
    user: User,
    Path((id, step)): Path<(String, Step)>,
) -> Result<Json<Order>, Refusal> {
    let mut orders = service.orders.lock();
    let order = user.open(&mut orders, &id)?;
    order.log.push(step);
    Ok(Json(order.clone()))
}

async fn delete(State(service): Shared, user: User, Path(id): Path<String>) -> Result<StatusCode, Refusal> {
    if user.0 != DISPATCHER {
        return Err(refusal(StatusCode::FORBIDDEN, &format!("{} may not delete work orders", user.0)));
    }
    let mut orders = service.orders.lock();
    user.open(&mut orders, &id)?;
    orders.remove(id.as_str());
    Ok(StatusCode::NO_CONTENT)
}
