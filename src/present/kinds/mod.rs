//! How each kind of term is edited and shown. Its rules are in the file of the same name under
//! `terms/kinds`.

mod between;
mod domain;
mod each;
mod exactly;
mod limit;
mod none_of;
mod one_of;
mod per_day_price;
mod under;
mod within;

use serde_json::Value;

use super::{facts::FactWords, sheet::Sheet};
use crate::terms::{Bound, Facts, Kind, Match, Scalar, Term, Thing, listed};

pub(super) fn form_of(term: &Term) -> &'static dyn KindForm {
    match term.kind {
        Kind::Exactly => &exactly::Exactly,
        Kind::OneOf => &one_of::OneOf,
        Kind::AtMost | Kind::AtLeast => &limit::Limit,
        Kind::PerDayPrice => &per_day_price::PerDayPrice,
        Kind::Within => &within::Within,
        Kind::Under => &under::Under,
        Kind::NoneOf => &none_of::NoneOf,
        Kind::Between => &between::Between,
        Kind::Domain => &domain::MailDomain,
        Kind::Each => &each::Each,
    }
}

/// What a person sees of one kind. The defaults suit a bound that is one value.
pub(super) trait KindForm {
    /// Lays out the fields for a term whose value is `current`, and gives the value that they hold.
    /// `None` if they are blank.
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let value = sheet.scalar(
            "",
            &box_label(term),
            &term.domain,
            current.and_then(Bound::scalar),
        );
        sheet.optional(current.is_none());
        value.as_ref().map(Scalar::json)
    }

    /// The facts that a term of this kind reads, each with a label and in a person's words.
    fn fact_words(&self, term: &Term, facts: &mut Facts) -> Vec<FactWords> {
        let things = Thing::stated(term, Match::Name, facts).into_iter();
        let words = things.map(|all| listed(all.iter().map(|one| one.words(&term.domain)), "and"));
        words.map(|words| FactWords::of(term, words)).collect()
    }

    /// A latitude and longitude to show on a map.
    fn place(&self, _: &dyn Bound) -> Option<(f64, f64)> {
        None
    }
}

/// The label of a term's box in a form: `Nightly price, at most`.
fn box_label(term: &Term) -> String {
    format!("{}, {}", term.label, term.relation())
}
