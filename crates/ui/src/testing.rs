//! What the unit tests share: an index filled from YAML, and calls on the routes.

use std::sync::Arc;

use bytes::Bytes;
use ephor_formats::yaml;
use http::{Method, StatusCode};

use crate::index::{Fresh, Scope};
use crate::server::{self, Body, Call, Query};
use crate::{App, Config};

/// An app that has seen these objects.
pub(crate) fn app(config: &str, objects: &str) -> App {
    let app = App::new(Config::parse(config).unwrap());
    put(&app, objects);
    app
}

/// Hands each YAML document to the index, as its watch would.
pub(crate) fn put(app: &App, objects: &str) -> Vec<Fresh> {
    let (mut index, mut fresh) = (app.index.write(), Vec::new());
    for object in yaml::documents(objects).unwrap() {
        match object.root().text_at(&["kind"]) {
            kind if kind.ends_with("Report") => fresh.extend(index.put_report(object.root())),
            "Event" => fresh.extend(index.put_event(object.root(), &app.config.block_reports)),
            "Pod" | "ReplicaSet" | "Job" => index.put_controlled(object.root()),
            "Namespace" => index.put_namespace(object.root()),
            _ => index.put_definition(object.root()),
        }
    }
    fresh
}

pub(crate) fn only(namespaces: &[&str]) -> Scope {
    Scope::Only(Arc::new(namespaces.iter().map(|name| (*name).into()).collect()))
}

/// The status and the body.
pub(crate) fn get(app: &App, scope: &Scope, address: &str) -> (StatusCode, String) {
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let (path, query) = (path.into(), Query::parse(query));
    let reply =
        server::route(app, &Call { method: Method::GET, path, query, body: Bytes::new(), scope: scope.clone() });
    let body = match reply.body {
        Body::Whole(bytes) => bytes,
        Body::Stream(pieces) => pieces.flatten().collect(),
    };
    (reply.status, String::from_utf8(body).unwrap())
}
