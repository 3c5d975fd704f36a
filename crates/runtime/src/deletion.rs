//! Deleting users' objects: only as they were judged, and not too many at once.

use std::fmt;
use std::sync::{Arc, LazyLock};

use ephor_api::cel::DeletionPropagation;
use ephor_formats::api::api_version;
use ephor_json::Json;
pub use ephor_policy::annotations::APPROVAL;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Client;
use kube::api::{DeleteParams, Preconditions, PropagationPolicy};
use percent_encoding::utf8_percent_encode;

use crate::discovery::Resource;
use crate::events::{Event, Reason, Reference};
use crate::lookups::ESCAPED;
use crate::metrics::Metric;

/// The type of the status condition that is false while a run is held.
pub const WITHIN_LIMIT: &str = "DeletionsWithinLimit";

static HELD: LazyLock<Metric> = LazyLock::new(|| {
    let labels = &["policy_type", "policy_namespace", "policy_name"];
    Metric::gauge("ephor_deletions_held", "Deletions that wait for approval.", labels)
});

/// One version of one object, which a policy has found should go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judged {
    pub resource: Arc<Resource>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub resource_version: Box<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Done,
    AlreadyGone,
    /// The object has changed, or another has taken its name. It is still there, and must be judged again.
    Changed,
}

impl Judged {
    pub fn of(resource: &Arc<Resource>, object: Json<'_>) -> Self {
        let metadata = |field| object.text_at(&["metadata", field]).into();
        Judged {
            resource: Arc::clone(resource),
            namespace: metadata("namespace"),
            name: metadata("name"),
            uid: metadata("uid"),
            resource_version: metadata("resourceVersion"),
        }
    }

    /// Deletes the object, unless its UID or its resource version is another by now.
    pub async fn delete(&self, client: &Client, propagation: Option<DeletionPropagation>) -> kube::Result<Deletion> {
        let (uid, resource_version) = (Some(self.uid.to_string()), Some(self.resource_version.to_string()));
        let options = DeleteParams {
            preconditions: Some(Preconditions { uid, resource_version }),
            propagation_policy: propagation.map(|propagation| match propagation {
                DeletionPropagation::Background => PropagationPolicy::Background,
                DeletionPropagation::Foreground => PropagationPolicy::Foreground,
                DeletionPropagation::Orphan => PropagationPolicy::Orphan,
            }),
            ..DeleteParams::default()
        };
        let name = utf8_percent_encode(&self.name, ESCAPED).to_string();
        let request = self.resource.source().within(&self.namespace).requests().delete(&name, &options);
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.extensions_mut().insert("delete");
        match client.request_text(request).await {
            Ok(_) => Ok(Deletion::Done),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Deletion::AlreadyGone),
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(Deletion::Changed),
            Err(error) => Err(error),
        }
    }

    pub fn reference(&self) -> Reference {
        let Resource { group, version, kind, .. } = &*self.resource;
        Reference {
            api_version: api_version(group, version),
            kind: kind.clone(),
            namespace: self.namespace.to_string(),
            name: self.name.to_string(),
            uid: self.uid.to_string(),
        }
    }
}

impl fmt::Display for Judged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.resource.kind, self.namespace, self.name)
    }
}

/// The bound on what one run of one policy deletes.
#[derive(clap::Args, Clone, Copy, Debug)]
#[command(rename_all = "camelCase", about = None, long_about = None)]
pub struct Limit {
    /// A run of a policy that would delete more objects than this deletes none until it is approved; 0 is unlimited
    #[arg(long, default_value_t = 5000)]
    pub max_deletions_per_run: usize,
}

/// A run that waits for approval. It prints as the message for the policy's author.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    count: usize,
    limit: usize,
    witness: Box<str>,
}

impl Limit {
    /// Whether a run may delete all these. `approval` is the policy's [`APPROVAL`] annotation, or empty.
    ///
    /// An approval is `<count>/<UID>`. It adds the count to the limit for as long as the object with that UID is among
    /// those to go. So it is spent by the run that it releases, and nothing has to remember that. That object is moved
    /// to the end: delete in order, and a run that is cut short can still be finished.
    pub fn check(self, doomed: &mut [Judged], approval: &str) -> Result<(), Hold> {
        let (count, limit) = (doomed.len(), self.max_deletions_per_run);
        if limit == 0 || count <= limit {
            return Ok(());
        }
        let released = approval.trim().split_once('/').and_then(|(approved, uid)| {
            approved.parse().ok().filter(|approved| count <= limit.saturating_add(*approved))?;
            doomed.iter().position(|object| *object.uid == *uid)
        });
        let Some(position) = released else {
            let witness = doomed.iter().map(|object| &object.uid).min().cloned().unwrap_or_default();
            return Err(Hold { count, limit, witness });
        };
        doomed.swap(position, count - 1);
        Ok(())
    }
}

impl Hold {
    /// Logs the hold and sets its metric. Gives the event, for the caller to emit.
    #[must_use]
    pub fn announce(&self, policy: &Reference) -> Event {
        tracing::warn!(kind = policy.kind, namespace = policy.namespace, policy = policy.name, "{self}");
        HELD.set(&[&policy.kind, &policy.namespace, &policy.name], self.count as f64);
        let note = self.to_string();
        Event { regarding: policy.clone(), related: None, reason: Reason::Error, action: "Deletions Held", note }
    }

    /// Clears the metric, once the policy's run is released or the policy is gone.
    pub fn lift(policy: &Reference) {
        HELD.set(&[&policy.kind, &policy.namespace, &policy.name], 0.0);
    }

    /// For the policy's status.
    pub fn condition(&self) -> Condition {
        Condition {
            type_: WITHIN_LIMIT.into(),
            status: "False".into(),
            reason: "Failed".into(),
            message: self.to_string(),
            last_transition_time: Time(jiff::Timestamp::now()),
            observed_generation: None,
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Hold { count, limit, witness } = self;
        write!(
            formatter,
            "this run would delete {count} objects and the limit is {limit} (--maxDeletionsPerRun), so it deletes \
             none; to let it go ahead once, annotate the policy with {APPROVAL}={count}/{witness}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One object for each letter, which is its UID.
    fn check(limit: usize, uids: &str, approval: &str) -> Result<String, Hold> {
        let [group, version, kind, plural] = ["", "v1", "Pod", "pods"].map(String::from);
        let pods = Arc::new(Resource { group, version, kind, plural, namespaced: true, watchable: true });
        let judged = |uid: char| Judged { uid: uid.to_string().into(), ..Judged::of(&pods, Json::default()) };
        let mut doomed: Vec<Judged> = uids.chars().map(judged).collect();
        Limit { max_deletions_per_run: limit }.check(&mut doomed, approval)?;
        Ok(doomed.iter().map(|object| &*object.uid).collect())
    }

    #[test]
    fn a_run_over_the_limit_is_held_and_says_how_to_release_it() {
        assert_eq!(check(3, "cab", "").as_deref(), Ok("cab"));
        assert_eq!(check(0, "cab", "").as_deref(), Ok("cab"));
        let message = check(2, "cab", "").unwrap_err().to_string();
        assert!(message.ends_with(" ephor.dev/approve-deletions=3/a"), "{message}");
        assert_eq!(check(2, "cab", "3/a").as_deref(), Ok("cba"));
    }

    #[test]
    fn an_approval_releases_no_later_run_and_no_much_larger_one() {
        assert!(check(2, "abcde", "3/a").is_ok());
        for (uids, approval) in [("xyz", "3/a"), ("abcdef", "3/a"), ("abc", "true"), ("abc", "3/"), ("abc", "-1/a")] {
            assert!(check(2, uids, approval).is_err(), "{uids} {approval}");
        }
    }
}
