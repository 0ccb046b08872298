//! `exactly`: a box, where there is no value yet.

use serde_json::Value;

use super::KindForm;
use crate::present::sheet::Sheet;
use crate::terms::{Bound, Scalar, Term, listed};

pub struct Exactly;

impl KindForm for Exactly {
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        if let Some(current) = current.filter(|_| !sheet.free) {
            // Nothing is tighter than one value.
            return Some(current.json());
        }
        let value = sheet.scalar(
            "",
            &term.label,
            &term.domain,
            current.and_then(Bound::scalar),
        );
        match listed(term.domain.values.iter().map(|(_, label)| label), "or").as_str() {
            "" => sheet.optional(true),
            known => sheet.hint(format!("Type {known} to insist on it.")),
        }
        value.as_ref().map(Scalar::json)
    }
}
