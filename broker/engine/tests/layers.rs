//! Keeps the engine's structure as `lib.rs` describes it: no module imports in a circle, or opens its fields to the crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The source of each module without its tests and its comments, by its path such as `leader::quotas`.
fn modules() -> BTreeMap<String, String> {
    fn add(folder: &Path, prefix: &str, all: &mut BTreeMap<String, String>) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let module = if name == "mod" { prefix.trim_end_matches(':').into() } else { format!("{prefix}{name}") };
            if path.is_dir() {
                add(&path, &format!("{module}::"), all);
            } else if !["lib", "tests", "testing"].contains(&name) {
                let source = fs::read_to_string(&path).unwrap();
                let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
                all.insert(
                    module,
                    code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
                );
            }
        }
    }
    let mut all = BTreeMap::new();
    add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut all);
    all
}

/// The modules that a module names by a path.
fn imports<'a>(module: &str, all: &'a BTreeMap<String, String>) -> BTreeSet<&'a str> {
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
    let mut found = BTreeSet::new();
    for word in all[module].split(|character: char| !character.is_alphanumeric() && !"_:".contains(character)) {
        let path = match word.split_once("::") {
            Some(("crate", rest)) => format!("{rest}::"),
            Some(("super", rest)) => format!("{parent}::{rest}::"),
            Some(("self", rest)) => format!("{module}::{rest}::"),
            _ => continue,
        };
        let named = all.keys().filter(|other| path.starts_with(&format!("{other}::"))).max_by_key(|other| other.len());
        found.insert(named.unwrap_or_else(|| panic!("{module} imports {word} through the crate's root")).as_str());
    }
    found.remove(module);
    found
}

#[test]
fn no_module_imports_in_a_circle() {
    let all = modules();
    let mut left: BTreeMap<&str, _> = all.keys().map(|module| (module.as_str(), imports(module, &all))).collect();
    assert!(left["engine"].contains("leader::quotas"), "the imports were not found");
    while let Some(lowest) =
        left.iter().find(|(_, needs)| needs.iter().all(|it| !left.contains_key(it))).map(|it| *it.0)
    {
        left.remove(lowest);
    }
    assert!(left.is_empty(), "these are in a circle, or import a module that is: {left:#?}");
}

/// A field is private, or else `pub` because its type is a plain value that holds no state.
#[test]
fn no_field_is_open_to_other_modules_of_the_crate() {
    for (module, code) in modules() {
        for line in code.lines().map(str::trim_start).filter(|line| line.starts_with("pub(")) {
            let first_word = line.split_whitespace().nth(1).unwrap_or_default();
            assert!(!first_word.ends_with(':'), "{module} has the field `{line}`");
        }
    }
}
