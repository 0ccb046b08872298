//! The threat model ties each promise to tests by name.

use std::path::Path;

#[test]
fn every_test_that_the_threat_model_names_exists() {
    let spans = include_str!("../../docs/threat-model.md")
        .split('`')
        .skip(1)
        .step_by(2);
    let named: Vec<_> = spans.filter_map(|span| span.rsplit_once("::")).collect();
    assert!(named.len() >= 9);
    for (module, test) in named {
        let module = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/it")
            .join(module.replace("::", "/"));
        let file = if module.is_dir() {
            module.join("mod.rs")
        } else {
            module.with_extension("rs")
        };
        assert!(
            std::fs::read_to_string(&file)
                .unwrap()
                .contains(&format!("fn {test}(")),
            "{test}"
        );
    }
}
