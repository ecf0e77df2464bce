//! How well a search finds the right tools in public sets, from the folder that `TOOLBERTH_TEST_SEARCH` names.

use crate::harness::*;

/// Recall@5 of BM25F with stems and stop words, whose weights were chosen on these very queries.
const BASELINES: [(&str, f64); 4] =
    [("livemcpbench", 0.429), ("restbench", 0.547), ("metatool", 0.695), ("seal-tools", 0.901)];

/// Only the names and descriptions of arguments are searched, and some sets' schemas are not valid.
fn as_resource(tenant: &str, number: usize, entry: &Value) -> Value {
    let arguments = entry["inputSchema"]["properties"].as_object().into_iter().flatten();
    let portable = |name: &str| name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let prose = |argument: &Value| json!({"description": argument["description"].as_str().unwrap_or_default()});
    let properties: serde_json::Map<_, _> =
        arguments.map(|(name, argument)| (portable(name), prose(argument))).collect();
    let spec = json!({
        "tenants": [tenant], "name": entry["name"], "description": entry["description"],
        "inputSchema": {"type": "object", "properties": properties},
    });
    tool(&format!("{tenant}-{number}"), spec)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the folder that TOOLBERTH_TEST_SEARCH names"]
#[allow(clippy::cast_precision_loss, reason = "small counts")]
async fn recall_at_five_is_at_least_that_of_bm25f_on_each_public_set() {
    let folder = std::path::PathBuf::from(std::env::var_os("TOOLBERTH_TEST_SEARCH").expect("a folder of search sets"));
    for (name, baseline) in BASELINES {
        let set: Value = serde_json::from_slice(&std::fs::read(folder.join(format!("{name}.json"))).unwrap()).unwrap();
        let tools = set["tools"].as_array().unwrap();
        let queries = set["queries"].as_array().unwrap();
        let resources = tools.iter().enumerate().map(|(number, entry)| as_resource(name, number, entry));
        let served = Served::start(&resources.chain([tenant(name, json!({}))]).collect::<Vec<_>>()).await;
        let listed = served.endpoint(name).names().await.len();
        let search = served.endpoint(name).view("search");
        let mut sum = 0.0;
        for query in queries {
            let found = tool_names(&search.find(query["text"].as_str().unwrap()).await);
            let relevant = query["relevant"].as_array().unwrap();
            let hits = relevant.iter().filter(|name| found.contains(&name.as_str().unwrap().replace('.', "_"))).count();
            sum += hits as f64 / relevant.len() as f64;
        }
        let recall = sum / queries.len() as f64;
        println!("{name}: recall@5 is {recall:.3}, with {listed} of {} tools served", tools.len());
        assert!(recall >= baseline && listed * 100 >= tools.len() * 99, "{name}: {recall:.4} with {listed} tools");
    }
}

/// Model-labelled requests to documents of the folder that `TOOLBERTH_TEST_OPENAPI` names. Only the first group was used to
/// choose the ranking's rules. Each has how many must find a right tool first, and among the five.
const REQUESTS: [(&str, &[&str], [usize; 2]); 2] = [
    ("tuning", &["gitea.json", "fastapi-private-gpt.json", "petstore.yaml"], [74, 108]),
    ("held-out", &["harbor.yaml", "springdoc-hmpps-activities.json"], [37, 62]),
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the folder that TOOLBERTH_TEST_OPENAPI names"]
async fn everyday_requests_find_their_tools_in_real_documents() {
    let folder = std::path::PathBuf::from(std::env::var_os("TOOLBERTH_TEST_OPENAPI").expect("a folder of documents"));
    for (group, documents, least) in REQUESTS {
        let read = |name: &str| {
            std::fs::read_to_string(in_repository(&format!("tests/e2e/views/requests/{group}/{name}"))).unwrap()
        };
        let (mut hits, mut doubted, mut turned_away) = ([0, 0], 0, 0);
        for document in documents {
            let flags = "--all --service=orders:8080 --tenant=acme --namespace=support --prefix=".split(' ');
            let imported =
                toolberth().args(["import", "openapi"]).arg(folder.join(document)).args(flags).output().unwrap();
            let file = tempfile::NamedTempFile::with_suffix(".yaml").unwrap();
            std::fs::write(&file, imported.stdout).unwrap();
            let open = tenant("acme", json!({"risk": {"destructive": "Allow"}}));
            let served = Served::start_with(&[open], &["-f", file.path().to_str().unwrap()]).await;
            let search = served.acme.view("search");
            let says_none_fits =
                |answer: &Value| answer["note"].as_str().is_some_and(|note| note.starts_with("No tool"));
            for line in read(&format!("{}.tsv", document.split('.').next().unwrap())).lines() {
                let (request, right) = line.split_once('\t').unwrap();
                let answer = search.find(request).await;
                let place = tool_names(&answer).iter().position(|name| right.split(',').any(|own| own == name));
                hits = [hits[0] + usize::from(place == Some(0)), hits[1] + usize::from(place.is_some())];
                doubted += usize::from(place.is_some() && says_none_fits(&answer));
            }
            for request in read("unanswerable.txt").lines() {
                turned_away += usize::from(says_none_fits(&search.find(request).await));
            }
        }
        println!(
            "{group}: {hits:?} first and among five, {doubted} of those doubted; {turned_away} unanswerable turned away"
        );
        assert!(hits[0] >= least[0] && hits[1] >= least[1], "{group}: {hits:?}");
    }
}
