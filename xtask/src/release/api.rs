//! What callers of the library crates can rely on, read from rustdoc's JSON.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Promises;
use super::signature::{bounds, function, generics, items, path, text, type_name, variant};
use crate::host;

const CRATES: [&str; 3] = ["frametrace", "frametrace_ebpf", "frametrace_proto"];
/// No caller on stable Rust can name these.
const UNSTABLE_TRAITS: [&str; 4] = [
    "Freeze",
    "StructuralPartialEq",
    "TrivialClone",
    "UnsafeUnpin",
];

fn rustdoc() -> PathBuf {
    host::workspace().join("xtask/rustdoc-json.sh")
}

pub fn today() -> Result<Promises> {
    let document = ["doc", "--workspace", "--lib", "--no-deps"];
    host::output(host::cargo().args(document).env("RUSTDOC", rustdoc()))?;
    let mut promises = Promises::new();
    for name in CRATES {
        let file = host::target_dir().join(format!("doc/{name}.json"));
        let json = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let mut found = of_crate(name, &serde_json::from_slice(&json)?);
        ensure!(found.len() > 1, "rustdoc's JSON of {name} lists nothing");
        promises.append(&mut found);
    }
    Ok(promises)
}

fn of_crate(name: &str, json: &Value) -> Promises {
    let mut walk = Walk {
        index: &json["index"],
        promises: Promises::new(),
    };
    walk.visit(name, walk.item(&json["root"]));
    walk.promises
}

/// Visits each item under every path by which a caller can reach it.
struct Walk<'a> {
    index: &'a Value,
    promises: Promises,
}

impl<'a> Walk<'a> {
    /// Null for one that is private, hidden or another crate's.
    fn item(&self, id: &Value) -> &'a Value {
        &self.index[id.to_string()]
    }

    fn promise(&mut self, name: &str, fact: String) {
        self.promises.entry(name.into()).or_default().insert(fact);
    }

    fn visit(&mut self, name: &str, item: &Value) {
        let (kind, it) = variant(&item["inner"]);
        let fact = match kind {
            "function" => function(it),
            "struct_field" => format!("field: {}", type_name(it)),
            "constant" | "static" | "assoc_const" | "type_alias" => {
                format!("{kind}: {}", type_name(&it["type"]))
            }
            _ => format!("{kind}{}", generics(&it["generics"])),
        };
        self.promise(name, fact);
        match kind {
            "function" if it["header"]["is_const"] == true => self.promise(name, "const".into()),
            "module" => self.visit_all(name, &it["items"]),
            "enum" => self.members(name, item, &it["variants"], &it["has_stripped_variants"]),
            "struct" | "variant" => {
                let (shape, content) = variant(&it["kind"]);
                let fields = content.get("fields").unwrap_or(content);
                self.promise(name, shape.into());
                self.members(name, item, fields, &content["has_stripped_fields"]);
                if let Some(value) = it["discriminant"]["value"].as_str() {
                    self.promise(name, format!("= {value}"));
                }
            }
            "trait" => self.requirements(name, it),
            _ => {}
        }
        if kind != "trait" {
            for id in items(&it["impls"]) {
                self.implementation(name, &self.item(id)["inner"]["impl"]);
            }
        }
    }

    fn visit_all(&mut self, parent: &str, ids: &Value) {
        for id in items(ids) {
            let item = self.item(id);
            match variant(&item["inner"]) {
                ("", _) => {}
                ("use", import) => self.re_export(parent, import),
                _ => self.visit(&format!("{parent}::{}", text(&item["name"])), item),
            }
        }
    }

    fn re_export(&mut self, parent: &str, import: &Value) {
        let target = self.item(&import["id"]);
        let name = format!("{parent}::{}", text(&import["name"]));
        match (target.is_null(), import["is_glob"] == true) {
            (true, true) => self.promise(parent, format!("use {}::*", text(&import["source"]))),
            (true, false) => self.promise(&name, format!("use {}", text(&import["source"]))),
            (false, false) => self.visit(&name, target),
            (false, true) => {
                let (_, it) = variant(&target["inner"]);
                self.visit_all(parent, it.get("variants").unwrap_or(&it["items"]));
            }
        }
    }

    /// Where a caller can build or match the whole, the list of members is itself a promise.
    fn members(&mut self, name: &str, item: &Value, ids: &Value, has_stripped: &Value) {
        self.visit_all(name, ids);
        let is_open = items(&item["attrs"])
            .iter()
            .any(|it| it == "non_exhaustive");
        let names = items(ids).iter().map(|id| self.item(id)["name"].as_str());
        let names: Option<Vec<_>> = names.collect();
        if let Some(mut names) = names.filter(|_| !is_open && has_stripped != true) {
            // The order of variants gives their numbers.
            if item["inner"]["enum"].is_null() {
                names.sort_unstable();
            }
            self.promise(name, format!("exactly {{{}}}", names.join(", ")));
        }
    }

    fn requirements(&mut self, name: &str, definition: &Value) {
        self.visit_all(name, &definition["items"]);
        let members = items(&definition["items"]).iter().map(|id| self.item(id));
        let required = members.filter(|member| match variant(&member["inner"]) {
            ("function", it) => it["has_body"] == false,
            ("assoc_const", it) => it["value"].is_null(),
            (_, it) => it["type"].is_null(),
        });
        let mut required = Vec::from_iter(required.map(|member| text(&member["name"])));
        required.sort_unstable();
        self.promise(name, format!("requires {{{}}}", required.join(", ")));
        self.promise(
            name,
            format!("extends {{{}}}", bounds(&definition["bounds"])),
        );
        if definition["is_dyn_compatible"] == true {
            self.promise(name, "dyn".into());
        }
    }

    fn implementation(&mut self, name: &str, block: &Value) {
        if block["trait"].is_null() {
            return self.visit_all(name, &block["items"]);
        }
        let implemented = path(&block["trait"]);
        let is_own = block["blanket_impl"].is_null() && block["is_negative"] != true;
        if !is_own || UNSTABLE_TRAITS.contains(&implemented.as_str()) {
            return;
        }
        let subject = type_name(&block["for"]);
        if name.ends_with(&format!("::{subject}")) {
            self.promise(name, implemented);
        } else {
            self.promise(name, format!("{implemented} for {subject}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::super::breaks;
    use super::*;

    const RELEASED: &str = "
        mod inner { #[derive(Clone)] pub struct Frame { pub id: u32, pub late: bool } }
        pub use inner::Frame;
        pub enum Cause { Cpu, Gpu { ring: u8 } }
        #[non_exhaustive] pub enum Finding { Hitch }
        pub struct Engine { state: u8 }
        impl Engine { pub fn push(&mut self, frame: &Frame) -> Option<Cause> { None } }
        pub trait Sink { fn take(&self); }";

    fn api(source: &str) -> Promises {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("x.rs"), source).unwrap();
        let mut rustdoc = Command::new(rustdoc());
        host::output(
            rustdoc
                .args(["--edition=2024", "x.rs"])
                .current_dir(&folder),
        )
        .unwrap();
        let json = fs::read(folder.path().join("doc/x.json")).unwrap();
        of_crate("x", &serde_json::from_slice(&json).unwrap())
    }

    #[test]
    fn each_kind_of_break_is_named() {
        let released = api(RELEASED);
        for (old, new, name) in [
            ("pub late", "late", "x::Frame::late is gone"),
            ("late: bool", "late: bool, pub more: u8", "x::Frame lost"),
            ("late: bool", "late: bool, more: u8", "x::Frame lost"),
            ("id: u32", "id: u64", "x::Frame::id lost"),
            ("#[derive(Clone)]", "", r#"x::Frame lost ["Clone"]"#),
            ("Cpu,", "Cpu, #[doc(hidden)] Disk,", "x::Cause lost"),
            ("ring: u8", "ring: u8, job: u8", "x::Cause::Gpu lost"),
            (
                "state: u8",
                "state: *mut u8",
                r#"x::Engine lost ["Send", "Sync"]"#,
            ),
            ("&Frame", "Frame", "x::Engine::push lost"),
            ("fn take", "fn end(&self); fn take", "x::Sink lost"),
        ] {
            let broken = breaks(&released, &api(&RELEASED.replace(old, new))).join("\n");
            assert!(broken.contains(name), "`{old}` to `{new}` gave: {broken}");
        }
    }

    #[test]
    fn additions_and_moves_are_no_break() {
        let later = RELEASED
            .replace("inner", "moved")
            .replace("derive(Clone", "derive(Debug, Clone")
            .replace("Hitch", "Hitch, Pause")
            .replace("state: u8", "state: u8, pub more: u8")
            .replace("frame: &Frame", "renamed: &moved::Frame")
            .replace("fn take", "fn end(&self) {} fn take");
        let later = api(&(later + "pub fn new() {}"));
        assert_eq!(breaks(&api(RELEASED), &later), [""; 0]);
    }
}
