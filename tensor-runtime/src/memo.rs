//! A cache for the few variants of one thing.

use std::sync::OnceLock;

/// A list that only grows, so that readers take no lock.
pub struct Memo<K, V>(OnceLock<Box<(K, V, Self)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> Memo<K, V> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The value of the first key that `matches`. If there is none, `make` must give one.
    #[inline]
    pub fn find(&self, matches: impl Fn(&K) -> bool, make: impl Fn() -> (K, V)) -> &V {
        let mut link = self;
        loop {
            let (key, value, next) = &**link.0.get_or_init(|| {
                let (key, value) = make();
                Box::new((key, value, Self::new()))
            });
            if matches(key) {
                return value;
            }
            link = next;
        }
    }
}
