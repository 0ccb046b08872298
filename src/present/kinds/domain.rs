//! `domain`: one box that lists them.

use serde_json::{Value, json};

use super::{KindForm, box_label};
use crate::present::sheet::Sheet;
use crate::terms::kinds::{domain::Patterns, same};
use crate::terms::{Bound, Scalar, Term};

pub struct MailDomain;

impl KindForm for MailDomain {
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let patterns = current.and_then(same::<Patterns>).into_iter();
        let patterns = patterns.flat_map(|patterns| patterns.0.iter().cloned());
        let patterns: Vec<_> = patterns.map(Scalar::Text).collect();
        let hint =
            "Such as example.com, or *.example.com for those below it. Put commas between several.";
        let typed = sheet.scalars(&box_label(term), hint, &term.domain, &patterns);
        (!typed.is_empty()).then(|| json!(typed))
    }
}
