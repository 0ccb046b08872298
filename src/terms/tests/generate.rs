//! Random types, entries and operations. Values come from small pools, so that they often meet.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

const ORDERED: &[&str] = &["integer", "date", "instant", "money"];
const EVERY: &[&str] = &["text", "boolean", "integer", "date", "instant", "money"];
const KINDS: [(&str, &[&str]); 7] = [
    ("exactly", EVERY),
    ("one_of", EVERY),
    ("at_most", ORDERED),
    ("at_least", ORDERED),
    ("per_day_price", &["money"]),
    ("within", &["integer"]),
    ("under", &["text"]),
];
const ACTIONS: [&str; 3] = ["a", "b", "c"];
const PATHS: [&str; 5] = ["/", "/x", "/x/", "/x/y", "/xy"];

/// One random type, and a source of values for it.
pub struct World {
    rng: StdRng,
    pub catalog: Catalog,
    effects: Vec<&'static str>,
    /// The kind and the value type of each term.
    terms: Vec<(&'static str, &'static str)>,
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
        for index in 0..world.pick(&[1, 2, 3]) {
            let (kind, values) = world.pick(&KINDS);
            let (value, actions) = (world.pick(values), world.some(&ACTIONS));
            source += &format!(
                "terms.t{index} = {{ kind = '{kind}', value = '{value}', label = 'T{index}', actions = {actions:?} }}\n"
            );
            world.terms.push((kind, value));
        }
        world.catalog = Catalog::new(vec![Type::parse(&source).unwrap()]).unwrap();
        world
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

    fn bound(&mut self, (kind, value): (&str, &str)) -> Value {
        match kind {
            "per_day_price" => self.scalar(value),
            _ if self.chance(0.2) => json!("any"),
            "one_of" => (0..self.pick(&[1, 2, 4]))
                .map(|_| self.scalar(value))
                .collect(),
            "within" => patched(
                self.point(),
                &json!({"max_meters": self.pick(&[1, 556, 557, 1112, 2000])}),
            ),
            "under" => json!(self.some(&PATHS[self.terms.len() % 2..])),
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
        for (index, term) in self.terms.clone().into_iter().enumerate() {
            members.push((true, json!({format!("t{index}"): self.bound(term)})));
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

    pub fn operation(&mut self) -> Operation {
        let price = self.scalar("money");
        let mut facts = json!({"total": price, "required_charges": patched(price.clone(), &json!({"amount": "0"}))});
        for (index, (kind, value)) in self.terms.clone().into_iter().enumerate() {
            facts[format!("t{index}")] = match kind {
                _ if self.chance(0.05) => Value::Null,
                "per_day_price" => json!([price]),
                "within" => self.point(),
                "under" => json!(self.pick(&["/x", "/x/y/z", "/xy", "/z", "/x/../z"])),
                _ if self.chance(0.2) => json!([self.scalar(value), self.scalar(value)]),
                _ => self.scalar(value),
            };
        }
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
