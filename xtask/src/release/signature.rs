//! Types and signatures from rustdoc's JSON, as text.
//!
//! Parameters' names and the modules that define types are left out: callers see neither.

use serde_json::Value;

pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

/// The name and content of a serialised enum's variant.
pub fn variant(value: &Value) -> (&str, &Value) {
    let entry = value.as_object().and_then(|object| object.iter().next());
    entry.map_or((text(value), &Value::Null), |(name, it)| (name, it))
}

fn list(array: &Value, separator: &str, write: impl Fn(&Value) -> String) -> String {
    Vec::from_iter(items(array).iter().map(write)).join(separator)
}

fn enclose(open: &str, content: String, close: &str) -> String {
    if content.is_empty() {
        content
    } else {
        format!("{open}{content}{close}")
    }
}

fn word_if(flag: &Value, word: &'static str) -> &'static str {
    if flag == true { word } else { "" }
}

pub fn type_name(value: &Value) -> String {
    let (kind, it) = variant(value);
    let mutable = word_if(&it["is_mutable"], "mut ");
    match kind {
        "" => String::new(),
        "resolved_path" => path(it),
        "generic" | "primitive" => text(it).into(),
        "tuple" => format!("({})", list(it, ", ", type_name)),
        "slice" => format!("[{}]", type_name(it)),
        "array" => format!("[{}; {}]", type_name(&it["type"]), text(&it["len"])),
        "raw_pointer" => format!("*{mutable}{}", type_name(&it["type"])),
        "borrowed_ref" => {
            let lifetime = enclose("", text(&it["lifetime"]).into(), " ");
            format!("&{lifetime}{mutable}{}", type_name(&it["type"]))
        }
        "impl_trait" => format!("impl {}", bounds(it)),
        "dyn_trait" => format!(
            "dyn {}",
            list(&it["traits"], " + ", |it| path(&it["trait"]))
        ),
        "function_pointer" => format!("fn{}", parameters(&it["sig"])),
        "qualified_path" => format!("{}::{}", type_name(&it["self_type"]), text(&it["name"])),
        other => other.into(),
    }
}

pub fn path(value: &Value) -> String {
    let name = text(&value["path"]).rsplit("::").next().unwrap_or_default();
    let (style, arguments) = variant(&value["args"]);
    if style == "parenthesized" {
        let output = enclose(" -> ", type_name(&arguments["output"]), "");
        return format!(
            "{name}({}){output}",
            list(&arguments["inputs"], ", ", type_name)
        );
    }
    let given = items(&arguments["args"])
        .iter()
        .map(|it| match variant(it) {
            ("type", it) => type_name(it),
            ("const", it) => text(&it["expr"]).into(),
            (_, lifetime) => text(lifetime).into(),
        });
    let constraints = items(&arguments["constraints"]).iter().map(|it| {
        let bound = type_name(&it["binding"]["equality"]["type"]);
        format!("{} = {bound}", text(&it["name"]))
    });
    let all = Vec::from_iter(given.chain(constraints)).join(", ");
    format!("{name}{}", enclose("<", all, ">"))
}

pub fn bounds(array: &Value) -> String {
    list(array, " + ", |bound| match variant(bound) {
        ("trait_bound", it) if it["modifier"] == "maybe" => format!("?{}", path(&it["trait"])),
        ("trait_bound", it) => path(&it["trait"]),
        (_, lifetime) => text(lifetime).into(),
    })
}

pub fn generics(value: &Value) -> String {
    let written = items(&value["params"]).iter();
    let written = written.filter(|it| it["kind"]["type"]["is_synthetic"] != true);
    let written = written.map(|it| {
        let bounds = enclose(": ", bounds(&it["kind"]["type"]["bounds"]), "");
        format!("{}{bounds}", text(&it["name"]))
    });
    let clauses = list(&value["where_predicates"], ", ", |clause| {
        let (_, it) = variant(clause);
        format!("{}: {}", type_name(&it["type"]), bounds(&it["bounds"]))
    });
    enclose("<", Vec::from_iter(written).join(", "), ">") + &enclose(" where ", clauses, "")
}

fn parameters(signature: &Value) -> String {
    let inputs = list(&signature["inputs"], ", ", |input| type_name(&input[1]));
    let output = enclose(" -> ", type_name(&signature["output"]), "");
    format!("({inputs}){output}")
}

pub fn function(value: &Value) -> String {
    format!(
        "{}{}fn{}{}",
        word_if(&value["header"]["is_async"], "async "),
        word_if(&value["header"]["is_unsafe"], "unsafe "),
        generics(&value["generics"]),
        parameters(&value["sig"])
    )
}
