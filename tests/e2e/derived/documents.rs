//! OpenAPI documents as people really write and save them.

use super::openapi::{document, everything, import, in_config_map};
use crate::harness::*;

#[test]
fn an_import_prints_more_tools_than_a_set_may_have() {
    let api = document((0..1001).map(|number| (format!("/t{number}"), json!({"get": {}}))).collect(), json!({}));
    assert_eq!(import(&api.to_string()).unwrap().matches("kind: AgentTool\n").count(), 1001);
    let as_set = documents(&[acme(), service("orders", json!({})), in_config_map(&api), everything(json!({}))]);
    assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), &as_set).unwrap_err(), "a set may have 1000");
}
