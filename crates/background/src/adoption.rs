//! Finds generated objects by their labels: those that Kyverno made, and those whose entry a crash has lost.

use std::collections::{BTreeMap, HashMap, HashSet};

use ephor_json::Json;
use ephor_runtime::discovery::Resource;
use futures::TryStreamExt;

use crate::address::{Address, uid};
use crate::cluster::type_address;
use crate::controller::Term;
use crate::fault::Fault;
use crate::generate::marks::{self, Provenance};
use crate::job::Cause;
use crate::ledger::{Entry, Record, Target};
use crate::pass;
use crate::rules::Rule;

/// The types that a rule's text suggests it generates.
pub(crate) fn expected_types(rule: &Rule, served: &[Resource]) -> Vec<Address> {
    let mut seen = HashSet::new();
    let named = served.iter().filter(|it| rule.upkeep.nature.suggests(it.as_type()));
    let named = named.filter(|it| seen.insert((&it.group, &it.plural)));
    named.map(type_address).collect()
}

/// Runs a job for each trigger that has objects which the ledger lacks.
pub(crate) async fn sweep(term: &Term, record: &Record) {
    let mut found = BTreeMap::<u64, Entry>::new();
    for object_type in &record.types {
        match pass::persist(|| strays(term, record, object_type)).await {
            Ok(strays) => {
                for (trigger, uid, target) in strays {
                    let entry = found.entry(trigger.id()).or_insert_with(|| Entry { trigger, uid, ..Entry::default() });
                    entry.targets.push(target);
                }
            }
            Err(fault) => tracing::warn!(rule = %record.key, error = fault.message, "failed to look for its objects"),
        }
    }
    pass::run_all(term, record.key.id(), found.values().map(|entry| (&entry.trigger, Cause::Found(entry))).collect())
        .await;
}

/// Each with the address and the UID of its trigger.
async fn strays(term: &Term, record: &Record, object_type: &Address) -> Result<Vec<(Address, String, Target)>, Fault> {
    let (key, id) = (&record.key, record.key.id());
    let resource = match term.cluster.resource(object_type).await {
        Err(fault) if fault.code == 404 => return Ok(Vec::new()),
        resource => resource?,
    };
    let entries = term.ledger.jobs(id).into_iter().filter_map(|job| term.ledger.entry(job));
    let known: HashSet<u64> = entries.flat_map(|entry| entry.targets).map(|target| target.address.id()).collect();
    let source = resource.source().within(&key.policy.namespace).labelled(&marks::selector(key)).metadata_only();
    let (mut objects, mut strays, mut names) = (term.cluster.list(&source), Vec::new(), Names::default());
    // What was made for a deletion has no trigger to follow, and goes only with the rule.
    let needs_trigger = record.on_delete && term.rule(id).is_some();
    loop {
        let object = match objects.try_next().await {
            Ok(Some(object)) => object,
            Ok(None) => return Ok(strays),
            // Generating needs no right to list. The ledger then has to do alone.
            Err(fault) if fault.code == 403 => return Ok(strays),
            Err(fault) => return Err(fault),
        };
        let (object, address) = (object.root(), Address::of(object.root()));
        if known.contains(&address.id()) || !marks::names_rule(object, key) {
            continue;
        }
        let (place, trigger_uid) = marks::trigger_of(object);
        let provenance = Provenance::of(object);
        let name = match &provenance {
            Some(provenance) if !needs_trigger => Some(provenance.trigger.clone()),
            _ => names.find(term, &place, trigger_uid).await?,
        };
        // With no trigger in sight it may have come from a backup, in which every UID is another. So it stays.
        let Some(name) = name else { continue };
        let (made, source) = (provenance.is_some(), provenance.and_then(|provenance| provenance.source));
        strays.push((Address { name, ..place }, trigger_uid.into(), Target { address, source, made, seal: None }));
    }
}

/// The names of objects by UID, for each type and namespace that has been asked about.
#[derive(Default)]
struct Names(BTreeMap<Address, HashMap<String, String>>);

impl Names {
    async fn find(&mut self, term: &Term, place: &Address, wanted: &str) -> Result<Option<String>, Fault> {
        if !self.0.contains_key(place) {
            let name = |object: Json<'_>| (uid(object).to_owned(), object.text_at(&["metadata", "name"]).to_owned());
            let listing = async {
                let source = term.cluster.resource(place).await?.source().within(&place.namespace).metadata_only();
                term.cluster.list(&source).map_ok(|object| name(object.root())).try_collect().await
            };
            let names = match listing.await {
                Err(Fault { code: 403..=405, .. }) => HashMap::new(),
                names => names?,
            };
            self.0.insert(place.clone(), names);
        }
        Ok(self.0.get(place).and_then(|names| names.get(wanted)).cloned())
    }
}
