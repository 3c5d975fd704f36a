//! What both policy families ask about images.
//!
//! A tag is resolved once for a request. That digest is the one that is verified and the one that is written.

mod pool;
mod secrets;

use ephor_formats::pointer;
use ephor_jmespath::image::Image;
use ephor_json::{Arena, Json};
use ephor_lookup::image::{self as lookup, Access, Attestor, Claim, Hash, Verification};
use ephor_lookup::{Answers, Lookup};

pub(crate) use self::pool::Tally;
pub use self::pool::pool_verifications;
pub(crate) use self::secrets::Keyring;
use crate::evaluate::Halt;
use crate::stored::ask;

pub(crate) const NO_SUCH_TAG: &str = "the registry has no such tag";

/// The inner error says why something is not verified. The outer one means that it could not be checked.
pub(crate) type Checked<T> = Result<Result<T, String>, Halt>;

/// Registries, as one policy signs in to them.
#[derive(Clone)]
pub(crate) struct Registry<'a> {
    pub(crate) answers: &'a Answers,
    pub(crate) access: Access,
    pub(crate) use_cache: bool,
}

impl<'a> Registry<'a> {
    /// The image with its digest. `None` if its tag does not exist.
    pub(crate) fn pin<'i>(&self, image: Image<'i>) -> Result<Option<Image<'i>>, Halt>
    where
        'a: 'i,
    {
        if !image.digest.is_empty() {
            return Ok(Some(image));
        }
        Ok(ask(self.answers, Lookup::Digest(self.locate(image)))?.as_str().map(|digest| Image { digest, ..image }))
    }

    /// The verified statements, of which a signature has none. The image has its digest.
    pub(crate) fn verify(&self, image: Image<'_>, claim: Claim, attestor: Attestor) -> Checked<&'a [Json<'a>]> {
        let verification = Verification { image: self.locate(image), claim, attestor, use_cache: self.use_cache };
        let answer = ask(self.answers, Lookup::Verify(Box::new(verification)))?;
        Ok(match answer.get("verified") {
            Some(Json::Bool(true)) => Ok(answer.get("statements").and_then(Json::as_array).unwrap_or_default()),
            _ => Err(answer.text_at(&["reason"]).into()),
        })
    }

    pub(crate) fn referrer(&self, image: Image<'_>, artifact_type: &str) -> Result<Json<'a>, Halt> {
        ask(self.answers, Lookup::Referrer { image: self.locate(image), artifact_type: artifact_type.into() })
    }

    fn locate(&self, image: Image<'_>) -> lookup::Image {
        lookup::Image { reference: image.to_string(), access: self.access.clone() }
    }
}

pub(crate) fn unpinned(image: impl std::fmt::Display, cause: &str) -> String {
    format!("failed to update digest: failed to resolve digest for image {image}: {cause}")
}

pub(crate) fn hash(name: &str) -> Result<Hash, String> {
    match name {
        "sha224" => Ok(Hash::Sha224),
        "" | "sha256" => Ok(Hash::Sha256),
        "sha384" => Ok(Hash::Sha384),
        "sha512" => Ok(Hash::Sha512),
        _ => Err(format!("{name:?} is no signature algorithm: use sha224, sha256, sha384 or sha512")),
    }
}

/// The object with this image, by tag and digest, at a JSON pointer that was read from it.
pub(crate) fn write_pinned<'a>(arena: &'a Arena, object: Json<'a>, pointer: &str, image: Image<'_>) -> Json<'a> {
    let text = arena.alloc_str(&format!("{}@{}", image.with_tag(), image.digest));
    replace(arena, object, &mut pointer.split('/').skip(1), Json::Str(text))
}

fn replace<'a>(arena: &'a Arena, old: Json<'a>, path: &mut dyn Iterator<Item = &str>, new: Json<'a>) -> Json<'a> {
    let Some(step) = path.next() else { return new };
    match old {
        Json::Array(items) => {
            let mut items = items.to_vec();
            if let Some(item) = step.parse().ok().and_then(|index: usize| items.get_mut(index)) {
                *item = replace(arena, *item, path, new);
            }
            Json::array(arena, items)
        }
        Json::Object(members) => {
            let key = &*arena.alloc_str(&pointer::unescape(step));
            Json::Object(members.with(arena, key, replace(arena, members.get(key).unwrap_or_default(), path, new)))
        }
        _ => old,
    }
}
