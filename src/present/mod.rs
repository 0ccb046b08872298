//! Grants in a person's words, and the forms in which they change them.
//!
//! Everything here is pure, and is made from the same values that `terms` and `grant` enforce.
//! Pages and commands use this layer. Nothing that decides or stores does.

pub mod ceiling;
mod diff;
mod edit;
mod facts;
mod headline;
mod kinds;
mod rows;
mod sheet;
#[cfg(test)]
mod tests;
mod typed;
mod wording;

pub use self::{
    diff::{Change, Difference, Direction, diff},
    edit::{Draft, Edit, Edited, Form},
    facts::{FactWords, fact_words},
    headline::{Headline, Subject, amounts},
    rows::Names,
    sheet::{Control, Field, Input, Posted, Tick},
    typed::{TypedError, typed_money},
    wording::{Sentence, Wording},
};
