//! `within`: the fact is a position in this circle, measured along the great circle.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::{Json, Object},
    reader::Reader,
    scalar::ValueType,
    term::Term,
    text::{grouped, inert},
    written::Written,
};

/// The Earth's mean radius.
const EARTH_METERS: f64 = 6_371_008.8;
/// Half the way round.
pub const MAX_METERS: i64 = 20_015_115;
/// How far a circle with another centre must keep from its parent's rim. It dwarfs any rounding
/// error, which could otherwise let a child admit a position that its parent does not.
const MARGIN_METERS: f64 = 0.001;

#[derive(Debug)]
pub struct Within;

#[derive(Debug, Serialize)]
pub struct Circle {
    /// The agent's word. It bounds nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(flatten)]
    pub centre: Point,
    #[serde(rename = "max_meters")]
    pub meters: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Point {
    #[serde(serialize_with = "number")]
    pub lat: f64,
    #[serde(serialize_with = "number")]
    pub lon: f64,
}

impl Point {
    fn read(reader: &mut Reader, object: &Object) -> Option<Self> {
        let mut degrees = |key, most: f64| {
            reader.required(object, key, |reader, value| {
                (value.as_f64().filter(|degrees| degrees.abs() <= most))
                    .or_else(|| reader.invalid(format!("must be a number from -{most} to {most}")))
            })
        };
        let (lat, lon) = (degrees("lat", 90.0), degrees("lon", 180.0));
        Some(Self {
            lat: lat?,
            lon: lon?,
        })
    }

    /// By the arctangent formula, which is accurate at every distance.
    fn meters_to(self, other: Self) -> f64 {
        let (sin_a, cos_a) = self.lat.to_radians().sin_cos();
        let (sin_b, cos_b) = other.lat.to_radians().sin_cos();
        let (sin_gap, cos_gap) = (other.lon - self.lon).to_radians().sin_cos();
        let across = (cos_b * sin_gap).hypot(cos_a * sin_b - sin_a * cos_b * cos_gap);
        EARTH_METERS * across.atan2(sin_a * sin_b + cos_a * cos_b * cos_gap)
    }

    pub fn words(self) -> String {
        format!("{}, {}", self.lat, self.lon)
    }
}

/// Whole degrees are written without a fraction, as RFC 8785 writes them.
fn number<S: Serializer>(degrees: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if degrees.fract() == 0.0 {
        serializer.serialize_i64(*degrees as i64)
    } else {
        serializer.serialize_f64(*degrees)
    }
}

pub fn positions(term: &Term, facts: &mut Facts) -> Option<Vec<Point>> {
    facts.each(&term.fact, |reader, value| {
        let object = value.as_object();
        let object = object.or_else(|| reader.invalid("must be an object with `lat` and `lon`"))?;
        Point::read(reader, object)
    })
}

fn distance_words(meters: i64) -> String {
    match meters.unsigned_abs() {
        meters if meters % 1000 == 0 => format!("{} km", grouped(meters / 1000)),
        meters => format!("{} m", grouped(meters)),
    }
}

impl KindRules for Within {
    fn value_types(&self) -> &'static [ValueType] {
        &[ValueType::Integer]
    }

    fn read(&self, _: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let object = reader.object(value, &["name", "lat", "lon", "max_meters"])?;
        let name = reader.optional(object, "name", Reader::text);
        let centre = Point::read(reader, object);
        let meters = reader.required(object, "max_meters", |r, v| r.integer(v, 1, MAX_METERS));
        Some(Arc::new(Circle {
            name,
            centre: centre?,
            meters: meters?,
        }))
    }

    fn schema(&self, _: &Term) -> Value {
        json!({
            "type": "object",
            "properties": {
                "name": ValueType::Text.schema(),
                "lat": {"type": "number", "minimum": -90, "maximum": 90},
                "lon": {"type": "number", "minimum": -180, "maximum": 180},
                "max_meters": {"type": "integer", "minimum": 1, "maximum": MAX_METERS},
            },
            "required": ["lat", "lon", "max_meters"],
            "additionalProperties": false,
        })
    }

    fn relation(&self, _: &Term) -> &'static str {
        "within"
    }
}

impl Bound for Circle {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| {
            let room = (parent.meters - self.meters) as f64;
            if self.centre == parent.centre {
                room >= 0.0
            } else {
                room >= parent.centre.meters_to(self.centre) + MARGIN_METERS
            }
        })
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let distances = positions(term, facts)?
            .into_iter()
            .map(|p| self.centre.meters_to(p));
        let meters = distances.fold(0.0, f64::max).ceil() as i64;
        (meters > self.meters).then(|| {
            let mut wider = self.json();
            wider["max_meters"] = meters.into();
            let words = format!("{} away", distance_words(meters));
            Breach::new(term, self, &words, Some(wider))
        })
    }

    fn words(&self, _: &Term) -> String {
        let circle = format!("{} of {}", distance_words(self.meters), self.centre.words());
        match &self.name {
            Some(name) => format!("{circle} (the agent calls it “{}”)", inert(name)),
            None => circle,
        }
    }
}
