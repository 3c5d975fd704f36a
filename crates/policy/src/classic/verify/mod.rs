//! verifyImages. A rule runs twice: after mutation it verifies and pins, and with validation it checks the final object.
//!
//! The second pass verifies again, and never reads the annotations that the first one writes, since a requester can
//! write them too.

mod attestors;
mod entry;
mod record;

use ephor_api::classic::image::ImageVerification;
use ephor_jmespath::image::Image;

pub(super) use self::attestors::{Demands, Shortfall, meet};
use self::entry::{Entry, Finding};
use super::images::Found;
use super::scope::Scope;
use crate::evaluate::Halt;
use crate::images::{unpinned, write_pinned};
use crate::{Needed, Origin, Outcome, SkipReason, Stage};

const SKIP: Outcome = Outcome::Skip(SkipReason::Conditions);

#[derive(Debug)]
pub(super) struct ImageRule {
    stage: Stage,
    entries: Vec<Entry>,
}

/// What a pass makes of a request.
pub(super) struct Findings<'a> {
    pub(super) all: Vec<Finding>,
    pub(super) patched: Option<ephor_json::Json<'a>>,
}

/// Whether a rule has the second pass.
pub(super) fn checks(entries: &[ImageVerification]) -> bool {
    entries.iter().any(|entry| entry.verify_digest || entry.required)
}

impl ImageRule {
    pub(super) fn compile(entries: &[ImageVerification], stage: Stage) -> Self {
        ImageRule { stage, entries: entries.iter().map(Entry::compile).collect() }
    }

    /// Whether this pass has anything to say. A report has one result for a rule, so a scan runs only one of the two.
    pub(super) fn concerns(&self, scope: Scope<'_, '_>) -> Result<bool, Halt> {
        let verifies = self.entries.iter().any(Entry::verifies);
        if scope.run.scene.request.origin == Origin::Scan && verifies != (self.stage == Stage::VerifyImages) {
            return Ok(false);
        }
        Ok(images(scope)?.iter().any(|found| self.covering(found.image).next().is_some()))
    }

    pub(super) fn run<'a>(&'a self, scope: Scope<'_, 'a>) -> Result<Findings<'a>, Needed> {
        let images = Halt::split(images(scope))?.unwrap_or_default();
        if self.stage == Stage::VerifyImages {
            return self.verify_and_pin(&images, scope);
        }
        Ok(Findings { all: vec![self.check(&images, scope)?], patched: None })
    }

    fn covering<'s>(&'s self, image: Image<'s>) -> impl Iterator<Item = &'s Entry> {
        self.entries.iter().filter(move |entry| entry.covers(image))
    }

    fn verify_and_pin<'a>(&'a self, images: &[Found<'a>], scope: Scope<'_, 'a>) -> Result<Findings<'a>, Needed> {
        let (request, arena) = (scope.run.scene.request, scope.run.scene.arena);
        let (mut all, mut records, mut patched) = (Vec::new(), Vec::new(), None);
        for &Found { image, pointer, .. } in images {
            let mut findings = self.verify(image, scope)?;
            let (verdict, mut written) = (worst(findings.iter().cloned()).map(|finding| finding.0), image);
            let pinner = self.covering(image).find(|entry| entry.mutate_digest);
            if let Some(entry) = pinner.filter(|_| image.digest.is_empty() && request.origin != Origin::Scan) {
                match Halt::split(entry.pin(image, scope))? {
                    Ok(Ok(pinned)) => {
                        patched = Some(write_pinned(arena, patched.unwrap_or(request.object), pointer, pinned));
                        written = pinned;
                        findings.extend(verdict.is_none().then(|| (Outcome::Pass, "mutated image digest".into())));
                    }
                    _ if matches!(verdict, Some(Outcome::Fail | Outcome::Error)) => {}
                    Ok(Err(cause)) | Err(cause) => findings.push((Outcome::Error, unpinned(image, &cause))),
                }
            }
            records.extend(verdict.map(|verdict| (written.to_string(), verdict)));
            all.append(&mut findings);
        }
        if request.origin != Origin::Scan && !records.is_empty() {
            patched = Some(record::write(scope.run, patched.unwrap_or(request.object), images, &records));
        }
        // Denials and reports have room for one result of a rule, and a pass must not take a failure's place.
        if request.origin != Origin::CommandLine {
            all = Vec::from_iter(worst(all));
        }
        Ok(Findings { all, patched })
    }

    /// A finding for each entry that has something to verify about this image.
    fn verify<'a>(&'a self, image: Image<'a>, scope: Scope<'_, 'a>) -> Result<Vec<Finding>, Needed> {
        self.covering(image).filter(|entry| entry.verifies()).map(|entry| entry.verify(image, scope)).collect()
    }

    fn check<'a>(&'a self, images: &[Found<'a>], scope: Scope<'_, 'a>) -> Result<Finding, Needed> {
        let (mut objections, mut skipped, mut verified) = (Vec::new(), Vec::new(), false);
        for &Found { image, .. } in images.iter().filter(|found| self.covering(found.image).next().is_some()) {
            let mut outcome = Outcome::Pass;
            if image.digest.is_empty() && self.covering(image).any(|entry| entry.verify_digest) {
                objections.push(self.missing_digest(image, scope)?);
            }
            if self.covering(image).any(|entry| entry.required) {
                let message;
                (outcome, message) = worst(self.verify(image, scope)?).unwrap_or((Outcome::Fail, String::new()));
                match outcome {
                    Outcome::Fail => objections.push((outcome, format!("unverified image {image}"))),
                    Outcome::Error => objections.push((outcome, message)),
                    Outcome::Skip(_) => skipped.push(image.to_string()),
                    Outcome::Pass => {}
                }
            }
            verified |= outcome == Outcome::Pass;
        }
        Ok(worst(objections).unwrap_or_else(|| match (verified, skipped.join(" ")) {
            (_, skipped) if skipped.is_empty() => (Outcome::Pass, "image verified".into()),
            (true, skipped) => (Outcome::Pass, format!("image verified, skipped images: {skipped}")),
            (false, skipped) => (SKIP, format!("image skipped, skipped images: {skipped}")),
        }))
    }

    /// If it is missing only because the registry is away, `failurePolicy` decides.
    fn missing_digest<'a>(&'a self, image: Image<'a>, scope: Scope<'_, 'a>) -> Result<Finding, Needed> {
        let is_live = scope.run.scene.request.origin == Origin::Admission;
        let pinner = self.covering(image).find(|entry| is_live && entry.mutate_digest);
        Ok(match pinner.map(|entry| Halt::split(entry.pin(image, scope))).transpose()? {
            Some(Err(cause)) => (Outcome::Error, unpinned(image, &cause)),
            _ => (Outcome::Fail, format!("missing digest for {image}")),
        })
    }
}

/// Those of the object as earlier rules have left it, so that a digest is written once.
fn images<'a>(scope: Scope<'_, 'a>) -> Result<Vec<Found<'a>>, Halt> {
    let found = scope.run.traits.extractors.find(scope.run, scope.run.scene.request.object);
    Ok(found.map_err(|error| scope.halt(error))?.into_iter().flat_map(|(_, found)| found).collect())
}

/// The first of the gravest. A failure outranks an error, which `failurePolicy` may ignore.
fn worst(findings: impl IntoIterator<Item = Finding>) -> Option<Finding> {
    findings.into_iter().min_by_key(|(outcome, _)| match outcome {
        Outcome::Fail => 0,
        Outcome::Error => 1,
        Outcome::Pass => 2,
        Outcome::Skip(_) => 3,
    })
}
