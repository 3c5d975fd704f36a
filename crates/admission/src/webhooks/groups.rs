//! Which policies share a webhook, and the path that stands for them.
//!
//! A path says exactly which policies a call is for: by their names or, if there are many, by a digest of the names.
//! Each policy is in one group a phase, so it runs once a request whatever a replica knows of the others' settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use ephor_policy::{Policy, PolicySet, Webhook};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{FAMILIES, Family};

/// With more policies than this, the path holds a digest.
const MOST_NAMED: usize = 8;
const DIGEST_MARK: &str = "-group/";

/// Policies of one family and namespace whose webhooks differ in nothing but their rules.
pub(crate) struct Group<'a> {
    pub(crate) family: &'static Family,
    /// Empty for a cluster-scoped kind.
    pub(crate) namespace: &'a str,
    pub(crate) first: &'a Policy,
    pub(crate) settings: &'a Webhook,
    /// In the order of their names.
    pub(crate) members: Vec<(&'a Arc<Policy>, &'a Webhook)>,
}

/// The policies that a path stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Selection<'a> {
    /// Names with `/` between them.
    Named(&'a str),
    Digest,
}

pub(crate) fn groups(policies: &PolicySet) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::new();
    for policy in policies.policies().iter().map(|active| active.policy()) {
        for webhook in policy.webhooks().iter().filter(|webhook| !webhook.rules.is_empty()) {
            let of_policy = |family: &&Family| family.kind == policy.kind() && family.phase == webhook.phase;
            let Some(family) = FAMILIES.iter().find(of_policy) else { continue };
            let Webhook {
                phase: _,
                rules: _,
                namespace_selector,
                object_selector,
                match_conditions,
                exact,
                reinvoked,
                timeout_seconds,
                fine_grained,
            } = webhook;
            // A namespaced policy's webhook selects its namespace by name.
            let namespace_selector = namespace_selector.as_ref().filter(|_| !family.kind.is_namespaced());
            let selectors =
                [namespace_selector, object_selector.as_ref()].map(|selector| selector.cloned().unwrap_or_default());
            let alone = reinvoked.then_some(&policy.identity().name);
            let settings =
                json!([selectors, match_conditions, exact, timeout_seconds, fine_grained, alone]).to_string();
            let namespace = policy.identity().namespace.as_str();
            let group = groups.entry((family.prefix, namespace, policy.failure_policy(), settings));
            let new = || Group { family, namespace, first: policy, settings: webhook, members: Vec::new() };
            group.or_insert_with(new).members.push((policy, webhook));
        }
    }
    groups.values_mut().for_each(|group| group.members.sort_by_key(|(policy, _)| &policy.identity().name));
    groups.into_values().collect()
}

impl Group<'_> {
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|(policy, _)| policy.identity().name.as_str())
    }

    pub(crate) fn path(&self) -> String {
        let (prefix, names) = (self.family.prefix, self.names().collect::<Vec<_>>().join("/"));
        match self.members.len() {
            ..=MOST_NAMED => format!("{prefix}/{names}"),
            _ => format!("{prefix}{DIGEST_MARK}{}", hex_digest(&names, 8)),
        }
    }
}

impl<'a> Selection<'a> {
    /// Reads what follows a family's prefix.
    pub(super) fn parse(rest: &'a str) -> Option<Self> {
        let named = rest.strip_prefix('/').filter(|names| !names.is_empty()).map(Selection::Named);
        named.or_else(|| rest.starts_with(DIGEST_MARK).then_some(Selection::Digest))
    }

    /// Whether a policy of this name may be meant.
    pub(crate) fn may_include(self, name: &str) -> bool {
        match self {
            Selection::Named(names) => names.split('/').any(|named| named == name),
            Selection::Digest => true,
        }
    }
}

/// The first bytes of a SHA-256.
pub(super) fn hex_digest(text: &str, bytes: usize) -> String {
    hex::encode(Sha256::digest(text).into_iter().take(bytes).collect::<Vec<u8>>())
}
