use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the tools that tests/run installs"]
async fn a_stock_jwt_library_verifies_the_assertion_and_its_roles() {
    let port = free_port();
    let reserve = merged(
        http_tool(
            "reserve",
            json!({"method": "POST", "path": "/parts/bolt/reservations"}),
            json!({"properties": {"quantity": {}}}),
        ),
        json!({"spec": {"backend": {"service": {"name": "inventory"}}}}),
    );
    let resources = [tenant("acme", json!({"assertion": {"claims": {"roles": "/realm_access/roles"}}})), reserve];
    let served = Served::start_with(&resources, &[&format!("--service=inventory=127.0.0.1:{port}")]).await;
    let _inventory = start_inventory(&in_repository("examples/inventory"), port, &served.assertion_issuer()).await;

    let storekeeper = served.acme.with_claims(json!({"realm_access": {"roles": ["storekeeper"]}}));
    assert_has(storekeeper.call("reserve", json!({"quantity": 2})).await.success(), r#""holder":"alice""#);
    assert_has(served.acme.call("reserve", json!({"quantity": 2})).await.failure(), "Only storekeepers");
}
