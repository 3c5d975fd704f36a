//! Artifact Registry and Cloud KMS.

use http::header::AUTHORIZATION;
use reqsign_core::Signer;
use reqsign_google::{DefaultCredentialProvider, RequestSigner};
use serde_json::Value;

use super::context::sign;
use super::{Clouds, is_under, is_word};
use crate::key::Key;
use crate::registry::Credential;
use crate::web::Request;
use crate::{Result, list_at, text_at};

const KMS: &str = "https://cloudkms.googleapis.com/v1";

pub(super) async fn sign_in(clouds: &Clouds, registry: &str) -> Result<Option<Credential>> {
    if registry != "gcr.io" && !is_under(registry, &["gcr.io", "pkg.dev"]) {
        return Ok(None);
    }
    let request = signed(clouds, &format!("https://{registry}/")).await?;
    let token = request.headers.iter().find(|(name, _)| name == AUTHORIZATION);
    Ok(token.map(|(_, token)| Credential::new("oauth2accesstoken", token.trim_start_matches("Bearer "))))
}

/// From `projects/…/cryptoKeys/<key>`, with a version or else the newest that is enabled.
pub(super) async fn key(clouds: &Clouds, name: &str) -> Result<Key> {
    let get =
        async |path: String| clouds.web.fetch(signed(clouds, &format!("{KMS}/{path}")).await?).await?.json::<Value>();
    let segments: Vec<_> = name.split('/').collect();
    let (key, version) = match segments.split_at_checked(8).filter(|_| segments.iter().copied().all(is_word)) {
        Some((key @ ["projects", .., "cryptoKeys", _], [])) => (key.join("/"), None),
        Some((key @ ["projects", .., "cryptoKeys", _], ["versions" | "cryptoKeyVersions", version])) => {
            (key.join("/"), Some(version.to_string()))
        }
        _ => return Err("it must be gcpkms://projects/…/locations/…/keyRings/…/cryptoKeys/…[/versions/…]".into()),
    };
    let version = match version {
        Some(version) => version,
        None => {
            let enabled = get(format!("{key}/cryptoKeyVersions?filter=state%3DENABLED&pageSize=1000")).await?;
            let number = |version| text_at(version, "/name").rsplit('/').next()?.parse::<u64>().ok();
            let newest = list_at(&enabled, "/cryptoKeyVersions").iter().filter_map(number).max();
            newest.ok_or("the key has no enabled version")?.to_string()
        }
    };
    Key::from_pem(text_at(&get(format!("{key}/cryptoKeyVersions/{version}/publicKey")).await?, "/pem"))
}

async fn signed(clouds: &Clouds, url: &str) -> Result<Request> {
    let signer = Signer::new(clouds.context(), DefaultCredentialProvider::new(), RequestSigner::new("cloudkms"));
    sign(signer, Request::get(url)?).await
}
