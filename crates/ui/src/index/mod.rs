//! A compact copy of the cluster's reports, with the policies, exceptions and blocked requests that go with them.
//!
//! Only a [`View`] reads it, and a view holds nothing from outside its [`Scope`].

mod blocked;
mod catalog;
mod filter;
mod model;
mod pool;
mod read;
mod selection;
mod shelves;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ephor_json::Json;

pub(crate) use self::blocked::Blocked;
use self::catalog::Catalog;
pub(crate) use self::catalog::{BINDING, Exception, Mode, Policy, is_same_exception, kind_behind};
pub(crate) use self::filter::Filter;
use self::model::Stored;
pub(crate) use self::model::{Counts, Facet, Hit, Owner, Report, Resource, Severity, Status, Subject, Text};
use self::pool::Pool;
pub(crate) use self::read::Screen;
use self::read::{Reader, Share, list};
pub(crate) use self::selection::{Selection, items_from};
pub(crate) use self::shelves::Offender;
use self::shelves::Shelves;
pub(crate) use self::view::{Scope, View};

/// A Pod's chain of controllers has two links. The bound ends a cycle.
const LONGEST_CHAIN: usize = 4;

#[derive(Default)]
pub(crate) struct Index {
    screen: Screen,
    reader: Reader,
    /// By namespace, name and kind.
    reports: BTreeMap<(Text, Text, Text), Filed>,
    subjects: HashMap<u64, Arc<Subject>>,
    shelves: Shelves,
    /// By the ID of what they control.
    controllers: HashMap<u64, Control>,
    owners: Pool<Owner>,
    namespace_labels: BTreeMap<Text, Arc<[(Text, Text)]>>,
    catalog: Catalog,
    /// By the namespace and the name of the event.
    blocked: BTreeMap<(String, String), Blocked>,
}

struct Filed {
    report: Arc<Report>,
    subjects: Box<[u64]>,
}

struct Control {
    controlled_kind: Text,
    controller: Arc<Owner>,
}

/// The problems that a report did not hold before.
#[derive(Debug)]
pub(crate) struct Fresh {
    pub(crate) report: Arc<Report>,
    pub(crate) hits: Vec<Hit>,
    /// They came in the process's first list.
    pub(crate) existing: bool,
}

/// Tells objects of one kind apart, in the list that finds out which are gone.
pub(crate) fn key_of(object: Json<'_>) -> u64 {
    let metadata = |field| object.text_at(&["metadata", field]);
    let kind = object.text_at(&["kind"]);
    match kind {
        "Pod" | "ReplicaSet" | "Job" => {
            Resource::id(metadata("namespace"), [metadata("namespace"), kind, metadata("name"), metadata("uid")])
        }
        _ => name_key(metadata("namespace"), metadata("name")),
    }
}

fn name_key(namespace: &str, name: &str) -> u64 {
    Resource::id("", [namespace, "", name, ""])
}

impl Index {
    pub(crate) fn new(screen: Screen) -> Self {
        Index { screen, ..Index::default() }
    }

    pub(crate) fn view<'a>(&'a self, scope: &'a Scope) -> View<'a> {
        View::new(self, scope)
    }

    /// Takes in a report as it now is.
    pub(crate) fn put_report(&mut self, object: Json<'_>) -> Option<Fresh> {
        let Some((report, mut shares)) = self.reader.report(object, &self.screen) else {
            self.remove_report(object);
            return None;
        };
        let (report, subjects) = (Arc::new(report), shares.keys().copied().collect());
        let kind = self.reader.texts.share(object.text_at(&["kind"]));
        let key = (Arc::clone(&report.namespace), Arc::clone(&report.name), kind);
        let old = self.reports.insert(key, Filed { report: Arc::clone(&report), subjects });
        let mut known: HashSet<u64> = old.iter().flat_map(|old| self.hits_of(old)).map(|hit| hit.id()).collect();
        for id in old.iter().flat_map(|old| &old.subjects) {
            if !shares.contains_key(id) {
                self.refile(*id, old.as_ref().map(|old| &old.report), None);
            }
        }
        let mut hits = Vec::new();
        while let Some((id, share)) = shares.pop_first() {
            self.refile(id, old.as_ref().map(|old| &old.report), Some((&report, share)));
            let now = self.subjects.get(&id).into_iter().flat_map(Subject::hits);
            let problems = now.filter(|hit| hit.facet().status.is_problem() && Arc::ptr_eq(hit.report(), &report));
            hits.extend(problems.filter(|hit| known.insert(hit.id())));
        }
        (!hits.is_empty()).then_some(Fresh { report, hits, existing: false })
    }

    pub(crate) fn remove_report(&mut self, object: Json<'_>) {
        let metadata = |field| Text::from(object.text_at(&["metadata", field]));
        if let Some(old) =
            self.reports.remove(&(metadata("namespace"), metadata("name"), object.text_at(&["kind"]).into()))
        {
            self.withdraw(&old);
        }
    }

    /// Forgets the reports of a kind whose [`key_of`] a list did not bring.
    pub(crate) fn keep_reports(&mut self, kind: &str, listed: &HashSet<u64>) {
        let is_gone = |(namespace, name, its_kind): &(Text, Text, Text), _: &mut Filed| {
            **its_kind == *kind && !listed.contains(&name_key(namespace, name))
        };
        for (_, old) in self.reports.extract_if(.., is_gone).collect::<Vec<_>>() {
            self.withdraw(&old);
        }
    }

    /// Notes who controls a Pod, a ReplicaSet or a Job.
    pub(crate) fn put_controlled(&mut self, object: Json<'_>) {
        let (id, namespace) = (key_of(object), object.text_at(&["metadata", "namespace"]));
        let mut references = list(object, &["metadata", "ownerReferences"]).iter();
        let reference = references.find(|reference| reference.get("controller") == Some(Json::Bool(true)));
        let controller = reference.map(|reference| {
            let [kind, name, uid] = ["kind", "name", "uid"].map(|field| reference.text_at(&[field]));
            let id = Resource::id(namespace, [namespace, kind, name, uid]);
            self.owners.share(Owner { id, kind: self.reader.texts.share(kind), name: name.into() })
        });
        if self.controllers.get(&id).map(|control| &control.controller) == controller.as_ref() {
            return;
        }
        let controlled_kind = self.reader.texts.share(object.text_at(&["kind"]));
        match controller {
            Some(controller) => self.controllers.insert(id, Control { controlled_kind, controller }),
            None => self.controllers.remove(&id),
        };
        self.refile(id, None, None);
    }

    /// Its results stay as they are filed, since its report is about to go too.
    pub(crate) fn remove_controlled(&mut self, object: Json<'_>) {
        self.controllers.remove(&key_of(object));
    }

    pub(crate) fn keep_controlled(&mut self, kind: &str, listed: &HashSet<u64>) {
        self.controllers.retain(|id, control| *control.controlled_kind != *kind || listed.contains(id));
    }

    pub(crate) fn put_namespace(&mut self, object: Json<'_>) {
        let name = self.reader.texts.share(object.text_at(&["metadata", "name"]));
        self.namespace_labels.insert(name, self.reader.labels(object));
    }

    pub(crate) fn remove_namespace(&mut self, object: Json<'_>) {
        self.namespace_labels.remove(object.text_at(&["metadata", "name"]));
    }

    pub(crate) fn keep_namespaces(&mut self, listed: &HashSet<u64>) {
        self.namespace_labels.retain(|name, _| listed.contains(&name_key("", name)));
    }

    /// Whether there are reports of this kind.
    pub(crate) fn has_reports(&self, kind: &str) -> bool {
        self.reports.keys().any(|(_, _, its_kind)| **its_kind == *kind)
    }

    fn hits_of(&self, filed: &Filed) -> impl Iterator<Item = Hit> {
        let hits = filed.subjects.iter().filter_map(|id| self.subjects.get(id)).flat_map(Subject::all_hits);
        hits.filter(|hit| Arc::ptr_eq(hit.report(), &filed.report))
    }

    fn withdraw(&mut self, old: &Filed) {
        for id in &old.subjects {
            self.refile(*id, Some(&old.report), None);
        }
    }

    /// Replaces a subject with one that lacks the results of `outdated`, and has those of `new`.
    fn refile(&mut self, id: u64, outdated: Option<&Arc<Report>>, new: Option<(&Arc<Report>, Share)>) {
        let (old, mut reports, mut results) = (self.subjects.remove(&id), Vec::new(), Vec::new());
        let mut resource = None;
        if let Some(old) = &old {
            self.shelves.remove(old);
            for (position, (report, _)) in (0..).zip(&old.reports) {
                if outdated.is_none_or(|outdated| !Arc::ptr_eq(outdated, report)) {
                    let kept = old.results.iter().filter(|stored| stored.report == position);
                    results.extend(kept.map(|stored| Stored { report: reports.len() as u32, ..stored.clone() }));
                    reports.push(Arc::clone(report));
                }
            }
            resource = Some(old.resource.clone());
        }
        if let Some((report, share)) = new {
            let stored = |(finding, timestamp)| Stored { finding, timestamp, report: reports.len() as u32 };
            results.reserve_exact(share.results.len());
            results.extend(share.results.into_iter().map(stored));
            reports.push(Arc::clone(report));
            resource = Some(share.resource);
        }
        if let Some(subject) = resource.and_then(|resource| self.subject(resource, reports, results)) {
            self.shelves.add(&subject);
            self.subjects.insert(id, subject);
        }
    }

    fn subject(&self, resource: Resource, reports: Vec<Arc<Report>>, mut results: Vec<Stored>) -> Option<Arc<Subject>> {
        let namespace = Arc::clone(&reports.first()?.namespace);
        let controller_of = |id| self.controllers.get(&id).map(|control| &control.controller);
        let controller = controller_of(resource.id);
        let owner = std::iter::successors(controller, |owner| controller_of(owner.id)).take(LONGEST_CHAIN).last();
        let with_visibility = |report: Arc<Report>| {
            let hides = |it: &Arc<Owner>| self.screen.hides_controlled(&report.source, &resource.kind, &it.kind);
            let shown = !controller.is_some_and(hides);
            (report, shown)
        };
        let reports: Box<[_]> = reports.into_iter().map(with_visibility).collect();
        results.sort_by(|a, b| a.finding.facet.cmp(&b.finding.facet));
        let shown = results.iter().filter(|stored| reports.get(stored.report as usize).is_some_and(|it| it.1));
        Some(Arc::new(Subject {
            counts: shown.map(|stored| stored.finding.facet.status).collect(),
            search_text: format!("{}/{}", resource.namespace, resource.name).to_lowercase().into(),
            owner: owner.cloned(),
            results: results.into(),
            resource,
            namespace,
            reports,
        }))
    }
}
