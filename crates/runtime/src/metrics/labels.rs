//! The values of a series' labels, hashed once for all metrics that have them.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::quality::RandomState;

pub(super) const MOST_LABELS: usize = 16;
pub(super) const OVERFLOW: &str = "(other)";
/// No name in Kubernetes is longer.
const LONGEST_VALUE: usize = 253;

#[derive(Default)]
pub(super) struct Labels<'a> {
    count: usize,
    values: [&'a str; MOST_LABELS],
    hashes: [u64; MOST_LABELS],
    sum: u64,
}

impl<'a> Labels<'a> {
    pub(super) fn new(values: &[&'a str]) -> Self {
        let mut labels = Labels::default();
        labels.change_to(values);
        labels
    }

    /// Hashes only the values that are not the very ones from before. Those of one request mostly are.
    pub(super) fn change_to(&mut self, values: &[&'a str]) {
        // A seed for each place, so that a value counts differently in each and no requester can aim at a series.
        static SEEDS: LazyLock<[RandomState; MOST_LABELS]> = LazyLock::new(Default::default);
        let is_fresh = std::mem::replace(&mut self.count, values.len()) != values.len();
        self.sum = 0;
        for (((&new, old), hash), seed) in values.iter().zip(&mut self.values).zip(&mut self.hashes).zip(&*SEEDS) {
            if is_fresh || !std::ptr::eq(new, *old) {
                (*old, *hash) = (new, seed.hash_one(shortened(new)));
            }
            self.sum = self.sum.wrapping_add(*hash);
        }
    }

    pub(super) fn values(&self) -> &[&'a str] {
        self.values.get(..self.count).unwrap_or_default()
    }

    /// What tells a series from the others, if the labels at these positions do not count.
    #[inline]
    pub(super) fn key(&self, hidden: &[usize]) -> u64 {
        let hidden = hidden.iter().filter_map(|position| self.hashes.get(*position));
        hidden.fold(self.sum, |sum, hash| sum.wrapping_sub(*hash))
    }
}

pub(super) fn shortened(value: &str) -> &str {
    if value.len() > LONGEST_VALUE { OVERFLOW } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_labels_have_the_key_of_new_ones() {
        let (text, mut labels) = (String::from("ab"), Labels::default());
        let start = text.split_at(1).0;
        let rows: [&[&str]; 6] = [&["", "ab"], &["", &text], &["", start], &[start, ""], &[start], &[start, "", ""]];
        for row in rows {
            labels.change_to(row);
            assert_eq!((labels.values(), labels.key(&[])), (row, Labels::new(row).key(&[])));
        }
        let keys: std::collections::HashSet<u64> = rows.iter().map(|row| Labels::new(row).key(&[])).collect();
        assert_eq!(keys.len(), rows.len() - 1);
    }
}
