//! A map that is bounded in entries, bytes and age.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{Context, SHA256};
use parking_lot::Mutex;

const MOST_BYTES: usize = 32 << 20;

pub(crate) struct Cache<V> {
    entries: Mutex<HashMap<Fingerprint, Entry<V>>>,
    capacity: usize,
    lifetime: Duration,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    made: Instant,
}

/// Stands for a key, which may be large or secret.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(Vec<u8>);

impl<V: Clone> Cache<V> {
    pub(crate) fn new(capacity: usize, lifetime: Duration) -> Self {
        Cache { entries: Mutex::default(), capacity, lifetime }
    }

    pub(crate) fn get(&self, key: &Fingerprint) -> Option<V> {
        let entries = self.entries.lock();
        entries.get(key).filter(|entry| entry.made.elapsed() < self.lifetime).map(|entry| entry.value.clone())
    }

    /// Makes room by dropping the oldest entries.
    pub(crate) fn insert(&self, key: Fingerprint, bytes: usize, value: V) {
        if bytes > MOST_BYTES {
            return;
        }
        let mut entries = self.entries.lock();
        entries.insert(key, Entry { value, bytes, made: Instant::now() });
        let mut held: usize = entries.values().map(|entry| entry.bytes).sum();
        while entries.len() > self.capacity || held > MOST_BYTES {
            let oldest = entries.iter().min_by_key(|(_, entry)| entry.made).map(|(key, _)| key.clone());
            let Some(dropped) = oldest.and_then(|key| entries.remove(&key)) else { break };
            held -= dropped.bytes;
        }
    }
}

/// The SHA-256 of all that `key` hashes. `Hash` writes no value as a prefix of another, so different keys differ.
pub(crate) fn fingerprint(key: &impl Hash) -> Fingerprint {
    struct Sha256(Context);
    impl Hasher for Sha256 {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            0
        }
    }
    let mut hasher = Sha256(Context::new(&SHA256));
    key.hash(&mut hasher);
    Fingerprint(hasher.0.finish().as_ref().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_bytes_and_age_are_bounded() {
        let held = |capacity, lifetime, bytes| {
            let cache = Cache::new(capacity, lifetime);
            (0..5).for_each(|number| cache.insert(fingerprint(&number), bytes, number));
            (0..5).filter_map(|number| cache.get(&fingerprint(&number))).count()
        };
        assert_eq!(held(9, Duration::MAX, 1), 5);
        assert_eq!(held(3, Duration::MAX, 1), 3);
        assert_eq!(held(0, Duration::MAX, 1), 0);
        assert_eq!(held(9, Duration::MAX, MOST_BYTES / 2), 2);
        assert_eq!(held(9, Duration::MAX, MOST_BYTES + 1), 0);
        assert_eq!(held(9, Duration::ZERO, 1), 0);
    }
}
