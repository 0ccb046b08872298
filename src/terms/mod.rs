//! Types, entries and their terms: what a grant allows, and what that means.
//!
//! Everything here is pure. A type is a TOML file, whose terms are each of one kind. An [`Entry`]
//! comes only from `validate`, from narrowing another, or from the store, so holding one proves
//! that it is complete.

mod catalog;
mod ceiling;
mod check;
mod diff;
mod digest;
mod edit;
mod entry;
mod facts;
mod fit;
mod json;
mod kinds;
mod members;
mod moment;
mod money;
mod narrow;
mod reader;
mod requested;
mod rows;
mod scalar;
mod schema;
mod sheet;
mod template;
mod term;
#[cfg(test)]
mod tests;
mod text;
mod type_file;
mod typed;
mod validate;
mod wording;
mod written;

pub use self::{
    catalog::{Action, Catalog, Class, Type},
    ceiling::Ceiling,
    check::Checked,
    diff::{Change, Difference, Direction, diff},
    digest::{canonical_digest, hash},
    edit::{Draft, Edit, Edited, Form},
    entry::{Delegable, Entry},
    json::unambiguous,
    kinds::FactWords,
    members::{DataUse, Limits},
    moment::Moment,
    money::{Currency, Money, MoneyError},
    narrow::{hand_off, narrow},
    requested::Requested,
    rows::Names,
    sheet::{Control, Field, Input, Posted, Tick},
    template::Template,
    text::{MAX_TEXT, capitalised, inert, listed},
    type_file::TypeError,
    typed::{TypedError, typed_money},
    validate::{Rules, validate},
    wording::{Cost, Sentence, Wording},
};
