//! What the gateway tells of its work: the audit trail, Prometheus metrics and OpenTelemetry traces. All three take a
//! call's end from one `Outcome`.

mod account;
mod audit;
mod control;
pub mod metrics;
pub mod otlp;
mod session;
mod trace;

pub use account::AccountEvent;
pub use audit::{Approver, AuditLog, AuditedCaller, AuditedTool, CallId, INTENT_WRITE_TIMEOUT, Record, Redaction};
pub use control::{Control, ControlKind, TrialFinding};
pub use session::SessionEvent;
pub use toolberth_audit::Outcome;
pub use trace::Trace;
