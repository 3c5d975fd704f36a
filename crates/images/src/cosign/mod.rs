//! Cosign's signatures and attestations: finding them, and what their payloads must say about the image.

mod signed;
mod verifier;

use std::collections::BTreeMap;

use ephor_lookup::image::{BlobSignature, Claim, Cosign, Layout};
use serde_json::Value;

pub(crate) use self::signed::Signed;
use self::verifier::Verifier;
use crate::reference::is_tag;
use crate::registry::Repository;
use crate::sigstore::identity;
use crate::{Error, Images, Result, clip, list_at, read_signed_json, text_at};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const MOST_REASONS: usize = 10;

/// Returns the verified statements of the claimed type.
pub(crate) async fn verify(images: &Images, image: &Repository<'_>, claim: &Claim, by: &Cosign) -> Result<Vec<Value>> {
    let digest = image.reference.pinned()?;
    let verifier = Verifier::new(images, by).await?;
    let found = find(image, claim, by).await?;
    let (mut statements, mut any_verified, mut reasons, mut outage) = (Vec::new(), false, Vec::new(), None);
    for signed in &found {
        // A large payload takes a while to hash, and other requests share this thread.
        tokio::task::yield_now().await;
        let outcome = match signed {
            Ok(signed) => verifier.check(signed).await.and_then(|()| check_payload(signed, digest, &by.annotations)),
            Err(unreadable) => Err(unreadable.clone()),
        };
        match (outcome, claim) {
            (Ok(_), Claim::Signature) => return Ok(Vec::new()),
            (Ok(None), _) => {}
            (Ok(Some(statement)), Claim::Attestation(wanted)) => {
                any_verified = true;
                statements.extend(Some(statement).filter(|statement| text_at(statement, "/predicateType") == wanted));
            }
            (Err(Error::Refused(reason)), _) if reasons.contains(&reason) => {}
            (Err(Error::Refused(reason)), _) => reasons.push(reason),
            (Err(error), Claim::Signature) => outage = Some(error),
            // Every statement must meet the policy's conditions, so none may go unseen.
            (Err(error), _) => return Err(error),
        }
    }
    if any_verified {
        return Ok(statements);
    }
    reasons.truncate(MOST_REASONS);
    let (reasons, noun) = (reasons.join("\n "), if *claim == Claim::Signature { "signatures" } else { "attestations" });
    Err(outage.unwrap_or(Error::Refused(match (by.layout, found.is_empty()) {
        (Layout::Bundles, true) => "sigstore bundle verification failed: no matching signatures found".into(),
        (Layout::Bundles, _) => format!("sigstore bundle verification failed: no matching signatures found: {reasons}"),
        (_, true) if *claim == Claim::Signature => "no signatures found".into(),
        (_, true) => "no matching attestations: none found".into(),
        _ => format!("no matching {noun}: {reasons}"),
    })))
}

/// Returns whom the signature's certificate names, if it has one that was checked.
pub(crate) async fn verify_blob(images: &Images, blob: &BlobSignature) -> Result<String> {
    if !blob.attestor.annotations.is_empty() {
        return Err("the signature of a blob covers no annotations".into());
    }
    let (verifier, signed) = (Verifier::new(images, &blob.attestor).await?, Signed::from_blob(blob)?);
    verifier.check(&signed).await?;
    let subjects = verifier.certificate(&signed)?.map(identity::subjects).transpose()?;
    Ok(subjects.into_iter().flatten().next().unwrap_or_default())
}

/// One that cannot be read is no reason to overlook the others.
async fn find(image: &Repository<'_>, claim: &Claim, by: &Cosign) -> Result<Vec<Result<Signed>>> {
    let (digest, store) = (image.reference.pinned()?, image.or(&by.repository)?);
    let mut found = Vec::new();
    if matches!(by.layout, Layout::Bundles | Layout::Any) {
        for manifest in store.referrers(digest, |kind| kind.starts_with(BUNDLE)).await? {
            for layer in store.layers(&manifest).await? {
                found.extend(flatten(Signed::from_bundle(&layer.data)));
            }
        }
        // A bundle without an envelope is over the image's manifest itself.
        if found.iter().flatten().any(|signed| signed.is_detached) {
            let manifest = image.image().await?.text;
            found.iter_mut().flatten().filter(|signed| signed.is_detached).for_each(|s| s.payload = manifest.clone());
        }
        if by.layout == Layout::Bundles || !found.is_empty() {
            return Ok(found);
        }
    }
    let suffix = if *claim == Claim::Signature { "sig" } else { "att" };
    let mut manifests = Vec::new();
    if by.layout == Layout::Referrers {
        let wanted = format!("application/vnd.dev.cosign.artifact.{suffix}.v1+json");
        manifests = store.referrers(digest, |kind| kind == wanted).await?;
    }
    if manifests.is_empty() {
        let tag = format!("{}{}.{suffix}", by.tag_prefix, digest.replace(':', "-"));
        if !is_tag(&tag) {
            return Err(format!("{:?} cannot be the start of a tag", by.tag_prefix).into());
        }
        manifests.extend(store.tagged(&tag).await?);
    }
    for manifest in manifests {
        for layer in store.layers(&manifest).await? {
            found.extend(flatten(Signed::from_layer(&layer, *claim != Claim::Signature)));
        }
    }
    Ok(found)
}

fn flatten(read: Result<Vec<Signed>>) -> Vec<Result<Signed>> {
    read.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect())
}

/// That the payload is about `digest` and has these annotations. Returns it if it is an in-toto statement.
fn check_payload(signed: &Signed, digest: &str, annotations: &BTreeMap<String, String>) -> Result<Option<Value>> {
    let check_annotations = |found: Option<&Value>| {
        let has = |(name, value): (&String, &String)| found.and_then(|all| all.get(name)?.as_str()) == Some(value);
        annotations.iter().all(has).then_some(()).ok_or("no signature matched the required annotations")
    };
    if signed.is_detached {
        return Ok(check_annotations(None).map(|()| None)?);
    }
    let payload: Value = read_signed_json("the signed payload", &signed.payload)?;
    let Some(payload_type) = &signed.payload_type else {
        let named = text_at(&payload, "/critical/image/docker-manifest-digest");
        if named != digest {
            return Err(format!("invalid or missing digest in claim: {}", clip(named)).into());
        }
        return Ok(check_annotations(payload.get("optional")).map(|()| None)?);
    };
    if payload_type != IN_TOTO {
        return Err(format!("invalid payloadType {} on envelope, expected {IN_TOTO}", clip(payload_type)).into());
    }
    let is_image = |subject: &&Value| digest.strip_prefix("sha256:") == Some(text_at(subject, "/digest/sha256"));
    let subject = list_at(&payload, "/subject").iter().find(is_image).ok_or("no matching subject digest found")?;
    check_annotations(subject.get("annotations"))?;
    Ok(Some(payload))
}
