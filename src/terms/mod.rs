//! Types, entries and their terms: the rules for what a grant allows.
//!
//! Everything here is pure. A type is a TOML file, whose terms are each of one kind. An [`Entry`]
//! comes only from `validate`, from narrowing another, or from the store, so holding one proves
//! that it is complete. Words and forms for people are in `present`.

mod catalog;
mod ceiling;
mod check;
mod cost;
mod decimal;
mod defaults;
mod dialect;
mod digest;
mod entry;
mod facts;
mod fit;
mod group;
mod json;
pub(crate) mod kinds;
mod limits;
mod members;
mod moment;
mod money;
mod names;
mod narrow;
mod reader;
mod requested;
mod scalar;
mod schema;
mod template;
mod term;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod type_file;
mod validate;
mod written;

pub use self::{
    catalog::{Action, Catalog, Class, Type},
    ceiling::Ceiling,
    check::{Checked, UniqueFact},
    cost::{Cost, Fee},
    dialect::Dialect,
    digest::{canonical_digest, hash},
    entry::{Delegable, Entry},
    json::unambiguous,
    limits::Limits,
    members::DataUse,
    moment::Moment,
    money::{Currency, Money, MoneyError},
    narrow::{hand_off, narrow},
    requested::Requested,
    template::Template,
    text::{MAX_TEXT, capitalised, inert, listed},
    type_file::TypeError,
    validate::{Rules, validate},
};

// What `present` needs to take an entry apart, and to put an edited one together.
pub(crate) use self::{
    catalog::Requirement,
    ceiling::read_partial,
    decimal::Decimal,
    facts::Facts,
    fit::{Outer, excesses},
    group::Group,
    kinds::{Bound, Kind},
    members::Members,
    moment::parse_date,
    names::{Match, Thing},
    reader::Reader,
    scalar::{Domain, Scalar, ValueType},
    term::{Charge, Setting, Term},
    text::grouped,
    written::Written,
};
