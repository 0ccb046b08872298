//! `one_of`: the values to untick, or a box to list them in.

use serde_json::{Value, json};

use super::KindForm;
use crate::present::sheet::{COMMAS, Sheet};
use crate::terms::kinds::{one_of::Among, same};
use crate::terms::{Bound, Term};

pub struct OneOf;

impl KindForm for OneOf {
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let current = current
            .and_then(same::<Among>)
            .map(|among| among.0.as_slice());
        let known: Vec<_> = term
            .domain
            .values
            .iter()
            .map(|(value, _)| value.clone())
            .collect();
        let fixed = current.filter(|_| !sheet.free);
        let options = fixed.unwrap_or(&known);
        let chosen = if fixed.is_some_and(|values| values.len() == 1) {
            options.to_vec()
        } else if options.is_empty() {
            sheet.scalars(
                &term.label,
                COMMAS,
                &term.domain,
                current.unwrap_or_default(),
            )
        } else {
            let gap = sheet.gap;
            let chosen = sheet.ticks_of(&term.label, options, |value| {
                (
                    term.domain.words(value),
                    current.map_or(!gap, |held| held.contains(value)),
                )
            });
            if chosen.is_empty() && !gap {
                return sheet.refuse("Tick at least one.");
            }
            if chosen.len() == options.len() && fixed.is_none() && !gap {
                return None;
            }
            chosen
        };
        (!chosen.is_empty()).then(|| json!(chosen))
    }
}
