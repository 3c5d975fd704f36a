//! Writes, watches and deletes the native policies and bindings that are made from policies.

use std::collections::HashSet;
use std::sync::Arc;

use ephor_json::Json;
use ephor_policy::{Policy, PolicyKind, Translation};
use ephor_runtime::events::Reference;
use ephor_runtime::native::sources;
use ephor_runtime::watch::Source;
use ephor_runtime::{Mirror, Process};
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, watch};

use crate::leader::Leader;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const OWNER_KINDS: [PolicyKind; 3] =
    [PolicyKind::ClusterPolicy, PolicyKind::ValidatingPolicy, PolicyKind::MutatingPolicy];

/// The watches start when a leader first finds the kind served, and last as long as the process.
#[derive(Clone, Default)]
pub(crate) struct NativeApis {
    validating: Arc<OnceCell<NativeApi>>,
    mutating: Arc<OnceCell<NativeApi>>,
    changes: watch::Sender<()>,
}

pub(super) struct NativeApi {
    policies: Objects,
    bindings: Objects,
}

struct Objects {
    process: Process,
    source: Source,
    seen: Mirror<Seen>,
}

#[derive(Clone, PartialEq)]
struct Seen {
    uid: String,
    version: String,
    /// The UID of the policy that it was made from, if it was.
    owner: Option<String>,
    spec: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Written {
    Nothing,
    Update,
    Creation,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the cluster does not serve this kind")]
    NotServed,
    #[error("{0} exists, and was not generated from a policy")]
    Taken(String),
    #[error("the API server refused it: {0}")]
    Refused(String),
    #[error("{}", ephor_runtime::Causes(.0))]
    Call(kube::Error),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_invalid() => Failure::Refused(status.message),
            error => Failure::Call(error),
        }
    }
}

impl NativeApis {
    /// Signals when a generated object has changed.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(super) async fn connect(&self, leader: &Leader, kind: PolicyKind) -> Result<&NativeApi, Failure> {
        let cell = if kind == PolicyKind::MutatingAdmissionPolicy { &self.mutating } else { &self.validating };
        let connecting = async {
            let [policies, bindings] = sources(&leader.discovery, kind).await?.ok_or(Failure::NotServed)?;
            // Without the right to list, a watch would try for ever.
            for source in [&policies, &bindings] {
                source.api(leader.process.client()).list_metadata(&ListParams::default().limit(1)).await?;
            }
            let watch = |source| Objects::watch(&leader.process, source, self.changes.clone());
            Ok(NativeApi { policies: watch(policies), bindings: watch(bindings) })
        };
        cell.get_or_try_init(|| connecting).await
    }

    /// `owners` are the UIDs of policies.
    pub(super) async fn remove_all_but(&self, owners: &HashSet<&str>) -> kube::Result<()> {
        for api in [&self.validating, &self.mutating].into_iter().filter_map(|cell| cell.get()) {
            api.bindings.remove_all_but(owners).await?;
            api.policies.remove_all_but(owners).await?;
        }
        Ok(())
    }
}

impl NativeApi {
    pub(super) async fn ensure(&self, owner: &Policy, name: &str, wanted: &Translation) -> Result<Written, Failure> {
        let mut binding = wanted.binding.as_object().cloned().unwrap_or_default();
        binding.insert("policyName".into(), name.into());
        binding.insert("matchResources".into(), all_but_the_engine(&self.policies.process.identity().namespace));
        let policy = self.policies.ensure(owner, name, &wanted.policy).await?;
        Ok(policy.max(self.bindings.ensure(owner, &format!("{name}-binding"), &binding.into()).await?))
    }
}

/// No policy keeps the engine from starting, whoever enforces it.
fn all_but_the_engine(namespace: &str) -> Value {
    let elsewhere = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]});
    let leases = json!({
        "apiGroups": ["coordination.k8s.io"], "apiVersions": ["*"], "resources": ["leases"], "operations": ["*"], "scope": "*",
    });
    json!({
        "namespaceSelector": {"matchExpressions": [elsewhere]}, "objectSelector": {},
        "excludeResourceRules": [leases], "matchPolicy": "Equivalent",
    })
}

impl Objects {
    fn watch(process: &Process, source: Source, changes: watch::Sender<()>) -> Self {
        let managed = source.clone().labelled(&format!("{MANAGED_BY}=kyverno"));
        let seen = Mirror::start_late(process, &managed, |object, _| Seen::of(object));
        let mut follower = seen.clone();
        tokio::spawn(async move {
            loop {
                follower.changed().await;
                changes.send_replace(());
            }
        });
        Objects { process: process.clone(), source, seen }
    }

    async fn ensure(&self, owner: &Policy, name: &str, spec: &Value) -> Result<Written, Failure> {
        let is_right = |seen: &Seen| seen.spec == *spec && seen.owner.as_ref() == Some(&owner.identity().uid);
        if self.seen.read(|all| all.get(name).is_some_and(is_right)) {
            return Ok(Written::Nothing);
        }
        let Reference { api_version, kind, name: owner_name, uid, .. } = Reference::to_policy(owner);
        let api = self.source.api(self.process.client());
        let live = api.get_opt(name).await?;
        let mut object = live.clone().unwrap_or_else(|| self.source.new_object(name));
        let owners = object.metadata.owner_references.get_or_insert_default();
        if live.is_some() && !owners.iter().any(|it| it.kind == kind && it.name == owner_name) {
            return Err(Failure::Taken(name.into()));
        }
        *owners = vec![k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference {
            api_version,
            kind,
            name: owner_name,
            uid,
            ..Default::default()
        }];
        object.metadata.labels.get_or_insert_default().insert(MANAGED_BY.into(), "kyverno".into());
        let object = object.data(json!({"spec": spec}));
        Ok(match live {
            None => api.create(&PostParams::default(), &object).await.map(|_| Written::Creation)?,
            Some(live) if live.metadata == object.metadata && live.data.get("spec") == Some(spec) => Written::Nothing,
            Some(live) => {
                let stored = api.replace(name, &PostParams::default(), &object).await?;
                // A newer API server may fill in more defaults, and then stores nothing new.
                let is_same = stored.metadata.resource_version == live.metadata.resource_version;
                if is_same { Written::Nothing } else { Written::Update }
            }
        })
    }

    async fn remove_all_but(&self, owners: &HashSet<&str>) -> kube::Result<()> {
        let is_outdated = |seen: &Seen| seen.owner.as_deref().is_some_and(|owner| !owners.contains(owner));
        let outdated: Vec<(String, Seen)> = self.seen.read(|all| {
            all.iter().filter(|(_, seen)| is_outdated(seen)).map(|(name, seen)| (name.clone(), seen.clone())).collect()
        });
        for (name, Seen { uid, version, .. }) in outdated {
            let judged = Preconditions { uid: Some(uid), resource_version: Some(version) };
            let only_that = DeleteParams::default().preconditions(judged);
            match self.source.api(self.process.client()).delete(&name, &only_that).await {
                // The watch brings whatever has happened to it.
                Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {}
                deleted => drop(deleted?),
            }
        }
        Ok(())
    }
}

impl Seen {
    fn of(object: Json<'_>) -> Self {
        let owners = object.at(&["metadata", "ownerReferences"]).and_then(Json::as_array).unwrap_or_default();
        let owner = owners.iter().find(|owner| PolicyKind::of(**owner).is_some_and(|it| OWNER_KINDS.contains(&it)));
        Seen {
            uid: object.text_at(&["metadata", "uid"]).into(),
            version: object.text_at(&["metadata", "resourceVersion"]).into(),
            owner: owner.map(|owner| owner.text_at(&["uid"]).into()),
            spec: json!(object.get("spec")),
        }
    }
}
