//! Writes the API reference from the CRDs.

use serde_json::Value;

use crate::schema;

const INTRODUCTION: &str = "\
<!-- Generated from the CRDs by `make generate`. To change it, edit the comments on the types. -->

# API reference

The kinds of `fairlead.dev/v1alpha1`. `kubectl explain tenant.spec` shows the same in a cluster, and
`kubectl get fairlead -A` lists all that it has. In a field's path, `[]` stands for each item of a list and `*` for each
value of a map. Of the kinds that the hub writes, read what you like and edit nothing.

| kind | cluster | scope | written by |
| --- | --- | --- | --- |
";

/// The hub's kinds that people write.
const OPERATORS: [&str; 4] = ["Tenant", "HubConfig", "AddressPool", "Proxy"];

/// Kubernetes' own types, which its reference describes, each with a field that gives it away.
const FOREIGN: [(&str, &str); 4] = [
    ("Condition", "lastTransitionTime"),
    ("LabelSelector", "matchExpressions"),
    ("ResourceRequirements", "requests"),
    ("Toleration", "tolerationSeconds"),
];

/// Patterns that are easier to read by name.
const PATTERNS: [(&str, &str); 2] = [
    ("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "a DNS label"),
    (r"^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$", "a DNS label or `*`"),
];

pub fn page(hub: &[Value], agent: &[Value]) -> String {
    let (written, stored): (Vec<_>, Vec<_>) = hub.iter().partition(|crd| OPERATORS.contains(&kind(crd)));
    let groups = [
        (written, "management", "the operator"),
        (agent.iter().collect(), "tenant", "its users"),
        (stored, "management", "the hub"),
    ];
    let (mut page, mut sections) = (INTRODUCTION.to_owned(), String::new());
    for (crds, cluster, author) in groups {
        for crd in crds {
            let (kind, scope) = (kind(crd), text(&crd["spec"]["scope"]).to_lowercase());
            page += &format!("| [{kind}](#{}) | {cluster} | {scope} | {author} |\n", kind.to_lowercase());
            sections += &section(crd, &[hub, agent].concat());
        }
    }
    page + &sections
}

fn section(crd: &Value, all: &[Value]) -> String {
    let root = schema(crd);
    let mut section = format!("\n## {}\n\n{}\n", kind(crd), prose(&root["description"]));
    let rules: String = rules(root).map(|rule| format!("- {rule}\n")).collect();
    if !rules.is_empty() {
        section += &format!("\nThe API server enforces these rules:\n\n{rules}");
    }
    for part in ["spec", "status"] {
        let Some(object) = root["properties"].get(part) else { continue };
        section += &format!("\n### {} {part}\n\n{}\n\n", kind(crd), prose(&object["description"]));
        section += "| field | type | description |\n| --- | --- | --- |\n";
        // Defaults and applied settings have the fields of another spec, which stand once.
        let others: Vec<_> = all.iter().filter(|other| part != "spec" || kind(other) != kind(crd)).collect();
        rows("", object, &others, &mut section);
    }
    section
}

fn rows(prefix: &str, object: &Value, others: &[&Value], table: &mut String) {
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let (mut path, mut shape, mut inner) = (format!("{prefix}{name}"), String::new(), field);
        let label = path.clone();
        let mut limits = Vec::from_iter(items(&object["required"]).any(|it| it == name).then(|| "required".to_owned()));
        limits.extend(bounds(field));
        while let Some((next, step, word)) = element(inner) {
            (inner, path, shape) = (next, path + step, shape + word);
            limits.extend(bounds(inner).into_iter().map(|bound| format!("each {bound}")));
        }
        let known = known_type(inner, others);
        shape += &known.clone().unwrap_or_else(|| plain_type(inner));
        let mut description = prose(&field["description"]);
        description.extend(rules(field).map(|rule| format!(" Rule: {rule}.")));
        let shape = [vec![shape], limits].concat().join("; ");
        *table += &format!("| `{label}` | {} | {} |\n", shape.replace('|', "\\|"), description.replace('|', "\\|"));
        if known.is_none() {
            rows(&format!("{path}."), inner, others, table);
        }
    }
}

/// What a list or a map holds, with its step in a path and its words in a type.
fn element(field: &Value) -> Option<(&Value, &'static str, &'static str)> {
    let item = field.get("items").map(|item| (item, "[]", "list of "));
    item.or(field.get("additionalProperties").map(|value| (value, ".*", "map of ")))
}

/// A type whose fields stand elsewhere: one of Kubernetes', or most of the spec of one of `others`.
fn known_type(field: &Value, others: &[&Value]) -> Option<String> {
    let fields = field.get("properties")?.as_object()?;
    let link = |other: &&Value| {
        let spec = schema(other)["properties"]["spec"]["properties"].as_object()?;
        let lacking: Vec<_> =
            spec.keys().filter(|name| !fields.contains_key(*name)).map(|it| format!("`{it}`")).collect();
        let alike = fields.len() > 4 && lacking.len() < 4 && fields.keys().all(|name| spec.contains_key(name));
        let without = if lacking.is_empty() { String::new() } else { format!(" without {}", lacking.join(", ")) };
        alike.then(|| format!("[{} spec](#{}-spec){without}", kind(other), kind(other).to_lowercase()))
    };
    // A rate limit has `requests` too.
    let foreign = FOREIGN.iter().find(|(_, sign)| fields.contains_key(*sign) && !fields.contains_key("burst"));
    foreign.map(|(name, _)| format!("Kubernetes {name}")).or_else(|| others.iter().find_map(link))
}

fn plain_type(field: &Value) -> String {
    match (field.get("enum"), field["type"].as_str(), field["format"].as_str()) {
        (Some(values), ..) => items(values).map(|value| format!("`{}`", text(value))).collect::<Vec<_>>().join(", "),
        (None, Some("string"), Some(format)) => format!("string ({format})"),
        (None, Some(name), _) => name.into(),
        (None, None, _) => "integer or string".into(),
    }
}

/// Leaves out the bounds that every unsigned number has, and empty defaults.
fn bounds(field: &Value) -> Vec<String> {
    let trivial = ["0", "0.0", "4294967295", "[]", "{}", "\"\""];
    let wordings = [
        ("default", "default `#`"),
        ("minimum", "at least #"),
        ("maximum", "at most #"),
        ("minItems", "at least # of them"),
        ("maxItems", "up to # items"),
        ("maxLength", "up to # characters"),
        ("pattern", "matches `#`"),
    ];
    let bound = |(key, wording): (&str, &str)| {
        let value = field.get(key).filter(|value| !trivial.contains(&value.to_string().as_str()))?;
        let number = value.as_f64().map(|number| number.to_string());
        Some(wording.replace('#', &number.or(value.as_str().map(Into::into)).unwrap_or_else(|| value.to_string())))
    };
    let named = |bound: String| match PATTERNS.iter().find(|(pattern, _)| bound == format!("matches `{pattern}`")) {
        Some((_, name)) => name.to_string(),
        None => bound,
    };
    wordings.into_iter().filter_map(bound).map(named).collect()
}

fn rules(field: &Value) -> impl Iterator<Item = String> {
    items(&field["x-kubernetes-validations"]).map(|rule| prose(&rule["message"]))
}

/// A description as Markdown, in which `<name>` outside code would vanish as a tag and `*` would begin emphasis.
fn prose(description: &Value) -> String {
    let escape = |(index, part): (usize, &str)| match index % 2 {
        0 => part.replace('<', "\\<").replace('*', "\\*"),
        _ => part.to_owned(),
    };
    text(description).split('`').enumerate().map(escape).collect::<Vec<_>>().join("`")
}

fn kind(crd: &Value) -> &str {
    text(&crd["spec"]["names"]["kind"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
