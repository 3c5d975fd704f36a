//! Elastic Container Registry and AWS KMS.

use ephor_lookup::image::Hash;
use http::HeaderName;
use reqsign_aws_v4::{DefaultCredentialProvider, RequestSigner};
use reqsign_core::Signer;
use serde_json::{Value, json};

use super::context::sign;
use super::{Clouds, is_under, is_word};
use crate::key::{Key, hash};
use crate::registry::Credential;
use crate::web::Request;
use crate::{Result, read_base64, text_at};

const DOMAINS: [&str; 2] = ["amazonaws.com", "amazonaws.com.cn"];

pub(super) async fn sign_in(clouds: &Clouds, registry: &str) -> Result<Option<Credential>> {
    let (api, region, domain) = match registry.splitn(5, '.').collect::<Vec<_>>()[..] {
        [_account, "dkr", "ecr", region, domain] => ("api.ecr", region, domain),
        [_account, "dkr", "ecr-fips", region, domain] => ("ecr-fips", region, domain),
        _ => return Ok(None),
    };
    if !DOMAINS.contains(&domain) || !is_word(region) {
        return Ok(None);
    }
    let (host, action) =
        (format!("{api}.{region}.{domain}"), "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken");
    let answer = call(clouds, &host, RequestSigner::new("ecr", region), action, json!({})).await?;
    Ok(Credential::from_base64(text_at(&answer, "/authorizationData/0/authorizationToken")))
}

/// From `[<endpoint>]/<key ID, alias or ARN>`.
pub(super) async fn key(clouds: &Clouds, name: &str) -> Result<Key> {
    let (endpoint, id) = name.split_once('/').ok_or("it must be awskms://[<endpoint>]/<key>")?;
    let in_arn = id.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2));
    let region = in_arn.or(clouds.variable("AWS_REGION")).or(clouds.variable("AWS_DEFAULT_REGION"));
    let region = region.filter(|region| is_word(region)).ok_or("it needs a region: use an ARN, or set AWS_REGION")?;
    let usual = format!("kms.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
    let host = if endpoint.is_empty() { &usual } else { endpoint };
    if !is_under(host, &DOMAINS) {
        return Err("the endpoint must be under amazonaws.com".into());
    }
    let signer = RequestSigner::new("kms", region);
    let answer = call(clouds, host, signer, "TrentService.GetPublicKey", json!({"KeyId": id})).await?;
    Key::from_der(&read_base64("the key", text_at(&answer, "/PublicKey"))?)
}

async fn call(clouds: &Clouds, host: &str, signer: RequestSigner, action: &str, input: Value) -> Result<Value> {
    let request = Request::post(&format!("https://{host}/"), "application/x-amz-json-1.1", input.to_string())?;
    let content = hex::encode(hash(Hash::Sha256, &request.body));
    let request = request.header(HeaderName::from_static("x-amz-target"), action);
    let request = request.header(HeaderName::from_static("x-amz-content-sha256"), content);
    let request = sign(Signer::new(clouds.context(), DefaultCredentialProvider::new(), signer), request).await?;
    clouds.web.fetch(request).await?.json()
}
