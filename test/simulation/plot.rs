//! The trade-off between rewrites and files as SVG, one panel for each trace.
//!
//! Written out by hand because `plotters` changes the features of `num-traits`, which builds Parquet a second time.

use crate::lake::Outcome;

pub struct Panel {
    pub trace: &'static str,
    /// Every policy at its defaults, with the adaptive one first and Lucene's last.
    pub defaults: Vec<(&'static str, Outcome)>,
    pub adaptive: Vec<Outcome>,
    pub lucene: Vec<Outcome>,
}

/// In the order of `defaults`, from the Okabe-Ito palette, which colour-blind readers can tell apart.
const COLOURS: [&str; 6] = ["#0072b2", "#56b4e9", "#000000", "#009e73", "#cc79a7", "#d55e00"];
const WIDTH: f64 = 250.0;
const HEIGHT: f64 = 220.0;

pub fn svg(panels: &[Panel]) -> String {
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 960 640" font-family="sans-serif" font-size="13">"#
            .into(),
        r#"<rect width="960" height="640" fill="white"/>"#.into(),
    ];
    for ((number, (name, _)), colour) in (0..).zip(&panels[0].defaults).zip(COLOURS) {
        let x = 70.0 + 145.0 * f64::from(number);
        parts.extend([dot((x, 20.0), colour), text((x + 10.0, 24.0), "start", name)]);
    }
    for (number, panel) in panels.iter().enumerate() {
        parts.push(format!(r#"<g transform="translate({} {})">"#, 60 + number % 3 * 315, 70 + number / 3 * 295));
        parts.extend(axes(panel.trace));
        let point = |outcome: &Outcome| (x(outcome.mean_files), y(outcome.rewrites));
        parts.push(line(panel.lucene.iter().map(point), COLOURS[5]));
        parts.push(line(panel.adaptive.iter().map(point), COLOURS[0]));
        parts
            .extend(panel.defaults.iter().zip(COLOURS).rev().map(|((_, outcome), colour)| dot(point(outcome), colour)));
        parts.push("</g>".into());
    }
    parts.join("\n") + "\n</svg>\n"
}

fn axes(title: &str) -> Vec<String> {
    let mut parts = vec![
        text((WIDTH / 2.0, -10.0), "middle", &format!(r#"<tspan font-weight="bold">{title}</tspan>"#)),
        text((WIDTH / 2.0, HEIGHT + 34.0), "middle", "mean files"),
        format!(r#"<g transform="rotate(-90)">{}</g>"#, text((-HEIGHT / 2.0, -36.0), "middle", "rewrites per byte")),
        format!(r#"<rect width="{WIDTH}" height="{HEIGHT}" fill="none" stroke="gray"/>"#),
    ];
    for files in [10.0, 30.0, 100.0, 300.0] {
        parts.push(line([(x(files), 0.0), (x(files), HEIGHT)], "gainsboro"));
        parts.push(text((x(files), HEIGHT + 16.0), "middle", &files.to_string()));
    }
    for rewrites in [1.0, 3.0, 10.0, 30.0, 100.0] {
        parts.push(line([(0.0, y(rewrites)), (WIDTH, y(rewrites))], "gainsboro"));
        parts.push(text((-5.0, y(rewrites) + 4.0), "end", &rewrites.to_string()));
    }
    parts
}

/// A logarithmic scale from 4 to 400.
fn x(files: f64) -> f64 {
    WIDTH * (files / 4.0).log(400.0 / 4.0)
}

/// A logarithmic scale from 300 down to 0.8.
fn y(rewrites: f64) -> f64 {
    HEIGHT * (300.0 / rewrites).log(300.0 / 0.8)
}

fn dot((x, y): (f64, f64), colour: &str) -> String {
    format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="4" fill="{colour}"/>"#)
}

fn text((x, y): (f64, f64), anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{content}</text>"#)
}

fn line(points: impl IntoIterator<Item = (f64, f64)>, colour: &str) -> String {
    let points: Vec<_> = points.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    format!(r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="1.5"/>"#, points.join(" "))
}
