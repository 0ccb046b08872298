//! `under`: a box for each path.

use serde_json::Value;

use super::{KindForm, box_label};
use crate::present::sheet::Sheet;
use crate::terms::kinds::{same, under::Roots};
use crate::terms::{Bound, Scalar, Term};

pub struct Under;

impl KindForm for Under {
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let roots = current
            .and_then(same::<Roots>)
            .map_or(&[][..], |roots| &roots.0);
        let spare = (roots.is_empty() || sheet.free).then_some(None);
        let boxes = roots
            .iter()
            .map(|root| Some(Scalar::Text(root.clone())))
            .chain(spare);
        let paths = boxes.enumerate().filter_map(|(index, root)| {
            let label = match index {
                0 => box_label(term),
                _ => format!("{} ({})", term.label, index + 1),
            };
            let path = sheet.scalar(&index.to_string(), &label, &term.domain, root.as_ref());
            match root {
                Some(_) => sheet.hint("Add to the path to allow less, or clear it."),
                None => sheet.optional(roots.is_empty()),
            }
            path.as_ref().map(Scalar::json)
        });
        Some(paths.collect::<Vec<_>>())
            .filter(|paths| !paths.is_empty())
            .map(Value::Array)
    }
}
