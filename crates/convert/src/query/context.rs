//! Context entries: variables, ConfigMaps and reads from the API server.

use ephor_formats::api::ResourcePath;
use ephor_json::Json;

use super::scope::PRESENT;
use super::{Marked, Parts, Scope, Value};
use crate::cel::{self, Expr, TRUE, and, call, choose, name, text};
use crate::data::{Field, Kind};
use crate::source::items;
use crate::{Result, refuse};

impl Scope {
    /// The scope with the `context` of a rule or a loop.
    pub(crate) fn with_context(&self, owner: Json<'_>) -> Result<Scope> {
        let mut scope = self.clone();
        for &entry in items(owner, "context") {
            let own = entry.text_at(&["name"]);
            if own.contains('.') || ["request", "images"].contains(&own) {
                return refuse(format!("the context entry `{own}` changes another variable"));
            }
            // Even if only a message reads it, because the self-check would make the call.
            if entry.at(&["apiCall", "service"]).is_some() {
                return refuse(format!("the apiCall `{own}` calls a service, which has no translation"));
            }
            scope.bind(own, scope.entry(own, entry));
        }
        Ok(scope)
    }

    fn entry(&self, own: &str, entry: Json<'_>) -> Result<Value> {
        if let Some(variable) = entry.get("variable") {
            return self.computed(own, variable);
        }
        if let Some(map) = entry.get("configMap") {
            let namespace =
                [map.text_at(&["namespace"]), &self.draft.namespace, "default"].into_iter().find(|it| !it.is_empty());
            let [namespace, name] = [namespace.unwrap_or_default(), map.text_at(&["name"])].map(|it| self.template(it));
            return Ok(self.named(own, self.get("v1", "configmaps", &namespace?, &name?)?));
        }
        let Some(call) = entry.get("apiCall") else {
            let source = if entry.get("imageRegistry").is_some() { "imageRegistry" } else { "globalReference" };
            return refuse(format!("the context entry `{own}` has the source `{source}`, which has no translation"));
        };
        let is_plain = ["data", "default"].iter().all(|field| call.get(field).is_none());
        if !is_plain || call.text_at(&["method"]) == "POST" {
            return refuse(format!(
                "the apiCall `{own}` has a translation only as a GET of `urlPath` without a default"
            ));
        }
        let path = self.marked(call.text_at(&["urlPath"]))?;
        let value = self.searched(own, self.fetch(&path)?, call.text_at(&["jmesPath"]))?;
        Ok(Value { valid: and([path.valid(), value.valid.clone()]), ..value })
    }

    fn searched(&self, own: &str, fetched: Value, query: &str) -> Result<Value> {
        if query.is_empty() {
            return Ok(self.named(own, fetched));
        }
        let whole = self.query(query, Some(&fetched), false)?.strict();
        match whole.has == TRUE && whole.get.count(&|part| *part == fetched.get) == 1 {
            true => Ok(self.named(own, whole)),
            false => Ok(self.query(query, Some(&self.named(&format!("{own}Source"), fetched)), false)?.strict()),
        }
    }

    fn computed(&self, own: &str, variable: Json<'_>) -> Result<Value> {
        let given = |field| variable.get(field).filter(|it| !it.is_null()).map(|it| self.document(it)).transpose();
        let (value, default) = (given("value")?, given("default")?);
        let value = match (variable.text_at(&["jmesPath"]), value) {
            ("", value) => value.or(default).unwrap_or_else(Value::null),
            (query, value) => match (self.query(query, value.as_ref(), false)?, default) {
                (found, Some(default)) => {
                    let found = found.forgiven();
                    let get = match found.kind() == default.kind() || found.optional.is_some() {
                        true => found.or(default.get),
                        false => choose(found.has.clone(), call("dyn", [found.get.clone()]), default.get),
                    };
                    Value::sure(get, Field::union([found.field, default.field]))
                }
                (found, None) => found,
            },
        };
        Ok(self.named(own, value.required()))
    }

    /// Constants stay in place, where their wildcards can be seen.
    fn named(&self, own: &str, value: Value) -> Value {
        match (&value.parts, value.get.is_constant()) {
            (Parts::Record(_) | Parts::Tuple(_), true) => Value { get: self.define(own, value.get.clone()), ..value },
            (_, true) => value,
            _ => Value { get: self.define(own, value.get.clone()), parts: Parts::None, ..value },
        }
    }

    fn fetch(&self, url: &Marked) -> Result<Value> {
        let (path, query) = url.source.split_once('?').unwrap_or((&url.source, ""));
        let Some(ResourcePath { api_version, namespace, plural, name: own }) = ResourcePath::parse(path) else {
            return refuse(format!("the path `{path}` names no object or list that `resource.Get` could read"));
        };
        if api_version.contains('_') || !plural.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit()) {
            return refuse("the resource type in `urlPath` is computed, or is no lower-case plural");
        }
        let namespace = url.text(namespace)?;
        if let Some(own) = own {
            return self.get(&api_version, plural, &namespace, &url.text(own)?);
        }
        let (mut arguments, field) = self.place(&api_version, plural, &namespace)?;
        let mut labels = Vec::new();
        for (parameter, selector) in url::form_urlencoded::parse(query.as_bytes()) {
            for term in selector.split(',') {
                let pair = term.split_once('=').filter(|(key, _)| parameter == "labelSelector" && !key.ends_with('!'));
                let Some((key, value)) = pair else {
                    return refuse("only a labelSelector of equalities can follow `?`");
                };
                let value = url.text(value.trim_start_matches('='))?;
                sample(&field, &["metadata", "labels", key], &value);
                labels.push((text(key), if value.get.is_constant() { value.get } else { call("string", [value.get]) }));
            }
        }
        arguments.extend((!labels.is_empty()).then(|| cel::object(labels)));
        // Kyverno gives `items` the type `any`, over which no macro may loop.
        let list = call("dyn", [name("resource").method("List", arguments)]);
        Ok(Value::sure(list, Field::record([("items", Field::holding(Kind::List, field))])))
    }

    /// One object. In CEL a missing one is null, which `.?` would pass over.
    pub(crate) fn get(&self, api_version: &str, plural: &str, namespace: &Value, own: &Value) -> Result<Value> {
        let (mut arguments, field) = self.place(api_version, plural, namespace)?;
        sample(&field, &["metadata", "name"], own);
        arguments.push(own.get.clone());
        let found = call(PRESENT, [call("dyn", [name("resource").method("Get", arguments)])]).method("value", []);
        Ok(Value { valid: and([namespace.valid.clone(), own.valid.clone()]), ..Value::sure(found, field) })
    }

    /// The first arguments of a lookup, and the objects that it finds.
    fn place(&self, api_version: &str, plural: &str, namespace: &Value) -> Result<(Vec<Expr>, Field)> {
        let field = self.survey().collection(api_version, plural, namespace.get != text("")).field;
        sample(&field, &["metadata", "namespace"], namespace);
        let mut arguments = vec![text(api_version), text(plural)];
        match self.draft.namespace.as_str() {
            "" => arguments.push(namespace.get.clone()),
            own if namespace.get == text(own) || namespace.get == self.namespace().get => {}
            _ => return refuse("a namespaced CEL policy reads only its own namespace"),
        }
        Ok((arguments, field))
    }
}

fn sample(object: &Field, path: &[&str], value: &Value) {
    let field = object.path(path);
    if let Some(known) = value.get.as_str().filter(|known| !known.is_empty()) {
        field.sample(known);
    }
}
