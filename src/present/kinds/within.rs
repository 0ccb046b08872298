//! `within`: a distance and a place, with a map.

use serde_json::{Value, json};

use super::KindForm;
use crate::present::facts::FactWords;
use crate::present::sheet::{Input, Sheet};
use crate::terms::kinds::same;
use crate::terms::kinds::within::{Circle, MAX_METERS, Point, positions};
use crate::terms::{Bound, Domain, Facts, Scalar, Term, ValueType, Written};

pub struct Within;

impl KindForm for Within {
    fn fact_words(&self, term: &Term, facts: &mut Facts) -> Vec<FactWords> {
        let points = positions(term, facts).into_iter().flatten();
        let words = points.map(|point| FactWords {
            place: Some((point.lat, point.lon)),
            ..FactWords::of(term, point.words())
        });
        words.collect()
    }

    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let circle = current.and_then(same::<Circle>);
        let mut json = circle.map_or_else(|| json!({}), Circle::json);
        let domain = Domain {
            min: 1,
            max: MAX_METERS,
            ..Domain::of(ValueType::Integer)
        };
        let radius = circle.map(|circle| Scalar::Integer(circle.meters));
        let meters = sheet.scalar(
            "",
            &format!("{}, in metres", term.label),
            &domain,
            radius.as_ref(),
        );
        sheet.optional(circle.is_none());
        if circle.is_none() || sheet.free {
            let shown = circle
                .map(|circle| circle.centre.words())
                .unwrap_or_default();
            let label = format!("{}: from where", term.label);
            let typed = sheet.typed("centre", &label, &shown, Input::Text, None);
            sheet.hint("Latitude and longitude, as in 52.5003, 13.2706.");
            if let Some(typed) = typed.filter(|typed| !typed.is_empty() || meters.is_some()) {
                json = typed_point(&typed)
                    .or_else(|| sheet.refuse("Type two numbers, with a point for decimals."))?
                    .json();
            }
            if meters.is_some() != json.get("lat").is_some() && circle.is_none() {
                return sheet.refuse("Give both a distance and a place, or neither.");
            }
        }
        json["max_meters"] = meters?.json();
        Some(json)
    }

    fn place(&self, bound: &dyn Bound) -> Option<(f64, f64)> {
        same::<Circle>(bound).map(|circle| (circle.centre.lat, circle.centre.lon))
    }
}

fn typed_point(text: &str) -> Option<Point> {
    let mut parts = text.split([',', ' ']).filter(|part| !part.is_empty());
    let mut degrees = || parts.next()?.parse().ok().filter(|n: &f64| n.is_finite());
    let point = Point {
        lat: degrees()?,
        lon: degrees()?,
    };
    parts.next().is_none().then_some(point)
}
