//! The outside sources of context entries. A namespaced policy is confined here, after its variables are substituted.

use std::collections::BTreeMap;

use ephor_api::classic as api;
use ephor_jmespath::{Error, Limit, Template};
use ephor_json::{Arena, Json, Object};
use ephor_lookup::image::{Access, Image};
use ephor_lookup::{Failure, HttpCall, Lookup, Method, Miss};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::context::unsubstituted;
use super::scope::Scope;
use super::{as_text, template};
use crate::images::Keyring;

/// What would end a path or a parameter. A `/` stays, since a variable may hold a group and a version.
const IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'&').add(b';').add(b'?').add(b'\\');
const IN_HOST: &AsciiSet = &IN_PATH.add(b'/').add(b'@');

#[derive(Debug)]
pub(super) enum Source {
    ConfigMap(Box<[Template; 2]>),
    Call(Box<Call>),
    Global(Template),
    /// The reference and the credentials.
    Image(Box<[Template; 2]>),
}

#[derive(Debug)]
pub(super) struct Call {
    method: Method,
    /// A path on the API server, or a service's URL.
    target: Template,
    service: Option<Service>,
    data: Template,
}

#[derive(Debug)]
struct Service {
    ca_bundle: Template,
    headers: Vec<[Template; 2]>,
}

/// The value, `None` if there is no such source here, or why the source gave none.
type Fetched<'a> = Result<Option<Json<'a>>, String>;

/// One entry's questions to the outside.
#[derive(Clone, Copy)]
struct Fetch<'r, 'a> {
    entry: &'r str,
    scope: Scope<'r, 'a>,
}

impl Source {
    pub(super) fn config_map(source: &api::ConfigMapReference) -> Self {
        Source::ConfigMap(Box::new([&source.namespace, &source.name].map(|text| Template::text(text))))
    }

    pub(super) fn image(source: &api::ImageRegistry) -> Self {
        let credentials = template(&serde_json::json!(source.image_registry_credentials));
        Source::Image(Box::new([Template::text(&source.reference), credentials]))
    }

    pub(super) fn call(source: &api::ApiCall) -> Self {
        let service = source.service.as_ref().filter(|_| source.url_path.is_empty());
        let header = |header: &api::Header| [&header.key, &header.value].map(|text| Template::text(text));
        let data = source.data.iter().map(|field| (field.key.clone(), field.value.clone()));
        Source::Call(Box::new(Call {
            method: if source.method == api::Method::Post { Method::Post } else { Method::Get },
            target: Template::text(service.map_or(&source.url_path, |service| &service.url)),
            service: service.map(|service| Service {
                ca_bundle: Template::text(&service.ca_bundle),
                headers: service.headers.iter().map(header).collect(),
            }),
            data: template(&data.collect()),
        }))
    }

    /// The outer error is one that no default covers.
    pub(super) fn fetch<'a>(&'a self, entry: &str, scope: Scope<'_, 'a>) -> Result<Fetched<'a>, Error> {
        let fetch = Fetch { entry, scope };
        match self {
            Source::ConfigMap(reference) => {
                let [namespace, name] = &**reference;
                let fetched = fetch.config_map(fetch.text(namespace)?, fetch.text(name)?)?;
                Ok(fetched.map_err(|cause| format!("failed to retrieve config map for context entry {entry}: {cause}")))
            }
            Source::Call(call) => {
                Ok(fetch.call(call)?.map_err(|cause| format!("failed to fetch data for APICall: {cause}")))
            }
            Source::Global(name) => fetch.global(&fetch.text(name)?),
            Source::Image(source) => {
                let [reference, credentials] = &**source;
                let (reference, access) = (fetch.text(reference)?, fetch.access(credentials)?);
                Ok(match fetch.ask(Lookup::Image(Image { reference: reference.clone(), access }))? {
                    Ok(image) => Ok(image.map(|image| image_data(scope.run.scene.arena, image))),
                    Err(cause) => Err(format!("failed to fetch image descriptor: {reference}, error: {cause}")),
                })
            }
        }
    }
}

impl<'a> Fetch<'_, 'a> {
    fn render(self, template: &'a Template) -> Result<Json<'a>, Error> {
        template.render(&self.scope.run.env, &self.scope).map_err(|error| unsubstituted(self.entry, error))
    }

    fn text(self, template: &'a Template) -> Result<String, Error> {
        Ok(match self.render(template)? {
            Json::Null => String::new(),
            value => as_text(value),
        })
    }

    /// A variable cannot end the part of the URL that it stands in. One at the very start is the base, and stays whole.
    fn url(self, template: &'a Template) -> Result<String, Error> {
        let run = self.scope.run;
        let values = template.values(&run.env, &self.scope).map_err(|error| unsubstituted(self.entry, error))?;
        let mut outline = template.outline().into_iter();
        let mut url = String::from(outline.next().unwrap_or_default());
        for (value, after) in values.into_iter().map(as_text).zip(outline) {
            if !run.budget.spend(url.len() + value.len()) {
                return Err(Limit::Steps.into());
            }
            let in_host = url.split_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?']));
            if url.is_empty() {
                url = value;
            } else {
                url.extend(utf8_percent_encode(&value, if in_host { IN_HOST } else { IN_PATH }));
            }
            url.push_str(after);
        }
        Ok(url)
    }

    fn ask(self, lookup: Lookup) -> Result<Fetched<'a>, Error> {
        match self.scope.run.scene.answers.get(lookup) {
            Ok(value) => Ok(Ok(Some(value))),
            Err(Miss::Needed(lookup)) => Err(Error::Needed(lookup)),
            Err(Miss::Failed(Failure::NoSource)) => Ok(Ok(None)),
            Err(Miss::Failed(failure)) => Ok(Err(failure.to_string())),
        }
    }

    fn access(self, credentials: &'a Template) -> Result<Access, Error> {
        let run = self.scope.run;
        let credentials = self.render(credentials)?.to_typed::<Option<_>>().map_err(|error| error.to_string());
        let access = credentials.and_then(|own| Keyring::of(run.policy).access_for(own.as_ref(), run.scene.request));
        access.map_err(|cause| self.refuse(&cause))
    }

    fn refuse(self, cause: &str) -> Error {
        self.scope.run.impaired.set(true);
        Error::Load(format!("context entry {}: {cause}", self.entry))
    }

    fn config_map(self, mut namespace: String, name: String) -> Result<Fetched<'a>, Error> {
        let own = self.scope.run.confinement();
        if namespace.is_empty() {
            namespace = own.unwrap_or("default").into();
        }
        if let Some(own) = own.filter(|own| *own != namespace) {
            let cause = format!("configMap namespace {namespace:?} is different from policy namespace {own:?}");
            return Err(self.refuse(&cause));
        }
        let failed = |cause: &str| Err(format!("failed to get configmap {namespace}/{name} : {cause}"));
        Ok(match self.ask(Lookup::ConfigMap { namespace: namespace.clone(), name: name.clone() })? {
            Ok(Some(Json::Null)) => failed(&format!("configmaps {name:?} not found")),
            Ok(map) => Ok(map.map(|map| {
                let members = ["data", "metadata"].map(|key| (key, map.get(key).unwrap_or_default()));
                Json::object(self.scope.run.scene.arena, members)
            })),
            Err(cause) => failed(&cause),
        })
    }

    fn call(self, call: &'a Call) -> Result<Fetched<'a>, Error> {
        let (target, method) = (self.url(&call.target)?, call.method);
        let body = if method == Method::Post { Some(self.render(&call.data)?.to_string()) } else { None };
        let own = self.scope.run.confinement();
        let Some(service) = &call.service else {
            let path = api_path(&target, own).map_err(|cause| self.refuse(&format!("path {target} {cause}")))?;
            let verb = if method == Method::Post { "POST" } else { "GET" };
            let fetched = self.ask(Lookup::Api { method, path, body })?;
            return Ok(fetched.map_err(|cause| format!("failed to {verb} resource with raw url: {target}: {cause}")));
        };
        if own.is_some() {
            return Err(self.refuse("a namespaced policy cannot call a service"));
        }
        let header = |[key, value]: &'a [Template; 2]| Ok((self.text(key)?, self.text(value)?));
        let headers = service.headers.iter().map(header).collect::<Result<BTreeMap<_, _>, Error>>()?;
        let ca_bundle = Some(self.text(&service.ca_bundle)?).filter(|bundle| !bundle.is_empty());
        let reply = match self.ask(Lookup::Http(HttpCall { method, url: target, headers, body, ca_bundle }))? {
            Ok(Some(reply)) => reply,
            other => return Ok(other),
        };
        let (status, body) = (reply.get("status").unwrap_or_default(), reply.text_at(&["body"]));
        if !matches!(status, Json::Int(200..300)) {
            return Ok(Err(format!("HTTP {status}: {body}")));
        }
        self.scope.run.budget.spend(body.len());
        let parsed = Json::parse(self.scope.run.scene.arena, body);
        Ok(parsed.map(Some).map_err(|cause| format!("the reply is not JSON: {cause}")))
    }

    fn global(self, reference: &str) -> Result<Fetched<'a>, Error> {
        if self.scope.run.confinement().is_some() {
            return Err(self.refuse("a namespaced policy cannot read global context"));
        }
        let (name, projection) = reference.split_once('.').unwrap_or((reference, ""));
        let failed = format!("failed to marshal APICall data for context entry {}", self.entry);
        Ok(match self.ask(Lookup::GlobalContext { name: name.into(), projection: projection.into() })? {
            Ok(Some(Json::Null)) => Err(format!("{failed}: failed to fetch entry key={name}")),
            fetched => fetched.map_err(|cause| format!("{failed}: {cause}")),
        })
    }
}

/// The path to ask for. It is judged as the API server will read it, with its escapes decoded.
///
/// `..` is refused for every policy: it can only come from a variable that tries to leave its place in the path.
fn api_path(written: &str, own_namespace: Option<&str>) -> Result<String, String> {
    let path = written.split(['?', '#']).next().unwrap_or_default();
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<&str> = decoded.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if segments.contains(&"..") {
        return Err("must not contain \"..\"".into());
    }
    match (own_namespace, segments.as_slice()) {
        (None, _) => {}
        (Some(own), ["api", _, "namespaces", namespace, ..] | ["apis", _, _, "namespaces", namespace, ..]) => {
            if *namespace != own {
                return Err(format!(
                    "refers to namespace {namespace}, which is different from the policy namespace {own}"
                ));
            }
        }
        (Some(_), _) => {
            return Err("does not contain a namespace segment, which is required for namespaced policies".into());
        }
    }
    let query = written.split_at(path.len()).1.split('#').next().unwrap_or_default();
    let kept: Vec<&str> = path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    Ok(format!("/{}{query}", kept.join("/")))
}

/// Renames the members of an image's metadata to those of `imageRegistry`.
fn image_data<'a>(arena: &'a Arena, image: Json<'a>) -> Json<'a> {
    let [written, registry, repository, digest] =
        ["image", "registry", "repository", "digest"].map(|key| image.text_at(&[key]));
    let last = written.rsplit('/').next().unwrap_or_default();
    let identifier = last.split_once([':', '@']).map_or("latest", |(_, version)| version);
    let resolved = &*arena.alloc_str(&format!("{registry}/{repository}@{digest}"));
    let kept = ["image", "registry", "repository", "manifest"].map(|key| (key, key));
    let members = kept.into_iter().chain([("configData", "config"), ("manifestList", "imageIndex")]);
    let members = members.map(|(key, source)| (key, image.get(source).unwrap_or_default()));
    let own = [("identifier", identifier), ("resolvedImage", resolved)].map(|(key, text)| (key, Json::Str(text)));
    Json::Object(Object::new(arena, members.chain(own)))
}
