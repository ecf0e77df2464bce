//! The pages in `docs/fields`, which are made from the resource definitions.

use std::fmt::Write;

use crate::harness::*;

/// These stand in many places, and their two fields would fill a third of each page.
const REFERENCES: [&str; 2] = ["key", "name"];

fn page(kind: &str, schema: &Value) -> String {
    let mut page = format!(
        "# {kind}\n\n<!-- Made from the comments in crds/src. docs/development.md says how. -->\n\n{}\n\n\
         `kubectl explain {}.spec` gives the same texts. A field in bold is required, and `{{name, key}}` names one entry of a Secret or ConfigMap.\n",
        prose(schema),
        kind.to_lowercase()
    );
    for part in ["spec", "status"] {
        let schema = &schema["properties"][part];
        write!(page, "\n## {part}\n\n{}\n\n| Field | Type | Meaning |\n|---|---|---|\n", prose(schema)).unwrap();
        add_rows(&mut page, "", schema);
    }
    page
}

fn add_rows(page: &mut String, prefix: &str, object: &Value) {
    let is_required =
        |name: &str| object["required"].as_array().is_some_and(|names| names.iter().any(|own| own == name));
    let mut fields: Vec<_> = object["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| (!is_required(name), *name));
    for (name, field) in fields {
        let bold = if is_required(name) { "**" } else { "" };
        writeln!(page, "| {bold}`{prefix}{name}`{bold} | {} | {} |", type_of(field), prose(field)).unwrap();
        // Conditions are Kubernetes' own, and a set's fields are described where an AgentTool has them.
        if name == "conditions" || field["description"] == "As in an AgentTool." {
            continue;
        }
        for (step, inner) in [("", field), ("[]", &field["items"]), (".*", &field["additionalProperties"])] {
            if !is_reference(inner) {
                add_rows(page, &format!("{prefix}{name}{step}."), inner);
            }
        }
    }
}

fn is_reference(schema: &Value) -> bool {
    schema["properties"].as_object().is_some_and(|fields| fields.keys().eq(REFERENCES))
}

fn type_of(schema: &Value) -> String {
    match (schema["type"].as_str(), schema["enum"].as_array()) {
        (_, Some(values)) => {
            values.iter().filter_map(Value::as_str).map(|value| format!("`{value}`")).collect::<Vec<_>>().join(", ")
        }
        _ if is_reference(schema) => "`{name, key}`".into(),
        _ if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        (Some("array"), _) => format!("list of {}", type_of(&schema["items"])),
        (name, _) => name.unwrap_or("any").into(),
    }
}

/// The description on one line, with nothing that Markdown would take for its own outside of backticks.
fn prose(schema: &Value) -> String {
    let line = schema["description"].as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    let escape = |(place, part): (usize, &str)| {
        let marks = if place % 2 == 0 { "|*<~$" } else { "|" };
        marks.chars().fold(part.to_owned(), |text, mark| text.replace(mark, &format!("\\{mark}")))
    };
    line.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}

#[test]
fn the_pages_of_fields_say_what_the_definitions_say() {
    for document in run(toolberth().arg("crds"), "").unwrap().split("---\n").skip(1) {
        let definition: Value = serde_yaml::from_str(document).unwrap();
        let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
        let expected = page(kind, &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        let file = in_repository(&format!("docs/fields/{}.md", kind.to_lowercase()));
        if std::env::var_os("TOOLBERTH_TEST_REWRITE").is_some() {
            std::fs::write(&file, &expected).unwrap();
        }
        assert!(
            std::fs::read_to_string(file).unwrap() == expected,
            "run: TOOLBERTH_TEST_REWRITE=1 cargo test manual::fields"
        );
    }
}
