//! Small pieces of error messages.

use std::fmt::Display;

/// `; did you mean "…"?` for the candidate nearest to `wrong`, or nothing if none is near.
pub fn suggestion<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let wanted = wrong.to_lowercase();
    let length = wanted.chars().count();
    let allowed = (length / 3).clamp(1, 4);
    let distance = |candidate: &str| {
        // A name that only lacks its scopes is as good as a one-letter slip.
        if candidate.strip_suffix(wrong).is_some_and(|scopes| scopes.ends_with('/')) {
            return 1;
        }
        if candidate.chars().count().abs_diff(length) > allowed {
            return usize::MAX;
        }
        strsim::osa_distance(&wanted, &candidate.to_lowercase())
    };
    match candidates.into_iter().map(|name| (distance(name), name)).min() {
        Some((distance, name)) if distance <= allowed => format!("; did you mean {name:?}?"),
        _ => String::new(),
    }
}

/// The items joined by commas, with those after the first `most` counted instead of shown.
pub fn listing<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_names() {
        let names = ["images", "model/logits", "labels"];
        assert_eq!(suggestion("imgaes", names), "; did you mean \"images\"?");
        assert_eq!(suggestion("Labels", names), "; did you mean \"labels\"?");
        assert_eq!(suggestion("logits", names), "; did you mean \"model/logits\"?");
        assert_eq!(suggestion("accuracy", names), "");
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(listing(1..=3, 3), "1, 2, 3");
        assert_eq!(listing(1..=9, 2), "1, 2 and 7 more");
    }
}
