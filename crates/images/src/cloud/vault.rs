//! The transit engine of HashiCorp Vault and OpenBao.

use http::HeaderName;
use serde_json::Value;

use super::Clouds;
use crate::key::Key;
use crate::reference::is_tag;
use crate::web::Request;
use crate::{Error, Result, text_at};

/// The newest version of the key called `name`.
pub(super) async fn key(clouds: &Clouds, name: &str) -> Result<Key> {
    if !is_tag(name) {
        return Err("it must be hashivault://<key>".into());
    }
    let setting = |name: &str| clouds.variable(&format!("VAULT_{name}")).or(clouds.variable(&format!("BAO_{name}")));
    let required = |name: &str| setting(name).ok_or_else(|| Error::Unavailable(format!("VAULT_{name} is not set")));
    let engine = clouds.variable("TRANSIT_SECRET_ENGINE_PATH").unwrap_or("transit");
    let url = format!("{}/v1/{engine}/keys/{name}", required("ADDR")?.trim_end_matches('/'));
    let mut request = Request::get(&url)?.header(HeaderName::from_static("x-vault-token"), required("TOKEN")?);
    request
        .headers
        .extend(setting("NAMESPACE").map(|name| (HeaderName::from_static("x-vault-namespace"), name.into())));
    let answer: Value = clouds.web.fetch(request).await?.json()?;
    let version = answer.pointer("/data/latest_version").unwrap_or_default();
    let key = text_at(&answer, &format!("/data/keys/{version}/public_key"));
    match text_at(&answer, "/data/type") {
        // Such a key comes bare, in base64. This is the start of its SubjectPublicKeyInfo.
        "ed25519" => Key::from_der(&crate::read_base64("the key", format!("MCowBQYDK2VwAyEA{key}"))?),
        _ => Key::from_pem(key),
    }
}
