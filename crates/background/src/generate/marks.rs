//! The labels and the annotation that tie a generated object to its rule, its trigger and its source.

use ephor_formats::api::api_version;
use ephor_formats::names::is_label_value;
use ephor_json::{Arena, Document, Json, Object};
use ephor_policy::Desired;
use ephor_runtime::background::{CLONE_SOURCE, POLICY_NAME};
use serde::{Deserialize, Serialize};

use crate::address::{Address, digest, uid};
use crate::rules::RuleKey;

const PREFIX: &str = "generate.kyverno.io/";
const POLICY_NAMESPACE: &str = "generate.kyverno.io/policy-namespace";
const RULE_NAME: &str = "generate.kyverno.io/rule-name";
pub(super) const PROVENANCE: &str = "ephor.dev/generated";
/// What a copy must not take over from a source that is being deleted, or has been updated.
const LIFE_CYCLE: [&str; 3] = ["deletionGracePeriodSeconds", "deletionTimestamp", "generation"];

/// What Kyverno's labels leave out.
#[derive(Deserialize, Serialize)]
pub(crate) struct Provenance {
    /// A digest of the object's own address, since other tools copy annotations.
    at: String,
    pub(crate) trigger: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<Address>,
}

impl Provenance {
    pub(crate) fn of(object: Json<'_>) -> Option<Self> {
        let stated: Self = serde_json::from_str(object.text_at(&["metadata", "annotations", PROVENANCE])).ok()?;
        (stated.at == format!("{:x}", Address::of(object).id())).then_some(stated)
    }
}

/// The object that a rule wants, with its marks.
pub(super) fn marked(desired: &Desired, key: &RuleKey, trigger: Json<'_>) -> Document {
    let (arena, object, cause) = (Arena::new(), desired.root(), Address::of(trigger));
    let (group, version) = cause.group_and_version();
    let mut marks = vec![
        ("policy-name", key.policy.name.as_str()),
        ("trigger-group", group),
        ("trigger-version", version),
        ("trigger-kind", &cause.kind),
        ("trigger-namespace", &cause.namespace),
        ("trigger-uid", uid(trigger)),
    ];
    marks.extend(
        (key.is_classic() || !key.policy.namespace.is_empty()).then_some(("policy-namespace", &*key.policy.namespace)),
    );
    marks.push(if key.is_classic() { ("rule-name", &key.rule) } else { ("trigger-name", &cause.name) });
    let source = source_of(desired);
    if let Some((source, original)) = source.as_ref().zip(desired.source.as_ref()) {
        marks.push(("source-uid", &original.uid));
        if key.is_classic() {
            let (group, version) = source.group_and_version();
            marks.extend([("source-group", group), ("source-version", version), ("source-kind", &source.kind)]);
            marks.extend([("source-namespace", source.namespace.as_str()), ("clone-source", "")]);
        }
    }
    let marks: Vec<_> = marks.into_iter().map(|(key, value)| (format!("{PREFIX}{key}"), label_value(value))).collect();
    // A source may itself be generated.
    let own = as_texts(&arena, map(object, "labels")).iter().filter(|(key, _)| !key.starts_with(PREFIX));
    let marks = marks.iter().map(|(key, value)| (key.as_str(), Json::Str(value)));
    let labels = Json::object(&arena, own.chain(marks).chain([("app.kubernetes.io/managed-by", Json::Str("kyverno"))]));

    let provenance = Provenance { at: format!("{:x}", Address::of(object).id()), trigger: cause.name.clone(), source };
    let provenance = serde_json::to_string(&provenance).unwrap_or_default();
    let annotations =
        Json::Object(as_texts(&arena, map(object, "annotations")).with(&arena, PROVENANCE, Json::Str(&provenance)));
    let metadata = metadata(object).iter().filter(|(field, _)| !LIFE_CYCLE.contains(field));
    let metadata = Object::new(&arena, metadata.chain([("labels", labels), ("annotations", annotations)]));
    with_metadata(&arena, object, metadata).into()
}

/// A variable that is a whole value keeps its type, as `{{ elementIndex }}` does, but a label has to be a string.
fn as_texts<'a>(arena: &'a Arena, map: Object<'a>) -> Object<'a> {
    let text = |value: Json<'a>| match value {
        Json::Bool(_) | Json::Int(_) | Json::Float(_) => Json::Str(arena.alloc_str(&value.to_string())),
        _ => value,
    };
    Object::new(arena, map.iter().map(|(key, value)| (key, text(value))))
}

/// The object without the labels that make it a rule's.
pub(super) fn released(object: Json<'_>) -> Document {
    let arena = Arena::new();
    let labels =
        map(object, "labels").iter().filter(|(key, _)| ![POLICY_NAME, POLICY_NAMESPACE, RULE_NAME].contains(key));
    with_map(&arena, object, "labels", Object::new(&arena, labels)).into()
}

/// The source with the label by which admission, ours and Kyverno's, knows that it has copies.
pub(super) fn as_source(object: Json<'_>) -> Document {
    let arena = Arena::new();
    with_map(&arena, object, "labels", map(object, "labels").with(&arena, CLONE_SOURCE, Json::Str(""))).into()
}

pub(super) fn source_of(desired: &Desired) -> Option<Address> {
    desired.source.as_ref().map(|it| Address::new([&it.api_version, &it.kind, &it.namespace, &it.name]))
}

pub(crate) fn selector(key: &RuleKey) -> String {
    format!("{POLICY_NAME}={}", label_value(&key.policy.name))
}

pub(crate) fn is_generated(object: Json<'_>) -> bool {
    !label(object, POLICY_NAME).is_empty()
}

pub(super) fn is_copy(object: Json<'_>) -> bool {
    !label(object, "generate.kyverno.io/source-uid").is_empty()
}

pub(crate) fn names_rule(object: Json<'_>, key: &RuleKey) -> bool {
    let namespace = label(object, POLICY_NAMESPACE);
    label(object, POLICY_NAME) == label_value(&key.policy.name)
        && label(object, RULE_NAME) == label_value(&key.rule)
        // Kyverno leaves the namespace of a NamespacedGeneratingPolicy out.
        && (namespace == key.policy.namespace || namespace.is_empty() && !key.is_classic())
}

/// Whether the marks name this rule, and a trigger with one of these UIDs or at this address.
///
/// The address counts because a crash can keep the ledger from learning that a trigger's successor has taken over.
pub(super) fn belongs_to(object: Json<'_>, key: &RuleKey, trigger: &Address, trigger_uids: &[&str]) -> bool {
    let (place, uid) = trigger_of(object);
    let is_there = |provenance: Provenance| Address { name: provenance.trigger, ..place }.id() == trigger.id();
    names_rule(object, key) && (trigger_uids.contains(&uid) || Provenance::of(object).is_some_and(is_there))
}

/// The trigger's type and namespace, and its UID.
pub(crate) fn trigger_of(object: Json<'_>) -> (Address, &str) {
    let [group, version, kind, namespace, uid] =
        ["group", "version", "kind", "namespace", "uid"].map(|part| label(object, &format!("{PREFIX}trigger-{part}")));
    (Address::new([&api_version(group, version), kind, namespace, ""]), uid)
}

fn label<'a>(object: Json<'a>, key: &str) -> &'a str {
    object.text_at(&["metadata", "labels", key])
}

/// A name that no label can hold is replaced by a digest.
fn label_value(name: &str) -> String {
    if is_label_value(name) { name.into() } else { format!("{:x}", digest(&[name])) }
}

pub(crate) fn metadata(object: Json<'_>) -> Object<'_> {
    object.get("metadata").and_then(Json::as_object).unwrap_or_default()
}

/// `labels` or `annotations`.
pub(super) fn map<'a>(object: Json<'a>, field: &str) -> Object<'a> {
    metadata(object).get(field).and_then(Json::as_object).unwrap_or_default()
}

pub(super) fn with_map<'a>(arena: &'a Arena, object: Json<'a>, field: &'a str, map: Object<'a>) -> Json<'a> {
    with_metadata(arena, object, metadata(object).with(arena, field, Json::Object(map)))
}

pub(crate) fn with_metadata<'a>(arena: &'a Arena, object: Json<'a>, metadata: Object<'a>) -> Json<'a> {
    Json::Object(object.as_object().unwrap_or_default().with(arena, "metadata", Json::Object(metadata)))
}

#[cfg(test)]
mod tests {
    use ephor_policy::PolicyKind;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_marked_object_has_only_texts_for_labels_and_names_its_own_rule_and_trigger() {
        let labels = json!({"index": 0, "generate.kyverno.io/source-uid": "of its source's source"});
        let object = Document::encode(&json!({"metadata": {"name": "a", "labels": labels}})).unwrap();
        let trigger = Document::encode(&json!({"metadata": {"name": "shop", "uid": "1"}})).unwrap();
        let key = |rule| RuleKey::new(PolicyKind::ClusterPolicy, "", "policy", rule);
        let marked = marked(&object.root().into(), &key("no label holds this"), trigger.root());
        let marked = marked.root();
        assert_eq!(label(marked, "index"), "0");
        let belongs = |rule, name, uid| belongs_to(marked, &key(rule), &Address::new(["", "", "", name]), &[uid]);
        assert!(belongs("no label holds this", "other", "1") && belongs("no label holds this", "shop", "2"));
        assert!(!belongs("no label holds this", "other", "2") && !belongs("nor this", "shop", "1") && !is_copy(marked));
        assert_eq!(Provenance::of(marked).unwrap().trigger, "shop");
    }
}
