//! A quick way to pass over the rules on other resources, which the copies for Pod controllers make the most of all.

use super::{IndexKey, Matcher};
use crate::ResourceType;

/// A bit for each kind or plural. Names may share one, so it can only tell that a rule does not match.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sieve(u64);

impl Sieve {
    pub(crate) fn of_rule(matcher: &Matcher) -> Self {
        let bits = |key| match key {
            IndexKey::Plural(name) | IndexKey::Kind(name) => bit(name),
            IndexKey::Any => u64::MAX,
        };
        match matcher {
            // A filter without kinds may come first, and give an error.
            Matcher::Filters(filters) if filters.needs_all() => Sieve(u64::MAX),
            _ => Sieve(matcher.index_keys().into_iter().map(bits).fold(0, |all, one| all | one)),
        }
    }

    pub(crate) fn of_request(resource: ResourceType<'_>) -> Self {
        Sieve(bit(resource.plural) | bit(resource.kind))
    }

    pub(crate) fn meets(self, other: Sieve) -> bool {
        self.0 & other.0 != 0
    }
}

fn bit(name: &str) -> u64 {
    1 << ((name.len() * 3 + usize::from(name.bytes().next().unwrap_or_default())) % 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_shares_no_bit_with_its_controllers() {
        let pod = Sieve::of_request(ResourceType { group: "", version: "v1", plural: "pods", kind: "Pod" });
        for kind in ["CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"]
        {
            assert!(!pod.meets(Sieve(bit(kind) | bit(&format!("{}s", kind.to_lowercase())))), "{kind}");
        }
    }
}
