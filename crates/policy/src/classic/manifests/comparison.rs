//! Where an object differs from the manifest that was signed.

use std::collections::BTreeSet;

use ephor_api::classic::{Manifests, ObjectPattern};
use ephor_formats::glob;
use ephor_json::Json;

use crate::Request;
use crate::patch::same;

/// What the API server, kubectl and controllers write to any object.
const BOOKKEEPING: &[&str] = &[
    "status",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.selfLink",
    "metadata.managedFields",
    "metadata.finalizers",
    "metadata.labels.app.kubernetes.io/instance",
    "metadata.annotations.namespace",
    "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
    "metadata.annotations.control-plane.alpha.kubernetes.io/leader",
    "metadata.annotations.deployment.kubernetes.io/revision",
    "metadata.annotations.deprecated.daemonset.template.generation",
];
const SIGNING: [&str; 5] = ["message", "signature*", "certificate*", "bundle*", "resourceBundleRef"];

/// By kind, what may be filled in where the manifest is silent. After `=` stands the only value that may.
const DEFAULTED: &[(&str, &[&str])] = &[
    ("*", &["spec.*.imagePullPolicy", "spec.*.terminationMessagePath", "spec.*.terminationMessagePolicy"]),
    ("*", &["spec.*dnsPolicy", "spec.*restartPolicy", "spec.*schedulerName", "spec.*terminationGracePeriodSeconds"]),
    ("*", &["spec.*ports.*.protocol=TCP", "spec.*volumes.*.defaultMode"]),
    ("Pod", &["spec.volumes.*.name", "spec.volumes.*.projected.*", "spec.*ontainers.*.volumeMounts.*"]),
    ("Pod", &["spec.tolerations.*", "spec.enableServiceLinks", "spec.preemptionPolicy", "spec.priority"]),
    ("Pod", &["spec.serviceAccount", "spec.serviceAccountName=default"]),
    ("Deployment", &["spec.progressDeadlineSeconds", "spec.revisionHistoryLimit", "spec.strategy.*"]),
    ("Service", &["spec.ports.*.nodePort", "spec.clusterIP", "spec.clusterIPs.*", "spec.type=ClusterIP"]),
    ("Service", &["spec.sessionAffinity", "spec.ipFamilies.*", "spec.ipFamilyPolicy", "spec.internalTrafficPolicy"]),
    ("ServiceAccount", &["secrets.*.name", "imagePullSecrets.*.name"]),
    ("CustomResourceDefinition", &["spec.conversion.strategy", "spec.names.listKind"]),
    ("Route", &["spec.host"]),
    ("*Policy", &["spec.failurePolicy", "spec.background", "metadata.annotations.pod-policies.kyverno.io/*"]),
];

/// Elsewhere an empty map says something: as a selector, it selects everything.
const IDLE_WHEN_EMPTY: [&str; 6] = ["metadata", "annotations", "labels", "resources", "securityContext", "strategy"];

pub(super) struct Comparison {
    ignored: Vec<String>,
    defaulted: Vec<(&'static str, &'static str)>,
}

impl Comparison {
    pub(super) fn new(source: &Manifests, domain: &str, request: &Request<'_>) -> Self {
        let (resource, name) = (request.resource, request.object.text_at(&["metadata", "name"]));
        let covers = |it: &ObjectPattern| {
            let patterns = [&it.group, &it.version, &it.kind, &it.namespace, &it.name];
            let mut pairs =
                patterns.into_iter().zip([resource.group, resource.version, resource.kind, request.namespace, name]);
            pairs.all(|(pattern, value)| pattern.is_empty() || glob::matches(pattern, value))
        };
        let own = source.ignore_fields.iter().filter(|it| it.objects.is_empty() || it.objects.iter().any(covers));
        let ignored = own
            .flat_map(|it| it.fields.iter().cloned())
            .chain(BOOKKEEPING.iter().map(|&field| field.into()))
            .chain(SIGNING.map(|name| format!("metadata.annotations.{domain}/{name}")));
        let of_kind = DEFAULTED.iter().filter(|(kind, _)| glob::matches(kind, resource.kind));
        let defaulted = of_kind.flat_map(|(_, fields)| *fields).map(|it| it.split_once('=').unwrap_or((it, "")));
        Comparison { ignored: ignored.collect(), defaulted: defaulted.collect() }
    }

    /// Dotted paths. They hold no value, since the object may be a Secret.
    pub(super) fn differences(&self, signed: Json<'_>, object: Json<'_>) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        self.compare("", signed, object, &mut found);
        found
    }

    fn compare<'a>(&self, path: &str, signed: Json<'a>, object: Json<'a>, found: &mut BTreeSet<String>) {
        if same(signed, object) || self.ignored.iter().any(|pattern| glob::matches(pattern, path)) {
            return;
        }
        let mut descend = |key: &str, signed, object| {
            self.compare(&format!("{path}{}{key}", if path.is_empty() { "" } else { "." }), signed, object, found);
        };
        let has_members = [signed, object].iter().any(|side| side.as_object().is_some_and(|it| !it.is_empty()));
        let is_idle = IDLE_WHEN_EMPTY.contains(&path.rsplit('.').next().unwrap_or_default());
        match (signed, object) {
            (Json::Object(_) | Json::Null, Json::Object(_) | Json::Null) if has_members || is_idle => {
                let members = [signed, object].into_iter().flat_map(|side| side.as_object().unwrap_or_default().iter());
                for key in members.map(|(key, _)| key).collect::<BTreeSet<_>>() {
                    descend(key, signed.get(key).unwrap_or_default(), object.get(key).unwrap_or_default());
                }
            }
            (Json::Array(_) | Json::Null, Json::Array(_) | Json::Null) => {
                let [signed, object] = [signed, object].map(|side| side.as_array().unwrap_or_default());
                for index in 0..signed.len().max(object.len()) {
                    let [signed, object] = [signed, object].map(|side| side.get(index).copied().unwrap_or_default());
                    descend(&index.to_string(), signed, object);
                }
            }
            (Json::Null, _) if self.is_default(path, object) => {}
            _ => drop(found.insert(path.into())),
        }
    }

    fn is_default(&self, path: &str, value: Json<'_>) -> bool {
        let allows = |only: &str| only.is_empty() || value.as_str() == Some(only);
        self.defaulted.iter().any(|(pattern, only)| glob::matches(pattern, path) && allows(only))
    }
}
