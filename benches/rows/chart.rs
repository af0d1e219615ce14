//! The ratios as a picture.

use std::fmt::Write;

/// Takes each row's name, its fastest peer and the ratio to that. The scale is logarithmic.
pub fn svg(mut rows: Vec<(&str, String, f64)>) -> String {
    rows.sort_by(|a, b| b.2.total_cmp(&a.2));
    let (level, height) = (250.0, 70 + 20 * rows.len());
    let x = |ratio: f64| level + 100.0 * ratio.log2();
    let mut text = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{height}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"10\" y=\"20\" font-size=\"14\">Speed of indicial as a multiple of the fastest peer's</text>\n"
    );
    for tick in [0.5, 1.0, 2.0, 4.0, 8.0] {
        let (at, bottom, colour) = (
            x(tick),
            height - 28,
            if tick == 1.0 { "#333" } else { "#ddd" },
        );
        let _ = writeln!(
            text,
            "<path d=\"M{at} 34V{bottom}\" stroke=\"{colour}\"/><text x=\"{at}\" y=\"{}\" text-anchor=\"middle\">{tick}×</text>",
            bottom + 16
        );
    }
    for (number, (name, peer, ratio)) in rows.iter().enumerate() {
        let (top, end, colour) = (
            40 + 20 * number,
            x(*ratio),
            if *ratio < 1.0 { "#c44e2a" } else { "#2a7ab0" },
        );
        let (line, left, width, label) = (
            top + 11,
            end.min(level),
            (end - level).abs(),
            end.max(level) + 6.0,
        );
        let _ = writeln!(
            text,
            "<text x=\"10\" y=\"{line}\">{name}</text><rect x=\"{left:.1}\" y=\"{top}\" width=\"{width:.1}\" height=\"14\" fill=\"{colour}\"/>\
             <text x=\"{label:.1}\" y=\"{line}\">{ratio:.2}× {peer}</text>"
        );
    }
    text + "</svg>\n"
}
