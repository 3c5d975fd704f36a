//! What holds for a generated object, whichever kind of policy wants it.

use ephor_json::{Arena, Json, Object};

use crate::evaluate::{Halt, Scene};
use crate::stored::{check_segments, is_namespaced};
use crate::{Identity, Origin};

/// What the API server sets, and a copy must not carry over.
const SERVER_FIELDS: [&str; 5] = ["creationTimestamp", "managedFields", "resourceVersion", "selfLink", "uid"];
const SOURCE_LABEL: &str = "generate.kyverno.io/source-uid";
pub(crate) const MAX_OBJECTS: usize = 100_000;

/// The object as it is to be created in `namespace`.
pub(crate) fn place<'a>(
    object: Json<'a>,
    namespace: &'a str,
    policy: &Identity,
    scene: Scene<'a>,
) -> Result<Json<'a>, Halt> {
    let (api_version, kind, own) = (object.text_at(&["apiVersion"]), object.text_at(&["kind"]), &policy.namespace);
    if api_version.is_empty() || kind.is_empty() {
        return Err(Halt::Failed("an object must have an apiVersion and a kind".into()));
    }
    if !own.is_empty() && namespace != own {
        return Err(Halt::Failed(format!(
            "cross-namespace generation denied: a policy in namespace {own:?} cannot generate resources into namespace \
             {namespace:?}"
        )));
    }
    // On the command line, Kyverno only sets the namespace, whatever the kind, and its users' expected files show that.
    let offline = scene.request.origin == Origin::CommandLine;
    let namespaced = (offline && own.is_empty())
        || match is_namespaced(scene, api_version, kind) {
            Err(Halt::Failed(_)) if offline => true,
            answer => answer?,
        };
    if !own.is_empty() && !namespaced {
        return Err(Halt::Failed(format!(
            "cross-scope generation denied: a policy scoped to namespace {own:?} cannot generate cluster-scoped resource \
             {api_version}/{kind}"
        )));
    }
    let (arena, namespace) = (scene.arena, if namespaced { namespace } else { "" });
    let metadata = object.get("metadata").and_then(Json::as_object).unwrap_or_default();
    let metadata = if offline { metadata } else { detached(arena, metadata, namespace) };
    let metadata = match namespace {
        "" => metadata.without(arena, "namespace"),
        _ => metadata.with(arena, "namespace", Json::Str(namespace)),
    };
    let placed = Json::Object(object.as_object().unwrap_or_default().with(arena, "metadata", Json::Object(metadata)));
    check_segments(placed).map(|()| placed)
}

/// Metadata without what ties it to the object that it was copied from, except for a label that says which.
pub(crate) fn detached<'a>(arena: &'a Arena, mut metadata: Object<'a>, namespace: &str) -> Object<'a> {
    // An owner in another namespace counts as gone, so the copy would be collected at once.
    if ![namespace, ""].contains(&Json::Object(metadata).text_at(&["namespace"])) {
        metadata = metadata.without(arena, "ownerReferences");
    }
    if let Some(uid @ Json::Str(_)) = metadata.get("uid") {
        let labels = metadata.get("labels").and_then(Json::as_object).unwrap_or_default();
        metadata = metadata.with(arena, "labels", Json::Object(labels.with(arena, SOURCE_LABEL, uid)));
    }
    Object::new(arena, metadata.iter().filter(|(key, _)| !SERVER_FIELDS.contains(key)))
}
