//! Types, entries and their terms: what a grant allows, and what that means.
//!
//! Everything here is pure. A type is a TOML file, whose terms are each of one kind. An [`Entry`]
//! comes only from [`validate`], from narrowing another, or from the store, so holding one proves
//! that it is complete.

mod catalog;
mod ceiling;
mod check;
mod digest;
mod entry;
mod facts;
mod fit;
mod kinds;
mod members;
mod moment;
mod money;
mod narrow;
mod reader;
mod requested;
mod scalar;
mod schema;
mod template;
mod term;
mod text;
mod type_file;
mod validate;
mod wording;

pub use self::{
    catalog::{Action, Catalog, Class, Type},
    ceiling::Ceiling,
    check::Checked,
    digest::{canonical_digest, hash},
    entry::{Delegable, Entry},
    kinds::FactWords,
    members::{DataUse, Limits},
    moment::Moment,
    money::{Currency, Money, MoneyError},
    narrow::{hand_off, narrow},
    requested::Requested,
    template::Template,
    text::{MAX_TEXT, inert, listed},
    type_file::TypeError,
    validate::{Rules, validate},
    wording::Sentence,
};
