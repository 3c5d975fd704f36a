//! The schemas of the API versions in use, from the API server's OpenAPI documents.
//!
//! A copy is checked by its ETag, so a changed CRD counts within seconds, without the right to watch CRDs.

use std::collections::HashMap;
use std::time::Duration;

use ephor_lookup::{Answer, Failure};
use ephor_policy::Schemas;
use http::{HeaderValue, StatusCode};
use kube::Client;
use parking_lot::Mutex;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout};

use super::api_server::ApiServer;
use super::is_api_version;

const MOST_VERSIONS: usize = 64;
const LARGEST_DOCUMENT: usize = 32 << 20;
const TRUSTED_FOR: Duration = Duration::from_secs(5);
/// A check that takes longer leaves the copy in use.
const CHECK_TIME: Duration = Duration::from_secs(1);

pub(super) struct SchemaCache {
    api_server: ApiServer,
    versions: Mutex<HashMap<String, Version>>,
    /// A document takes megabytes until it is reduced, so one is read at a time.
    reading: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Version {
    schemas: Schemas,
    tag: Option<HeaderValue>,
    checked: Instant,
}

impl SchemaCache {
    pub(super) fn new(client: Client) -> Self {
        let api_server = ApiServer { client, largest_reply: LARGEST_DOCUMENT };
        SchemaCache { api_server, versions: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }

    pub(super) async fn answer(&self, api_version: &str, kind: &str) -> Answer {
        let asked = Instant::now();
        let held = self.versions.lock().get_mut(api_version).and_then(|version| {
            let answer = version.schemas.answer(api_version, kind)?;
            // Other requests go on with the copy while this one checks it.
            let is_due = asked > version.checked + TRUSTED_FOR;
            if is_due {
                version.checked = asked;
            }
            Some((answer, is_due))
        });
        match held {
            Some((answer, false)) => return Ok(answer),
            Some((_, true)) => drop(timeout(CHECK_TIME, self.refresh(api_version, asked)).await),
            None if is_api_version(api_version) => self.refresh(api_version, asked).await?,
            None => {}
        }
        let versions = self.versions.lock();
        Ok(versions.get(api_version).and_then(|version| version.schemas.answer(api_version, kind)).unwrap_or_default())
    }

    async fn refresh(&self, api_version: &str, asked: Instant) -> Result<(), Failure> {
        let _turn = self.reading.lock().await;
        let held = self.versions.lock().get(api_version).cloned();
        if held.as_ref().is_some_and(|version| version.checked > asked) {
            return Ok(());
        }
        let path = format!("/openapi/v3/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let reply = self.api_server.get(&path, held.as_ref().and_then(|version| version.tag.clone())).await?;
        let (schemas, tag) = match (reply.status, held) {
            (StatusCode::NOT_MODIFIED, Some(held)) => (held.schemas, held.tag),
            (StatusCode::NOT_FOUND, _) => {
                self.versions.lock().remove(api_version);
                return Ok(());
            }
            _ => {
                let tag = reply.tag.clone();
                (block_in_place(|| reply.accepted().map(|document| Schemas::from_openapi(&[document.root()])))?, tag)
            }
        };
        let mut versions = self.versions.lock();
        versions.insert(api_version.into(), Version { schemas, tag, checked: Instant::now() });
        if versions.len() > MOST_VERSIONS {
            let oldest = versions.values().map(|version| version.checked).min();
            versions.retain(|_, version| Some(version.checked) != oldest);
        }
        Ok(())
    }
}
