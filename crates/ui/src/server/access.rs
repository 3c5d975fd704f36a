//! Who may see what: basic authentication, and behind a proxy what Kubernetes RBAC lets a person read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{Digest, SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ephor_runtime::Causes;
use ephor_runtime::access;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Reply;
use crate::config::{self, Config, Proxy};
use crate::index::{Scope, Text};
use crate::watch::{Feed, REPORTS};
use crate::{App, Error};

/// A change of rights shows after this long at most.
const TRUSTED_FOR: Duration = Duration::from_secs(30);
const MOST_REMEMBERED: usize = 1000;
const REVIEWS_AT_ONCE: usize = 16;

pub(crate) struct Access {
    /// Of `username:password`. Comparing digests tells nothing by its timing.
    credentials: Option<Digest>,
    proxy: Proxy,
    client: Client,
    scopes: Mutex<HashMap<Person, Review>>,
}

/// When it began, and its outcome. Requests that come meanwhile wait for the same one.
type Review = (Instant, Arc<OnceCell<Scope>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Person {
    user: String,
    groups: Vec<String>,
}

impl Access {
    pub(crate) async fn new(config: &Config, client: &Client) -> Result<Self, Error> {
        let settings = &config.basic_auth;
        let (mut username, mut password) = (settings.username.clone(), settings.password.clone());
        if !settings.secret_ref.is_empty() {
            let mut secret = config::secret(client, &settings.secret_ref).await?;
            username = secret.remove("username").unwrap_or(username);
            password = secret.remove("password").unwrap_or(password);
        }
        let is_wanted = [&username, &password, &settings.secret_ref].iter().any(|text| !text.is_empty());
        if is_wanted && (username.is_empty() || password.is_empty()) {
            return Err(Error::Config {
                place: "basicAuth".into(),
                problem: "it needs a username and a password".into(),
            });
        }
        Ok(Access {
            credentials: is_wanted.then(|| digest(&SHA256, format!("{username}:{password}").as_bytes())),
            proxy: config.proxy.clone(),
            client: client.clone(),
            scopes: Mutex::default(),
        })
    }

    /// The refusal, unless the request has the credentials or none are needed.
    pub(super) fn challenge(&self, headers: &HeaderMap) -> Option<Reply> {
        let expected = self.credentials?;
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Basic"));
        let given = given.and_then(|(_, encoded)| STANDARD.decode(encoded).ok());
        given.is_none_or(|given| digest(&SHA256, &given).as_ref() != expected.as_ref()).then(|| {
            Reply::text(StatusCode::UNAUTHORIZED, "a username and a password are needed")
                .with_header(WWW_AUTHENTICATE, "Basic realm=\"Ephor\", charset=\"UTF-8\"")
        })
    }

    pub(super) async fn scope(&self, app: &App, headers: &HeaderMap) -> Result<Scope, Box<Reply>> {
        if !self.proxy.enabled {
            return Ok(Scope::Everything);
        }
        let person = self.person(headers).ok_or_else(|| {
            Reply::text(StatusCode::UNAUTHORIZED, format!("the proxy must send one {} header", self.proxy.user_header))
        })?;
        let cell = {
            let mut scopes = self.scopes.lock();
            scopes.retain(|_, (since, _)| since.elapsed() < TRUSTED_FOR);
            if scopes.len() >= MOST_REMEMBERED {
                scopes.clear();
            }
            Arc::clone(&scopes.entry(person.clone()).or_insert_with(|| (Instant::now(), Arc::default())).1)
        };
        cell.get_or_try_init(|| self.review(app, &person)).await.cloned().map_err(|error| {
            tracing::warn!(error = %Causes(&error), "failed to review a person's rights");
            Box::new(Reply::text(StatusCode::SERVICE_UNAVAILABLE, "failed to ask Kubernetes what you may read"))
        })
    }

    fn person(&self, headers: &HeaderMap) -> Option<Person> {
        let values = |name: &str| headers.get_all(name).into_iter().map(|value| str::from_utf8(value.as_bytes()).ok());
        // A second one would be the client's own, which the proxy has let through.
        let [Some(user)] = values(&self.proxy.user_header).collect::<Vec<_>>()[..] else { return None };
        let groups = values(&self.proxy.groups_header).flatten().flat_map(|list| list.split(',')).map(str::trim);
        let groups = groups.filter(|group| !group.is_empty()).map(Into::into).collect();
        (!user.is_empty()).then(|| Person { user: user.into(), groups })
    }

    async fn review(&self, app: &App, person: &Person) -> kube::Result<Scope> {
        let [policy_reports, cluster_policy_reports, reports, cluster_reports] = REPORTS;
        let (namespaced, cluster, known) = {
            let index = app.index.read();
            // A cluster seldom uses both APIs, and then nobody has rights to the other.
            let in_use = |usual: Feed, other: Feed| match [usual, other].map(|feed| index.has_reports(feed.kind)) {
                [true, true] => vec![usual, other],
                [false, true] => vec![other],
                [false, false] if index.has_reports(reports.kind) => vec![other],
                _ => vec![usual],
            };
            let view = index.view(&Scope::Everything);
            let names = view.namespace_labels().map(|(name, _)| name).chain(view.namespaces().map(|(name, _)| name));
            let known: BTreeSet<Text> = names.filter(|name| !name.is_empty()).cloned().collect();
            (in_use(policy_reports, reports), in_use(cluster_policy_reports, cluster_reports), known)
        };
        let sees_cluster = self.may_list(person, &cluster, "").await?;
        let mut allowed = match self.may_list(person, &namespaced, "").await? {
            true if sees_cluster => return Ok(Scope::Everything),
            true => known,
            false => {
                let namespaced = &namespaced;
                let one =
                    |name: Text| async move { Ok(self.may_list(person, namespaced, &name).await?.then_some(name)) };
                let answers: Vec<_> = known.into_iter().map(one).collect();
                let answers = stream::iter(answers).buffer_unordered(REVIEWS_AT_ONCE).try_collect::<Vec<_>>();
                let answers: kube::Result<_> = answers.await;
                answers?.into_iter().flatten().collect()
            }
        };
        allowed.extend(sees_cluster.then(Text::default));
        Ok(Scope::Only(Arc::new(allowed)))
    }

    async fn may_list(&self, person: &Person, feeds: &[Feed], namespace: &str) -> kube::Result<bool> {
        for feed in feeds {
            let attributes = ResourceAttributes {
                verb: Some("list".into()),
                group: Some(feed.group.into()),
                resource: Some(feed.plural.into()),
                namespace: Some(namespace.into()),
                ..ResourceAttributes::default()
            };
            if !access::review(&self.client, &person.user, &person.groups, attributes).await?.allowed {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
