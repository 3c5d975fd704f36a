//! A map of strings that outlasts the process, in ConfigMaps of the controller's namespace.
//!
//! Keys that are added together share a page, and pages are written in batches, so a burst of changes costs few writes.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use ephor_runtime::watch::Source;
use ephor_runtime::{Causes, Process};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use crate::cluster::{Cluster, in_time};
use crate::fault::Fault;

pub(crate) const LABEL: &str = "ephor.dev/ledger";
const STEM: &str = "ephor-background-ledger-";
const FIELD: &str = "lines";
/// A page takes new keys up to this size. It keeps those that grow up to twice as much.
const FULL: usize = 192 << 10;
/// A ConfigMap holds 1 MiB.
pub(crate) const LONGEST_VALUE: usize = 512 << 10;
const PAUSE_A_PAGE: Duration = Duration::from_millis(500);

pub(crate) struct Pages {
    book: Mutex<Book>,
    changed: Notify,
    /// The last of [`Book::changes`] that is stored.
    stored: watch::Sender<u64>,
}

#[derive(Default)]
struct Book {
    lines: BTreeMap<Box<str>, (u32, Box<str>)>,
    sizes: BTreeMap<u32, usize>,
    dirty: BTreeSet<u32>,
    changes: u64,
}

impl Pages {
    pub(crate) async fn load(process: &Process, cluster: &Cluster) -> Result<Self, Fault> {
        let source = Source::of::<ConfigMap>().within(&process.identity().namespace).labelled(LABEL);
        let (mut book, mut pages) = (Book::default(), cluster.list(&source));
        while let Some(page) = pages.try_next().await? {
            let number = page.root().text_at(&["metadata", "name"]).strip_prefix(STEM).and_then(|it| it.parse().ok());
            if let Some(number) = number {
                book.read(number, page.root().text_at(&["data", FIELD]));
            }
        }
        Ok(Pages { book: Mutex::new(book), changed: Notify::new(), stored: watch::Sender::new(0) })
    }

    pub(crate) fn get(&self, key: &str) -> Option<Box<str>> {
        self.book.lock().lines.get(key).map(|(_, value)| value.clone())
    }

    /// A key holds no space, and a value no line break.
    pub(crate) fn set(&self, key: &str, value: Option<&str>) {
        if self.book.lock().set(key, value) {
            self.changed.notify_one();
        }
    }

    /// What `read` makes of the rest of each key with this prefix, and of its value.
    pub(crate) fn under<T>(&self, prefix: &str, read: impl Fn(&str, &str) -> Option<T>) -> Vec<T> {
        let book = self.book.lock();
        let lines = book.lines.range(Box::<str>::from(prefix)..);
        let lines = lines.map_while(|(key, (_, value))| Some((key.strip_prefix(prefix)?, value)));
        lines.filter_map(|(key, value)| read(key, value)).collect()
    }

    /// Ends when every change so far is stored.
    pub(crate) async fn stored(&self) {
        let changes = self.book.lock().changes;
        self.stored.subscribe().wait_for(|stored| *stored >= changes).await.ok();
    }

    pub(crate) async fn keep(&self, process: &Process) -> Infallible {
        loop {
            self.changed.notified().await;
            let (changes, dirty) = {
                let mut book = self.book.lock();
                (book.changes, std::mem::take(&mut book.dirty))
            };
            // A line that moves goes to a later page, and is stored there before it is taken from its old one.
            for number in dirty.iter().rev() {
                loop {
                    let data = [(FIELD.into(), self.book.lock().text(*number))].into();
                    let (name, labels) = (format!("{STEM}{number}"), [(LABEL.into(), String::new())].into());
                    let metadata = ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() };
                    let page = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
                    let Err(error) = store(process.client(), &process.identity().namespace, &page).await else { break };
                    tracing::warn!(error = %Causes(&error), "failed to write the ledger; trying again");
                    sleep(PAUSE_A_PAGE * 2).await;
                }
            }
            self.stored.send_replace(changes);
            sleep(PAUSE_A_PAGE * dirty.len().min(10) as u32).await;
        }
    }
}

/// Replaces or creates a ConfigMap that only the leader writes.
pub(crate) async fn store(client: &Client, namespace: &str, map: &ConfigMap) -> kube::Result<()> {
    let (api, options) = (Api::<ConfigMap>::namespaced(client.clone(), namespace), PostParams::default());
    match in_time(api.replace(map.metadata.name.as_deref().unwrap_or_default(), &options, map)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => in_time(api.create(&options, map)).await.map(drop),
        written => written.map(drop),
    }
}

impl Book {
    fn read(&mut self, number: u32, text: &str) {
        self.sizes.entry(number).or_default();
        for (key, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            // After a move that was cut short, the later page has the later value.
            match self.lines.get(key).map(|(other, _)| *other) {
                Some(other) if other > number => self.dirty.extend([number]),
                _ => {
                    self.take(key);
                    self.put(number, key, value);
                }
            }
        }
    }

    /// Whether that changed anything.
    fn set(&mut self, key: &str, value: Option<&str>) -> bool {
        if self.lines.get(key).map(|(_, value)| &**value) == value {
            return false;
        }
        self.changes += 1;
        let old = self.take(key);
        let Some(value) = value else { return true };
        let fits =
            |number: &u32, most| self.sizes.get(number).is_some_and(|size| *size == 0 || size + value.len() <= most);
        let later = self.sizes.keys().copied().find(|number| Some(*number) > old && fits(number, FULL));
        let fresh = self.sizes.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        let number = old.filter(|number| fits(number, 2 * FULL)).or(later).unwrap_or(fresh);
        self.dirty.insert(number);
        self.put(number, key, value);
        true
    }

    fn put(&mut self, number: u32, key: &str, value: &str) {
        *self.sizes.entry(number).or_default() += key.len() + value.len();
        self.lines.insert(key.into(), (number, value.into()));
    }

    fn take(&mut self, key: &str) -> Option<u32> {
        let (number, value) = self.lines.remove(key)?;
        *self.sizes.entry(number).or_default() -= key.len() + value.len();
        self.dirty.insert(number);
        Some(number)
    }

    fn text(&self, number: u32) -> String {
        let lines = self.lines.iter().filter(|(_, (page, _))| *page == number);
        lines.flat_map(|(key, (_, value))| [&**key, " ", value, "\n"]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_stay_small_and_read_back_as_they_were() {
        let mut book = Book::default();
        for size in [300, 3000] {
            (0..1000).for_each(|key| assert!(book.set(&key.to_string(), Some(&"x y".repeat(size / 3)))));
        }
        assert!(book.set("7", None) && !book.set("7", None) && !book.set("8", Some(&"x y".repeat(1000))));
        let mut copy = Book::default();
        for number in book.sizes.keys() {
            assert!(book.text(*number).len() < 3 * FULL);
            copy.read(*number, &book.text(*number));
        }
        assert_eq!((copy.lines.len(), &copy.sizes), (999, &book.sizes));
        assert!(copy.lines == book.lines && copy.dirty.is_empty());
    }

    #[test]
    fn a_line_that_was_caught_moving_has_its_later_value() {
        for order in [[(2, "a old"), (10, "a new")], [(10, "a new"), (2, "a old")]] {
            let mut book = Book::default();
            order.into_iter().for_each(|(number, text)| book.read(number, text));
            assert_eq!((book.text(10).as_str(), book.text(2).as_str()), ("a new\n", ""));
            assert_eq!(book.dirty, [2].into());
        }
    }
}
