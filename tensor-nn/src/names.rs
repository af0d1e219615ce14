//! Parts of a dotted name such as `blocks.0.bias`.

use crate::field_name;

/// What stands before and after the first `part` that lies between dots or ends, without those dots.
fn around<'a>(name: &'a str, part: &str) -> Option<(&'a str, &'a str)> {
    let later = name.match_indices('.').map(|(dot, _)| (dot, dot + 1));
    [(0, 0)].into_iter().chain(later).find_map(|(end, start)| {
        let rest = name[start..].strip_prefix(part)?;
        let after = rest.strip_prefix('.').or(rest.is_empty().then_some(""))?;
        Some((&name[..end], after))
    })
}

pub fn has_part(name: &str, part: &str) -> bool {
    around(name, part).is_some()
}

/// The name with its first such part replaced. An empty `old` stands before every name.
pub fn replace_part(name: &str, old: &str, new: &str) -> String {
    match around(name, old) {
        _ if old.is_empty() => field_name(new, name),
        Some((before, after)) => field_name(&field_name(before, new), after),
        None => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::replace_part;

    #[test]
    fn only_whole_parts_are_replaced() {
        let cases = [
            ("a.b.c", "b", "x.y", "a.x.y.c"),
            ("a.b.c", "a.b", "", "c"),
            ("a.b.c", "c", "", "a.b"),
            ("a.b.a", "a", "x", "x.b.a"),
            ("h.10.h.1", "h.1", "x", "h.10.x"),
            ("ab.ba", "a", "x", "ab.ba"),
            ("a.b", "", "x", "x.a.b"),
            ("é.ß", "ß", "ss", "é.ss"),
        ];
        for (name, old, new, expected) in cases {
            assert_eq!(replace_part(name, old, new), expected);
        }
    }
}
