//! Compares a patched or generated object with the file that a test expects it to equal.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use ephor_json::{Arena, Document, Json, Object};

use super::file::Expectation;
use crate::input::resources::{self, Key};
use crate::kinds::Kinds;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub(super) struct Comparer<'a> {
    folder: &'a Path,
    kinds: &'a Kinds,
    files: HashMap<String, Result<Vec<Arc<Document>>, String>>,
}

pub(super) struct Flaw {
    pub(super) reason: &'static str,
    pub(super) message: String,
    pub(super) is_missing_document: bool,
}

const DIFFERENT: &str = "Resource diff";

impl<'a> Comparer<'a> {
    pub(super) fn new(folder: &'a Path, kinds: &'a Kinds) -> Self {
        Comparer { folder, kinds, files: HashMap::new() }
    }

    /// The first way in which the object is not what the expectation's files hold.
    pub(super) fn flaw(&mut self, expectation: &Expectation, object: Json<'_>) -> Option<Flaw> {
        let heading = "Patched resource didn't match the patched resource in the test result";
        if let Some(flaw) = self.against(&expectation.patched_resources, "PatchedResources", heading, object) {
            return Some(flaw);
        }
        if expectation.generated_resources.is_empty() {
            let heading = "Patched resource didn't match the generated resource in the test result";
            return self.against(&expectation.generated_resource, "GeneratedResource", heading, object);
        }
        let heading = "Generated resource didn't match any of the expected generated resources in the test result";
        let flaws = expectation
            .generated_resources
            .iter()
            .map(|file| self.against(file, "GeneratedResources", heading, object));
        flaws.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|flaw| flaw.reason != DIFFERENT)
    }

    fn against(&mut self, file: &str, field: &str, heading: &str, object: Json<'_>) -> Option<Flaw> {
        if file.is_empty() {
            return None;
        }
        let unusable = |cause: &str, is_missing_document| {
            let message = format!("error: failed to load {field} resource ({cause})");
            Some(Flaw { reason: "Resource error", message, is_missing_document })
        };
        let load = || resources::load(&[self.folder.join(file)], self.kinds).map_err(|error| format!("{error:#}"));
        let documents = match self.files.entry(file.into()).or_insert_with(load) {
            Ok(documents) => documents,
            Err(cause) => return unusable(cause, false),
        };
        let (key, arena) = (Key::of(object), Arena::new());
        let Some(expected) = documents.iter().find(|document| Key::of(document.root()) == key) else {
            return unusable(&format!("resource with name {} not found in manifest", key.name), true);
        };
        let mut found = Vec::new();
        differences("", Some(normal(&arena, expected.root())), Some(normal(&arena, object)), &mut found);
        let message = format!("{heading}: {}", found.join("; "));
        (!found.is_empty()).then_some(Flaw { reason: DIFFERENT, message, is_missing_document: false })
    }
}

/// The object without what a controller adds or an API server drops: bookkeeping labels, and empty values.
fn normal<'a>(arena: &'a Arena, object: Json<'a>) -> Json<'a> {
    let metadata = object.get("metadata").and_then(Json::as_object).unwrap_or_default();
    let labels = metadata.get("labels").and_then(Json::as_object).unwrap_or_default();
    let labels = labels.iter().filter(|(key, _)| !key.starts_with("generate.kyverno.io/"));
    let labels = Json::object(arena, [(MANAGED_BY, Json::Str("kyverno"))].into_iter().chain(labels));
    let metadata = Json::Object(metadata.with(arena, "labels", labels));
    pruned(arena, Json::Object(object.as_object().unwrap_or_default().with(arena, "metadata", metadata)))
        .unwrap_or_default()
}

fn pruned<'a>(arena: &'a Arena, value: Json<'a>) -> Option<Json<'a>> {
    let value = match value {
        Json::Array(items) => Json::array(arena, items.iter().filter_map(|item| pruned(arena, *item))),
        Json::Object(object) => {
            Json::object(arena, object.iter().filter_map(|(key, value)| Some((key, pruned(arena, value)?))))
        }
        Json::Int(number) if number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => Json::Float(number as f64),
        _ => value,
    };
    (![Json::Null, Json::Array(&[]), Json::Object(Object::EMPTY)].contains(&value)).then_some(value)
}

fn differences(path: &str, wanted: Option<Json<'_>>, got: Option<Json<'_>>, found: &mut Vec<String>) {
    match (wanted, got) {
        _ if wanted == got => {}
        (Some(Json::Object(wanted)), Some(Json::Object(got))) => {
            for (key, _) in wanted.iter().chain(got.iter().filter(|(key, _)| wanted.get(key).is_none())) {
                differences(format!("{path}.{key}").trim_start_matches('.'), wanted.get(key), got.get(key), found);
            }
        }
        (Some(Json::Array(wanted)), Some(Json::Array(got))) => {
            for index in 0..wanted.len().max(got.len()) {
                differences(&format!("{path}[{index}]"), wanted.get(index).copied(), got.get(index).copied(), found);
            }
        }
        _ => {
            let show = |value: Option<Json<'_>>| value.map_or_else(|| "nothing".into(), |value| value.to_string());
            found.push(format!("{path}: want {}, got {}", show(wanted), show(got)));
        }
    }
}
