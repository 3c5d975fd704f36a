//! Makes changes to a cluster, and knows what the background controller must make of them.
//!
//! A target exists exactly while its trigger matches and its origin exists: the policy for a rule with data, the source
//! for one that clones. It keeps its UID for as long as that holds without a break, unless a user deletes it.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ephor_e2e::{Audit, Cluster, Objects, Reply, Write, eventually, text};
use serde_json::json;

use super::rules::Rule;

/// The controller is taken to be at rest when it has written nothing for this long.
const REST: Duration = Duration::from_millis(500);

/// A tenant is a namespace, by its position.
#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    /// Creates the trigger, or gives it a new tier.
    Promote(usize),
    /// Leaves a trigger that does not match.
    Unlabel(usize),
    DeleteTrigger(usize),
    /// Creates the origin, or gives it new content.
    Revise(Rule),
    DeleteOrigin(Rule),
    /// Changes the policy's spec, and nothing that it generates.
    Touch(Rule),
    EditTarget(usize, Rule),
    DeleteTarget(usize, Rule),
}

type Target = (usize, Rule);

pub(super) struct Model<'a> {
    cluster: &'a Cluster,
    pub(super) sources: Objects,
    pub(super) tenants: Vec<Objects>,
    /// Counts changes, so that each brings a value of its own.
    clock: u32,
    tiers: BTreeMap<usize, u32>,
    revisions: BTreeMap<Rule, u32>,
    /// The targets that have had to stay since they were last seen.
    uids: BTreeMap<Target, String>,
    audit: Audit,
    /// How often a target has been found to have kept its UID.
    pub(super) survivals: usize,
}

impl<'a> Model<'a> {
    /// Every tenant starts with a target of every rule.
    pub(super) fn new(cluster: &'a Cluster, tenants: usize) -> Result<Self> {
        let mut model = Model {
            cluster,
            sources: cluster.scratch_namespace()?,
            tenants: (0..tenants).map(|_| cluster.scratch_namespace()).collect::<Result<_>>()?,
            clock: 0,
            tiers: BTreeMap::new(),
            revisions: BTreeMap::new(),
            uids: BTreeMap::new(),
            audit: cluster.audit()?,
            survivals: 0,
        };
        model.make(Rule::ALL.map(Change::Revise))?;
        for rule in Rule::ALL {
            let policy = rule.policy(&model.sources.namespace, model.revisions[&rule], 0);
            cluster.install(&policy.to_string())?;
        }
        model.make((0..tenants).map(Change::Promote))?;
        model.settle()?;
        Ok(model)
    }

    pub(super) fn make(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<()> {
        for change in changes {
            self.clock += 1;
            self.carry_out(change)?;
            let wanted = self.wanted();
            self.uids.retain(|target, _| wanted.contains_key(target));
        }
        Ok(())
    }

    /// Waits until the cluster is as it must be and at rest. Returns what the controllers wrote since the last time.
    pub(super) fn settle(&mut self) -> Result<Vec<Write>> {
        let (wanted, mut writes) = (self.wanted(), Vec::new());
        let found = eventually("the cluster to be as the model says", || {
            let found = self.targets()?;
            let is_wrong = |target: &&Target| wanted.get(*target) != found.get(*target).map(|(value, _)| value);
            if let Some(target) = wanted.keys().chain(found.keys()).find(is_wrong) {
                let (place, value) = (&self.tenants[target.0].namespace, wanted.get(target));
                bail!("{target:?} in {place} should hold {value:?}, and is {:?}", found.get(target));
            }
            writes.extend(self.audit.take()?);
            sleep(REST);
            let late = self.audit.take()?;
            let is_at_rest = late.is_empty() && self.targets()? == found;
            writes.extend(late);
            ensure!(is_at_rest, "writes go on, such as {:?}", writes.last());
            Ok(found)
        })?;
        for (target, uid) in &self.uids {
            ensure!(found[target].1 == *uid, "{target:?} in {} was deleted", self.tenants[target.0].namespace);
        }
        self.survivals += self.uids.len();
        self.uids = found.into_iter().map(|(target, (_, uid))| (target, uid)).collect();
        Ok(writes)
    }

    fn wanted(&self) -> BTreeMap<Target, String> {
        let of_tenant = |(&tenant, &tier): (&usize, &u32)| {
            self.revisions.iter().map(move |(&rule, &revision)| ((tenant, rule), rule.value(revision, tier)))
        };
        self.tiers.iter().flat_map(of_tenant).collect()
    }

    /// The value and the UID of each.
    fn targets(&self) -> Result<BTreeMap<Target, (String, String)>> {
        let everywhere = self.cluster.in_namespace("");
        let objects = [everywhere.list("ConfigMap")?, everywhere.list("Secret")?].concat();
        let targets = objects.iter().filter_map(|object| {
            let tenant = self.tenants.iter().position(|it| it.namespace == text(object, "/metadata/namespace"))?;
            let rule = Rule::ALL.into_iter().find(|rule| rule.name() == text(object, "/metadata/name"))?;
            Some(((tenant, rule), (text(object, "/data/value").into(), text(object, "/metadata/uid").into())))
        });
        Ok(targets.collect())
    }

    fn carry_out(&mut self, change: Change) -> Result<()> {
        let trigger = |labels| {
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "tenant", "labels": labels}})
                .to_string()
        };
        match change {
            Change::Promote(tenant) => {
                self.tiers.insert(tenant, self.clock);
                self.tenants[tenant].apply(&trigger(json!({"tier": self.clock.to_string()}))).map(drop)
            }
            Change::Unlabel(tenant) => {
                self.tiers.remove(&tenant);
                self.tenants[tenant].apply(&trigger(json!({}))).map(drop)
            }
            Change::DeleteTrigger(tenant) => {
                self.tiers.remove(&tenant);
                unless_absent(self.tenants[tenant].delete("ServiceAccount", "tenant")?)
            }
            Change::Revise(rule) if rule.clones() => {
                self.revisions.insert(rule, self.clock);
                let (metadata, data) = (json!({"name": rule.name()}), json!({"value": rule.value(self.clock, 0)}));
                let source = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
                self.sources.apply(&source.to_string()).map(drop)
            }
            Change::Revise(rule) => {
                self.revisions.insert(rule, self.clock);
                self.carry_out(Change::Touch(rule))
            }
            Change::DeleteOrigin(rule) => {
                self.revisions.remove(&rule);
                let kind = if rule.clones() { "Secret" } else { rule.policy_kind() };
                unless_absent(self.sources.delete(kind, rule.name())?)
            }
            Change::Touch(rule) => match self.revisions.get(&rule).or(rule.clones().then_some(&0)) {
                Some(revision) => {
                    let policy = rule.policy(&self.sources.namespace, *revision, self.clock);
                    self.cluster.apply(&policy.to_string()).map(drop)
                }
                None => Ok(()),
            },
            Change::EditTarget(tenant, rule) => {
                unless_absent(self.tenants[tenant].patch(rule.target_kind(), rule.name(), "data: {value: edit}")?)
            }
            Change::DeleteTarget(tenant, rule) => {
                self.uids.remove(&(tenant, rule));
                unless_absent(self.tenants[tenant].delete(rule.target_kind(), rule.name())?)
            }
        }
    }
}

fn unless_absent(reply: Reply) -> Result<()> {
    if reply.status == 404 { Ok(()) } else { reply.assert_accepted().map(drop) }
}
