//! Rules mean what CEL specifies, however the model or the token writes the values that they read.

use crate::harness::*;

/// Serves one tool, `get`, which takes the argument `v` and has this rule.
async fn ruled_by(expression: &str) -> Served {
    let schema = json!({"type": "object", "properties": {"v": {}}});
    Served::start(&[acme(), tool("get", json!({"inputSchema": schema, "rules": [{"expression": expression}]}))]).await
}

#[tokio::test]
async fn the_getters_of_a_timestamp_use_utc_unless_they_are_given_a_zone() {
    let served = ruled_by(
        "[timestamp(arguments.v)].all(t, [t.getFullYear(), t.getMonth(), t.getDate(), t.getDayOfMonth(), \
         t.getDayOfYear(), t.getDayOfWeek(), t.getHours(), t.getMinutes(), t.getHours('-08:00'), \
         (t + duration('1h')).getHours()] == [2030, 0, 1, 0, 0, 2, 1, 0, 17, 2])",
    )
    .await;
    for same_instant in ["2030-01-01T01:00:00Z", "2029-12-31T17:00:00-08:00", "2030-01-01T06:30:00+05:30"] {
        served.acme.call("get", json!({"v": same_instant})).await.success();
    }
    assert_has(served.acme.call("get", json!({"v": "2030-01-01T01:00:00-08:00"})).await.failure(), "a rule forbids");
}

#[tokio::test]
async fn text_that_is_not_wholly_a_duration_refuses_the_call() {
    let served = ruled_by("duration(arguments.v) <= duration('2h')").await;
    for text in ["1h30d", "1h 30h", "1h,999h", "9h-8h", "1h30", "1e0h", "1h\n9h"] {
        assert_has(served.acme.call("get", json!({"v": text})).await.failure(), "cannot be checked");
    }
    for text in ["1h30m", "1.5h", "0", "-9h", "90s500ms"] {
        served.acme.call("get", json!({"v": text})).await.success();
    }
    let mistaken = tool("get", json!({"rules": [{"expression": "duration('1h30d') > duration('1h')"}]}));
    assert_has(check(&[mistaken]).unwrap_err(), r#""1h30d" is not a duration"#);
}

#[tokio::test]
async fn the_perl_classes_of_a_pattern_know_only_ascii() {
    for (pattern, admitted, refused) in [
        (r"^\w+$", "admin_1", "\u{430}dmin"),
        (r"^\d+$", "42", "٤٢"),
        (r"^[\d.]+$", "4.2", "٤.٢"),
        (r"^a\sb$", "a b", "a\u{a0}b"),
        (r"^\W[^\w]\D\S$", "éé٤\u{a0}", "aé٤\u{a0}"),
        (r"\badmin\b", "éadmin", "xadmin"),
        (r"^\\d\pL$", r"\dé", "4é"),
    ] {
        let served =
            ruled_by(&format!("arguments.v.matches(r'{pattern}') && matches(arguments.v, r'{pattern}')")).await;
        served.acme.call("get", json!({"v": admitted})).await.success();
        assert_has(served.acme.call("get", json!({"v": refused})).await.failure(), "a rule forbids");
    }
}

#[tokio::test]
async fn the_perl_classes_of_a_schemas_pattern_know_only_ascii_too() {
    let schema = json!({"type": "object", "properties": {"v": {"pattern": r"^\w+[\d.]$"}}});
    let served = Served::start(&[acme(), tool("get", json!({"inputSchema": schema}))]).await;
    served.acme.call("get", json!({"v": "admin4"})).await.success();
    for text in ["\u{430}dmin4", "admin٤"] {
        assert_has(served.acme.call("get", json!({"v": text})).await.failure(), "invalid arguments");
    }
}

fn group_overages() -> [Value; 2] {
    [json!({"_claim_names": {"groups": "src1"}}), json!({"hasgroups": true})]
}

#[tokio::test]
async fn a_rule_that_reads_a_claim_which_the_token_has_left_out_refuses_the_call() {
    for ban in [
        "!has(caller.claims.groups) || !('x' in caller.claims.groups)",
        "!('groups' in caller.claims) || !('x' in caller.claims['groups'])",
        "!('x' in caller.claims.?groups.orValue([]))",
        "!('x' in caller['claims'][?'gro' + 'ups'].orValue([]))",
        "caller.claims.all(name, name != 'groups' || !('x' in caller.claims[name]))",
    ] {
        let served = ruled_by(ban).await;
        for overage in group_overages() {
            assert_has(served.acme.with_claims(overage).call("get", json!({})).await.failure(), "cannot be checked");
        }
        for claims in [json!({}), json!({"hasgroups": true, "groups": ["y"]})] {
            served.acme.with_claims(claims).call("get", json!({})).await.success();
        }
    }
}

#[tokio::test]
async fn a_rule_that_does_not_depend_on_the_omitted_claim_still_passes() {
    let served =
        ruled_by("!has(caller.claims.banned) && ('x' in caller.claims.groups || caller.subject == 'alice')").await;
    for overage in group_overages() {
        served.acme.with_claims(overage).call("get", json!({})).await.success();
    }
}

#[tokio::test]
async fn scopes_from_an_omitted_claim_are_not_taken_to_be_absent() {
    let ruled = |name: &str, expression: &str| tool(name, json!({"rules": [{"expression": expression}]}));
    let served = Served::start(&[
        acme_trusting(json!([issuer(json!({"scopeClaims": ["roles", "groups"]}))])),
        ruled("ban", "!('contractors' in caller.scopes)"),
        ruled("demand", "'staff' in caller.scopes"),
    ])
    .await;
    let caller = served.acme.with_claims(json!({"hasgroups": true, "roles": ["staff"]}));
    assert_has(caller.call("ban", json!({})).await.failure(), "cannot be checked");
    caller.call("demand", json!({})).await.success();
}
