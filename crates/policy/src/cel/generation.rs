//! The action of a GeneratingPolicy: works out the objects, and where each belongs.

use ephor_api::cel as api;
use ephor_cel::{Evaluation, Expect, Program};
use ephor_json::{Arena, Document, Json, Object};
use ephor_lookup::Lookup;

use super::compiler::Compiler;
use super::template::Template;
use super::{ask, objects_in};
use crate::evaluate::{Halt, Scene};
use crate::{Identity, Origin, Problem, Severity};

/// What the API server sets, and a copy must not carry over.
const SERVER_FIELDS: [&str; 5] = ["creationTimestamp", "managedFields", "resourceVersion", "selfLink", "uid"];
const SOURCE_LABEL: &str = "generate.kyverno.io/source-uid";
const MAX_OBJECTS: usize = 100_000;

#[derive(Debug)]
pub(super) struct Generation(Vec<Entry>);

#[derive(Debug)]
enum Entry {
    Expression(Program),
    Template(Template),
}

impl Generation {
    pub(super) fn compile(compiler: &mut Compiler, entries: &[api::Generation]) -> Self {
        if entries.is_empty() {
            compiler.fault(Problem::required("spec.generate", "at least one entry is required"));
        }
        let compile = |(index, entry): (usize, &api::Generation)| {
            let field = format!("spec.generate[{index}]");
            let fault = match (entry.expression.as_str(), &entry.template) {
                ("", None) => Problem::required(field, "one of expression or template must be set"),
                (source, None) => {
                    return compiler.program(|| field + ".expression", source, Expect::Bool).map(Entry::Expression);
                }
                ("", Some(source)) => match Template::compile(compiler.env(), source) {
                    Ok(template) => return Some(Entry::Template(template)),
                    Err(cause) => Problem::invalid(Severity::Fault, field + ".template.value", &source.value, cause),
                },
                _ => Problem::new(Severity::Fault, field, "Forbidden: only one of expression or template may be set"),
            };
            compiler.fault(fault);
            None
        };
        Generation(entries.iter().enumerate().filter_map(compile).collect())
    }

    pub(super) fn run<'a>(
        &'a self,
        policy: &'a Identity,
        evaluation: &mut Evaluation<'a>,
        scene: Scene<'a>,
    ) -> Result<Vec<Document>, Halt> {
        let mut wanted = Vec::new();
        for entry in &self.0 {
            let documents = match entry {
                Entry::Expression(program) => evaluation.bool(program).map(|_| Vec::new())?,
                Entry::Template(template) => template
                    .render(evaluation, scene.arena)
                    .map_err(|halt| halt.within("failed to render generation template"))?,
            };
            let mut given = evaluation.take_generated();
            given.extend(documents.into_iter().map(|document| match document.text_at(&["metadata", "namespace"]) {
                "" => (policy.namespace.as_str(), document),
                namespace => (namespace, document),
            }));
            for (namespace, value) in given {
                wanted.extend(objects_in(scene.arena, value).into_iter().map(|object| (namespace, object)));
            }
        }
        if wanted.len() > MAX_OBJECTS {
            return Err(Halt::Failed(format!("{} objects are more than the limit of {MAX_OBJECTS}", wanted.len())));
        }
        let placed = wanted.into_iter().map(|(namespace, object)| place(object, namespace, policy, scene));
        let placed =
            placed.collect::<Result<Vec<_>, _>>().map_err(|halt| halt.within("failed to generate resources"))?;
        Ok(placed.into_iter().map(Document::from).collect())
    }
}

/// The object as it is to be created in `namespace`.
fn place<'a>(object: Json<'a>, namespace: &'a str, policy: &Identity, scene: Scene<'a>) -> Result<Json<'a>, Halt> {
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
        || match ask(scene, Lookup::Resource { api_version: api_version.into(), kind: kind.into() }) {
            Err(Halt::Failed(_)) if offline => true,
            answer => answer?.get("namespaced") == Some(Json::Bool(true)),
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
    Ok(Json::Object(object.as_object().unwrap_or_default().with(arena, "metadata", Json::Object(metadata))))
}

/// Metadata without what ties it to the object that it was copied from, except for a label that says which.
fn detached<'a>(arena: &'a Arena, mut metadata: Object<'a>, namespace: &str) -> Object<'a> {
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
