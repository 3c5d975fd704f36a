//! Gets a trusted root from a TUF repository. `sigstore-tuf` checks the metadata.

use http::StatusCode;
use sigstore_tuf::transport::FetchFuture;
use sigstore_tuf::{Repository, Updater};
use tokio::io::AsyncReadExt;

use super::{Log, Root};
use crate::certificate::Authority;
use crate::web::{Request, Web};
use crate::{Error, Result, clip};

const PUBLIC_MIRROR: &str = "https://tuf-repo-cdn.sigstore.dev";
/// Version 16 of the public repository's `root.json`, as the Sigstore project publishes it. Later ones follow from it.
const PUBLIC_ROOT: &[u8] = include_bytes!("public-root.json");
const MOST_ROOT_BYTES: u64 = 1 << 20;

struct Mirror {
    web: Web,
    url: String,
}

/// `first` is the text of the `root.json` that trust starts from. Failing that, `location` is its URL or path.
pub(super) async fn download(web: &Web, mirror: &str, first: &str, location: &str) -> Result<Root> {
    let first = match (first, location) {
        ("", "") => PUBLIC_ROOT.to_vec(),
        ("", url) if url.contains("://") => web.fetch(Request::get(url)?).await?.body.into(),
        ("", path) => read_file(path).await.map_err(|error| format!("failed to read {path}: {error}"))?,
        (text, _) => text.into(),
    };
    let url = if mirror.is_empty() { PUBLIC_MIRROR } else { mirror.trim_end_matches('/') };
    // The cause is left out, since it may quote a file that is something else.
    let updater = Updater::new(Mirror { web: web.clone(), url: url.into() }, &first);
    let mut updater = updater.map_err(|_| "the first root is not a TUF root that its own keys have signed")?;
    updater.refresh(now()?).await.map_err(failed)?;
    if let Some(text) = target(&mut updater, "trusted_root.json").await? {
        return Root::read(text.as_bytes());
    }
    // Older private repositories have a file for each service.
    let mut root = Root::default();
    for name in ["fulcio.crt.pem", "fulcio_v1.crt.pem", "fulcio_intermediate_v1.crt.pem"] {
        root.fulcio.extend(target(&mut updater, name).await?.map(|pem| Authority::from_pem(&pem)).transpose()?);
    }
    for (name, logs) in [("rekor.pub", &mut root.rekor), ("ctfe.pub", &mut root.ct)] {
        if let Some(pem) = target(&mut updater, name).await? {
            *logs = Log::from_pem(&pem)?;
        }
    }
    Ok(root)
}

async fn target(updater: &mut Updater, name: &str) -> Result<Option<String>> {
    match updater.get_target(name, now()?).await {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(sigstore_tuf::Error::TargetNotFound(_)) => Ok(None),
        Err(error) => Err(failed(error)),
    }
}

async fn read_file(path: &str) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    tokio::fs::File::open(path).await?.take(MOST_ROOT_BYTES).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

/// `sigstore-tuf` has another version of `jiff`.
fn now<T: TryFrom<std::time::SystemTime>>() -> Result<T> {
    std::time::SystemTime::now().try_into().map_err(|_| "the clock is out of range".into())
}

fn failed(error: sigstore_tuf::Error) -> Error {
    Error::Unavailable(clip(&error.to_string()))
}

impl Mirror {
    fn fetch(&self, path: String, max_length: u64) -> FetchFuture<'_> {
        let fetch = async move {
            let reply = self.web.send(Request::get(&format!("{}/{path}", self.url))?).await?;
            // A bucket says 403 of a file that it does not have.
            if matches!(reply.status, StatusCode::NOT_FOUND | StatusCode::FORBIDDEN) {
                return Ok(None);
            }
            if reply.status.is_success() && reply.body.len() as u64 > max_length {
                return Err(reply.failed(format_args!("the reply exceeds the limit of {max_length} bytes")));
            }
            Ok(Some(reply.success()?.body.into()))
        };
        Box::pin(async { fetch.await.map_err(|error: Error| sigstore_tuf::Error::transport(error.to_string())) })
    }
}

impl Repository for Mirror {
    fn fetch_metadata<'a>(&'a self, name: &'a str, max_length: u64) -> FetchFuture<'a> {
        self.fetch(name.into(), max_length)
    }

    fn fetch_target<'a>(&'a self, path: &'a str, max_length: u64) -> FetchFuture<'a> {
        self.fetch(format!("targets/{path}"), max_length)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_public_root_is_signed_by_its_own_keys() {
        assert_eq!(sigstore_tuf::TrustedMetadataSet::from_root(super::PUBLIC_ROOT).unwrap().root().version, 16);
    }
}
