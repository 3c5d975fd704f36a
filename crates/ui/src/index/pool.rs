//! Stores equal values once.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

/// It forgets the values that nothing else holds whenever it has grown by half.
pub(super) struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>>,
    after_last_sweep: usize,
}

impl<T: Eq + Hash + ?Sized> Pool<T> {
    pub(super) fn share<V: std::borrow::Borrow<T> + Into<Arc<T>>>(&mut self, value: V) -> Arc<T> {
        self.values.get(value.borrow()).cloned().unwrap_or_else(|| self.add(value.into()))
    }

    fn add(&mut self, value: Arc<T>) -> Arc<T> {
        if self.values.len() > self.after_last_sweep * 3 / 2 + 256 {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.after_last_sweep = self.values.len();
        }
        self.values.insert(Arc::clone(&value));
        value
    }
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Pool { values: HashSet::new(), after_last_sweep: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_held_and_does_not_grow_with_the_rest() {
        let mut pool = Pool::<str>::default();
        let held = pool.share("held");
        (0..10_000).for_each(|number| drop(pool.share(number.to_string())));
        assert!(pool.values.len() < 300);
        assert!(Arc::ptr_eq(&held, &pool.share("held")));
    }
}
