//! No sequence of operations that the gate admits costs more than the headline said.
//!
//! The figure is read off the consent page. What was spent is added up here, by a model that shares
//! no code with the server's.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

const ACTIONS: [&str; 2] = ["a", "b"];
const FEES: [&str; 2] = ["f", "g"];

/// A random type. Each money term applies to both actions.
struct Shape {
    name: &'static str,
    /// The class of each action, and whether it is priced.
    actions: [(&'static str, bool); 2],
    /// The `cost` of each term.
    fees: [&'static str; 2],
}

fn currency_of(cost: &str) -> &'static str {
    if cost == "extra" { "AED" } else { "EUR" }
}

fn money(currency: &str, whole: u64) -> Value {
    json!({"currency": currency, "amount": whole.to_string()})
}

impl Shape {
    fn new(index: usize, rng: &mut StdRng) -> Self {
        let classes = ["prepare", "commit", "reverse"];
        Self {
            name: format!("job{index}").leak(),
            actions: ACTIONS.map(|_| (*classes.choose(rng).unwrap(), rng.random_bool(0.6))),
            fees: FEES.map(|_| *["fee", "fee", "price", "extra"].choose(rng).unwrap()),
        }
    }

    fn source(&self) -> String {
        let mut source = format!("name = '{}'\nlabel = 'Job'\ncompletes = false\n", self.name);
        for (name, (class, priced)) in ACTIONS.iter().zip(self.actions) {
            source += &format!(
                "actions.{name} = {{ class = '{class}', label = '{name}', priced = {priced} }}\n"
            );
        }
        for (name, cost) in FEES.iter().zip(self.fees) {
            source += &format!(
                "terms.{name} = {{ kind = 'at_most', value = 'money', label = '{name}', cost = '{cost}' }}\n"
            );
        }
        source
    }

    fn entry(&self, rng: &mut StdRng) -> Value {
        let count = json!({"a": rng.random_range(1..=3), "b": rng.random_range(1..=2)});
        let mut members =
            json!({"limits": {"count": count, "total": money("EUR", rng.random_range(4..=8))}});
        for (name, cost) in FEES.iter().zip(self.fees) {
            members[name] = match rng.random_range(0..10) {
                0 => json!("any"),
                1 if cost == "extra" => continue,
                _ => money(currency_of(cost), rng.random_range(1..=3)),
            };
        }
        entry(self.name, OFFICE, &ACTIONS, members)
    }

    /// An operation, and what it costs in whole units of each currency.
    fn operation(&self, rng: &mut StdRng) -> (Value, Vec<(&'static str, u64)>) {
        let index = rng.random_range(..ACTIONS.len());
        let ((class, priced), price) = (self.actions[index], rng.random_range(1..=4));
        let buys = priced && class != "prepare";
        let mut facts = json!({"total": money("EUR", price)});
        let mut cost = Vec::from_iter(buys.then_some(("EUR", price)));
        for (name, kind) in FEES.iter().zip(self.fees) {
            let parts = *[&[0][..], &[1], &[1], &[2], &[3], &[1, 1], &[2, 2]]
                .choose(rng)
                .unwrap();
            facts[name] = parts
                .iter()
                .map(|part| money(currency_of(kind), *part))
                .collect();
            let sum: u64 = parts.iter().sum();
            cost.push(match kind {
                "extra" => ("AED", sum),
                _ if !priced => ("EUR", sum),
                // Cancelling a hold costs no more than what was held.
                "fee" if !buys => ("EUR", sum.min(price)),
                _ => continue,
            });
        }
        (operation(self.name, ACTIONS[index], facts), cost)
    }
}

/// The big figure, by currency. `None` if the page says that there is no limit.
fn headline(page: &Page) -> Option<BTreeMap<String, u64>> {
    if page.texts(".price-headline") == ["There is no limit to what this can cost"] {
        return None;
    }
    let figure = page.texts(".price-amount").concat();
    let amounts = figure
        .split(" and ")
        .filter_map(|amount| amount.split_once(' '));
    let whole = |amount: &str| amount.strip_suffix(".00").unwrap().parse().unwrap();
    Some(
        amounts
            .map(|(currency, amount)| (currency.to_owned(), whole(amount)))
            .collect(),
    )
}

#[tokio::test]
async fn nothing_that_the_gate_admits_costs_more_than_the_headline() {
    let mut rng = StdRng::seed_from_u64(1);
    let shapes: Vec<_> = (0..16).map(|index| Shape::new(index, &mut rng)).collect();
    let types: Vec<_> = shapes
        .iter()
        .map(|shape| (shape.name, &ACTIONS[..]))
        .collect();
    let files = shapes.iter().map(|shape| (shape.name, shape.source()));
    let (world, office) = super::office(&types, files.collect()).await;

    let (mut admitted, mut more_than_half) = (0, 0);
    for shape in &shapes {
        let entries: Value = (0..rng.random_range(1..=2))
            .map(|_| shape.entry(&mut rng))
            .collect();
        let (page, held) = consent(&world, entries.clone()).await;
        let Some(most) = headline(&page) else {
            continue;
        };
        let mut spent = BTreeMap::<_, u64>::new();
        for _ in 0..40 {
            let (operation, cost) = shape.operation(&mut rng);
            let reply = office.attempt(&held, &operation).await;
            if reply.status != 201 {
                continue;
            }
            admitted += 1;
            let state = if rng.random_bool(0.8) {
                "confirmed"
            } else {
                "failed"
            };
            office.say(&reply.string("attempt_id"), state).await;
            for (currency, amount) in cost.into_iter().filter(|_| state == "confirmed") {
                *spent.entry(currency).or_default() += amount;
            }
        }
        for (currency, spent) in spent {
            let most = most.get(currency).copied().unwrap_or(0);
            assert!(
                spent <= most,
                "{currency} {spent} of {most}: {}{entries}",
                shape.source()
            );
            more_than_half += usize::from(2 * spent > most);
        }
    }
    assert!(
        admitted >= 40 && more_than_half >= 5,
        "{admitted}, {more_than_half}"
    );
}
