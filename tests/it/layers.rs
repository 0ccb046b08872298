//! Imports point one way. docs/architecture.md says what each module is for.

use std::path::{Path, PathBuf};

/// From the top down. A module may import only those in later rows.
const LAYERS: &[&[&str]] = &[
    &["main"],
    &["cli"],
    &["admin"],
    &["server"],
    &["oauth", "gate"],
    &["pages"],
    &["app"],
    &["identity"],
    &["web"],
    &["authority"],
    &["config"],
    &["present"],
    &["error"],
    &["store"],
    &["grant"],
    &["terms"],
    &["client", "clock", "secret"],
    &["jose", "wire"],
];

/// What the order allows, and these modules must still do without.
const FORBIDDEN: &[(&[&str], &[&str])] = &[
    (&["authority", "store"], &["crate::present"]),
    (
        &["grant", "terms", "present"],
        &["axum::", "sqlx::", "async fn", "crate::store"],
    ),
    (
        &["pages", "oauth", "gate", "admin", "cli"],
        &[".transact(", "store.write(", "sqlx::"],
    ),
    (&["identity", "authority", "store"], &["task_local!"]),
];

/// Every source file, with its module and its lines other than comments.
fn sources() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut unvisited, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            unvisited.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs")
            && path != root.join("lib.rs")
        {
            let inside = path.strip_prefix(&root).unwrap().with_extension("");
            let module = inside.iter().next().unwrap().to_str().unwrap().to_owned();
            let text = std::fs::read_to_string(&path).unwrap();
            let code: Vec<_> = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"))
                .collect();
            // Tests of one layer may use the next to set their scene.
            if !inside.iter().any(|part| part == "tests") {
                sources.push((inside, module, code.join("\n")));
            }
        }
    }
    sources
}

/// The modules that follow `crate::`, alone or in braces.
fn imports(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|rest| {
        let list = rest
            .strip_prefix('{')
            .map(|list| list.split('}').next().unwrap());
        let paths = list.map_or(vec![rest], |list| list.split(',').collect());
        let names = paths
            .into_iter()
            .filter_map(|path| path.trim().split(|c: char| !c.is_alphanumeric()).next());
        names.filter(|name| !name.is_empty()).collect::<Vec<_>>()
    })
}

fn layer(module: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| layer.contains(&module));
    layer.unwrap_or_else(|| panic!("give `{module}` a place in LAYERS"))
}

#[test]
fn imports_point_down() {
    for (file, module, code) in sources() {
        for import in imports(&code).filter(|import| *import != module) {
            assert!(
                layer(import) > layer(&module),
                "{} imports `{import}`",
                file.display()
            );
        }
    }
}

#[test]
fn each_layer_keeps_to_its_job() {
    for (file, module, code) in sources() {
        let rules = FORBIDDEN
            .iter()
            .filter(|(modules, _)| modules.contains(&&*module));
        for text in rules.flat_map(|(_, texts)| *texts) {
            assert!(!code.contains(text), "{} has `{text}`", file.display());
        }
    }
}
