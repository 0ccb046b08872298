//! Laws that hold for every type, tried on generated ones. Each also counts how often its premise
//! held, so that it cannot pass by never being tried.

use std::slice::from_ref;

use super::{
    generate::{World, for_all},
    *,
};

fn narrowed(world: &mut World, parent: &Entry) -> Option<Entry> {
    narrow(
        from_ref(parent),
        &requested(json!([world.members(0.2, false)])),
        now(),
    )
    .ok()?
    .pop()
}

fn passes(entry: &Entry, op: &Operation) -> bool {
    entry.check(op).reasons.is_empty()
}

#[test]
fn narrowing_is_reflexive() {
    for_all(250, |_, entry| {
        assert!(entry.fits_inside(entry));
        for asked in [json!({"type": "t"}), entry.to_value()] {
            assert_eq!(
                narrow(from_ref(entry), &requested(json!([asked])), now()).unwrap(),
                from_ref(entry)
            );
        }
        assert_eq!(
            &Entry::restore(entry.json().get(), entry.ty().clone()).unwrap(),
            entry
        );
        1
    });
}

#[test]
fn narrowing_is_transitive() {
    for_all(500, |world, top| {
        let mut family = vec![top.clone()];
        for _ in 0..10 {
            let last = family.last().unwrap().clone();
            let child = narrowed(world, &last).inspect(|child| assert!(child.fits_inside(&last)));
            family
                .extend(child.or_else(|| world.near(&last).filter(|near| near.fits_inside(&last))));
            assert!(
                family
                    .iter()
                    .all(|above| family.last().unwrap().fits_inside(above))
            );
        }
        family.len().saturating_sub(2)
    });
}

#[test]
fn whatever_a_child_accepts_its_parent_accepts() {
    for_all(1000, |world, parent| {
        let near: Vec<_> = (0..8).filter_map(|_| world.near(parent)).collect();
        let ops: Vec<_> = (0..12).map(|_| world.operation()).collect();
        let children = near.iter().filter(|child| child.fits_inside(parent));
        let pairs = children.flat_map(|child| ops.iter().map(move |op| (child.check(op), op)));
        let accepted = pairs.filter(|(below, _)| below.reasons.is_empty());
        let judged = accepted.inspect(|(below, op)| {
            let above = parent.check(op);
            assert_eq!(above.reasons, [], "{op:?}");
            assert!(
                below.has_unbounded_extra || !above.has_unbounded_extra,
                "{op:?}"
            );
        });
        judged.count()
    });
}

#[test]
fn every_dialect_accepts_what_validation_accepts() {
    /// As a model in strict mode writes it: with `null` for each member that it leaves out.
    fn with_nulls(value: &Value, schema: &Value) -> Value {
        let schema = schema["anyOf"].get(0).unwrap_or(schema);
        match value {
            Value::Array(items) => items
                .iter()
                .map(|item| with_nulls(item, &schema["items"]))
                .collect(),
            Value::Object(_) => (schema["properties"].as_object().unwrap().iter())
                .map(|(name, schema)| (name.clone(), with_nulls(&value[name], schema)))
                .collect(),
            plain => plain.clone(),
        }
    }
    for_all(250, |world, entry| {
        let [openai, gemini] = [Dialect::OpenAi, Dialect::Gemini].map(|d| entry.ty().schema_in(d));
        jsonschema::validate(&gemini, &entry.to_value()).unwrap();
        let strict = with_nulls(&entry.to_value(), &openai);
        jsonschema::validate(&openai, &strict).unwrap();
        assert_eq!(world.accept(strict).as_ref(), Some(entry));
        1
    });
}

#[test]
fn a_handoff_fits_its_parent_and_its_ceiling() {
    for_all(50, |world, parent| {
        let handoffs = (0..10).filter_map(|_| {
            let most = patched(world.members(0.1, false), &json!({"actions": ["a", "b"]}));
            let most = Ceiling::parse(&json!([most]), &world.catalog).unwrap();
            let said = json!({"actions": ["a", "b", "c"], "task": "Help", "deliverable": "A list"});
            let asked = requested(json!([patched(said, &world.members(0.1, false))]));
            let (entries, _) = hand_off(from_ref(parent), &asked, "x", &[&most], now()).ok()?;
            assert!(entries[0].within_hop_of(parent, "x"));
            assert_eq!(most.problems(&entries), []);
            Some(())
        });
        handoffs.count()
    });
}

#[test]
fn the_schema_accepts_what_validation_accepts() {
    for_all(250, |world, entry| {
        let schema = jsonschema::validator_for(&entry.ty().schema()).unwrap();
        schema.validate(&entry.to_value()).unwrap();
        let requests: Vec<_> = (0..4)
            .map(|_| patched(world.members(0.9, false), &json!({"task": "x"})))
            .collect();
        let accepted = requests
            .iter()
            .filter(|request| world.accept((*request).clone()).is_some());
        accepted
            .inspect(|request| schema.validate(request).unwrap())
            .count()
    });
}

#[test]
fn what_a_refusal_suggests_would_pass() {
    for_all(500, |world, entry| {
        let ops: Vec<_> = (0..10)
            .map(|_| world.operation())
            .filter(|op| !passes(entry, op))
            .collect();
        let suggested = ops
            .iter()
            .filter_map(|op| Some((world.accept(entry.widened_for(op)?)?, op)));
        suggested
            .inspect(|(wider, op)| assert!(passes(wider, op), "{op:?}"))
            .count()
    });
}
