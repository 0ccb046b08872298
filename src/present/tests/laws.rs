//! Laws of diffs and forms, tried on generated types.

use std::slice::from_ref;

use super::*;
use crate::terms::tests::generate::{World, for_all};

#[test]
fn a_diff_is_empty_only_for_equal_entries_and_marks_every_widening() {
    for_all(1000, |world, old| {
        assert_eq!(diff(from_ref(old), from_ref(old), &names), []);
        let pairs = (0..6).filter_map(|_| world.near(old)).inspect(|new| {
            match &diff(from_ref(old), from_ref(new), &names)[..] {
                [Difference::Changed { changes, .. }] => {
                    let marked = changes
                        .iter()
                        .any(|change| change.direction == Direction::Wider);
                    assert!(marked || new.fits_inside(old), "{changes:?}");
                }
                _ => assert!(new.fits_inside(old) && old.fits_inside(new)),
            }
        });
        pairs.count()
    });
}

#[test]
fn an_untouched_form_changes_nothing_and_no_form_widens() {
    const TYPED: [&str; 14] = [
        "",
        "1",
        "2",
        "9",
        "any",
        "v1",
        "/x/y",
        "/",
        "USD 1",
        "2027-03-02",
        "2027-01-09T11:30",
        "0, 180",
        "0.2",
        "b.a.test",
    ];
    for_all(500, |world, entry| {
        let draft = Draft::from(entry);
        let untouched = submitted(&draft.edit(&form(None)).fields, &[]);
        assert_eq!(
            draft.edit(&form(Some(&untouched))).result,
            Edited::Ready(entry.clone())
        );
        let mut controls: Vec<_> = untouched.keys().collect();
        controls.sort();
        let results = (0..10).filter(|_| {
            let mut posted = untouched.clone();
            posted.insert(world.pick(&controls).clone(), world.pick(&TYPED).to_owned());
            posted.remove(world.pick(&controls));
            let edit = draft.edit(&form(Some(&posted)));
            match &edit.result {
                Edited::Ready(edited) => assert!(edited.fits_inside(entry), "{posted:?}"),
                Edited::Unfinished => {
                    assert!(edit.fields.iter().any(|f| f.error.is_some()), "{posted:?}")
                }
                Edited::Declined => {}
            }
            matches!(edit.result, Edited::Ready(_))
        });
        results.count()
    });
}

#[test]
fn no_typed_amount_panics_or_reads_as_other_digits() {
    let mut world = World::new(0);
    for _ in 0..20_000 {
        let pieces = [
            "0", "1", "05", "999", "000", ".", ",", " ", "'", "-", "€", "EUR", "\u{a0}", "é",
        ];
        let text: String = (0..world.pick(&[1, 2, 3, 5, 8]))
            .map(|_| world.pick(&pieces))
            .collect();
        if let Ok(money) = typed_money(&text, Currency::parse("EUR").ok()) {
            let digits = |text: &str| {
                text.replace(|c: char| !c.is_ascii_digit(), "")
                    .trim_matches('0')
                    .to_owned()
            };
            assert_eq!(digits(&money.decimal()), digits(&text), "{text}");
        }
    }
}
