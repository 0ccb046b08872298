//! Random types, entries and operations. Values come from small pools, so that they often meet.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const ORDERED: &[&str] = &["integer", "decimal", "date", "instant", "money"];
const EVERY: &[&str] = &[
    "text", "text", "boolean", "integer", "decimal", "date", "instant", "money",
];
/// `each` is last, so that the innermost terms can leave it out.
const KINDS: [(&str, &[&str]); 11] = [
    ("exactly", EVERY),
    ("one_of", EVERY),
    ("at_most", ORDERED),
    ("at_least", ORDERED),
    ("per_day_price", &["money"]),
    ("within", &["integer"]),
    ("under", &["text"]),
    ("none_of", &["text", "text", "integer", "decimal", "date"]),
    ("between", ORDERED),
    ("domain", &["text"]),
    ("each", &["text"]),
];
const DOMAINS: [&str; 5] = ["a.test", "*.a.test", "b.a.test", "*.b.a.test", "ba.test"];
const ACTIONS: [&str; 3] = ["a", "b", "c"];
const PATHS: [&str; 5] = ["/", "/x", "/x/", "/x/y", "/xy"];

/// One random type, and a source of values for it.
pub struct World {
    rng: StdRng,
    pub catalog: Catalog,
    effects: Vec<&'static str>,
    terms: Vec<Shape>,
}

/// What is needed of a term to make up values and facts for it.
#[derive(Clone)]
struct Shape {
    name: String,
    kind: &'static str,
    value: &'static str,
    has_names: bool,
    optional: bool,
    nested: Vec<Shape>,
}

impl Shape {
    /// An object that has `value` at its name, which may be dotted.
    fn holding(&self, value: Value) -> Value {
        (self.name.rsplit('.')).fold(value, |inner, key| json!({key: inner}))
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        assert_eq!(KINDS.len(), Kind::ALL.len(), "generate every kind");
        let rng = StdRng::seed_from_u64(seed);
        let mut world = Self {
            rng,
            catalog: CATALOG.clone(),
            effects: Vec::new(),
            terms: Vec::new(),
        };
        let mut source = "name = 't'\nlabel = 'T'\nother_data = true\n".to_owned();
        for name in ACTIONS {
            let class = world.pick(&["read", "prepare", "commit", "reverse"]);
            let priced = class != "read" && world.chance(0.5);
            world.effects.extend((class != "read").then_some(name));
            source += &format!(
                "actions.{name} = {{ class = '{class}', label = '{name}', priced = {priced} }}\n"
            );
        }
        world.terms = world.declare("terms", 0, &mut source);
        world.catalog = Catalog::new(vec![Type::parse(&source).unwrap()]).unwrap();
        world
    }

    /// Adds some terms to `source`, under the key `at`.
    fn declare(&mut self, at: &str, depth: usize, source: &mut String) -> Vec<Shape> {
        let mut shapes = Vec::new();
        for index in 0..self.pick(&[1, 2, 3]).min(3 - depth) {
            let (kind, values) = self.pick(&KINDS[..KINDS.len() - depth / 2]);
            let value = self.pick(values);
            let name = format!("{}t{index}", self.pick(&["", "", "", "Outer."]));
            let by_name =
                value == "text" && ["exactly", "one_of"].contains(&kind) && self.chance(0.6);
            let is_extra = (kind, value, depth) == ("at_most", "money", 0) && self.chance(0.6);
            let optional = is_extra || self.chance(0.15);
            let keys = [
                Some(format!("kind = '{kind}'")),
                Some(format!("value = '{value}'")),
                Some(format!("label = 'T{index}'")),
                Some(format!("optional = {optional}")),
                (depth == 0).then(|| format!("actions = {:?}", self.some(&ACTIONS))),
                by_name.then(|| "match = 'name'".to_owned()),
                is_extra.then(|| "cost = 'extra'".to_owned()),
            ];
            let at = format!("{at}.'{name}'");
            source.extend(
                keys.into_iter()
                    .flatten()
                    .map(|key| format!("{at}.{key}\n")),
            );
            let nested = match kind {
                "each" => self.declare(&format!("{at}.terms"), depth + 1, source),
                _ => Vec::new(),
            };
            let has_names = by_name || (kind, value) == ("none_of", "text");
            shapes.push(Shape {
                name,
                kind,
                value,
                has_names,
                optional,
                nested,
            });
        }
        shapes
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn pick<T: Copy>(&mut self, pool: &[T]) -> T {
        pool[self.rng.random_range(..pool.len())]
    }

    fn some<T: Copy>(&mut self, pool: &[T]) -> Vec<T> {
        let some: Vec<_> = pool.iter().copied().filter(|_| self.chance(0.7)).collect();
        if some.is_empty() {
            vec![self.pick(pool)]
        } else {
            some
        }
    }

    fn scalar(&mut self, value: &str) -> Value {
        let n = self.pick(&[1, 2, 3]);
        match value {
            "text" => json!(format!("v{n}")),
            "boolean" => json!(n > 1),
            "integer" => json!(n),
            "decimal" => json!(format!("0.{n}{}", self.pick(&["", "0"]))),
            "date" => json!(format!("2027-03-0{n}")),
            "instant" => json!(format!(
                "2027-01-09T1{n}:00:30{}",
                self.pick(&["Z", "+01:00"])
            )),
            _ => {
                json!({"currency": if self.chance(0.05) { "USD" } else { "EUR" }, "amount": n.to_string()})
            }
        }
    }

    /// On both sides of the date line, about 556 m apart.
    fn point(&mut self) -> Value {
        json!({"lat": self.pick(&[0.0, 0.005]), "lon": self.pick(&[179.995, 180.0, -180.0, -179.995])})
    }

    fn bound(&mut self, term: &Shape) -> Value {
        let value = term.value;
        match term.kind {
            "per_day_price" => self.scalar(value),
            _ if self.chance(0.2) => json!("any"),
            "one_of" | "none_of" => (0..self.pick(&[1, 2, 4]))
                .map(|_| self.scalar(value))
                .collect(),
            "within" => patched(
                self.point(),
                &json!({"max_meters": self.pick(&[1, 556, 557, 1112, 2000])}),
            ),
            "under" => json!(self.some(&PATHS[self.terms.len() % 2..])),
            "domain" => (0..self.pick(&[1, 2]))
                .map(|_| self.pick(&DOMAINS))
                .collect(),
            "between" => {
                let offset = self.pick(&["Z", "+01:00"]);
                let mut ends = [(); 2].map(|()| self.scalar(value).to_string());
                // Written alike, their texts are in the order of their values.
                for end in &mut ends {
                    *end = end
                        .replace("USD", "EUR")
                        .replace("+01:00", "Z")
                        .replace("Z\"", &format!("{offset}\""));
                }
                ends.sort();
                let [from, to] = ends.map(|end| end.parse::<Value>().unwrap());
                json!({"from": from, "to": to})
            }
            "each" => (0..self.pick(&[1, 1, 2]))
                .map(|_| {
                    term.nested.iter().fold(json!({}), |group, term| {
                        match term.optional && self.chance(0.3) {
                            true => group,
                            false => patched(group, &term.holding(self.bound(term))),
                        }
                    })
                })
                .collect(),
            _ => self.scalar(value),
        }
    }

    /// Each member is present with probability `share`, unless `whole` and an entry needs it.
    pub fn members(&mut self, share: f64, whole: bool) -> Value {
        let mut members = vec![
            (
                true,
                json!({"locations": self.some(&["https://a.example", "https://b.example"])}),
            ),
            (true, json!({"actions": self.some(&ACTIONS)})),
            (true, json!({"expires_at": self.scalar("instant")})),
            (true, json!({"limits": {"total": self.scalar("money")}})),
            (
                false,
                json!({"limits": {self.pick(&["calls", "attempts", "concurrent"]): self.scalar("integer")}}),
            ),
            (
                false,
                json!({"data": {self.pick(&["read", "use", "disclose"]): self.some(&["p", "q"])}}),
            ),
            (
                false,
                json!({"delegation": {"agents": self.some(&["x", "y"]), "max_depth": self.pick(&[0, 1, 2])}}),
            ),
            (false, json!({"confirm": self.some(&ACTIONS)})),
        ];
        for effect in self.effects.clone() {
            members.push((
                true,
                json!({"limits": {"count": {effect: self.scalar("integer")}}}),
            ));
        }
        for term in self.terms.clone() {
            members.push((!term.optional, term.holding(self.bound(&term))));
        }
        let present = members
            .iter()
            .filter(|(needed, _)| (*needed && whole) || self.chance(share));
        present.fold(json!({"type": "t"}), |all, (_, member)| {
            patched(all, member)
        })
    }

    pub fn request(&mut self) -> Value {
        patched(self.members(0.5, true), &json!({"task": "A job"}))
    }

    pub fn accept(&self, request: Value) -> Option<Entry> {
        validate_in(&self.catalog, json!([request])).ok()?.pop()
    }

    /// `entry` with a few members changed, in any direction.
    pub fn near(&mut self, entry: &Entry) -> Option<Entry> {
        let changed = patched(entry.to_value(), &self.members(0.15, false));
        self.accept(changed)
    }

    fn facts(&mut self, terms: &[Shape], price: &Value) -> Value {
        let charges = patched(price.clone(), &json!({"amount": "0"}));
        let mut facts = json!({"total": price, "required_charges": charges});
        for term in terms {
            let value = term.value;
            let fact = match term.kind {
                _ if self.chance(0.05) => continue,
                "per_day_price" => json!([price]),
                "within" => self.point(),
                "under" => json!(self.pick(&["/x", "/x/y/z", "/xy", "/z", "/x/../z"])),
                "domain" => {
                    let pool = [
                        "x@a.test",
                        "x@B.a.test",
                        "c.b.a.test",
                        "x@ba.test",
                        "<x@a.test>",
                    ];
                    json!(self.pick(&pool))
                }
                "each" => (0..self.pick(&[1, 1, 2]))
                    .map(|_| self.facts(&term.nested, price))
                    .collect(),
                _ if term.has_names && self.chance(0.3) => json!(self.pick(&[" V1", "V2 ", "v 3"])),
                _ if term.has_names && self.chance(0.3) => {
                    json!({"names": [self.scalar(value), self.scalar(value)]})
                }
                _ if self.chance(0.2) => json!([self.scalar(value), self.scalar(value)]),
                _ => self.scalar(value),
            };
            facts = patched(facts, &term.holding(fact));
        }
        facts
    }

    pub fn operation(&mut self) -> Operation {
        let price = self.scalar("money");
        let facts = self.facts(&self.terms.clone(), &price);
        let disclose = if self.chance(0.2) {
            self.some(&["p", "q"])
        } else {
            Vec::new()
        };
        let op = json!({"type": "t", "action": self.pick(&ACTIONS), "facts": facts, "data": {"disclose": disclose}});
        serde_json::from_value(op).unwrap()
    }
}

/// Runs `law` on an entry of each of many types. It returns how many cases it tried.
pub fn for_all(at_least: usize, law: impl Fn(&mut World, &Entry) -> usize) {
    let tried = (0..250).map(|seed| {
        println!("seed {seed}");
        let mut world = World::new(seed);
        let request = world.request();
        let entry = world.accept(request).unwrap();
        law(&mut world, &entry)
    });
    let tried: usize = tried.sum();
    assert!(tried >= at_least, "only {tried} cases met the premise");
}
