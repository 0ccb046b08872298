//! `none_of`: a box for more things to forbid.

use serde_json::{Value, json};

use super::KindForm;
use crate::present::sheet::{COMMAS, Sheet};
use crate::terms::kinds::{none_of::Excluded, same};
use crate::terms::{Bound, Term};

pub struct NoneOf;

impl KindForm for NoneOf {
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let excluded = current
            .and_then(same::<Excluded>)
            .map(|all| all.0.as_slice());
        let values = match excluded {
            // What a request forbids stays forbidden, so the box holds only what the person adds.
            Some(excluded) if !sheet.free => {
                let more = sheet.scalars(
                    &format!("{}: add more", term.label),
                    COMMAS,
                    &term.domain,
                    &[],
                );
                [excluded, &more].concat()
            }
            _ => sheet.scalars(
                &term.label,
                COMMAS,
                &term.domain,
                excluded.unwrap_or_default(),
            ),
        };
        (!values.is_empty()).then(|| json!(values))
    }
}
