//! Reaching a registry: TLS or plain HTTP, and signing in when it asks.
//!
//! A credential goes only to the registry that it is for, and to the token service which that registry names.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use serde_json::Value;
use url::{Host, Url};

use super::Repository;
use super::credentials::{Credential, Source};
use crate::cache::fingerprint;
use crate::web::{Reply, Request};
use crate::{Result, text_at};

/// A `WWW-Authenticate` header.
struct Challenge {
    is_basic: bool,
    parameters: BTreeMap<String, String>,
}

impl Repository<'_> {
    /// The reply, whatever its status, unless it refuses every credential.
    pub(super) async fn send(&self, mut request: Request) -> Result<Reply> {
        request.limits.insecure = self.login.insecure;
        let home = Request::get(&self.url(""))?.url;
        if !same_server(&request.url, &home) {
            return self.count(self.registries.web.send(request).await?);
        }
        let actions = if matches!(request.method, Method::GET | Method::HEAD) { "pull" } else { "pull,push" };
        let key = fingerprint(&(self.reference.name(), actions, self.login));
        if let Some(authorization) = self.registries.authorizations.get(&key) {
            let reply = self.reach(request.clone().header(AUTHORIZATION, authorization)).await?;
            if !is_denial(&reply) {
                return Ok(reply);
            }
        }
        let mut reply = self.reach(request.clone()).await?;
        let challenged = reply.status == StatusCode::UNAUTHORIZED && same_server(&reply.url, &home);
        let Some(challenge) = reply.header(WWW_AUTHENTICATE.as_str()).filter(|_| challenged).map(Challenge::parse)
        else {
            return Ok(reply);
        };
        // A source that breaks hides no later one, but is named if none gets in.
        let mut broken = None;
        for source in Source::all(self.login) {
            let found = source.credentials(self.registries, &self.reference).await;
            for credential in found.map_err(|error| broken = Some(error)).unwrap_or_default() {
                let Some(authorization) = self.authorize(&challenge, &credential, actions).await? else { continue };
                reply = self.reach(request.clone().header(AUTHORIZATION, &authorization)).await?;
                if !is_denial(&reply) {
                    self.registries.authorizations.insert(key, authorization.len(), authorization);
                    return Ok(reply);
                }
            }
        }
        Err(broken.map_or(reply.refusal(), |broken| reply.refusal().within(broken)))
    }

    /// The `Authorization` value that a credential earns, if any.
    async fn authorize(&self, challenge: &Challenge, credential: &Credential, actions: &str) -> Result<Option<String>> {
        let basic = match credential {
            Credential::Bearer(token) => return Ok(Some(format!("Bearer {token}"))),
            Credential::Password { user, password } => {
                Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
            }
            Credential::Refresh(_) | Credential::Anonymous => None,
        };
        if challenge.is_basic {
            return Ok(basic);
        }
        let parameter = |name: &str| challenge.parameters.get(name).map_or("", String::as_str);
        let scope = format!("repository:{}:{actions}", self.reference.repository);
        let wanted = [("service", parameter("service")), ("scope", &scope)];
        let mut request = if let Credential::Refresh(token) = credential {
            let grant = [("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "ephor")];
            Request::form(parameter("realm"), &[&wanted[..], &grant].concat())?
        } else {
            let mut request = Request::get(parameter("realm"))?;
            request.url.query_pairs_mut().extend_pairs(wanted);
            request.headers.extend(basic.map(|basic| (AUTHORIZATION, basic)));
            request
        };
        request.limits.insecure = self.login.insecure;
        if request.url.scheme() != "https" && !self.may_be_plain()? {
            let registry = &self.reference.registry;
            return Err(crate::Error::Unavailable(format!("{registry} names a token service without TLS")));
        }
        let reply = self.registries.web.send(request).await?;
        if is_denial(&reply) || reply.status == StatusCode::BAD_REQUEST {
            return Ok(None);
        }
        let reply = reply.success()?;
        let tokens: Value = reply.json()?;
        let token = ["/token", "/access_token"].map(|at| text_at(&tokens, at)).into_iter().find(|t| !t.is_empty());
        token.map(|token| Some(format!("Bearer {token}"))).ok_or_else(|| reply.failed("the reply holds no token"))
    }

    /// Tries TLS, and then plain HTTP where that is allowed.
    async fn reach(&self, mut request: Request) -> Result<Reply> {
        // Behind a proxy, a registry may give its own address with the wrong scheme. Web schemes always convert.
        let _ = request.url.set_scheme("https");
        let (web, plain) = (&self.registries.web, &self.registries.plain);
        let mut fallback = request.clone();
        if !self.may_be_plain()? || fallback.url.set_scheme("http").is_err() {
            return self.count(web.send(request).await?);
        }
        let key = fingerprint(&self.reference.registry);
        if plain.get(&key).is_some() {
            return self.count(web.send(fallback).await?);
        }
        let error = match web.send(request).await {
            Ok(reply) => return self.count(reply),
            Err(error) => error,
        };
        match web.send(fallback).await {
            // This is how a TLS server answers plain HTTP.
            Ok(reply) if reply.status == StatusCode::BAD_REQUEST => Err(error),
            Ok(reply) => {
                plain.insert(key, 0, ());
                self.count(reply)
            }
            Err(second) => Err(second.within(error)),
        }
    }

    /// Like Kyverno, this allows it without a flag on addresses and names that are not on the internet.
    fn may_be_plain(&self) -> Result<bool> {
        Ok(self.login.insecure
            || match Request::get(&self.url(""))?.url.host() {
                Some(Host::Domain(name)) => matches!(name.rsplit('.').next(), Some("localhost" | "local")),
                Some(Host::Ipv4(address)) => address.is_loopback() || address.is_private(),
                Some(Host::Ipv6(address)) => address.is_loopback(),
                None => false,
            })
    }
}

impl Challenge {
    fn parse(header: &str) -> Self {
        let (scheme, mut rest) = header.split_once(' ').unwrap_or((header, ""));
        let mut parameters = BTreeMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let (value, end) = after.strip_prefix('"').map_or((after, ','), |quoted| (quoted, '"'));
            let (value, after) = value.split_once(end).unwrap_or((value, ""));
            parameters.entry(name.trim_matches([',', ' ']).to_ascii_lowercase()).or_insert_with(|| value.into());
            rest = after;
        }
        Challenge { is_basic: scheme.eq_ignore_ascii_case("basic"), parameters }
    }
}

fn is_denial(reply: &Reply) -> bool {
    matches!(reply.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
}

fn same_server(one: &Url, other: &Url) -> bool {
    (one.host(), one.port()) == (other.host(), other.port())
}
