//! A test's canned replies to API calls, and its global context.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use ephor_json::{Arena, Document, Json};
use ephor_lookup::{Answer, Failure, HttpCall, Method};
use serde_json::{Value, json};

use super::global::no_projection;
use super::{encode, shared};
use crate::input::policies::Family;
use crate::input::resources;
use crate::input::values::{Variables, file_types};
use crate::jp::search;

file_types! {
    struct CallMock {
        url: String,
        url_path: String,
        method: String,
        response: Reply,
    }

    struct Reply {
        status_code: Option<u16>,
        body: Option<Variables>,
    }

    struct EntryMock {
        name: String,
        data: Option<Variables>,
        resources: Option<Vec<Variables>>,
        resource_files: Option<Vec<PathBuf>>,
        field_path: String,
        projections: Vec<Projection>,
    }

    struct Projection {
        name: String,
        path: String,
    }
}

#[derive(Default)]
pub(crate) struct Mocks {
    /// The status and body, by method and by URL or path. No method means both.
    calls: HashMap<(Option<Method>, String), (u16, Value)>,
    entries: HashMap<String, Arc<Document>>,
}

impl Mocks {
    pub(crate) fn add_call(&mut self, mock: &CallMock) -> Result<()> {
        let address = match (mock.url.as_str(), mock.url_path.as_str()) {
            (url, "") if url.starts_with("http://") || url.starts_with("https://") => url,
            ("", path) if path.starts_with('/') => path,
            _ => bail!("it needs either a url that starts with http:// or https://, or a urlPath that starts with /"),
        };
        let method = match mock.method.to_ascii_uppercase().as_str() {
            "" => None,
            "GET" => Some(Method::Get),
            "POST" => Some(Method::Post),
            other => bail!("the method must be GET or POST, not {other}"),
        };
        let status = mock.response.status_code.filter(|status| *status != 0).unwrap_or(200);
        ensure!((100..600).contains(&status), "response.statusCode must be from 100 to 599");
        let body = mock.response.body.as_ref().ok_or_else(|| anyhow!("response.body is required"))?;
        let earlier = self.calls.insert((method, address.into()), (status, json!(body)));
        ensure!(earlier.is_none(), "an earlier entry has the same method and address");
        Ok(())
    }

    /// Files are relative to `folder`.
    pub(crate) fn add_entry(&mut self, mock: &EntryMock, folder: &Path) -> Result<()> {
        ensure!(!mock.name.is_empty(), "name is required");
        let mut value = match (&mock.data, &mock.resources, &mock.resource_files) {
            (Some(data), None, None) => Document::encode(data)?,
            (None, Some(objects), None) => Document::encode(objects)?,
            (None, None, Some(files)) => {
                let inside = |file: &PathBuf| {
                    file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
                };
                ensure!(files.iter().all(inside), "resourceFiles must stay inside the test's folder");
                let manifests = resources::manifests(&files.iter().map(|file| folder.join(file)).collect::<Vec<_>>())?;
                Json::array(&Arena::new(), manifests.iter().map(|manifest| manifest.json())).into()
            }
            _ => bail!("it needs exactly one of data, resources and resourceFiles"),
        };
        if !mock.field_path.is_empty() {
            value = search(&mock.field_path, value.root())?;
        }
        if !mock.projections.is_empty() {
            let project =
                |projection: &Projection| Ok((projection.name.clone(), search(&projection.path, value.root())?));
            value = Document::encode(&mock.projections.iter().map(project).collect::<Result<HashMap<_, _>>>()?)?;
        }
        ensure!(
            self.entries.insert(mock.name.clone(), Arc::new(value)).is_none(),
            "an earlier entry has the same name"
        );
        Ok(())
    }

    fn reply(&self, method: Method, address: &str) -> Option<&(u16, Value)> {
        [Some(method), None].into_iter().find_map(|method| self.calls.get(&(method, address.into())))
    }

    pub(super) fn api(&self, method: Method, path: &str) -> Option<Answer> {
        Some(match self.reply(method, path)? {
            (200..300, body) => encode(body),
            (status, body) => Err(Failure::Other(format!("HTTP {status}: {body}"))),
        })
    }

    pub(super) fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    pub(super) fn http(&self, call: &HttpCall, family: Family) -> Option<Answer> {
        let (status, body) = self.reply(call.method, &call.url)?;
        // Unlike a real object, a mocked one reaches CEL under `body`, and Kyverno's users' tests expect it there.
        let body = if family.is_classic() { body.to_string() } else { json!({"body": body}).to_string() };
        Some(encode(&json!({"status": status, "body": body})))
    }

    pub(super) fn global(&self, name: &str, projection: &str) -> Answer {
        let Some(entry) = self.entries.get(name) else { return Ok(Arc::default()) };
        if projection.is_empty() {
            return Ok(Arc::clone(entry));
        }
        entry.root().get(projection).map(shared).ok_or_else(|| no_projection(name, projection))
    }
}
