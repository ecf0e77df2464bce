//! Installations with real pods, in the cluster that `TOOLBERTH_TEST_CONTEXT` names. The tests must run one at a time.

mod backends;
mod controls;
mod disruptions;
mod ingress;
mod installation;
mod manual;
mod monitoring;
mod overload;
mod quickstart;
mod stores;
mod traffic;
mod upgrade;
mod versions;

use installation::Installation;

use crate::harness::{Balancer, namespace};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster; see docs/development.md"]
async fn from_helm_install_to_helm_uninstall() {
    let installation = Installation::prepare().await;
    installation.kubectl.apply(&[namespace("toolberth"), namespace("support")]);
    installation.kubectl.run("label namespace toolberth pod-security.kubernetes.io/enforce=restricted");
    installation.helm("install");
    quickstart::from_the_example_to_a_governed_call(&installation).await;
    quickstart::a_pod_calls_with_its_own_token(&installation).await;
    monitoring::prometheus_counts_the_calls(&installation).await;
    if !installation.is_throwaway {
        return eprintln!("Skipped the rollouts and outages, which need the network of TOOLBERTH_TEST_NODE.");
    }
    versions::a_tool_goes_from_canary_to_sunset_with_no_failed_call(&installation).await;
    disruptions::restarts_fail_no_call_and_write_no_status(&installation).await;
    backends::a_streamed_write_runs_to_its_end(&installation).await;
    disruptions::calls_outlast_the_api_server_and_changes_arrive_after(&installation).await;
    overload::a_hanging_backend_and_a_flood_cost_another_tenant_nothing(&installation).await;
    let ingress = Balancer::start().await;
    disruptions::a_new_install_finds_every_resource(&installation, &ingress.url).await;
    monitoring::every_query_of_the_chart_names_series_that_exist(&installation).await;
    stores::deleting_valkeys_pod_fails_no_read_of_a_person(&installation, &ingress).await;
}
