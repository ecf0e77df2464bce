//! What every layer needs of the process: tasks that a shutdown waits for, threads for heavy work, allowances of memory, unique ids and the clock.

mod allowance;
pub mod clock;
mod cpu_queue;
mod heavy;
mod ids;
pub mod inline;
mod latch;
mod schedule;
mod tasks;
mod throttle;

pub use allowance::{Allowance, Meter, Permit};
pub use clock::{ms, now_ms, now_seconds};
pub use cpu_queue::{Busy, FairCpuQueue, MAX_WAIT};
pub use ids::{random_id, unique_id};
pub use latch::Latch;
pub use schedule::{before, let_others_catch_up, sent_with_others};
pub use tasks::Tasks;
pub use throttle::Throttle;
