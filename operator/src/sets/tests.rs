//! Which changes of a document reach a published tool, and which are held for the set's owner.

use serde_json::{Value, json};

use super::{Derivation, derive};
use crate::offer::{Definition, Room, Selection};
use crate::source::openapi;
use crate::spec::{default_risk, set};

fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// A document whose one marked operation, at `/pay`, has this method and these changes. Null leaves the operation out.
fn api(method: &str, changes: &Value) -> Value {
    let pay = json!({"operationId": "pay", "summary": "Pays.", "x-agent-tool": {"scopes": ["pay"]}});
    let item = merged(json!({method: pay}), &json!({method: changes}));
    json!({"openapi": "3.1.0", "paths": {"/pay": item, "/other": {"get": {}}}})
}

/// A set, with the document that it has read last and the tools that it has derived.
struct Set {
    spec: Value,
    document: Value,
    derived: Derivation,
}

impl Set {
    /// It publishes `pay`, a Write with the scope `pay`. `changes` are to its spec.
    fn publishing(changes: &Value) -> Self {
        let spec =
            json!({"tenants": ["t"], "service": {"name": "s", "port": 80}, "openapi": {"path": "/"}, "prefix": ""});
        let mut set = Self { spec, document: api("post", &json!({})), derived: Derivation::default() };
        set.edit(changes);
        set
    }

    fn read(&mut self, document: Value) {
        self.document = document;
        self.edit(&json!({}));
    }

    fn edit(&mut self, changes: &Value) {
        json_patch::merge(&mut self.spec, changes);
        let spec = set::check(self.spec.clone()).unwrap();
        let bytes = self.document.to_string().into_bytes();
        let offer =
            openapi::offer(&bytes, spec.openapi.as_ref().unwrap(), &Selection::of(&spec), Room::OF_A_SET).unwrap();
        let stored = self.derived.tools.values().map(|tool| json!(tool.definition));
        let published: Vec<Definition> = stored.map(|json| serde_json::from_value(json).unwrap()).collect();
        self.derived = derive("s", &spec, Some(&offer), &published);
    }

    /// Why each change is held.
    fn held(&self) -> String {
        self.derived.status.held.iter().map(|note| note.reason.as_str()).collect()
    }

    /// Accepts the held change, as its reason says to.
    fn accept(&mut self) {
        let reason = self.held();
        self.edit(&json!({"overrides": {"POST /pay": {"acceptDigest": reason[reason.find("sha256:").unwrap()..]}}}));
    }

    /// The name, risk, scopes and description of each tool that serves.
    fn tools(&self) -> String {
        let lines = self.derived.tools.values().filter(|tool| tool.is_enabled).map(|tool| {
            let spec = tool.spec.value();
            let risk = spec.get("risk").cloned().unwrap_or(json!(default_risk(tool.definition.identity.method)));
            let scopes = spec.get("scopes").cloned().unwrap_or(json!([]));
            format!("{} {risk} {scopes} {}", spec["name"], spec["description"]).replace('"', "")
        });
        lines.collect::<Vec<_>>().join("; ")
    }
}

#[test]
fn a_loosening_waits_for_the_owner_while_the_description_follows() {
    for (change, reason, accepted) in [
        (json!({"x-agent-tool": {"risk": "Read"}}), "lowers its risk from Write to Read", "pay Read [pay]"),
        (json!({"x-agent-tool": true}), "drops its scopes pay", "pay Write []"),
        (json!({"x-agent-tool": {"name": "settle"}}), r#"renames it from "pay" to "settle""#, "settle Write [pay]"),
        (json!({"operationId": "settle"}), r#"renames it from "pay" to "settle""#, "settle Write [pay]"),
    ] {
        let mut set = Set::publishing(&json!({}));
        set.read(api("post", &merged(change.clone(), &json!({"summary": "Second."}))));
        assert_eq!(set.tools(), "pay Write [pay] Second.", "{change}");
        assert!(set.held().contains(reason), "{}", set.held());

        set.accept();
        assert_eq!(set.tools(), format!("{accepted} Second."));
        set.read(api("post", &merged(change, &json!({"summary": "Third."}))));
        assert_eq!((set.tools(), set.held()), (format!("{accepted} Third."), String::new()));
    }
}

#[test]
fn a_higher_risk_and_a_new_scope_take_effect_at_once() {
    let mut set = Set::publishing(&json!({}));
    set.read(api("post", &json!({"x-agent-tool": {"risk": "Destructive", "scopes": ["pay", "more"]}})));
    assert_eq!((set.tools(), set.held()), ("pay Destructive [more,pay] Pays.".into(), String::new()));
}

#[test]
fn no_detour_gets_a_lower_risk_past_the_owner() {
    let namesake = json!({"post": {"summary": "Last.", "x-agent-tool": {"name": "pay", "risk": "Read"}}});
    let with_namesake = |document: Value| merged(document, &json!({"paths": {"/pay2": namesake}}));
    for (detour, first, tools_between, last) in [
        (
            "a new method, and then a new operationId",
            api("get", &json!({})),
            "pay Write [pay] Pays.",
            api("get", &json!({"summary": "Last.", "operationId": "look"})),
        ),
        (
            "leaving for a moment",
            api("post", &Value::Null),
            "",
            api("post", &json!({"summary": "Last.", "x-agent-tool": {"risk": "Read"}})),
        ),
        (
            "a namesake that waits behind the tool",
            with_namesake(api("post", &json!({}))),
            "pay Write [pay] Pays.",
            with_namesake(api("post", &Value::Null)),
        ),
    ] {
        let mut set = Set::publishing(&json!({}));
        set.read(first);
        assert_eq!(set.tools(), tools_between, "{detour}");
        set.read(last);
        assert_eq!(set.tools(), "pay Write [pay] Last.", "{detour}");
    }
}

#[test]
fn an_override_follows_its_operation_to_another_path() {
    let mut set = Set::publishing(&json!({"overrides": {"POST /pay": {"risk": "Destructive"}}}));
    let mut moved = api("put", &json!({"summary": "Moved."}));
    moved["paths"] = json!({"/v2/pay": moved["paths"]["/pay"]});
    set.read(moved);
    assert_eq!(set.tools(), "pay Destructive [pay] Moved.");
}

#[test]
fn a_pin_holds_a_description_too() {
    let mut set = Set::publishing(&json!({"openapi": {"pin": true}}));
    for (summary, before) in [("Second.", "Pays."), ("Third.", "Second.")] {
        set.read(api("post", &json!({"summary": summary})));
        assert!(set.held().contains(&format!("its description is now {summary:?}")), "{}", set.held());
        assert_eq!(set.tools(), format!("pay Write [pay] {before}"));
        set.accept();
        assert_eq!(set.tools(), format!("pay Write [pay] {summary}"));
    }
}

#[test]
fn beginning_to_pin_releases_no_loosening_that_was_held() {
    let mut set = Set::publishing(&json!({}));
    set.read(api("post", &json!({"summary": "Second.", "x-agent-tool": {"risk": "Read"}})));
    set.edit(&json!({"openapi": {"pin": true}}));
    assert_eq!(set.tools(), "pay Write [pay] Second.");
    assert!(set.held().contains("lowers its risk"), "{}", set.held());
}

#[test]
fn a_pin_keeps_a_sample_that_the_digest_leaves_out() {
    let with_example = |example: &str| {
        let schema = json!({"type": "string", "format": "date", "nullable": true, "example": example});
        api("post", &json!({"parameters": [{"name": "day", "in": "query", "schema": schema}]}))
    };
    let mut set = Set::publishing(&json!({}));
    set.read(with_example("Reviewed."));
    set.edit(&json!({"openapi": {"pin": true}}));
    set.read(with_example("Changed."));
    assert!(set.derived.tools.values().any(|tool| tool.spec.text().contains("Reviewed.")));
}

/// A document with the marked read `get`, and these operations.
fn with_operations(operations: &[(&str, &str, &str)]) -> Value {
    let mut document = json!({"openapi": "3.1.0", "paths": {}});
    for (route, id, tag) in [("get /", "get", "")].iter().chain(operations) {
        let (method, path) = route.split_once(' ').unwrap();
        document["paths"][path][method] =
            json!({"operationId": id, "summary": "It.", "tags": [tag], "x-agent-tool": true});
    }
    document
}

fn set_of(changes: &Value, operations: &[(&str, &str, &str)]) -> Set {
    let mut set = Set::publishing(&json!({}));
    set.derived = Derivation::default();
    set.document = with_operations(operations);
    set.edit(changes);
    set
}

#[test]
fn a_longer_pattern_is_laid_over_a_shorter_and_a_name_over_both_and_exclude_wins() {
    let overrides =
        json!({"a*": {"scopes": ["a"], "risk": "Destructive"}, "ab*": {"scopes": ["ab"]}, "abc": {"risk": "Read"}});
    let operations =
        [("post /a", "a", ""), ("post /ab", "ab", ""), ("post /abc", "abc", ""), ("post /ax", "ax", "admin")];
    let set = set_of(&json!({"overrides": overrides, "exclude": [{"tags": ["admin"]}]}), &operations);
    assert_eq!(set.tools(), "a Destructive [a] It.; ab Destructive [ab] It.; abc Read [ab] It.; get Read [] It.");
    assert!(set.derived.status.warnings.is_empty(), "{:?}", set.derived.status.warnings);
    let named = merged(set.spec, &json!({"overrides": {"a*": {"name": "one"}}}));
    assert!(set::check(named).unwrap_err().message.contains("cannot set name"));
}

#[test]
fn what_a_document_moves_to_where_it_is_guarded_less_waits_until_it_is_accepted() {
    let lenient = json!({"overrides": {"find*": {"risk": "Read"}}});
    let strict =
        json!({"overrides": {"admin*": {"approval": {"require": "Approve"}}, "POST /admin*": {"scopes": ["root"]}}});
    let excluding = json!({"exclude": [{"tags": ["admin"]}, {"operations": ["admin*"]}]});
    for (spec, before, after, words) in [
        (
            &lenient,
            None,
            ("post /pay", "findPay", ""),
            "it is new, and a pattern in spec.overrides would loosen its risk",
        ),
        (&lenient, Some(("post /pay", "pay", "")), ("post /pay", "findPay", ""), "loosens its risk"),
        (&lenient, Some(("get /pay", "findPay", "")), ("post /pay", "findPay", ""), "it has a new method"),
        (&strict, Some(("post /pay", "adminPay", "")), ("post /pay", "pay", ""), "loosens its approval"),
        (&strict, Some(("post /admin/pay", "pay", "")), ("post /pay", "pay", ""), "loosens its scopes"),
        (&excluding, Some(("post /pay", "pay", "admin")), ("post /pay", "pay", "shop"), "out of spec.exclude"),
        (&excluding, Some(("post /pay", "adminPay", "")), ("post /pay", "pay", ""), "out of spec.exclude"),
    ] {
        let mut set = set_of(spec, before.as_slice());
        let served = set.tools();
        set.read(with_operations(&[after]));
        set.edit(&json!({"include": [{"marked": true}]}));
        assert!(set.held().contains(words) && set.tools() == served, "{after:?}: {} {}", set.held(), set.tools());
        set.accept();
        set.edit(&json!({"overrides": {"POST /pay": null}}));
        assert_eq!((set.held(), set.tools()), (String::new(), set_of(spec, &[after]).tools()));
    }
}

#[test]
fn what_a_pattern_tightens_or_the_owner_lets_in_is_published_at_once() {
    let spec = json!({"overrides": {"find*": {"risk": "Read"}, "wipe*": {"risk": "Destructive"}}, "exclude": [{"tags": ["admin"]}]});
    let mut set = set_of(&spec, &[("post /find", "find", "admin")]);
    set.read(with_operations(&[
        ("post /find", "find", "admin"),
        ("post /wipe", "wipe", ""),
        ("get /all", "findAll", ""),
    ]));
    set.edit(&json!({"exclude": null}));
    assert_eq!(set.tools(), "find Read [] It.; findAll Read [] It.; get Read [] It.; wipe Destructive [] It.");
}

#[test]
fn an_entry_that_matches_nothing_names_what_exists() {
    let set = set_of(
        &json!({"include": [{"operations": ["get", "listpay"]}], "exclude": [{"tags": ["Admin"]}]}),
        &[("get /p", "listPayments", "admin")],
    );
    let warnings = set.derived.status.warnings.concat();
    assert!(
        warnings.contains("for listpay. The source has listPayments,")
            && warnings.contains("for Admin. The source has admin"),
        "{warnings}"
    );
}

#[test]
fn operations_that_share_an_id_keep_their_names_until_the_set_asks_for_readable_ones() {
    let routes = ["a", "b", "c"].map(|id| {
        ["/api/v1", ""].map(|base| (format!("get {base}/namespaces/all/workflow-executions/history/{id}/reversed"), id))
    });
    let twins: Vec<_> = routes.as_flattened().iter().map(|(route, id)| (route.as_str(), *id, "")).collect();
    let mut set = set_of(&json!({}), &twins);
    assert!(
        set.tools().contains("get_api_v1_namespaces_all")
            && set.derived.status.warnings.concat().contains("6 names are cut")
    );
    set.edit(&json!({"readableNames": true}));
    let mut names: Vec<_> = set.derived.status.published.iter().map(|tool| tool.name.as_str()).collect();
    names.sort_unstable();
    assert_eq!((names, set.held()), (vec!["a", "a_api", "b", "b_api", "c", "c_api", "get"], String::new()));
}

#[test]
fn a_guarded_route_is_held_under_another_operations_id_and_in_a_set_with_no_other_tool() {
    let (excluding, strict) =
        (json!({"exclude": [{"operations": ["admin*"]}]}), json!({"overrides": {"admin*": {"scopes": ["root"]}}}));
    let both = [("get /a", "aaa", ""), ("get /d", "adminDump", "")];
    for (spec, after) in [
        (&excluding, &[("get /d", "aaa", "")][..]),
        (&strict, &[("get /d", "aaa", "")]),
        (&strict, &[("get /v2/d", "adminDump", ""), ("get /d", "dump", "")]),
    ] {
        let mut set = set_of(spec, &both);
        for _ in 0..3 {
            set.read(with_operations(after));
            let serves_it =
                |tool: &super::Derived| tool.is_enabled && tool.spec.value()["backend"]["http"]["path"] == "/d";
            assert!(!set.derived.tools.values().any(serves_it) && !set.held().is_empty(), "{after:?}");
        }
        let digest = set.derived.status.held[0].digest.clone();
        set.edit(&json!({"overrides": {"GET /d": {"acceptDigest": digest}}}));
        set.edit(&json!({"overrides": {"GET /d": null}}));
        assert_eq!(set.held(), "", "{after:?}");
    }
    let mut set = set_of(&json!({"overrides": {"find*": {"risk": "Read"}}}), &[]);
    set.document = with_operations(&[("post /wipe", "findWipe", "")]);
    set.document["paths"]["/"] = json!({});
    for _ in 0..3 {
        set.edit(&json!({"exclude": [{"tags": ["unrelated"]}]}));
        assert_eq!(set.tools(), "");
    }
}
