//! Which policies share a webhook, and the path that stands for them.
//!
//! A path says exactly which policies a call is for: by their names or, if there are many, by a digest of the names.
//! The shared webhooks of classic policies keep Kyverno's paths, which name only a `failurePolicy`.
//! Each policy is in one group a phase, so it runs once a request whatever a replica knows of the others' settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use ephor_policy::{FailurePolicy, Policy, PolicyKind, PolicySet, Webhook};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{FAMILIES, Family};

/// With more policies than this, the path holds a digest.
const MOST_NAMED: usize = 8;
const FINE_GRAINED: &str = "/finegrained/";
const DIGEST_MARK: &str = "-group/";

/// Policies of one family and namespace whose webhooks differ in nothing but their rules.
pub(crate) struct Group<'a> {
    pub(crate) family: &'static Family,
    /// Empty for a cluster-scoped kind, and for a shared classic webhook.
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
    /// The classic policies without a webhook of their own that have this `failurePolicy`, or else all of them.
    Shared(Option<FailurePolicy>),
}

pub(crate) fn groups(policies: &PolicySet) -> Vec<Group<'_>> {
    groups_of(policies, |_| true)
}

/// Leaving out a policy that asks to become a native one changes no other policy's path.
pub(crate) fn groups_of(policies: &PolicySet, has_webhook: impl Fn(&Policy) -> bool) -> Vec<Group<'_>> {
    let mut groups = BTreeMap::new();
    for policy in policies.policies().iter().map(|active| active.policy()).filter(|policy| has_webhook(policy)) {
        for webhook in policy.webhooks().iter().filter(|it| !it.rules.is_empty() || !it.kinds.is_empty()) {
            let is_shared = policy.kind().is_classic() && !webhook.fine_grained;
            let (kind, namespace) = match is_shared {
                true => (PolicyKind::ClusterPolicy, ""),
                false => (policy.kind(), policy.identity().namespace.as_str()),
            };
            let of_policy = |family: &&Family| family.kind == kind && family.phase == webhook.phase;
            let Some(family) = FAMILIES.iter().find(of_policy) else { continue };
            let Webhook {
                phase: _,
                rules: _,
                kinds: _,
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
            let is_alone = *reinvoked || policy.native_target().is_some();
            let alone = is_alone.then_some(&policy.identity().name);
            let settings = match is_shared {
                true => String::new(),
                false => json!([selectors, match_conditions, exact, timeout_seconds, fine_grained, alone]).to_string(),
            };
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

    pub(crate) fn is_shared_classic(&self) -> bool {
        self.family.kind.is_classic() && !self.settings.fine_grained
    }

    pub(crate) fn path(&self) -> String {
        let Family { prefix, kind, .. } = self.family;
        let shared = format!("{prefix}{}", segment(self.first.failure_policy()));
        let prefix = match self.members.len() {
            _ if !kind.is_classic() => (*prefix).into(),
            _ if !self.settings.fine_grained => return shared,
            1 => return shared + FINE_GRAINED + &self.first.identity().key,
            _ => format!("{shared}/{}", kind.plural()),
        };
        let names = self.names().collect::<Vec<_>>().join("/");
        match self.members.len() {
            ..=MOST_NAMED => format!("{prefix}/{names}"),
            _ => format!("{prefix}{DIGEST_MARK}{}", hex_digest(&names, 8)),
        }
    }
}

impl<'a> Selection<'a> {
    /// `None` if the path is not one of this family's.
    pub(super) fn parse(family: &Family, path: &'a str) -> Option<Self> {
        let rest = path.strip_prefix(family.prefix)?;
        if family.kind.is_classic() { Self::parse_classic(rest, family.kind) } else { Self::parse_group(rest) }
    }

    fn parse_group(rest: &'a str) -> Option<Self> {
        let named = rest.strip_prefix('/').filter(|names| !names.is_empty()).map(Selection::Named);
        named.or_else(|| rest.starts_with(DIGEST_MARK).then_some(Selection::Digest))
    }

    fn parse_classic(rest: &'a str, kind: PolicyKind) -> Option<Self> {
        if rest.is_empty() {
            return Some(Selection::Shared(None));
        }
        let mut all = [FailurePolicy::Fail, FailurePolicy::Ignore].into_iter();
        match all.find_map(|policy| Some((policy, rest.strip_prefix(segment(policy))?)))? {
            (policy, "") => Some(Selection::Shared(Some(policy))),
            (_, rest) => {
                let Some(key) = rest.strip_prefix(FINE_GRAINED) else {
                    return Self::parse_group(rest.strip_prefix('/')?.strip_prefix(kind.plural())?);
                };
                let name = if kind.is_namespaced() { key.split_once('/')?.1 } else { key };
                (!name.contains('/')).then_some(Selection::Named(name))
            }
        }
    }

    /// Whether a policy of this name may be meant.
    pub(crate) fn may_include(self, name: &str) -> bool {
        match self {
            Selection::Named(names) => names.split('/').any(|named| named == name),
            Selection::Digest | Selection::Shared(_) => true,
        }
    }
}

pub(super) fn segment(failure_policy: FailurePolicy) -> &'static str {
    match failure_policy {
        FailurePolicy::Fail => "/fail",
        FailurePolicy::Ignore => "/ignore",
    }
}

/// The first bytes of a SHA-256.
pub(super) fn hex_digest(text: &str, bytes: usize) -> String {
    hex::encode(Sha256::digest(text).into_iter().take(bytes).collect::<Vec<u8>>())
}
