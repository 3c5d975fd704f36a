//! The policy store: every policy and exception in the cluster, compiled once and published as one snapshot.
//!
//! An exception that expires leaves the snapshot, so every controller follows its end as it follows a deletion.

use std::sync::Arc;
use std::time::Duration;

use ephor_json::Json;
use ephor_policy::{Exception, Options, Policy, PolicyKind, PolicySet, Problem};
use futures::FutureExt;
use futures::future::{join_all, select_all};
use jiff::Timestamp;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

use crate::discovery::Discovery;
use crate::flags::ProcessFlags;
use crate::native::{self, Compiled};
use crate::watch::Source;
use crate::{Gate, Mirror, Process, metrics};

/// The least time between snapshots. A lone change does not wait: the next object that is applied may depend on it.
const BURST: Duration = Duration::from_millis(20);
/// A timer does not follow the wall clock when that is set.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// The group and the stored version of each kind of PolicyException.
pub const EXCEPTION_VERSIONS: [(&str, &str); 2] = [("kyverno.io", "v2"), ("policies.kyverno.io", "v1beta1")];

/// Each clone keeps its own place in [`Policies::changed`].
#[derive(Clone)]
pub struct Policies {
    snapshot: watch::Receiver<Option<Arc<PolicySet>>>,
    stored: Vec<Mirror<Stored>>,
}

/// A policy and what the API server holds beside its spec.
#[derive(Clone, Debug)]
pub struct Stored {
    pub policy: Arc<Policy>,
    pub resource_version: Arc<str>,
    pub generation: i64,
    /// `status` as JSON text, without `autogen`, which is larger than the policy.
    pub status: Arc<str>,
    /// The [`digest`] of `status.autogen`.
    pub autogen_digest: u64,
    inputs: u64,
}

/// An exception, unless it is in a namespace that may have none.
struct StoredException {
    exception: Option<Arc<Exception>>,
    inputs: u64,
}

impl Policies {
    pub fn start(process: &Process) -> Self {
        Self::joined_by(process, Vec::new())
    }

    /// The snapshots also hold the policies of these native kinds that ask for reports.
    pub fn start_with_native(process: &Process, discovery: &Discovery, kinds: &[PolicyKind]) -> Self {
        Self::joined_by(process, kinds.iter().map(|kind| native::follow(process, discovery, *kind)).collect())
    }

    fn joined_by(process: &Process, native: Vec<Compiled>) -> Self {
        let flags = process.flags();
        let built = PolicyKind::ALL.into_iter().filter(|kind| !kind.deletes());
        let stored: Vec<_> = built.map(|kind| mirror_policies(process, kind)).collect();
        let honoured = EXCEPTION_VERSIONS.iter().filter(|_| flags.enable_policy_exception);
        let exceptions = honoured.map(|(group, version)| mirror_exceptions(process, group, version)).collect();
        let (publisher, snapshot) = watch::channel(None);
        tokio::spawn(publish(stored.clone(), exceptions, native, publisher, process.gate("policies")));
        Policies { snapshot, stored }
    }

    /// `None` until every kind has been listed.
    pub fn current(&self) -> Option<Arc<PolicySet>> {
        self.snapshot.borrow().clone()
    }

    /// The next snapshot that this clone has not been given. The first call gives the current one.
    pub async fn changed(&mut self) -> Arc<PolicySet> {
        while self.snapshot.changed().await.is_ok() {
            if let Some(snapshot) = self.snapshot.borrow_and_update().clone() {
                return snapshot;
            }
        }
        std::future::pending().await
    }

    /// Every policy as it is now, which may be a moment ahead of the snapshot.
    pub fn stored(&self) -> Vec<Stored> {
        self.stored
            .iter()
            .flat_map(|kind| kind.read(|policies| policies.values().cloned().collect::<Vec<_>>()))
            .collect()
    }

    /// Ends when any policy has changed at all, if only in its status.
    pub async fn stored_changed(&mut self) {
        select_all(self.stored.iter_mut().map(|kind| kind.changed().boxed())).await;
    }
}

/// Where the policies of a kind are.
pub fn source(kind: PolicyKind) -> Source {
    Source::new(kind.group(), kind.stored_version(), kind.name(), kind.plural())
}

/// Equal for equal values.
pub fn digest(value: Json<'_>) -> u64 {
    xxh3_64(value.to_string().as_bytes())
}

impl ProcessFlags {
    pub fn policy_options(&self) -> Options {
        Options {
            force_failure_policy_ignore: self.force_failure_policy_ignore,
            allow_http_in_namespaced_policies: self.allow_http_in_namespaced_policies,
            eager_context: !self.enable_deferred_loading,
        }
    }

    /// Why an exception of this API group would exempt nothing in this namespace, in Kyverno's words.
    pub fn exception_ignored(&self, group: &str, namespace: &str) -> Option<&'static str> {
        exception_ignored(self.enable_policy_exception.then_some(self.exception_namespace.as_str()), group, namespace)
    }
}

/// As [`ProcessFlags::exception_ignored`]. `allowed` is `--exceptionNamespace`, if exceptions are enabled.
pub fn exception_ignored(allowed: Option<&str>, group: &str, namespace: &str) -> Option<&'static str> {
    match allowed {
        None => Some("PolicyException resources would not be processed until it is enabled."),
        Some("") if group == "policies.kyverno.io" => None,
        Some("") => Some("The exceptionNamespace flag is not set"),
        Some(allowed) if allowed == "*" || allowed == namespace => None,
        Some(_) => Some("PolicyException resource namespace must match the defined namespace."),
    }
}

/// A digest of all that compilation reads.
fn inputs(object: Json<'_>) -> u64 {
    let metadata = |field| object.at(&["metadata", field]).unwrap_or_default();
    digest(Json::Array(&[
        metadata("uid"),
        metadata("labels"),
        metadata("annotations"),
        object.get("spec").unwrap_or_default(),
    ]))
}

fn mirror_policies(process: &Process, kind: PolicyKind) -> Mirror<Stored> {
    let options = process.flags().policy_options();
    Mirror::start(process, &source(kind), move |object, previous: Option<&Stored>| {
        let inputs = inputs(object);
        let unchanged =
            previous.filter(|previous| previous.inputs == inputs).map(|previous| Arc::clone(&previous.policy));
        let policy = unchanged.unwrap_or_else(|| {
            let policy = Policy::compile_as(kind, object, &options);
            for problem in policy.problems().iter().filter(|problem| problem.is_refused()) {
                tracing::warn!(
                    kind = kind.name(),
                    policy = policy.identity().key,
                    problem = problem.to_string(),
                    "a stored policy is invalid"
                );
            }
            Arc::new(policy)
        });
        let status = object.get("status").and_then(Json::as_object).unwrap_or_default();
        Stored {
            policy,
            resource_version: object.text_at(&["metadata", "resourceVersion"]).into(),
            generation: if let Some(Json::Int(number)) = object.at(&["metadata", "generation"]) { number } else { 0 },
            status: Json::Object(status.without(&ephor_json::Arena::new(), "autogen")).to_string().into(),
            autogen_digest: digest(status.get("autogen").unwrap_or_default()),
            inputs,
        }
    })
}

fn mirror_exceptions(process: &Process, group: &'static str, version: &str) -> Mirror<StoredException> {
    let source = Source::new(group, version, "PolicyException", "policyexceptions");
    let owner = process.clone();
    Mirror::start(process, &source, move |object, _| {
        let counts = owner.flags().exception_ignored(group, object.text_at(&["metadata", "namespace"])).is_none();
        let exception = counts.then(|| Exception::compile(object)).flatten().map(Arc::new);
        StoredException { exception, inputs: inputs(object) }
    })
}

async fn publish(
    mut kinds: Vec<Mirror<Stored>>,
    mut exception_kinds: Vec<Mirror<StoredException>>,
    mut native_kinds: Vec<Compiled>,
    publisher: watch::Sender<Option<Arc<PolicySet>>>,
    gate: Gate,
) {
    join_all(kinds.iter_mut().map(Mirror::listed)).await;
    join_all(exception_kinds.iter_mut().map(Mirror::listed)).await;
    for kind in &mut native_kinds {
        kind.wait_for(Option::is_some).await.ok();
    }
    let (mut gate, mut published) = (Some(gate), None);
    loop {
        let (mut policies, mut exceptions, mut contents) = (Vec::new(), Vec::new(), Vec::new());
        for kind in &kinds {
            kind.read(|all| {
                all.values().for_each(|one| {
                    policies.push(Arc::clone(&one.policy));
                    contents.push(one.inputs);
                })
            });
        }
        for (inputs, policy) in native_kinds.iter().filter_map(|kind| kind.borrow().clone()).flatten() {
            policies.push(policy);
            contents.push(inputs);
        }
        let now = Timestamp::now();
        let is_current = |one: &&StoredException| !one.exception.as_ref().is_some_and(|it| it.has_ended(now));
        for kind in &exception_kinds {
            kind.read(|all| {
                all.values().filter(is_current).for_each(|one| {
                    exceptions.extend(one.exception.clone());
                    contents.push(one.inputs);
                })
            });
        }
        let next_end = exceptions.iter().filter_map(|exception| exception.expires_at()).min();
        if published.as_ref() != Some(&contents) {
            tracing::debug!(policies = policies.len(), exceptions = exceptions.len(), "new snapshot");
            let snapshot = Arc::new(PolicySet::new(policies, exceptions));
            for (exception, problems) in snapshot.policies().iter().flat_map(|active| active.unusable_exceptions()) {
                tracing::warn!(
                    exception = exception.identity().key,
                    problem = Problem::join(problems),
                    "it exempts nothing"
                );
            }
            metrics::forget_all_but(&snapshot);
            publisher.send_replace(Some(snapshot));
            published = Some(contents);
        }
        drop(gate.take());
        tokio::time::sleep(BURST).await;
        let changes = kinds.iter_mut().map(|kind| kind.changed().boxed());
        let changes = changes.chain(native_kinds.iter_mut().map(|kind| kind.changed().map(drop).boxed()));
        let changes = changes.chain(exception_kinds.iter_mut().map(|kind| kind.changed().boxed()));
        let wait = next_end.map(|end| Duration::try_from(Timestamp::now().duration_until(end)).unwrap_or_default());
        select_all(changes.chain(wait.map(|wait| tokio::time::sleep(wait.min(LONGEST_WAIT)).boxed()))).await;
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        self.resource_version == other.resource_version
    }
}

impl PartialEq for StoredException {
    fn eq(&self, other: &Self) -> bool {
        self.inputs == other.inputs
    }
}
