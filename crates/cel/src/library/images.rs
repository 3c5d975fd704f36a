//! Image references, by the rules of go-containerregistry.

use ephor_formats::image::{Parts, is_digest};

use super::{Function, function, urls};
use crate::value::Opaque::Image;
use crate::value::Value::{Bool, Opaque, Str};

pub(super) const FUNCTIONS: &[Function] = &[
    function!("isImage(string) bool", |_, [Str(text)]| Ok(Bool(Reference::parse(text).is_some()))),
    function!("image|parseImageReference(string) kyverno.image", |m, [Str(text)]| {
        let mut image =
            Reference::parse(text).ok_or_else(|| m.fault(format_args!("could not parse reference: {text}")))?;
        if Parts::of(text).is_official() {
            image.repository = m.print(format_args!("library/{}", image.repository))?;
        }
        m.opaque(Image(m.keep(image)?))
    }),
    function!("kyverno.image:registry() string", |_, [Opaque(Image(image))]| Ok(Str(image.registry))),
    function!("kyverno.image:repository() string", |_, [Opaque(Image(image))]| Ok(Str(image.repository))),
    function!("kyverno.image:tag() string", |_, [Opaque(Image(image))]| Ok(Str(image.tag))),
    function!("kyverno.image:digest() string", |_, [Opaque(Image(image))]| Ok(Str(image.digest))),
    function!("kyverno.image:containsDigest() bool", |_, [Opaque(Image(image))]| Ok(Bool(!image.digest.is_empty()))),
    function!("kyverno.image:identifier() string", |_, [Opaque(Image(image))]| {
        Ok(Str(if image.digest.is_empty() { image.tag } else { image.digest }))
    }),
];

/// Exactly one of the tag and the digest is empty.
#[derive(PartialEq)]
pub(crate) struct Reference<'a> {
    registry: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: &'a str,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let Parts { registry, repository, tag, digest } = Parts::of(text);
        let valid = (2..=255).contains(&repository.len())
            && repository.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' | b'.' | b'/'))
            && (1..=128).contains(&tag.len())
            && tag.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-' | b'.'))
            && digest.is_none_or(is_digest)
            && !registry.contains('%')
            && urls::check_host(registry).is_ok();
        let (tag, digest) = digest.map_or((tag, ""), |digest| ("", digest));
        valid.then_some(Reference { registry, repository, tag, digest })
    }
}
