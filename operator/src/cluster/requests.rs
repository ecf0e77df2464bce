//! How long a request to the API server may take, since a connection can die without a sign, and when it is made again.

use std::time::Duration;

use kube::Client;

/// For one object. A list may take as long as the API server itself allows.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// The API server ends a list, and each of the operator's watches, after a minute.
const MAX_SILENCE: Duration = Duration::from_secs(70);

pub async fn connect() -> kube::Result<Client> {
    let mut config = kube::Config::infer().await.map_err(kube::Error::InferConfig)?;
    config.read_timeout = Some(MAX_SILENCE);
    config.try_into()
}

pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    tokio::time::timeout(REQUEST_TIME, request).await.map_err(|late| kube::Error::Service(late.into()))?
}

/// One second after the first attempt, and then twice as long each time, up to a minute.
pub fn retry_delay(earlier_attempts: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(earlier_attempts).min(60))
}
