//! The functions and names of an ImageValidatingPolicy. The policy itself does the work, through [`Images`].

use ephor_json::Json;
use ephor_lookup::image::{Access, Image};
use ephor_lookup::{Lookup, Miss};

use super::{Function, function};
use crate::eval::{Fallible, Fault, Machine, Outcome, fail};
use crate::value::List as Items;
use crate::value::Value::{self, Int, List, Str};

/// What one attestor's check costs. Its keys and roots are copied for each.
const CHECK_STEPS: usize = 500;

/// What an ImageValidatingPolicy knows and can find out about images. Attestors and attestations go by name.
pub trait Images {
    fn named(&self, name: ImageName) -> Result<Json<'_>, Miss>;
    fn access(&self) -> Access;
    /// How many of the attestors have signed the image, or else this attestation of it.
    fn verify(&self, image: &str, attestation: Option<&str>, attestors: &[&str]) -> Result<usize, Miss>;
    fn payload(&self, image: &str, attestation: &str) -> Result<Json<'_>, Miss>;
}

#[derive(Clone, Copy, Debug)]
pub enum ImageName {
    Images,
    Attestors,
    Attestations,
}

pub(super) const FUNCTIONS: &[Function] = &[
    function!("verifyImageSignatures(string, list(dyn)) int", |m, [Str(image), List(attestors)]| {
        verify(m, image, None, attestors)
    }),
    function!("verifyAttestationSignatures(string, string, list(dyn)) int", |m,
                                                                             [
        Str(image),
        Str(attestation),
        List(attestors),
    ]| verify(
        m,
        image,
        Some(attestation),
        attestors
    )),
    function!("extractPayload(string, string) dyn", |m, [Str(image), Str(attestation)]| {
        m.step(CHECK_STEPS)?;
        m.decoded(m.with_images(|images| images.payload(image, attestation))?).map(Value::from)
    }),
    function!("getImageData(string) dyn", |m, [Str(image)]| metadata(m, image)),
];

fn verify<'a>(machine: &Machine<'a>, image: &str, attestation: Option<&str>, attestors: Items<'a>) -> Outcome<'a> {
    let name = |attestor| {
        machine.step(CHECK_STEPS)?;
        if let Str(name) = attestor { Ok(name) } else { Err(Fault::MISMATCH) }
    };
    let names = attestors.iter().map(name).collect::<Fallible<'a, Vec<_>>>()?;
    let count = machine.with_images(|images| images.verify(image, attestation, &names))?;
    Ok(Int(i64::try_from(count).unwrap_or(i64::MAX)))
}

pub(super) fn metadata<'a>(machine: &Machine<'a>, reference: &str) -> Outcome<'a> {
    let image = Image { reference: reference.into(), access: machine.images.map(Images::access).unwrap_or_default() };
    machine.decoded(machine.look_up(Lookup::Image(image), "failed to get image data")?).map(Value::from)
}

impl<'a> Machine<'a> {
    pub(crate) fn with_images<T>(&self, ask: impl FnOnce(&'a dyn Images) -> Result<T, Miss>) -> Fallible<'a, T> {
        let Some(images) = self.images else { return fail!(self, "images cannot be read in this expression") };
        self.answered(ask(images))?.map_err(|failure| self.fault(failure))
    }
}
