//! `paramKind` and `paramRef`: the objects that an expression reads as `params`.

use ephor_api::classic::{ParamKind, ParamRef};
use ephor_json::Json;
use ephor_lookup::{Collection, Lookup};

use crate::evaluate::{Halt, Scene};
use crate::matcher::{Selector, labels};
use crate::stored::ask;

#[derive(Debug)]
pub(crate) struct Params(ParamKind, ParamRef);

impl Params {
    pub(crate) fn new(kind: Option<&ParamKind>, reference: Option<&ParamRef>) -> Option<Self> {
        Some(Params(kind?.clone(), reference?.clone()))
    }

    pub(super) fn has_selector(&self) -> bool {
        self.1.name.is_empty() && self.1.selector.is_some()
    }

    /// `confinement` is the only namespace that may be read. With `name_must_exist`, a missing named object is an
    /// error whatever `parameterNotFoundAction` says.
    pub(crate) fn find<'a>(
        &self,
        scene: Scene<'a>,
        confinement: Option<&str>,
        name_must_exist: bool,
    ) -> Result<Vec<Json<'a>>, Halt> {
        let (Params(kind, reference), request) = (self, scene.request);
        let failed = |cause: &str| Err(Halt::Failed(cause.into()));
        let served =
            ask(scene.answers, Lookup::Resource { api_version: kind.api_version.clone(), kind: kind.kind.clone() })?;
        let resource = served.text_at(&["resource"]);
        let namespace = match (served.get("namespaced") == Some(Json::Bool(true)), reference.namespace.as_str()) {
            (true, "") if request.namespace.is_empty() || request.resource.is_namespace() => {
                return failed("can't use namespaced paramRef to match cluster-scoped resources");
            }
            (true, "") => request.namespace,
            (true, namespace) | (false, namespace @ "") => namespace,
            (false, _) => return failed("paramRef.namespace must not be provided for a cluster-scoped `paramKind`"),
        };
        if let Some(own) = confinement.filter(|own| *own != namespace) {
            return failed(&format!("a namespaced policy can read parameters only in its own namespace {own}"));
        }
        let collection = Collection {
            api_version: kind.api_version.clone(),
            resource: resource.into(),
            namespace: namespace.into(),
        };
        let found = match (reference.name.as_str(), &reference.selector) {
            ("", None) => Vec::new(),
            ("", Some(source)) => {
                let selector = Selector::compile(source).map_err(Halt::Failed)?;
                let wanted = source.match_labels.clone().unwrap_or_default();
                let items = ask(scene.answers, Lookup::List { collection, labels: wanted })?
                    .get("items")
                    .and_then(Json::as_array);
                items.unwrap_or_default().iter().copied().filter(|&item| selector.matches(labels(item))).collect()
            }
            (name, _) => match ask(scene.answers, Lookup::Get { collection, name: name.into() })? {
                Json::Null if name_must_exist => return failed(&format!("{resource} {name:?} not found")),
                Json::Null => Vec::new(),
                object => vec![object],
            },
        };
        if found.is_empty() && reference.parameter_not_found_action == "Deny" {
            failed("no params found")
        } else {
            Ok(found)
        }
    }
}
