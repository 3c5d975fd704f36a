//! Image references, read strictly enough that each part is safe in a URL.

use std::fmt;

use ephor_formats::image::{Parts, is_digest};
use http::uri::Authority;

use crate::{Result, clip};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub(crate) registry: String,
    pub(crate) repository: String,
    /// The digest if there is one, and otherwise the tag.
    pub(crate) identifier: String,
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let parts @ Parts { registry, repository: path, tag, digest } = Parts::of(text);
        let is_segment = |segment: &str| is_name(segment) && segment == segment.to_ascii_lowercase();
        let sound = registry.parse::<Authority>().is_ok() && path.len() <= 255 && path.split('/').all(is_segment);
        if !(sound && is_tag(tag) && digest.is_none_or(is_digest)) {
            return Err(format!("could not parse reference: {}", clip(text)).into());
        }
        let library = if parts.is_official() { "library/" } else { "" };
        let identifier = digest.unwrap_or(tag).into();
        Ok(Reference { registry: registry.into(), repository: format!("{library}{path}"), identifier })
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        Some(self.identifier.as_str()).filter(|identifier| is_digest(identifier))
    }

    /// A tag can move, so nothing is verified under one.
    pub(crate) fn pinned(&self) -> Result<&str> {
        self.digest().ok_or_else(|| format!("{self} has no digest").into())
    }

    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{}{}", self.name(), if self.digest().is_some() { '@' } else { ':' }, self.identifier)
    }
}

pub(crate) fn is_tag(text: &str) -> bool {
    text.len() <= 128 && is_name(text)
}

fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    !text.is_empty() && !text.starts_with('.') && text.bytes().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_completed_or_refused() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for (text, expected) in [
            ("nginx", "index.docker.io/library/nginx:latest".to_owned()),
            ("docker.io/team/app:v1", "index.docker.io/team/app:v1".into()),
            ("localhost:5000/app", "localhost:5000/app:latest".into()),
            ("[::1]:5000/app:V1", "[::1]:5000/app:V1".into()),
            (&format!("a.test/app:v1@{digest}"), format!("a.test/app@{digest}")),
        ] {
            assert_eq!(Reference::parse(text).unwrap().to_string(), expected);
        }
        for text in ["", "a.test/", "a.test/App", "a.test/../b", "a.test/b:..", "a.test/b?c", "a.b#/c", "a@sha256:1"] {
            assert_eq!(Reference::parse(text), Err(format!("could not parse reference: {text}").into()));
        }
    }
}
