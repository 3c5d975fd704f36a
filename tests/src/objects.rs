//! Reads and writes objects as the cluster's administrator, in YAML and JSON.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use http::Method;
use kube::Discovery;
use kube::discovery::Scope;
use parking_lot::Mutex;
use serde_json::Value;

use crate::endpoint::{Endpoint, Reply, runtime};
use crate::eventually;

const JSON: &str = "application/json";

/// A view of the cluster from one namespace, which holds whatever names no other.
///
/// A kind is named as `Pod`, or with its group where that is ambiguous: `PolicyException.policies.kyverno.io`.
#[derive(Clone)]
pub struct Objects {
    pub namespace: String,
    api: Endpoint,
    kinds: Arc<Mutex<Vec<Kind>>>,
    /// The paths of what was created, so that it can be removed again.
    created: Arc<Mutex<Vec<String>>>,
}

#[derive(Clone)]
struct Kind {
    group: String,
    version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Objects {
    pub(crate) fn new(api: Endpoint) -> Self {
        Self { namespace: "default".into(), api, kinds: Arc::default(), created: Arc::default() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// Creates a namespace, and waits until it can hold Pods.
    pub fn create_namespace(&self, name: &str) -> Result<Self> {
        self.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}"))?;
        let namespace = self.in_namespace(name);
        eventually("the default ServiceAccount", || namespace.get("ServiceAccount", "default"))?;
        Ok(namespace)
    }

    /// A new namespace with a name of its own.
    pub fn scratch_namespace(&self) -> Result<Self> {
        self.lasting_namespace(&format!("scratch-{:08x}", rand::random::<u32>()))
    }

    /// A namespace that is only emptied after a story: a deletion takes seconds, and would run into the next one.
    pub fn lasting_namespace(&self, name: &str) -> Result<Self> {
        let namespace = self.create_namespace(name)?;
        self.created.lock().retain(|path| *path != format!("/api/v1/namespaces/{}", namespace.namespace));
        Ok(namespace)
    }

    /// Applies each document, and fails if one is refused. Returns the objects as they were stored.
    pub fn apply(&self, yaml: &str) -> Result<Vec<Value>> {
        parse(yaml)?.iter().map(|object| self.apply_object(object)).collect()
    }

    /// Applies each document, and waits until the admission policies among them are ready.
    pub fn install(&self, yaml: &str) -> Result<()> {
        let has_readiness = |kind: &str| {
            matches!(kind, "ClusterPolicy" | "Policy") || kind.ends_with("tingPolicy") && !kind.contains("Deleting")
        };
        for policy in self.apply(yaml)?.iter().filter(|object| has_readiness(text(object, "/kind"))) {
            let (kind, name) = (text(policy, "/kind"), text(policy, "/metadata/name"));
            eventually(&format!("{kind} {name} to be ready"), || {
                let found = self.in_namespace(text(policy, "/metadata/namespace")).get(kind, name)?;
                let status = found.get("status").context("it has no status")?;
                let is_ready = status.pointer("/conditionStatus/ready") == Some(&Value::Bool(true));
                ensure!(is_ready || text(status, "/conditions/0/status") == "True", "its status is {status}");
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Asks to create one object.
    pub fn create(&self, yaml: &str) -> Result<Reply> {
        let (object, collection) = self.single(yaml)?;
        let reply = self.api.send(Method::POST, &format!("{collection}?fieldValidation=Strict"), JSON, object)?;
        self.remember(&collection, &reply)?;
        Ok(reply)
    }

    /// Asks what [`create`](Self::create) would, and stores nothing.
    pub fn dry_run(&self, yaml: &str) -> Result<Reply> {
        let (object, collection) = self.single(yaml)?;
        self.api.send(Method::POST, &format!("{collection}?fieldValidation=Strict&dryRun=All"), JSON, object)
    }

    /// Sends a merge patch. `name` may end in a subresource, as in `web/status`.
    pub fn patch(&self, kind: &str, name: &str, yaml: &str) -> Result<Reply> {
        let patch = serde_json::to_vec(&serde_saphyr::from_str::<Value>(yaml)?)?;
        self.api.send(Method::PATCH, &self.path(kind, name)?, "application/merge-patch+json", patch)
    }

    pub fn delete(&self, kind: &str, name: &str) -> Result<Reply> {
        self.api.send(Method::DELETE, &self.path(kind, name)?, JSON, Vec::new())
    }

    /// Fails if the object does not exist.
    pub fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.api.get(&self.path(kind, name)?)?.assert_accepted()
    }

    pub fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let mut list = self.api.get(&self.named(kind)?.collection(&self.namespace))?.assert_accepted()?;
        Ok(serde_json::from_value(list.get_mut("items").map(Value::take).unwrap_or_default())?)
    }

    /// The policy report on an object as the API server returned it. Fails if there is none.
    pub fn report_on(&self, object: &Value) -> Result<Value> {
        let namespace = text(object, "/metadata/namespace");
        let kind = if namespace.is_empty() { "ClusterPolicyReport" } else { "PolicyReport" };
        self.in_namespace(namespace).get(kind, text(object, "/metadata/uid"))
    }

    pub(crate) fn apply_object(&self, object: &Value) -> Result<Value> {
        let (collection, name) = (self.collection_of(object)?, text(object, "/metadata/name"));
        let path = format!("{collection}/{name}?fieldManager=ephor-e2e&force=true");
        let reply = self.api.send(Method::PATCH, &path, "application/apply-patch+yaml", serde_json::to_vec(object)?)?;
        self.remember(&collection, &reply)?;
        reply.assert_accepted().with_context(|| format!("failed to apply {} {name}", text(object, "/kind")))
    }

    pub(crate) fn token(&self, account: &str) -> Result<String> {
        let path = format!("{}/token", self.path("ServiceAccount", account)?);
        let reply = self.api.send(Method::POST, &path, JSON, r#"{"spec": {"expirationSeconds": 604800}}"#.into())?;
        Ok(text(&reply.assert_accepted()?, "/status/token").into())
    }

    /// Deletes every object of a kind in this namespace, or in all of them if its name is empty.
    pub(crate) fn delete_all(&self, kind: &str) -> Result<()> {
        let resolved = self.named(kind)?;
        self.list(kind)?.iter().try_for_each(|object| {
            let collection = resolved.collection(text(object, "/metadata/namespace"));
            self.remove(&format!("{collection}/{}", text(object, "/metadata/name")))
        })
    }

    /// The paths of what was created since the last call, latest first.
    pub(crate) fn take_created(&self) -> Vec<String> {
        self.created.lock().drain(..).rev().collect()
    }

    /// Deletes what is at `path`, if anything is, whatever its finalizers.
    pub(crate) fn remove(&self, path: &str) -> Result<()> {
        let no_finalizers = r#"{"metadata": {"finalizers": null}}"#;
        for (method, content_type, body) in
            [(Method::PATCH, "application/merge-patch+json", no_finalizers), (Method::DELETE, JSON, "")]
        {
            let reply = self.api.send(method, path, content_type, body.into())?;
            if reply.status != 404 {
                reply.assert_accepted().with_context(|| format!("failed to delete {path}"))?;
            }
        }
        Ok(())
    }

    fn remember(&self, collection: &str, reply: &Reply) -> Result<()> {
        if reply.status == 201 {
            let object = serde_json::from_str(&reply.body)?;
            self.created.lock().push(format!("{collection}/{}", text(&object, "/metadata/name")));
        }
        Ok(())
    }

    fn single(&self, yaml: &str) -> Result<(Vec<u8>, String)> {
        let object = serde_saphyr::from_str(yaml)?;
        Ok((serde_json::to_vec(&object)?, self.collection_of(&object)?))
    }

    fn path(&self, kind: &str, name: &str) -> Result<String> {
        Ok(format!("{}/{name}", self.named(kind)?.collection(&self.namespace)))
    }

    fn collection_of(&self, object: &Value) -> Result<String> {
        let api_version = text(object, "/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = Kind { version: version.into(), ..self.named(&format!("{}.{group}", text(object, "/kind")))? };
        let own_namespace = object.pointer("/metadata/namespace").and_then(Value::as_str);
        Ok(kind.collection(own_namespace.unwrap_or(&self.namespace)))
    }

    fn named(&self, name: &str) -> Result<Kind> {
        let is_named = |kind: &Kind| kind.kind == name || format!("{}.{}", kind.kind, kind.group) == name;
        let mut kinds = self.kinds.lock();
        if !kinds.iter().any(is_named) {
            *kinds = self.discover()?;
        }
        match kinds.iter().filter(|kind| is_named(kind)).collect::<Vec<_>>().as_slice() {
            [kind] => Ok((*kind).clone()),
            [] => bail!("the cluster has no kind {name}"),
            [first, ..] => bail!("several groups have the kind {name}; name one, as in {name}.{}", first.group),
        }
    }

    fn discover(&self) -> Result<Vec<Kind>> {
        let discovery = runtime()?.block_on(Discovery::new(self.api.0.clone()).run_aggregated())?;
        let resources = discovery.groups().flat_map(|group| group.resources_by_stability());
        let kinds = resources.map(|(resource, capabilities)| Kind {
            group: resource.group,
            version: resource.version,
            kind: resource.kind,
            plural: resource.plural,
            namespaced: capabilities.scope == Scope::Namespaced,
        });
        Ok(kinds.collect())
    }
}

impl Kind {
    fn collection(&self, namespace: &str) -> String {
        let Self { group, version, plural, .. } = self;
        let root = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        match self.namespaced && !namespace.is_empty() {
            true => format!("{root}/namespaces/{namespace}/{plural}"),
            false => format!("{root}/{plural}"),
        }
    }
}

pub(crate) fn parse(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(yaml)?)
}

/// The string at a JSON pointer, or an empty one.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
