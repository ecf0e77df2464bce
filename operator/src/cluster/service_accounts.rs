//! Reads the keys of the cluster's service account tokens on the gateways' behalf, so that they need no access.

use std::time::Duration;

use kube::Client;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use toolberth_table::keys::KeySet;

use super::watch::Observation;
use crate::compile::ClusterIssuer;

const REFRESH_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const FETCH_TIME: Duration = Duration::from_secs(10);

/// The last keys are kept through an outage. A cluster that will not give them is reported as having none.
pub async fn follow(client: Client, sender: mpsc::Sender<Vec<Observation>>) {
    let mut last = None;
    loop {
        let issuer = match timeout(FETCH_TIME, fetch(&client)).await {
            Ok(Ok(issuer)) => issuer,
            Ok(Err(kube::Error::Api(refusal))) if matches!(refusal.code, 403 | 404) => None,
            failed => {
                let error = failed
                    .map_or_else(|late| Some(late.to_string()), |result| result.err().map(|error| error.to_string()));
                tracing::warn!(error, "cannot read the keys of service account tokens; retrying");
                sleep(RETRY_AFTER).await;
                continue;
            }
        };
        if last.replace(issuer.clone()).as_ref() != Some(&issuer)
            && sender.send(vec![Observation::ClusterIssuer(issuer)]).await.is_err()
        {
            return;
        }
        sleep(REFRESH_EVERY).await;
    }
}

async fn fetch(client: &Client) -> kube::Result<Option<ClusterIssuer>> {
    let get = async |path: &str| {
        client.request_text(http::Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?).await
    };
    let discovery: Value = serde_json::from_str(&get("/.well-known/openid-configuration").await?).unwrap_or_default();
    let jwks = get("/openid/v1/jwks").await?;
    let url = discovery["issuer"].as_str().filter(|_| KeySet::parse(jwks.as_bytes()).is_ok());
    Ok(url.map(|url| ClusterIssuer { url: url.to_owned(), jwks }))
}
