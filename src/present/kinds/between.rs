//! `between`: a box for each end.

use serde_json::{Value, json};

use super::KindForm;
use crate::present::sheet::Sheet;
use crate::terms::kinds::{between::Range, same};
use crate::terms::{Bound, Term};

pub struct Between;

impl KindForm for Between {
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let range = current.and_then(same::<Range>);
        let mut end =
            |part, was| sheet.scalar(part, &format!("{}, {part}", term.label), &term.domain, was);
        let from = end("from", range.map(|range| &range.from));
        let to = end("to", range.map(|range| &range.to));
        sheet.optional(range.is_none());
        match (from, to) {
            (Some(from), Some(to)) => Some(json!(Range { from, to })),
            (None, None) => None,
            _ => {
                sheet.refuse_this_member("Give both ends.");
                None
            }
        }
    }
}
