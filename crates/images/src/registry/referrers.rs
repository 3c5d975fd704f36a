//! The artifacts that name a digest as their subject.

use http::StatusCode;

use super::{Descriptor, Manifest, Repository, few_at_once};
use crate::Result;
use crate::web::{Reply, Request};

const MOST_PAGES: usize = 20;
/// Some clients list a referrer under its configuration's type, which says nothing.
const UNTYPED: [&str; 2] = ["", "application/vnd.oci.empty.v1+json"];

impl Repository<'_> {
    /// Those of a wanted artifact type, in the registry's order. The list is only a hint: each manifest's own type and
    /// subject decide, since those are what a signature on it covers.
    pub(crate) async fn referrers(&self, digest: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<Manifest>> {
        let listed = self.listed(digest).await?;
        let mut tasks = Vec::new();
        for referrer in &listed {
            if wanted(&referrer.artifact_type) || UNTYPED.contains(&referrer.artifact_type.as_str()) {
                tasks.push(self.manifest(referrer.checked_digest()?));
            }
        }
        let mut manifests = few_at_once("referrers", tasks).await?;
        manifests.retain(|manifest| {
            let Manifest { artifact_type, config, subject, .. } = manifest;
            let artifact_type = if artifact_type.is_empty() { &config.media_type } else { artifact_type };
            wanted(artifact_type) && subject.as_ref().is_some_and(|subject| subject.digest == digest)
        });
        Ok(manifests)
    }

    async fn listed(&self, digest: &str) -> Result<Vec<Descriptor>> {
        let mut reply = self.send(Request::get(&self.url(&format!("referrers/{digest}")))?).await?;
        // Without the referrers API, clients keep the list under a tag.
        let lacking = [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST, StatusCode::NOT_ACCEPTABLE];
        if lacking.contains(&reply.status) || reply.status == StatusCode::METHOD_NOT_ALLOWED {
            let index = self.tagged(&digest.replace(':', "-")).await?;
            return Ok(index.and_then(|index| index.manifests).unwrap_or_default());
        }
        let mut listed = Vec::new();
        for _ in 0..MOST_PAGES {
            reply = reply.success()?;
            listed.extend(reply.json::<Manifest>()?.manifests.unwrap_or_default());
            let Some(next) = next_page(&reply) else { return Ok(listed) };
            reply = self.send(Request::get(next.as_str())?).await?;
        }
        Err(reply.failed(format_args!("the referrers exceed the limit of {MOST_PAGES} pages")))
    }
}

fn next_page(reply: &Reply) -> Option<url::Url> {
    let link = reply.header("link")?.split('<').find(|link| link.contains("rel=\"next\"") || link.contains("rel=next"));
    reply.url.join(link?.split_once('>')?.0).ok()
}
