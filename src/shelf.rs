//! Things that are costly to make and that many simulations share, such as compiled sources.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Makes the thing for each recipe once, however many threads ask for it. Its clones are the same shelf.
pub(crate) struct Shelf<Recipe, T>(Arc<Mutex<HashMap<Recipe, Arc<OnceLock<T>>>>>);

impl<Recipe: Eq + Hash, T: Clone> Shelf<Recipe, T> {
    /// Only those who ask for the same recipe wait while it is made.
    pub(crate) fn get(&self, recipe: Recipe, make: impl FnOnce() -> T) -> T {
        let slot =
            Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(recipe).or_default());
        slot.get_or_init(make).clone()
    }
}

impl<Recipe, T> Default for Shelf<Recipe, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Recipe, T> Clone for Shelf<Recipe, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// What has been made so far is no part of its holder's description, which a sweep's store digests.
impl<Recipe, T> fmt::Debug for Shelf<Recipe, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shelf")
    }
}
