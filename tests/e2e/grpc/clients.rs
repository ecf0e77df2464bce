//! The official clients call real gRPC servers.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

fn answer_in(result: &Value) -> Value {
    assert_ne!(result["isError"], true, "{result}");
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

#[tokio::test]
#[ignore = "needs grpcio, etcd and the official clients"]
async fn each_client_calls_etcd_by_its_descriptors_and_a_grpcio_server_that_verifies_the_assertion() {
    let folder = tempfile::TempDir::new().unwrap();
    let store = format!("127.0.0.1:{}", free_port());
    let _etcd = Process::start(program("etcd").current_dir(&folder).args([
        &format!("--listen-client-urls=http://{store}"),
        &format!("--advertise-client-urls=http://{store}"),
        &format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()),
        "--unsafe-no-fsync",
    ]));
    let script = in_repository("tests/clients/grpc/embedded_descriptors.py");
    let descriptors = run(program("python").arg(script).arg(in_tools("bin/etcd")).arg("rpc.proto"), "").unwrap();
    let [of_etcd, holder] = grpc_set_from(
        &descriptors,
        json!({
            "service": {"name": "etcd"},
            "template": {"backend": {"auth": {"mode": "None"}}},
            "overrides": {"etcdserverpb.KV/Range": {"risk": "Read"}},
        }),
    );
    let resources = [acme(), merged(of_etcd, json!({"metadata": {"name": "etcd"}})), holder, grpc_set(json!({}))];
    let mut ledger = Ledger::start("v1alpha").await;
    let served = Served::start_with(&resources, &[&ledger.flag(), &format!("--service=etcd={store}")]).await;
    ledger.process.send_line(&served.assertion_issuer());
    serves(&format!("http://{store}/health")).await;
    for name in ["KV_Txn", "Ledger_Whoami"] {
        eventually(name, async || served.acme.names().await.contains(&name.into())).await;
    }

    for kind in OFFICIAL_CLIENTS {
        let person = format!("{}-{}", kind.0, kind.1);
        let mut client = OfficialClient::connect(kind, &served.acme.url, &KEY.token(json!({"sub": person}))).await;
        assert!(tool_names(&client.list().await).contains(&"KV_Txn".into()));
        assert_eq!(answer_in(&client.call("Ledger_Whoami", json!({})).await), person);

        let key = BASE64_STANDARD.encode(&person);
        let put = answer_in(&client.call("KV_Put", json!({"key": key, "value": "AP8="})).await);
        let compare = json!({"key": key, "target": "MOD", "result": "EQUAL", "modRevision": put["header"]["revision"]});
        let nested = json!({"requestTxn": {"success": [{"requestRange": {"key": key}}]}});
        let done = answer_in(&client.call("KV_Txn", json!({"compare": [compare], "success": [nested]})).await);
        assert_eq!(done["responses"][0]["responseTxn"]["responses"][0]["responseRange"]["kvs"][0]["value"], "AP8=");
        let future = client.call("KV_Range", json!({"key": key, "revision": 1_000_000})).await;
        assert_has(future.to_string(), "OUT_OF_RANGE");
    }
}
