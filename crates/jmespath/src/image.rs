//! Image references as classic policies read them: Docker's grammar, with a default registry and no `library/`.

use std::fmt;

const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

/// The settings `defaultRegistry` and `enableDefaultRegistryMutation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DefaultRegistry<'a> {
    pub name: &'a str,
    /// Whether a reference without a registry is given this one.
    pub mutation: bool,
}

impl DefaultRegistry<'_> {
    pub const DOCKER: DefaultRegistry<'static> = DefaultRegistry { name: "docker.io", mutation: true };
}

/// A parsed reference. An absent part is empty. `Display` is the canonical form, in which a digest replaces the tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image<'a> {
    pub registry: &'a str,
    pub path: &'a str,
    /// `latest` if there is neither a tag nor a digest.
    pub tag: &'a str,
    pub digest: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad image: {image}, defaultRegistry: {registry}, enableDefaultRegistryMutation: {mutation}: {cause}")]
pub struct Error {
    image: String,
    registry: String,
    mutation: bool,
    cause: &'static str,
}

impl<'a> Image<'a> {
    pub fn parse(text: &'a str, default: DefaultRegistry<'a>) -> Result<Self, Error> {
        let names_host =
            |host: &str| host == "localhost" || host.contains(|c: char| c == '.' || c == ':' || c.is_uppercase());
        let written = text.split_once('/').filter(|(host, _)| names_host(host));
        let (registry, rest) = written.unwrap_or((default.name, text));
        let image = Self::read(registry, rest).map_err(|cause| Error {
            image: format!("{registry}/{rest}"),
            registry: default.name.into(),
            mutation: default.mutation,
            cause,
        })?;
        Ok(match written {
            None if !default.mutation => Image { registry: "", ..image },
            // Docker's grammar reads a first part that is no host name, such as `a_b.c`, as part of the path.
            Some(_) if !is_host(registry) => {
                Image { registry: "", path: text.split_at(registry.len() + 1 + image.path.len()).0, ..image }
            }
            _ => image,
        })
    }

    fn read(registry: &'a str, rest: &'a str) -> Result<Self, &'static str> {
        let split =
            |text: &'a str, mark| text.split_once(mark).map_or((text, None), |(left, right)| (left, Some(right)));
        let (rest, digest) = split(rest, '@');
        let (path, tag) = split(rest, ':');
        if !(is_host(registry) || is_path(registry)) || !tag.is_none_or(is_tag) || !digest.is_none_or(is_digest) {
            return Err("invalid reference format");
        }
        if !is_path(path) {
            return Err(if is_path(&path.to_lowercase()) {
                "repository name must be lowercase"
            } else {
                "invalid reference format"
            });
        }
        if path.len() > MAX_NAME_BYTES {
            return Err("repository name must not be more than 255 characters");
        }
        digest.map_or(Ok(()), check_digest)?;
        let tag = tag.unwrap_or(if digest.is_none() { "latest" } else { "" });
        Ok(Image { registry, path, tag, digest: digest.unwrap_or_default() })
    }

    /// The last part of the path.
    pub fn name(self) -> &'a str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Kyverno's `referenceWithTag`, which ends in `:` for an image that has only a digest.
    pub fn with_tag(self) -> impl fmt::Display {
        Image { digest: "", ..self }
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.registry.is_empty() { "" } else { "/" };
        let (mark, version) = if self.digest.is_empty() { (":", self.tag) } else { ("@", self.digest) };
        [self.registry, slash, self.path, mark, version].into_iter().try_for_each(|part| out.write_str(part))
    }
}

fn consists_of(text: &str, allowed: impl Fn(u8) -> bool) -> bool {
    !text.is_empty() && text.bytes().all(allowed)
}

fn is_host(text: &str) -> bool {
    let with_port = text.rsplit_once(':').filter(|(_, port)| consists_of(port, |byte| byte.is_ascii_digit()));
    let host = with_port.map_or(text, |(host, _)| host);
    match host.strip_prefix('[').and_then(|address| address.strip_suffix(']')) {
        Some(address) => consists_of(address, |byte| byte == b':' || byte.is_ascii_hexdigit()),
        None => host.split('.').all(|label| {
            consists_of(label, |byte| byte == b'-' || byte.is_ascii_alphanumeric()) && label.trim_matches('-') == label
        }),
    }
}

fn is_path(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let separates = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|byte| byte == b'-');
    text.split('/').all(|part| part.starts_with(plain) && part.ends_with(plain) && part.split(plain).all(separates))
}

fn is_tag(text: &str) -> bool {
    consists_of(text, |byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        && !text.starts_with(['.', '-'])
        && text.len() <= MAX_TAG_BYTES
}

fn is_digest(text: &str) -> bool {
    let word =
        |word: &str| word.starts_with(char::is_alphabetic) && consists_of(word, |byte| byte.is_ascii_alphanumeric());
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        algorithm.split(['-', '_', '+', '.']).all(word)
            && hex.len() >= 32
            && consists_of(hex, |byte| byte.is_ascii_hexdigit())
    })
}

fn check_digest(digest: &str) -> Result<(), &'static str> {
    let (algorithm, hex) = digest.split_once(':').unwrap_or_default();
    match (algorithm, hex.len()) {
        ("sha256", 64) | ("sha384", 96) | ("sha512", 128) if !hex.contains(char::is_uppercase) => Ok(()),
        ("sha256", 64) | ("sha384", 96) | ("sha512", 128) => Err("invalid checksum digest format"),
        ("sha256" | "sha384" | "sha512", _) => Err("invalid checksum digest length"),
        _ => Err("unsupported digest algorithm"),
    }
}
