//! Azure Container Registry and Key Vault.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::HeaderName;
use http::header::AUTHORIZATION;
use serde_json::Value;
use x509_cert::der::asn1::{Any, BitString, UintRef};
use x509_cert::der::oid::db::rfc5912;
use x509_cert::der::{self, Encode};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};

use super::{Clouds, is_under, is_word};
use crate::certificate::malformed;
use crate::key::Key;
use crate::registry::Credential;
use crate::web::Request;
use crate::{Error, Result, read_json, text_at};

const VAULTS: [&str; 4] = ["vault.azure.net", "managedhsm.azure.net", "vault.azure.cn", "vault.usgovcloudapi.net"];
const INSTANCE: &str = "http://169.254.169.254/metadata/identity/oauth2/token?api-version=2018-02-01";

pub(super) async fn sign_in(clouds: &Clouds, registry: &str) -> Result<Option<Credential>> {
    if !is_under(registry, &["azurecr.io", "azurecr.cn", "azurecr.us"]) {
        return Ok(None);
    }
    let token = token(clouds, "https://containerregistry.azure.net").await?;
    let grant = [("grant_type", "access_token"), ("service", registry), ("access_token", &token)];
    let request = Request::form(&format!("https://{registry}/oauth2/exchange"), &grant)?;
    let answer: Value = clouds.web.fetch(request).await?.json()?;
    Ok(Some(Credential::Refresh(text_at(&answer, "/refresh_token").into())))
}

/// From `<vault's host>/<key>[/<version>]`.
pub(super) async fn key(clouds: &Clouds, name: &str) -> Result<Key> {
    let parts = name.split_once('/').filter(|(_, key)| key.split('/').all(is_word));
    let (host, key) = parts.ok_or("it must be azurekms://<vault's host>/<key>[/<version>]")?;
    let service = VAULTS.iter().find(|domain| is_under(host, &[domain])).ok_or("the host is not a Key Vault's")?;
    let token = token(clouds, &format!("https://{service}")).await?;
    let request = Request::get(&format!("https://{host}/keys/{key}?api-version=7.4"))?;
    let answer: Value = clouds.web.fetch(request.header(AUTHORIZATION, format!("Bearer {token}"))).await?.json()?;
    Key::from_der(&from_jwk(answer.get("key").unwrap_or_default()).map_err(malformed("key"))?)
}

/// By a client secret, a workload identity or the node's managed identity, as Azure's own variables choose.
async fn token(clouds: &Clouds, resource: &str) -> Result<String> {
    let failed = |cause: String| Error::Unavailable(format!("no cloud identity: {cause}"));
    let (client, scope) = (clouds.variable("AZURE_CLIENT_ID"), format!("{resource}/.default"));
    let assertion;
    let proof = match (clouds.variable("AZURE_CLIENT_SECRET"), clouds.variable("AZURE_FEDERATED_TOKEN_FILE")) {
        (Some(secret), _) => vec![("client_secret", secret)],
        (None, Some(path)) => {
            let read = tokio::fs::read_to_string(path).await;
            assertion = read.map_err(|error| failed(format!("failed to read {path}: {error}")))?;
            let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
            vec![("client_assertion_type", kind), ("client_assertion", assertion.trim())]
        }
        (None, None) => Vec::new(),
    };
    let request = match client.zip(clouds.variable("AZURE_TENANT_ID")).filter(|_| !proof.is_empty()) {
        Some((client, tenant)) => {
            let host = clouds.variable("AZURE_AUTHORITY_HOST").unwrap_or("https://login.microsoftonline.com");
            let grant = [("grant_type", "client_credentials"), ("client_id", client), ("scope", &scope)];
            let url = format!("{}/{tenant}/oauth2/v2.0/token", host.trim_end_matches('/'));
            Request::form(&url, &[&grant[..], &proof].concat())?
        }
        None => {
            let mut request = Request::get(INSTANCE)?.header(HeaderName::from_static("metadata"), "true");
            request
                .url
                .query_pairs_mut()
                .append_pair("resource", resource)
                .extend_pairs(client.map(|id| ("client_id", id)));
            request
        }
    };
    let reply = clouds.web.for_identity(request.to_http()?).await.map_err(failed)?;
    let answer: Value = read_json("the token", reply.body()).unwrap_or_default();
    match text_at(&answer, "/access_token") {
        "" => Err(failed(format!("Microsoft Entra answers {}", reply.status()))),
        token => Ok(token.into()),
    }
}

/// Returns a SubjectPublicKeyInfo.
fn from_jwk(jwk: &Value) -> der::Result<Vec<u8>> {
    let part = |pointer| BASE64_URL_SAFE_NO_PAD.decode(text_at(jwk, pointer).trim_end_matches('=')).unwrap_or_default();
    let on_curve = |curve| (rfc5912::ID_EC_PUBLIC_KEY, Any::from(curve), [vec![4], part("/x"), part("/y")].concat());
    let (oid, parameters, bits) = match (text_at(jwk, "/kty"), text_at(jwk, "/crv")) {
        ("RSA" | "RSA-HSM", _) => {
            let numbers = [UintRef::new(&part("/n"))?, UintRef::new(&part("/e"))?].to_der()?;
            (rfc5912::RSA_ENCRYPTION, Any::null(), numbers)
        }
        (_, "P-256") => on_curve(rfc5912::SECP_256_R_1),
        (_, "P-384") => on_curve(rfc5912::SECP_384_R_1),
        (_, "P-521") => on_curve(rfc5912::SECP_521_R_1),
        _ => return Err(der::Tag::ObjectIdentifier.value_error()),
    };
    let algorithm = AlgorithmIdentifierOwned { oid, parameters: Some(parameters) };
    SubjectPublicKeyInfoOwned { algorithm, subject_public_key: BitString::from_bytes(&bits)? }.to_der()
}
