//! Labels: selecting Namespaces by them, and naming them for Prometheus and its kin.

use std::collections::BTreeMap;

use crate::index::Text;

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) fn value_of<'a>(labels: &'a [(Text, Text)], key: &str) -> Option<&'a str> {
    labels.iter().find(|(name, _)| **name == *key).map(|(_, value)| &**value)
}

/// Policy Reporter's selector, whose values are `*` for any, `!*` for none, or a list with commas.
pub(crate) fn selects(selector: &Labels, labels: &[(Text, Text)]) -> bool {
    selector.iter().all(|(key, wanted)| match (wanted.as_str(), value_of(labels, key)) {
        ("*", found) => found.is_some(),
        ("!*", found) => found.is_none(),
        (list, found) => found.is_some_and(|found| list.split(',').any(|value| value.trim() == found)),
    })
}

/// A name that Prometheus, Loki and Alertmanager accept.
pub(crate) fn label_name(key: &str) -> String {
    let start = if key.starts_with(|first: char| !first.is_ascii_digit()) { "" } else { "_" };
    start.to_owned() + &key.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}
