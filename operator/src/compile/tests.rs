use serde_json::Value;
use serde_json::json;
use toolberth_crds::{PROGRAMMED, READY};
use toolberth_table::{Secret, Settings};

use super::*;
use crate::resource::{Incarnation, Resource, ResourceContent, Seniority};

/// A compiler with the tenant `acme`, which admits the namespaces `a` and `b`. Each has a Service `orders`.
struct World {
    compiler: Compiler,
    reports: BTreeMap<Key, Report>,
    age: i64,
}

fn installation() -> Installation {
    Installation {
        settings: Settings {
            public_url: String::new(),
            issuer_url: String::new(),
            signing_seed: Secret::new([0; 32]),
            standby_seeds: Vec::new(),
            audit_seed: Secret::new([0; 32]),
        },
        namespace: "toolberth".into(),
        gateway_labels: BTreeMap::new(),
        allowed_backends: AllowedBackends::default(),
        stand_ins: Vec::new(),
        sees_endpoints: false,
    }
}

fn key(tool: &str) -> Key {
    let (namespace, name) = tool.split_once('/').unwrap();
    Key::new(Kind::AgentTool, namespace, name)
}

fn ours(key: Key, seniority: Seniority, mut spec: Value, changes: &Value) -> Resource {
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Resource {
        key,
        identity: Incarnation { seniority, ..Incarnation::default() },
        content: ResourceContent::Ours { spec: spec.into(), status: Value::Null.into(), origin: None },
    }
}

fn tenant(name: &str, changes: &Value) -> Resource {
    let spec = json!({"namespaces": {"names": ["a", "b"]}, "authentication": {"anonymous": true}});
    ours(Key::new(Kind::AgentTenant, "", name), Seniority::default(), spec, changes)
}

fn tool(id: &str, seniority: Seniority, changes: &Value) -> Resource {
    let backend = json!({"service": {"name": "orders", "port": 80}, "http": {"method": "GET", "path": "/"}});
    ours(
        key(id),
        seniority,
        json!({"tenants": ["acme"], "name": "get", "description": "Gets.", "backend": backend}),
        changes,
    )
}

fn service(namespace: &str, changes: &Value) -> Resource {
    let mut spec =
        json!({"selector": {"app": "orders"}, "clusterIP": "10.0.0.1", "ports": [{"port": 80, "targetPort": 8000}]});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let content = ResourceContent::Service(serde_json::from_value(spec).unwrap());
    Resource { key: Key::new(Kind::Service, namespace, "orders"), identity: Incarnation::default(), content }
}

impl World {
    fn new() -> Self {
        let mut world = Self { compiler: Compiler::new(installation()), reports: BTreeMap::new(), age: 0 };
        for resource in [tenant("acme", &json!({})), service("a", &json!({})), service("b", &json!({}))] {
            world.set(resource);
        }
        world
    }

    fn compile(&mut self) -> Changes {
        let Compiled { changes, reports, .. } = self.compiler.compile(Timestamp::UNIX_EPOCH);
        self.reports.extend(reports.into_iter().map(|report| (report.key.clone(), report)));
        changes
    }

    fn set(&mut self, resource: Resource) {
        self.compiler.set(resource);
        self.compile();
    }

    fn tool(&mut self, id: &str, changes: &Value) {
        self.age += 1;
        let earlier = self.reports.get(&key(id)).map(|report| report.identity.seniority.clone());
        self.set(tool(id, earlier.unwrap_or(Seniority::Created(self.age)), changes));
    }

    fn delete(&mut self, id: &str) {
        self.compiler.remove(&key(id));
        self.reports.remove(&key(id));
        self.compile();
    }

    fn reason(&self, id: &str) -> String {
        self.reports[&key(id)].status(true, None, Timestamp::UNIX_EPOCH).condition(READY).unwrap().reason.clone()
    }

    fn serving(&self) -> Vec<String> {
        self.compiler.table().tools.keys().map(ToString::to_string).collect()
    }
}

#[test]
fn both_the_tool_and_the_tenant_must_agree_to_publish() {
    let mut world = World::new();
    world.set(service("c", &json!({})));
    world.set(tenant("other", &json!({})));
    world.tool("c/get", &json!({}));
    world.tool("a/get", &json!({}));
    assert_eq!([world.reason("c/get"), world.reason("a/get")], ["NamespaceNotAdmitted", "Serving"]);
    assert_eq!(world.compiler.table().tools[&key("a/get").tool_id()].tenants.keys().collect::<Vec<_>>(), ["acme"]);
}

#[test]
fn a_tool_refused_by_one_tenant_serves_the_other_but_is_not_ready() {
    let mut world = World::new();
    world.tool("a/get", &json!({"tenants": ["acme", "nobody"]}));
    let status = world.reports[&key("a/get")].status(true, None, Timestamp::UNIX_EPOCH);
    assert_eq!([READY, PROGRAMMED].map(|kind| status.condition(kind).unwrap().status.as_str()), ["False", "True"]);
    assert_eq!(world.serving(), ["a/get"]);
}

#[test]
fn selectors_match_as_in_kubernetes() {
    let mut world = World::new();
    world.tool("a/get", &json!({}));
    let selecting =
        |requirement: Value| tenant("acme", &json!({"namespaces": {"selector": {"matchExpressions": [requirement]}}}));
    world.set(selecting(json!({"key": "banned", "operator": "DoesNotExist"})));
    assert_eq!(world.reason("a/get"), "NamespaceNotFound");
    let labels = ResourceContent::Namespace([("tier".into(), "gold".into())].into());
    world.set(Resource { key: Key::new(Kind::Namespace, "", "a"), identity: Incarnation::default(), content: labels });
    for (requirement, is_admitted) in [
        (json!({"key": "tier", "operator": "In", "values": ["gold"]}), true),
        (json!({"key": "tier", "operator": "NotIn", "values": ["gold"]}), false),
        (json!({"key": "other", "operator": "NotIn", "values": ["x"]}), true),
        (json!({"key": "other", "operator": "Exists"}), false),
        (json!({"key": "tier", "operator": "DoesNotExist"}), false),
        (json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a"]}), true),
    ] {
        world.set(selecting(requirement.clone()));
        assert_eq!(world.reason("a/get") == "Serving", is_admitted, "{requirement}");
    }
}

#[test]
fn nobody_takes_a_name_by_version_suffix_case_or_renaming_an_old_object() {
    let mut world = World::new();
    world.tool("b/old", &json!({"name": "unrelated"}));
    world.tool("a/get", &json!({"name": "order.get"}));
    for claim in [
        json!({"name": "order_get", "version": "1.9.0"}),
        json!({"name": "order.get", "version": "2.0.0"}),
        json!({"name": "order_get_v2"}),
        json!({"name": "order-get"}),
        json!({"name": "Order.Get.V3"}),
    ] {
        world.tool("b/old", &claim);
        assert_eq!(
            (world.reason("b/old").as_str(), world.serving()),
            ("NameConflict", vec!["a/get".into()]),
            "{claim}"
        );
    }
}

#[test]
fn a_name_is_held_through_faults_and_until_its_last_claim_is_gone() {
    let mut world = World::new();
    world.tool("b/get", &json!({"name": "unrelated"}));
    world.tool("a/get", &json!({}));
    world.tool("b/get", &json!({}));
    for change in
        [json!({"enabled": false}), json!({"inputSchema": {}}), json!({"name": null, "nmae": "x", "tenants": 5})]
    {
        world.tool("a/get", &change);
        assert_eq!(world.reason("b/get"), "NameConflict", "{change}");
    }
    world.compiler.remove(&Key::new(Kind::AgentTenant, "", "acme"));
    world.compile();
    world.set(tenant("acme", &json!({})));
    world.compiler.set(tool("a/replacement", Seniority::Created(99), &json!({})));
    world.delete("a/get");
    assert_eq!(world.serving(), ["a/replacement"]);
    world.delete("a/replacement");
    assert_eq!(world.serving(), ["b/get"]);
}

#[test]
fn the_longest_reserved_prefix_overrides_the_incumbent() {
    let mut world = World::new();
    world.tool("a/get", &json!({"name": "order.get"}));
    world.tool("b/get", &json!({"name": "order.get"}));
    world.set(tenant(
        "acme",
        &json!({"owners": [{"prefix": "order", "namespace": "a"}, {"prefix": "Order.g", "namespace": "b"}]}),
    ));
    assert_eq!(world.serving(), ["b/get"]);
    world.delete("b/get");
    assert_eq!(world.reason("a/get"), "NameConflict");
}

#[test]
fn within_a_namespace_two_tools_cannot_share_a_published_name() {
    let mut world = World::new();
    world.tool("a/second", &json!({"version": "2.0.0"}));
    world.tool("a/lookalike", &json!({"name": "get_v2", "version": "1.5.0"}));
    world.tool("a/twin", &json!({"version": "2.0.0"}));
    assert_eq!(
        ["a/second", "a/lookalike", "a/twin"].map(|id| world.reason(id)),
        ["Serving", "NameConflict", "VersionConflict"]
    );
}

#[test]
fn a_conflict_within_a_namespace_is_found_without_the_tenant() {
    let mut world = World::new();
    for id in ["a/get", "a/twin", "b/get"] {
        world.tool(id, &json!({"tenants": ["absent"]}));
    }
    assert_eq!(
        ["a/get", "a/twin", "b/get"].map(|id| world.reason(id)),
        ["TenantNotFound", "VersionConflict", "TenantNotFound"]
    );
}

#[test]
fn a_reserved_prefix_is_taken_as_it_is_written() {
    let mut world = World::new();
    world.set(tenant("acme", &json!({"owners": [{"prefix": "get_v2", "namespace": "b"}]})));
    world.tool("a/get", &json!({"name": "get_order"}));
    assert_eq!(world.reason("a/get"), "Serving");
}

#[test]
fn only_deleting_or_disabling_a_version_that_has_served_rolls_back() {
    let mut world = World::new();
    let faulty = json!({"version": "1.1.0", "inputSchema": {}});
    world.tool("a/old", &json!({"version": "0.9.0"}));
    world.tool("a/new", &faulty);
    assert_eq!(world.serving(), ["a/old"], "it never served");
    world.tool("a/new", &json!({"version": "1.1.0"}));
    assert_eq!((world.reason("a/old").as_str(), world.serving()), ("Superseded", vec!["a/new".into()]));
    world.tool("a/new", &faulty);
    assert!(world.serving().is_empty());
    world.tool("a/new", &json!({"version": "1.1.0", "enabled": false}));
    assert_eq!((world.reason("a/new").as_str(), world.serving()), ("Disabled", vec!["a/old".into()]));
}

#[test]
fn each_kind_of_service_gets_its_address() {
    let mut world = World::new();
    world.compiler.inputs.installation.allowed_backends =
        AllowedBackends { external_name: true, selectorless: true, gateway: false };
    world.tool("a/get", &json!({}));
    for (changes, address) in [
        (json!({"selector": null}), "10.0.0.1:80"),
        (json!({"clusterIP": "fd00::1"}), "[fd00::1]:80"),
        (json!({"clusterIP": "None"}), "orders.a.svc:8000"),
        (json!({"type": "ExternalName", "externalName": "db.example", "ports": null}), "db.example:80"),
    ] {
        world.set(service("a", &changes));
        assert_eq!(world.compiler.table().tools[&key("a/get").tool_id()].backend.address, address);
    }
}

#[test]
fn a_request_that_cannot_be_built_is_refused_with_its_fix() {
    let mut world = World::new();
    let schema = json!({"type": "object", "required": ["id"], "properties": {"id": {}, "q": {}}});
    for (method, path, parameters, fix) in [
        ("GET", "/{q}", json!([]), "add it to inputSchema.required"),
        ("GET", "/?x=1", json!([]), "declare query values as arguments"),
        ("GET", "/", json!([{"argument": "x", "in": "Query"}]), "there is no argument x"),
        ("GET", "/", json!([{"argument": "id", "in": "Path"}]), "the path has no {id}"),
        ("GET", "/", json!([{"argument": "id", "in": "Query", "name": "q"}]), "two arguments are sent as q"),
        ("PUT", "/", json!([{"argument": "id", "in": "Body", "explode": true}]), "does not apply to id in the Body"),
        ("GET", "/", json!([{"argument": "id", "in": "Header", "name": "X_Forwarded_User"}]), "cannot be an argument"),
        ("PUT", "/", json!([{"argument": "id", "in": "WholeBody"}]), "leaves no room"),
    ] {
        let backend = json!({"service": {"name": "orders", "port": 80}, "http": {"method": method, "path": path, "parameters": parameters}});
        world.tool("a/get", &json!({"inputSchema": schema, "backend": backend}));
        let fault = world.reports[&key("a/get")].faults().next().unwrap();
        assert!(fault.message.contains(fix), "{fault:?}");
    }
}

#[test]
fn a_change_compiles_only_what_depends_on_it() {
    let mut world = World::new();
    for number in 0..50 {
        world.tool(&format!("a/t{number}"), &json!({"name": format!("t{number}")}));
    }
    world.compiler.set(tool("b/get", Seniority::Created(0), &json!({})));
    world.compiler.set(service("a", &json!({})));
    let reported: Vec<_> =
        world.compiler.compile(Timestamp::UNIX_EPOCH).reports.into_iter().map(|report| report.key).collect();
    assert_eq!(reported, [Key::new(Kind::AgentTenant, "", "acme"), key("b/get")]);
}

/// Whatever happened before, a restarted operator that reads the stored statuses reaches the same table and statuses.
#[test]
fn deltas_and_a_restart_both_give_the_same_table() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World { compiler: Compiler::new(installation()), reports: BTreeMap::new(), age: 0 };
        let mut stored = BTreeMap::new();
        let mut replica = Table::default();
        for _ in 0..150 {
            let mut pick = |choices: &[Value]| choices[random.usize(..choices.len())].clone();
            let namespace = pick(&[json!("a"), json!("b")]);
            let namespace = namespace.as_str().unwrap();
            let claim = json!({
                "name": pick(&[json!("get"), json!("Get"), json!("get_v2"), json!("put")]),
                "version": pick(&[json!("1.0.0"), json!("1.1.0"), json!("2.0.0")]),
                "tenants": pick(&[json!(["acme"]), json!(["acme", "other"])]),
                "enabled": pick(&[json!(true), json!(true), json!(false)]),
                "canary": pick(&[json!(null), json!(null), json!({"percent": 30})]),
                "risk": pick(&[json!("Read"), json!("Read"), json!("Write")]),
            });
            let policy = pick(&[
                json!({}),
                json!({"risk": {"write": "Allow"}}),
                json!({"namespaces": {"names": ["b"]}}),
                json!({"pins": {"get": "1.0"}}),
            ]);
            let number = random.i64(0..4);
            let resource = match random.u8(..8) {
                0 => tenant(["acme", "other"][random.usize(..2)], &policy),
                1 => service(namespace, &json!({})),
                _ => tool(&format!("{namespace}/t{number}"), Seniority::Created(number), &claim),
            };
            if random.u8(..6) == 0 {
                world.compiler.remove(&resource.key);
                world.reports.remove(&resource.key);
                stored.remove(&resource.key);
            } else {
                world.compiler.set(resource.clone());
                stored.insert(resource.key.clone(), resource);
            }
            replica.apply(world.compile());

            let mut names = BTreeSet::new();
            for tool in replica.tools.values() {
                assert!(
                    tool.tenants.iter().all(|(tenant, standing)| standing
                        .callers
                        .clone()
                        .all(|caller| names.insert((tenant, caller, tool.published_name.to_lowercase())))),
                    "seed {seed}"
                );
            }
        }

        let mut restarted = Compiler::new(installation());
        for mut resource in stored.into_values() {
            if let ResourceContent::Ours { status, .. } = &mut resource.content {
                *status = json!(world.reports[&resource.key].details).into();
            }
            restarted.set(resource);
        }
        for report in restarted.compile(Timestamp::UNIX_EPOCH).reports {
            assert_eq!(report, world.reports[&report.key], "seed {seed}");
        }
        assert_eq!((restarted.table(), world.compiler.table()), (&replica, &replica), "seed {seed}");
    }
}
