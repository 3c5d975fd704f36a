//! What the admission and background controllers tell each other.

use std::collections::{BTreeMap, BTreeSet};

use ephor_api::classic::update_request::UpdateRequest;
use ephor_json::{Arena, Json};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;

use crate::watch::Source;
use crate::{Mirror, Process};

/// The name of the ConfigMap that holds the [`Bulletin`].
pub const BULLETIN: &str = "ephor-background";
/// The label of an UpdateRequest that only says that an object has changed.
pub const NOTICE: &str = "ephor.dev/notice";
pub const POLICY_NAME: &str = "generate.kyverno.io/policy-name";
pub const CLONE_SOURCE: &str = "generate.kyverno.io/clone-source";
/// Stands for a value of a Secret that an update has left as it was. No value in base64 reads so.
const UNCHANGED: &str = "=";
/// `(withheld)`, in base64.
const WITHHELD: &str = "KHdpdGhoZWxkKQ==";

/// What the background controller's leader publishes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bulletin {
    /// The types that it watches, by [`type_name`]. It needs no notices of those.
    pub watched: BTreeSet<String>,
    /// Why deletions are held, by [`Bulletin::key`].
    pub held: BTreeMap<String, String>,
}

impl Bulletin {
    pub fn follow(process: &Process) -> Mirror<Self> {
        let source = Source::of::<ConfigMap>().within(&process.identity().namespace).named(BULLETIN);
        Mirror::start(process, &source, |map, _| {
            let lines = |field| map.text_at(&["data", field]).lines();
            let held = lines("held").filter_map(|line| line.split_once(": "));
            Bulletin {
                watched: lines("watched").map(String::from).collect(),
                held: held.map(|(policy, why)| (policy.into(), why.into())).collect(),
            }
        })
    }

    pub fn key(kind: &str, namespace: &str, name: &str) -> String {
        format!("{kind}/{namespace}/{name}")
    }

    pub fn config_map(&self) -> ConfigMap {
        let watched: String = self.watched.iter().flat_map(|name| [name.as_str(), "\n"]).collect();
        let held: String = self.held.iter().flat_map(|(policy, why)| [policy.as_str(), ": ", why, "\n"]).collect();
        ConfigMap {
            metadata: ObjectMeta { name: Some(BULLETIN.into()), ..ObjectMeta::default() },
            data: Some([("watched".into(), watched), ("held".into(), held)].into()),
            ..ConfigMap::default()
        }
    }
}

pub fn type_name(group: &str, kind: &str) -> String {
    format!("{kind}.{group}").trim_end_matches('.').into()
}

pub fn update_requests(process: &Process) -> Source {
    Source::of::<UpdateRequest>().within(&process.identity().namespace)
}

/// An object as an UpdateRequest may hold it. Of a Secret's values, it tells only which ones `newer` has too.
pub fn without_secret_values<'a>(arena: &'a Arena, object: Json<'a>, newer: Json<'_>) -> Json<'a> {
    let Some(whole) = object.as_object() else { return object };
    let mut metadata =
        whole.get("metadata").and_then(Json::as_object).unwrap_or_default().without(arena, "managedFields");
    if !is_secret(object) {
        return Json::Object(whole.with(arena, "metadata", Json::Object(metadata)));
    }
    // Tools keep the applied manifest in an annotation, as JSON or YAML.
    if let Some(annotations) = metadata.get("annotations").and_then(Json::as_object) {
        let is_plain = |(_, value): &(&str, Json<'_>)| value.as_str().is_some_and(|text| !text.contains(['{', '\n']));
        metadata = metadata.with(arena, "annotations", Json::object(arena, annotations.iter().filter(is_plain)));
    }
    let masked = map_data(arena, object, |key, value| {
        Json::Str(if newer.at(&["data", key]) == Some(value) { UNCHANGED } else { WITHHELD })
    });
    Json::Object(masked.as_object().unwrap_or_default().with(arena, "metadata", Json::Object(metadata)))
}

/// Undoes [`without_secret_values`] as far as it can be undone.
pub fn with_secret_data_of<'a>(arena: &'a Arena, object: Json<'a>, newer: Json<'a>) -> Json<'a> {
    map_data(arena, object, |key, value| {
        newer.at(&["data", key]).filter(|_| value == Json::Str(UNCHANGED)).unwrap_or(value)
    })
}

fn map_data<'a>(arena: &'a Arena, object: Json<'a>, change: impl Fn(&str, Json<'a>) -> Json<'a>) -> Json<'a> {
    let data = object.get("data").and_then(Json::as_object).filter(|_| is_secret(object));
    let Some((whole, data)) = object.as_object().zip(data) else { return object };
    Json::Object(whole.with(
        arena,
        "data",
        Json::object(arena, data.iter().map(|(key, value)| (key, change(key, value)))),
    ))
}

fn is_secret(object: Json<'_>) -> bool {
    object.text_at(&["kind"]) == "Secret" && object.text_at(&["apiVersion"]) == "v1"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_secret_keeps_no_value_but_still_tells_which_ones_changed() {
        let arena = Arena::new();
        let secret = |rotated: &str| {
            let annotations = json!({"team": "a", "applied": format!(r#"{{"data": "{rotated}"}}"#)});
            let data = json!({"kept": "S0VQVA==", "rotated": rotated});
            let secret =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": annotations}, "data": data});
            Json::read(&arena, secret).unwrap()
        };
        let (old, new) = (secret("T0xE"), secret("TkVX"));
        let stored = without_secret_values(&arena, old, new);
        assert!(["S0VQVA", "T0xE", "TkVX"].iter().all(|value| !stored.to_string().contains(value)), "{stored}");
        assert_eq!(stored.text_at(&["metadata", "annotations", "team"]), "a");
        let restored = with_secret_data_of(&arena, stored, new);
        assert_eq!(["kept", "rotated"].map(|key| restored.text_at(&["data", key])), ["S0VQVA==", WITHHELD]);
    }
}
