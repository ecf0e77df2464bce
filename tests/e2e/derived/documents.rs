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

const YAML: &str = "openapi: 3.0.3
paths:
  /orders:
    get:
      summary: First.
      parameters:
        - {name: n, in: query, schema: {type: integer, maximum: 9}}
";

#[test]
fn a_number_beyond_64_bits_costs_no_operation() {
    for number in ["18446744073709552000", "-18446744073709552000", &"9".repeat(60), ".inf", "1e999"] {
        assert_has(import(&YAML.replace("maximum: 9", &format!("maximum: {number}"))).unwrap(), "plans_get_orders");
    }
    assert_has(import(&YAML.replace("maximum: 9", "maximum: 18446744073709552000")).unwrap(), "maximum: 1.8446744");
}

#[test]
fn of_a_key_that_stands_twice_the_last_counts_in_a_document_but_a_manifest_is_refused() {
    assert_has(import(&format!("{YAML}      summary: Second.\n")).unwrap(), "description: Second.");
    let manifest = "apiVersion: v1\nkind: Namespace\nmetadata: {name: a, name: b}";
    assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), manifest).unwrap_err(), "duplicate key");
}

#[test]
fn what_copying_does_to_a_document_is_named_with_its_line() {
    let api = document(json!({"/orders": {"get": {}}}), json!({}));
    for (text, words) in [
        (format!("// generated\n{api:#}"), "line 1 has a comment"),
        (format!("/* generated */\n{api}"), "line 1 has a comment"),
        (format!("{api:#}").replace("\"3.0.3\",", "\"3.0.3\", // the version: 3"), "line 2 has a comment"),
        (format!("```yaml\n{YAML}```\n"), "line 1 is a Markdown fence"),
        (format!("Here it is:\n\n```json\n{api}\n```\n"), "line 3 is a Markdown fence"),
        (YAML.replace("  /orders", "\t/orders"), "line 3 is indented with a tab"),
        (YAML.replace("      summary", "\u{a0}\u{a0}summary"), "line 5 is indented with a no-break space"),
        (YAML.replace("  /orders", "\u{a0}\u{a0}/orders"), "line 3 is indented with a no-break space"),
    ] {
        assert_has(import(&text).unwrap_err(), words);
    }
    let prose = YAML.replace("First.", "|\n        \u{a0}a\n        ```\n        // b\n        \tc");
    import(&prose).unwrap();
}

#[test]
fn what_copying_does_to_a_manifest_is_named_too() {
    let manifest = "```yaml\napiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n```";
    assert_has(run(toolberth().args(["check", "-f", "/dev/stdin"]), manifest).unwrap_err(), "a Markdown fence");
}
