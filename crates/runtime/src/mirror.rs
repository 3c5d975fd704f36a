//! A live copy of what a controller needs from a set of objects. It stays as it is while the API server is away.

use std::collections::{BTreeMap, HashSet};

use ephor_json::Json;
use futures::{Stream, StreamExt};
use tokio::sync::watch;

use crate::watch::{Change, Source};
use crate::{Gate, Process};

/// Values by `<name>` or `<namespace>/<name>`. Each clone keeps its own place in [`Mirror::changed`].
#[derive(Debug)]
pub struct Mirror<T>(watch::Receiver<State<T>>);

#[derive(Debug)]
struct State<T> {
    values: BTreeMap<String, T>,
    listed: bool,
}

impl<T: PartialEq + Send + Sync + 'static> Mirror<T> {
    /// `extract` sees each new version of an object and the value that was kept of the last. An equal value is no change.
    ///
    /// The process is not ready before the first list. A resource that the cluster does not have counts as empty.
    pub fn start(
        process: &Process,
        source: &Source,
        extract: impl FnMut(Json<'_>, Option<&T>) -> T + Send + 'static,
    ) -> Self {
        Self::follow(source.watch(process.client()), Some(process.gate(source.plural())), extract)
    }

    /// As [`Mirror::start`], for what is first needed later on: it has no say in readiness.
    pub fn start_late(
        process: &Process,
        source: &Source,
        extract: impl FnMut(Json<'_>, Option<&T>) -> T + Send + 'static,
    ) -> Self {
        Self::follow(source.watch(process.client()), None, extract)
    }

    fn follow(
        mut changes: impl Stream<Item = Change> + Send + Unpin + 'static,
        mut gate: Option<Gate>,
        mut extract: impl FnMut(Json<'_>, Option<&T>) -> T + Send + 'static,
    ) -> Self {
        let (state, mirror) = watch::channel(State { values: BTreeMap::new(), listed: false });
        tokio::spawn(async move {
            let mut unseen = HashSet::new();
            while let Some(change) = changes.next().await {
                match change {
                    Change::Listing => unseen = state.borrow().values.keys().cloned().collect(),
                    Change::Applied(object) => {
                        let key = key(object.root());
                        unseen.remove(&key);
                        let value = extract(object.root(), state.borrow().values.get(&key));
                        if state.borrow().values.get(&key) != Some(&value) {
                            state.send_modify(|state| drop(state.values.insert(key, value)));
                        }
                        tokio::task::yield_now().await;
                    }
                    Change::Deleted(object) => {
                        state.send_if_modified(|state| state.values.remove(&key(object.root())).is_some());
                    }
                    Change::Listed | Change::Failed { code: 404, .. } => {
                        let gone = std::mem::take(&mut unseen);
                        state.send_if_modified(|state| {
                            state.values.retain(|key, _| !gone.contains(key));
                            !std::mem::replace(&mut state.listed, true) || !gone.is_empty()
                        });
                        drop(gate.take());
                    }
                    Change::Failed { .. } => {}
                }
            }
        });
        Mirror(mirror)
    }
}

impl<T> Mirror<T> {
    /// Updates wait while `reader` runs.
    pub fn read<R>(&self, reader: impl FnOnce(&BTreeMap<String, T>) -> R) -> R {
        reader(&self.0.borrow().values)
    }

    pub fn get(&self, key: &str) -> Option<T>
    where
        T: Clone,
    {
        self.read(|values| values.get(key).cloned())
    }

    /// The value of a source that names one object.
    pub fn only(&self) -> Option<T>
    where
        T: Clone,
    {
        self.read(|values| values.values().next().cloned())
    }

    pub fn is_listed(&self) -> bool {
        self.0.borrow().listed
    }

    pub async fn listed(&mut self) {
        while !self.is_listed() {
            self.changed().await;
        }
    }

    /// Ends when something has changed since this last ended.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

impl<T> Clone for Mirror<T> {
    fn clone(&self) -> Self {
        Mirror(self.0.clone())
    }
}

pub(crate) fn key(object: Json<'_>) -> String {
    match (object.text_at(&["metadata", "namespace"]), object.text_at(&["metadata", "name"])) {
        ("", name) => name.into(),
        (namespace, name) => format!("{namespace}/{name}"),
    }
}

#[cfg(test)]
mod tests {
    use ephor_json::Document;

    use super::*;

    /// `[` starts a list and `]` ends it; a letter is applied, a capital deleted; `!` is an outage and `?` a 404.
    #[tokio::test]
    async fn it_holds_what_the_changes_say() {
        let object = |name: char| Document::encode(&serde_json::json!({"metadata": {"name": name}})).unwrap();
        for (script, listed, names) in [
            ("[ab", false, "ab"),
            ("[a!", false, "a"),
            ("[ab]cA", true, "bc"),
            ("[ab]![b!", true, "ab"),
            ("[ab]![b![bc]", true, "bc"),
            ("[?", true, ""),
        ] {
            let changes = script.chars().map(move |step| match step {
                '[' => Change::Listing,
                ']' => Change::Listed,
                '!' => Change::Failed { code: 0, message: String::new() },
                '?' => Change::Failed { code: 404, message: String::new() },
                'a'..='z' => Change::Applied(object(step)),
                _ => Change::Deleted(object(step.to_ascii_lowercase())),
            });
            let mut mirror = Mirror::follow(futures::stream::iter(changes), None, |_, _| ());
            while mirror.0.changed().await.is_ok() {}
            let held: String = mirror.read(|values| values.keys().cloned().collect());
            assert_eq!((mirror.is_listed(), held.as_str()), (listed, names), "{script}");
        }
    }
}
