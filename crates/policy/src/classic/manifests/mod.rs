//! `validate.manifests`: the object must equal a manifest that the attestors have signed.
//!
//! The annotations are the requester's own words. Only what a verified signature covers is read as a manifest.

mod comparison;
mod envelope;

use std::collections::BTreeSet;

use ephor_api::classic::Manifests;
use ephor_api::classic::image::{self as api, ImageVerification};
use ephor_formats::glob;
use ephor_jmespath::image::Image;
use ephor_json::{Document, Json};
use ephor_lookup::image::{Access, Attestor, BlobSignature, Claim};
use ephor_lookup::{Lookup, Method, Miss};

use self::comparison::Comparison;
use self::envelope::Envelope;
use super::scope::Run;
use super::verify::{Demands, Shortfall, meet};
use crate::evaluate::Halt;
use crate::images::{Checked, Keyring, NO_SUCH_TAG, Registry};
use crate::stored::ask;
use crate::{Needed, Outcome};

const DEFAULT_DOMAIN: &str = "cosign.sigstore.dev";
const UNVERIFIED: &str = "failed to verify signature.";
const MOST_DIFFERENCES_SHOWN: usize = 20;
/// What reading one byte of YAML costs.
const STEPS_PER_BYTE: usize = 2;

/// One run of a rule.
struct Verifier<'r, 'a> {
    source: &'r Manifests,
    run: &'r Run<'a>,
    domain: &'r str,
}

/// What one attestor has signed.
struct Signed {
    signer: String,
    files: Vec<Vec<u8>>,
}

pub(super) fn verify(source: &Manifests, run: &Run<'_>) -> Result<(Outcome, String), Needed> {
    // This is also what lets the rule's own dry run through.
    if run.scene.request.dry_run {
        return Ok((Outcome::Pass, "allowed because of DryRun request".into()));
    }
    let domain = if source.annotation_domain.is_empty() { DEFAULT_DOMAIN } else { &source.annotation_domain };
    let (verifier, mut successes) = (Verifier { source, run, domain }, Vec::new());
    for (index, set) in source.attestors.iter().enumerate() {
        let mut signers = Vec::new();
        let mut check = |entry: &api::Attestor| Ok(verifier.check(entry)?.map(|signer| signers.push(signer)));
        match Halt::split(meet(set, &format!(".attestors[{index}]"), true, &mut check))? {
            Ok(Ok(())) => {
                let (count, last) = (signers.len(), signers.pop().unwrap_or_default());
                successes.push(format!(
                    "manifest verification succeeded; verifiedCount {count}; requiredCount {count}; \
                     message singed by a valid signer: {last}"
                ));
            }
            Ok(Err(Shortfall { verified, required, reasons })) => {
                let counts = format!("verifiedCount {verified}; requiredCount {required}");
                return Ok((Outcome::Fail, format!("manifest verification failed; {counts}; message {reasons}")));
            }
            Err(cause) => return Ok((Outcome::Error, format!("error occurred during manifest verification: {cause}"))),
        }
    }
    Ok((Outcome::Pass, format!("verified manifest signatures; {}", successes.join(","))))
}

impl Verifier<'_, '_> {
    /// Gives the signer's name.
    fn check(&self, entry: &api::Attestor) -> Checked<String> {
        let annotations = self.run.scene.request.object.at(&["metadata", "annotations"]).unwrap_or_default();
        let lacks = |(key, value): &(&String, &String)| {
            !annotations.get(key).and_then(Json::as_str).is_some_and(|found| glob::matches(value, found))
        };
        if let Some((key, value)) = entry.annotations.iter().find(lacks) {
            return Ok(Err(format!("annotations mismatch: {key} is not {value}")));
        }
        let attestor = self.attestor(entry)?;
        let named = annotations.get(&format!("{}/resourceBundleRef", self.domain)).and_then(Json::as_str);
        let mut places =
            [entry.repository.as_str(), self.source.repository.as_str(), named.unwrap_or_default()].into_iter();
        let signed = match places.find(|reference: &&str| !reference.is_empty()) {
            Some(reference) => self.in_registry(reference, attestor)?,
            None => self.in_annotations(annotations, &attestor)?,
        };
        match signed {
            Ok(Signed { signer, files }) => Ok(self.compare(&files)?.map(|()| signer)),
            Err(reason) => Ok(Err(reason)),
        }
    }

    fn attestor(&self, entry: &api::Attestor) -> Result<Attestor, Halt> {
        // Here an entry's annotations and repository are about the object and the manifest, not the signature.
        let bare = api::Attestor { annotations: [].into(), repository: String::new(), ..entry.clone() };
        let (keyring, answers) = (Keyring::of(self.run.policy), self.run.scene.answers);
        let mut attestor = Demands { source: &ImageVerification::default(), keyring, answers }.attestor(&bare)?;
        // Unlike for an image, a key needs the transparency log only if the entry names one.
        let names_log = entry.keys.as_ref().is_some_and(|keys| keys.rekor.is_some())
            || entry.certificates.as_ref().is_some_and(|certificates| certificates.rekor.is_some());
        if let Attestor::Cosign(cosign) = &mut attestor {
            cosign.trust.ignore_tlog |= !names_log && entry.keyless.is_none();
        }
        Ok(attestor)
    }

    fn in_annotations(&self, annotations: Json<'_>, attestor: &Attestor) -> Checked<Signed> {
        let (Envelope { message, signatures }, cosign) = match (Envelope::of(annotations, self.domain), attestor) {
            (Ok(envelope), Attestor::Cosign(cosign)) => (envelope, cosign),
            (Err(reason), _) => return Ok(Err(reason)),
            (_, Attestor::Notary(_)) => return Err(Halt::Failed("only Cosign signs manifests".into())),
        };
        let mut reasons = BTreeSet::new();
        for envelope::Signature { value: signature, certificate, bundle } in signatures {
            self.pay(message.len())?;
            let blob =
                BlobSignature { blob: message.clone(), signature, certificate, bundle, attestor: *cosign.clone() };
            let answer = ask(self.run.scene.answers, Lookup::BlobSignature(Box::new(blob)))?;
            if answer.get("verified") == Some(Json::Bool(true)) {
                return Ok(Ok(Signed { signer: answer.text_at(&["signer"]).into(), files: vec![message] }));
            }
            reasons.insert(answer.text_at(&["reason"]));
        }
        Ok(Err(format!("{UNVERIFIED} {}", Vec::from_iter(reasons).join(", "))))
    }

    /// The digest that is verified is the one that is read.
    fn in_registry(&self, reference: &str, attestor: Attestor) -> Checked<Signed> {
        let scene = self.run.scene;
        let image = match Image::parse(reference, scene.request.settings.default_registry) {
            Ok(image) => image,
            Err(cause) => return Ok(Err(format!("{reference:?} is no image reference: {cause}"))),
        };
        let registry = Registry { answers: scene.answers, access: Access::default(), use_cache: true };
        let Some(image) = registry.pin(image)? else { return Ok(Err(format!("{reference}: {NO_SUCH_TAG}"))) };
        if let Err(reason) = registry.verify(image, Claim::Signature, attestor)? {
            return Ok(Err(format!("{UNVERIFIED} {reason}")));
        }
        let layers =
            ask(scene.answers, Lookup::Layers(image.to_string().as_str().into()))?.as_array().unwrap_or_default();
        let files = layers.iter().map(|layer| envelope::from_base64(layer.as_str().unwrap_or_default()));
        Ok(files.collect::<Result<_, _>>().map(|files| Signed { signer: String::new(), files }))
    }

    fn compare(&self, files: &[Vec<u8>]) -> Checked<()> {
        let (request, mut manifests) = (self.run.scene.request, Vec::new());
        for file in files {
            self.pay(file.len())?;
            match envelope::objects(file) {
                Ok(objects) => manifests.extend(objects),
                Err(cause) => return Ok(Err(format!("the signed manifest cannot be read: {cause}"))),
            }
        }
        let is_about_it = |manifest: &Json<'_>| {
            [&["kind"][..], &["metadata", "name"]].iter().all(|path| manifest.at(path) == request.object.at(path))
        };
        let comparison = Comparison::new(self.source, self.domain, request);
        let mut reason = format!("{UNVERIFIED} no manifest of this kind and name was signed");
        for manifest in manifests.iter().map(Document::root).filter(is_about_it) {
            let mut differences = comparison.differences(manifest, request.object);
            if !differences.is_empty()
                && let Some(defaulted) = self.dry_run(manifest)?
            {
                let left = comparison.differences(defaulted, request.object);
                differences.retain(|path| left.contains(path));
            }
            if differences.is_empty() {
                return Ok(Ok(()));
            }
            let shown: Vec<String> = differences.into_iter().take(MOST_DIFFERENCES_SHOWN).collect();
            reason = format!("{UNVERIFIED} diff found; {}", shown.join(", "));
        }
        Ok(Err(reason))
    }

    /// What the API server would make of the manifest. `None` if the rule does not ask, or that fails.
    fn dry_run<'m>(&'m self, manifest: Json<'m>) -> Result<Option<Json<'m>>, Halt> {
        let Some(wanted) = self.source.dry_run.as_ref().filter(|it| it.enable) else { return Ok(None) };
        let (request, arena) = (self.run.scene.request, self.run.scene.arena);
        let namespace = match self.run.confinement() {
            _ if request.namespace.is_empty() || request.resource.is_namespace() => "",
            Some(own) => own,
            None if wanted.namespace.is_empty() => request.namespace,
            None => &wanted.namespace,
        };
        let (group, version, plural) = (request.resource.group, request.resource.version, request.resource.plural);
        let root = if group.is_empty() { format!("/api/{version}") } else { format!("/apis/{group}/{version}") };
        let within = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
        // On an update the name is taken.
        let name = arena.alloc_str(&format!("{}-dryrun", manifest.text_at(&["metadata", "name"])));
        let metadata = manifest.get("metadata").and_then(Json::as_object).unwrap_or_default();
        let metadata = Json::Object(metadata.without(arena, "namespace").with(arena, "name", Json::Str(name)));
        let body = Json::Object(manifest.as_object().unwrap_or_default().with(arena, "metadata", metadata));
        let path = format!("{root}{within}/{plural}?dryRun=All");
        match self.run.scene.answers.get(Lookup::Api { method: Method::Post, path, body: Some(body.to_string()) }) {
            Ok(stored) => Ok(Some(stored)),
            Err(Miss::Needed(lookup)) => Err(Needed(lookup).into()),
            // An error could be ignored, and with it the differences that have been found.
            Err(Miss::Failed(_)) => Ok(None),
        }
    }

    fn pay(&self, bytes: usize) -> Result<(), Halt> {
        if self.run.budget.spend(bytes * STEPS_PER_BYTE) { Ok(()) } else { Err(Halt::Failed("out of steps".into())) }
    }
}
