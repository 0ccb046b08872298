//! The comparison as a bar chart, readable on a light or a dark page.

use crate::calls::INTROSPECTION;
use crate::compare::Line;

const LABELS: f64 = 250.0;
const BARS: f64 = 380.0;
const ROW: f64 = 24.0;

pub fn draw(lines: &[Line]) -> String {
    let (mut parts, mut y) = (Vec::new(), 0.0);
    for (title, reads) in [
        ("Introspections a second", true),
        ("Tokens and attempts a second", false),
    ] {
        let group: Vec<_> = lines
            .iter()
            .filter(|line| (line.call == INTROSPECTION) == reads)
            .collect();
        let most = group
            .iter()
            .map(|line| line.busy.per_second)
            .fold(1.0, f64::max);
        y += ROW * 1.5;
        parts.push(format!(
            r#"<text x="16" y="{y}" font-weight="600">{title}, on one core</text>"#
        ));
        for Line {
            server, call, busy, ..
        } in group
        {
            let (owner, colour) = match *server {
                "SQLite" => ("mandated, ", "#1f6f5c"),
                "PostgreSQL" => ("mandated, ", "#6db3a0"),
                _ => ("", "#a8adb4"),
            };
            let call = if reads {
                String::new()
            } else {
                format!(": {call}")
            };
            let (width, rate) = (BARS * busy.per_second / most, busy.per_second);
            y += ROW;
            parts.push(format!(r#"<text x="{LABELS}" y="{y}" dx="-8" text-anchor="end">{owner}{server}{call}</text>"#));
            parts.push(format!(
                r#"<rect x="{LABELS}" y="{}" width="{width:.0}" height="16" fill="{colour}"/>"#,
                y - 13.0
            ));
            parts.push(format!(
                r#"<text x="{:.0}" y="{y}" dx="6">{rate:.0}</text>"#,
                LABELS + width
            ));
        }
    }
    let size = format!("0 0 {} {}", LABELS + BARS + 70.0, y + ROW);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"{size}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}\n</svg>\n",
        parts.join("\n"),
    )
}
