//! Which lists a strategic merge joins item by item. This is Kubernetes 1.21's schema, as kustomize carries it: a
//! policy that replaces a newer list today must go on replacing it.

use ephor_json::Json;

/// The keyed lists at and below one field. The fields of a list are those of its items.
#[derive(Debug)]
pub(super) struct Schema {
    pub(super) key: Option<MergeKey>,
    fields: &'static [(&'static str, &'static Schema)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MergeKey {
    /// The items are scalars, and their own keys.
    Value,
    Field(&'static str),
    /// Two fields, and the default of the second.
    Pair(&'static str, &'static str, &'static str),
}

impl Schema {
    pub(super) fn of(object: Json<'_>) -> &'static Schema {
        match (object.text_at(&["apiVersion"]), object.text_at(&["kind"])) {
            ("v1", "Pod") => &POD,
            ("v1", "PodTemplate") => &POD_TEMPLATE,
            ("v1", "Service") => &SERVICE,
            ("v1", "ServiceAccount") => &SERVICE_ACCOUNT,
            ("v1", "Node") => &NODE,
            ("v1", "ReplicationController") | ("batch/v1", "Job") | ("apps/v1", _) => &WORKLOAD,
            ("batch/v1" | "batch/v1beta1", "CronJob") => &CRON_JOB,
            (_, "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => &WEBHOOKS,
            (_, "CSINode") => &CSI_NODE,
            (version, _) if BUILT_IN.contains(&version) => &OTHER,
            _ => &UNKNOWN,
        }
    }

    pub(super) fn field(&self, name: &str) -> &'static Schema {
        self.fields.iter().find(|field| field.0 == name).map_or(&UNKNOWN, |field| field.1)
    }
}

const BUILT_IN: [&str; 26] = [
    "v1",
    "apiextensions.k8s.io/v1",
    "apiextensions.k8s.io/v1beta1",
    "apiregistration.k8s.io/v1",
    "apiregistration.k8s.io/v1beta1",
    "autoscaling/v1",
    "autoscaling/v2beta1",
    "autoscaling/v2beta2",
    "certificates.k8s.io/v1",
    "coordination.k8s.io/v1",
    "discovery.k8s.io/v1",
    "discovery.k8s.io/v1beta1",
    "events.k8s.io/v1",
    "extensions/v1beta1",
    "flowcontrol.apiserver.k8s.io/v1beta1",
    "networking.k8s.io/v1",
    "networking.k8s.io/v1beta1",
    "node.k8s.io/v1",
    "node.k8s.io/v1beta1",
    "policy/v1",
    "policy/v1beta1",
    "rbac.authorization.k8s.io/v1",
    "rbac.authorization.k8s.io/v1beta1",
    "scheduling.k8s.io/v1",
    "storage.k8s.io/v1",
    "storage.k8s.io/v1beta1",
];

const fn map(fields: &'static [(&'static str, &'static Schema)]) -> Schema {
    Schema { key: None, fields }
}

const fn list(key: MergeKey) -> Schema {
    Schema { key: Some(key), fields: &[] }
}

const fn by(field: &'static str) -> Schema {
    list(MergeKey::Field(field))
}

const UNKNOWN: Schema = map(&[]);
const METADATA: (&str, &Schema) =
    ("metadata", &map(&[("finalizers", &list(MergeKey::Value)), ("ownerReferences", &by("uid"))]));
const CONDITIONS: (&str, &Schema) = ("conditions", &by("type"));
const STATUS: (&str, &Schema) = ("status", &map(&[CONDITIONS]));
const OTHER: Schema = map(&[METADATA, STATUS]);

const ENV: (&str, &Schema) = ("env", &by("name"));
const MOUNTS: (&str, &Schema) = ("volumeMounts", &by("mountPath"));
const DEVICES: (&str, &Schema) = ("volumeDevices", &by("devicePath"));
const PORTS: (&str, &Schema) = ("ports", &list(MergeKey::Pair("containerPort", "protocol", "TCP")));
const CONTAINERS: Schema = Schema { fields: &[ENV, MOUNTS, DEVICES, PORTS], ..by("name") };
const POD_SPEC: Schema = map(&[
    ("containers", &CONTAINERS),
    ("initContainers", &CONTAINERS),
    ("ephemeralContainers", &Schema { fields: &[ENV, MOUNTS, DEVICES], ..by("name") }),
    ("volumes", &by("name")),
    ("imagePullSecrets", &by("name")),
    ("hostAliases", &by("ip")),
    ("topologySpreadConstraints", &list(MergeKey::Pair("topologyKey", "whenUnsatisfiable", ""))),
]);
const POD: Schema = map(&[METADATA, ("spec", &POD_SPEC), ("status", &map(&[CONDITIONS, ("podIPs", &by("ip"))]))]);
const POD_TEMPLATE: Schema = map(&[METADATA, ("template", &POD)]);
const WORKLOAD: Schema = map(&[METADATA, ("spec", &map(&[("template", &POD)])), STATUS]);
const CRON_JOB: Schema = map(&[METADATA, ("spec", &map(&[("jobTemplate", &WORKLOAD)]))]);

const SERVICE: Schema =
    map(&[METADATA, ("spec", &map(&[("ports", &list(MergeKey::Pair("port", "protocol", "TCP")))])), STATUS]);
const SERVICE_ACCOUNT: Schema = map(&[METADATA, ("secrets", &by("name"))]);
const NODE: Schema = map(&[
    METADATA,
    ("spec", &map(&[("podCIDRs", &list(MergeKey::Value))])),
    ("status", &map(&[CONDITIONS, ("addresses", &by("type"))])),
]);
const WEBHOOKS: Schema = map(&[METADATA, ("webhooks", &by("name"))]);
const CSI_NODE: Schema = map(&[METADATA, ("spec", &map(&[("drivers", &by("name"))]))]);
