//! What each fuzz target does with an input. None may panic, and each also checks a law.

use std::sync::LazyLock;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use jiff::{SignedDuration, Timestamp};
use mandated::jose::{self, KeySet, assertion, dpop};
use mandated::present::{self, Control, Draft, Edited, Posted, Wording};
use mandated::terms::{
    self, Catalog, Ceiling, Currency, Entry, Money, Requested, Rules, Template, Type,
};
use mandated::web::Form;
use mandated::wire::Operation;
use serde_json::{Value, json};

pub type Target = fn(&[u8]);

pub const ALL: [(&str, Target); 5] = [
    ("entries", |input| entries(&text(input), &CATALOG)),
    ("type_files", |input| type_files(&text(input))),
    ("proofs", |input| proofs(&text(input))),
    ("forms", forms),
    ("amounts", |input| amounts(&text(input))),
];

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(Vec::new()).unwrap());

/// A constant, so that no input goes stale.
fn now() -> Timestamp {
    Timestamp::constant(1_798_891_200, 0)
}

fn text(input: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(input)
}

fn name(id: &str) -> String {
    id.to_owned()
}

fn requested(text: &str) -> Option<Requested<'_>> {
    Requested::parse(text, 16 << 10, 16).ok()
}

fn validated(text: &str, catalog: &Catalog) -> Option<Vec<Entry>> {
    let rules = Rules {
        catalog,
        accepts: &|_, _| true,
        is_agent: &|_| true,
        max_bytes: 16 << 10,
        max_entries: 16,
        max_hops: 8,
        max_life: SignedDuration::from_hours(90 * 24),
        now: now(),
    };
    terms::validate(&requested(text)?, &rules).ok()
}

/// Three lines: `authorization_details`, a narrowing (also read as a ceiling), and an operation.
/// A stored entry reads back the same, and whatever a child permits, its parent permits.
fn entries(input: &str, catalog: &Catalog) {
    let mut lines = input.lines();
    let [parents, child, operation] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let partial: Value = serde_json::from_str(child).unwrap_or_default();
    let ceiling = Ceiling::parse(&partial, catalog).ok();
    if let Ok(template) = Template::parse(&partial[0], catalog) {
        Draft::parse(&template.draft("https://a.example", now()), catalog).unwrap();
    }
    let Some(parents) = validated(parents, catalog) else {
        return;
    };
    for entry in &parents {
        let stored = Entry::restore(entry.json().get(), entry.ty().clone()).unwrap();
        assert_eq!(stored.json().get(), entry.json().get());
        assert!(stored.fits_inside(entry));
        Wording::of(entry, &name);
    }

    let mut children = Vec::new();
    if let Some(child) = requested(child) {
        children.extend(terms::narrow(&parents, &child, now()).unwrap_or_default());
        present::diff(&parents, &children, &name);
        let ceilings: Vec<_> = ceiling.iter().collect();
        let handed = terms::hand_off(&parents, &child, "booker", &ceilings, now());
        children.extend(handed.unwrap_or_default().0);
    }
    let operation = serde_json::from_str::<Operation>(operation).ok();
    let permits = |entry: &Entry| {
        let checked = operation.as_ref().map(|operation| entry.check(operation));
        checked.is_some_and(|checked| checked.reasons.is_empty())
    };
    for child in &children {
        let parent = parents.iter().find(|p| p.id() == child.id()).unwrap();
        assert!(child.fits_inside(parent));
        assert!(!permits(child) || permits(parent));
    }
    if let Some(operation) = &operation {
        parents.iter().for_each(|p| drop(p.widened_for(operation)));
    }
}

/// A type file, and after a line of `===` an input for [`entries`] that may use the type.
fn type_files(input: &str) {
    let (source, usage) = input.split_once("\n===\n").unwrap_or((input, ""));
    let Ok(ty) = Type::parse(source) else {
        return;
    };
    assert!(ty.schema().is_object());
    assert_eq!(Type::parse(ty.source()).unwrap().digest(), ty.digest());
    if !usage.is_empty()
        && let Ok(catalog) = Catalog::new(vec![ty])
    {
        entries(usage, &catalog);
    }
}

/// Two lines, a header and claims, which are signed so that the checks behind the signature are
/// reached. `KEY` stands for the signer's public key. Nothing verifies under another signature.
fn proofs(input: &str) {
    static SIGNER: LazyLock<(Ed25519KeyPair, String, KeySet)> = LazyLock::new(|| {
        let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
        let x = jose::encode(pair.public_key());
        let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": x}]});
        (pair, x, serde_json::from_value(keys).unwrap())
    });
    let (pair, x, keys) = &*SIGNER;
    let verifies = |jwt: &str| {
        let request = dpop::Request {
            method: "POST",
            url: "https://as.example/a%2Fb/token",
            access_token: input.contains("\"ath\"").then_some("token"),
        };
        jose::peek::<Value>(jwt);
        dpop::verify(jwt, &request, now()).is_ok()
            | assertion::verify(jwt, keys, "agent", "https://as.example", false, now()).is_ok()
    };
    verifies(input);
    let (header, claims) = input.split_once('\n').unwrap_or((input, "{}"));
    let signed = [header.replace("KEY", x).as_str(), claims].map(jose::encode);
    let signed = signed.join(".");
    let jwt = |over: &str| format!("{signed}.{}", jose::encode(pair.sign(over.as_bytes())));
    if verifies(&jwt(&signed)) {
        assert!(!verifies(&jwt("something else")));
    }
}

/// A form body. It reads as a browser's parser reads it, and posted over the consent form of the
/// seed entries, it never widens one.
fn forms(input: &[u8]) {
    static SHOWN: LazyLock<Vec<(Entry, Posted)>> = LazyLock::new(|| {
        let seeds = [
            include_str!("corpus/entries/hotel"),
            include_str!("corpus/entries/flight"),
            include_str!("corpus/entries/files"),
        ];
        let entry = |seed: &str| validated(seed.lines().next()?, &CATALOG)?.pop();
        let entries = seeds.map(|seed| entry(seed).unwrap());
        entries.map(|e| (e.clone(), untouched(&e))).into()
    });
    let Ok(form) = Form::parse(input) else {
        return;
    };
    let lenient: Vec<_> = form_urlencoded::parse(input).into_owned().collect();
    assert_eq!(form.pairs(), lenient);

    let ty = form.get("type").ok().flatten();
    let Some((entry, shown)) = SHOWN.iter().find(|(e, _)| Some(e.ty().name()) == ty) else {
        return;
    };
    let mut posted = shown.clone();
    posted.extend(lenient);
    posted.retain(|_, value| value != "off");
    if let Edited::Ready(edited) = edit(entry, Some(&posted)).result {
        assert!(edited.fits_inside(entry));
        Entry::restore(edited.json().get(), edited.ty().clone()).unwrap();
        Wording::of(&edited, &name);
    }
}

fn edit(entry: &Entry, posted: Option<&Posted>) -> present::Edit<Entry> {
    Draft::from(entry).edit(&present::Form {
        prefix: "e",
        posted,
        names: &name,
        now: now(),
    })
}

/// What a browser posts if the person changes nothing.
fn untouched(entry: &Entry) -> Posted {
    let mut posted = Posted::new();
    for field in edit(entry, None).fields {
        match field.control {
            Control::Typed { value, .. } => drop(posted.insert(field.name, value)),
            Control::Ticks(ticks) => {
                let ticked = ticks.into_iter().filter(|tick| tick.ticked);
                posted.extend(ticked.map(|tick| (tick.name, "on".to_owned())));
            }
        }
    }
    posted
}

/// What a person types, under currencies of none, two and three places. No digit is lost or made
/// up, and the amount reads back from the wire and from the page's box.
fn amounts(input: &str) {
    let digits = |text: &str| {
        let digits: String = text.chars().filter(char::is_ascii_digit).collect();
        digits.trim_matches('0').to_owned()
    };
    for usual in ["", "JPY", "EUR", "KWD"] {
        let Ok(money) = present::typed_money(input, Currency::parse(usual).ok()) else {
            continue;
        };
        let (currency, decimal) = (money.currency(), money.decimal());
        assert!(money.minor() >= 0);
        assert_eq!(digits(&decimal), digits(input));
        assert_eq!(Money::parse(currency, &decimal), Ok(money));
        assert_eq!(present::typed_money(&decimal, Some(currency)), Ok(money));
    }
}
