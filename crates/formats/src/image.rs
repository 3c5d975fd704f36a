//! Image references as go-containerregistry takes them apart. Each caller checks the parts for its own use.

pub const DOCKER_HUB: &str = "index.docker.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts<'a> {
    pub registry: &'a str,
    /// As written, so without `library/`.
    pub repository: &'a str,
    /// `latest` if none is written.
    pub tag: &'a str,
    pub digest: Option<&'a str>,
}

impl<'a> Parts<'a> {
    pub fn of(text: &'a str) -> Self {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (name, tag) = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((name, "latest"));
        let (registry, repository) = match name.split_once('/') {
            Some(("docker.io", repository)) => (DOCKER_HUB, repository),
            Some((host, repository)) if host.contains(['.', ':']) || host == "localhost" => (host, repository),
            _ => (DOCKER_HUB, name),
        };
        Parts { registry, repository, tag, digest }
    }

    /// Docker Hub keeps these under `library/`.
    pub fn is_official(self) -> bool {
        self.registry == DOCKER_HUB && !self.repository.contains('/')
    }
}

pub fn is_digest(text: &str) -> bool {
    let is_hex = |hex: &str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    text.strip_prefix("sha256:").is_some_and(is_hex)
}
