//! `each`: the fields and facts of one group after another, each under the group's name.

use serde_json::{Value, json};

use super::KindForm;
use crate::present::edit::edit_term;
use crate::present::facts::{FactWords, add_term_facts};
use crate::present::sheet::Sheet;
use crate::terms::kinds::{each::Groups, same};
use crate::terms::{Bound, Facts, Term};

pub struct Each;

impl KindForm for Each {
    /// A form changes what is in the groups, and never their number. A gap is filled with one.
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let blank = [vec![None; term.nested.len()]];
        let groups = match current.and_then(same::<Groups>) {
            Some(groups) => &groups.settings[..],
            None if sheet.gap => &blank,
            None => return None,
        };
        let edited = groups.iter().enumerate().map(|(index, group)| {
            sheet.in_group(index, &term.group_label(index), |sheet, at| {
                let terms = term.nested.iter().zip(group);
                terms
                    .map(|(term, was)| edit_term(sheet, at, term, was.as_ref()))
                    .collect()
            })
        });
        let settings: Vec<Vec<_>> = edited.collect();
        let is_blank = current.is_none() && settings.iter().flatten().all(Option::is_none);
        let terms = term.nested.clone();
        (!is_blank).then(|| json!(Groups { terms, settings }))
    }

    fn fact_words(&self, term: &Term, facts: &mut Facts) -> Vec<FactWords> {
        let groups = facts.groups(&term.fact, |index, facts| {
            let mut all = Vec::new();
            add_term_facts(&term.nested, facts, &mut all);
            for fact in &mut all {
                fact.name = format!("{}.{index}.{}", term.fact, fact.name);
                fact.label = format!("{}: {}", term.group_label(index), fact.label);
            }
            all
        });
        groups.into_iter().flatten().flatten().collect()
    }
}
