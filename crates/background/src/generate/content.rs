//! Whether a generated object is as its rule wants it, and what to write if it is not.
//!
//! The rule owns all but `metadata` and `status`. Of the metadata it owns what it sets, and what it once set.

use ephor_json::{Arena, Document, Json, Object};

use super::marks::{PROVENANCE, map, metadata, with_map, with_metadata};
use crate::address::{digest, uid};
use crate::cluster::MANAGERS;
use crate::ledger::Seal;

const MAPS: [&str; 2] = ["labels", "annotations"];
const LISTS: [&str; 2] = ["ownerReferences", "finalizers"];

/// Defaults and webhooks make a stored object differ from what was sent, so both are remembered.
pub(super) fn seal(wanted: Json<'_>, stored: Json<'_>) -> Seal {
    let sum = |object: Json<'_>, keeps: &dyn Fn(&str, &str) -> bool| {
        let arena = Arena::new();
        let maps = MAPS.map(|field| Json::object(&arena, map(object, field).iter().filter(|it| keeps(field, it.0))));
        let lists = LISTS.map(|field| metadata(object).get(field).filter(|_| metadata(wanted).get(field).is_some()));
        let parts = [body(&arena, object)].into_iter().chain(maps).chain(lists.map(Option::unwrap_or_default));
        digest(&[uid(stored), &Json::array(&arena, parts).to_string()])
    };
    Seal {
        uid: digest(&[uid(stored)]),
        wanted: sum(wanted, &|_, _| true),
        stored: sum(stored, &|field, key| map(wanted, field).get(key).is_some()),
    }
}

/// The update that makes `live` what the rule wants; `None` if it is that already.
pub(super) fn update(wanted: Json<'_>, live: Json<'_>, by_apply: bool) -> Option<Document> {
    let arena = Arena::new();
    // An object that Kyverno made is not rewritten just to get our annotation.
    let wanted = match map(live, "annotations").get(PROVENANCE) {
        None => with_map(&arena, wanted, "annotations", map(wanted, "annotations").without(&arena, PROVENANCE)),
        Some(_) => wanted,
    };
    let mut merged = metadata(live);
    for field in MAPS {
        let foreign = map(live, field).iter().filter(|(key, _)| !is_ours(live, field, key));
        let all = Object::new(&arena, foreign.chain(map(wanted, field).iter()));
        if all != map(live, field) {
            merged = merged.with(&arena, field, Json::Object(all));
        }
    }
    for field in LISTS {
        let items = |object| metadata(object).get(field).and_then(Json::as_array).unwrap_or_default();
        let is_same = |one: &Json<'_>, other: &Json<'_>| {
            one == other || one.get("uid").is_some_and(|uid| other.get("uid") == Some(uid))
        };
        let added = items(wanted).iter().filter(|item| !items(live).iter().any(|known| is_same(known, item)));
        let all = Json::array(&arena, items(live).iter().chain(added).copied());
        if all != Json::Array(items(live)) {
            merged = merged.with(&arena, field, all);
        }
    }
    if merged == metadata(live) && body(&arena, wanted) == body(&arena, live) {
        return None;
    }
    if by_apply {
        return Some(wanted.into());
    }
    let status = live.get("status").map(|status| ("status", status));
    let members = status.into_iter().chain(wanted.as_object().unwrap_or_default().iter());
    Some(with_metadata(&arena, Json::object(&arena, members), merged).into())
}

fn body<'a>(arena: &'a Arena, object: Json<'a>) -> Json<'a> {
    let members = object.as_object().unwrap_or_default().iter();
    Json::object(arena, members.filter(|(field, _)| !["metadata", "status"].contains(field)))
}

fn is_ours(live: Json<'_>, field: &str, key: &str) -> bool {
    let managers = metadata(live).get("managedFields").and_then(Json::as_array).unwrap_or_default();
    let path = ["fieldsV1", "f:metadata", &format!("f:{field}"), &format!("f:{key}")];
    managers.iter().any(|it| MANAGERS.contains(&it.text_at(&["manager"])) && it.at(&path).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn live(data: &Value, labels: &Value) -> Document {
        let ours = json!({"manager": MANAGERS[0], "fieldsV1": {"f:metadata": {"f:labels": {"f:a": {}, "f:old": {}}}}});
        let metadata = json!({"uid": "1", "labels": labels, "finalizers": ["theirs"], "managedFields": [ours]});
        Document::encode(&json!({"metadata": metadata, "data": data, "status": {"used": 1}})).unwrap()
    }

    fn wanted() -> Document {
        let metadata = json!({"labels": {"a": "1"}, "annotations": {PROVENANCE: "{}"}});
        Document::encode(&json!({"metadata": metadata, "data": {"k": "v"}})).unwrap()
    }

    #[test]
    fn an_update_restores_what_the_rule_owns_and_keeps_the_rest() {
        let (data, labels) = (json!({"k": "v"}), json!({"a": "1", "theirs": "x"}));
        let intact = live(&data, &labels);
        assert_eq!(update(wanted().root(), intact.root(), false), None);
        for edited in [
            live(&json!({"k": "v", "added": "w"}), &labels),
            live(&data, &json!({"a": "2", "theirs": "x"})),
            live(&data, &json!({"a": "1", "old": "1", "theirs": "x"})),
        ] {
            assert_eq!(update(wanted().root(), edited.root(), false).as_ref(), Some(&intact));
        }
    }

    #[test]
    fn a_seal_breaks_on_an_edit_and_not_on_what_others_add() {
        let sealed = |data, labels| seal(wanted().root(), live(&data, &labels).root());
        let first = sealed(json!({"k": "defaulted"}), json!({"a": "1"}));
        assert_eq!(first, sealed(json!({"k": "defaulted"}), json!({"a": "1", "theirs": "x"})));
        assert_ne!(first, sealed(json!({"k": "edited"}), json!({"a": "1"})));
        assert_ne!(first, sealed(json!({"k": "defaulted"}), json!({})));
    }
}
