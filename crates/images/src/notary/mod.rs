//! Notary Project signatures, at the strict level and for any identity under the attestor's certificates.

mod envelope;
mod revocation;

use ephor_lookup::image::{Claim, Notary};
use jiff::Timestamp;
use serde_json::{Value, json};
use x509_cert::der::oid::db::rfc5280::ID_KP_CODE_SIGNING;
use x509_cert::ext::pkix::KeyUsage;

use self::envelope::Envelope;
use crate::certificate::Authority;
use crate::registry::{Manifest, Repository};
use crate::web::Web;
use crate::{Error, Result, clip, read_json, read_signed_json, text_at, timestamp};

const SIGNATURE: &str = "application/vnd.cncf.notary.signature";

struct Verifier<'a> {
    web: &'a Web,
    store: Repository<'a>,
    signers: Authority,
    timestamps: Option<Authority>,
}

/// An attestation is a referrer of the image that is signed itself. Returns the first such, as a statement.
pub(crate) async fn verify(web: &Web, image: &Repository<'_>, claim: &Claim, by: &Notary) -> Result<Vec<Value>> {
    let digest = image.reference.pinned()?;
    let verifier = Verifier {
        web,
        store: image.or(&by.repository)?,
        signers: Authority::from_pem(&by.certificates)?,
        timestamps: (!by.tsa_certificates.is_empty()).then(|| Authority::from_pem(&by.tsa_certificates)).transpose()?,
    };
    let Claim::Attestation(wanted) = claim else { return verifier.verify(digest).await.map(|()| Vec::new()) };
    let mut reason = Error::Refused(format!("no matching attestations: the image has no referrer of type {wanted}"));
    for referrer in verifier.store.referrers(digest, |kind| kind == wanted).await? {
        match verifier.verify(&referrer.digest).await {
            Ok(()) => {
                let layer = verifier.store.only_layer(&referrer).await?;
                let predicate: Value = read_signed_json("the referrer's layer", &layer.data)?;
                return Ok(vec![json!({"predicateType": wanted, "predicate": predicate})]);
            }
            Err(refusal @ Error::Refused(_)) => reason = refusal,
            Err(outage) => return Err(outage),
        }
    }
    Err(reason)
}

impl Verifier<'_> {
    async fn verify(&self, digest: &str) -> Result<()> {
        let mut error = Error::from("no signature is associated with it");
        for manifest in self.store.referrers(digest, |kind| kind == SIGNATURE).await? {
            match self.check(&manifest, digest).await {
                Ok(()) => return Ok(()),
                // A signature that could not be checked might have been the good one.
                Err(_) if matches!(error, Error::Unavailable(_)) => {}
                Err(latest) => error = latest,
            }
        }
        Err(error.within(format_args!("failed to verify {}@{digest}", self.store.reference.name())))
    }

    async fn check(&self, manifest: &Manifest, digest: &str) -> Result<()> {
        let envelope = Envelope::read(&self.store.only_layer(manifest).await?)?;
        let (signer, offered) = envelope.certificates.split_first().ok_or("the signature has no certificate")?;
        let verified = signer.key()?.verify_named(&envelope.algorithm, &envelope.message, &envelope.signature);
        verified.map_err(|error| error.within("signature is invalid"))?;
        envelope.check_headers()?;
        let payload: Value = read_json("the signed payload", &envelope.payload)?;
        let target = text_at(&payload, "/targetArtifact/digest");
        if target != digest {
            return Err(format!("content descriptor mismatch: the signature is for {}", clip(target)).into());
        }
        let now = Timestamp::now();
        if let Some(expiry) = envelope.expiry.filter(|expiry| *expiry <= now) {
            return Err(format!("digital signature has expired on {expiry}").into());
        }
        let time = match &self.timestamps {
            Some(authority) => {
                let stamp = envelope.timestamp.as_ref().ok_or("the signature has no timestamp")?;
                timestamp::verify(stamp, &envelope.signature, std::slice::from_ref(authority))?
            }
            None => now,
        };
        if signer.extension::<KeyUsage>()?.is_some_and(|usage| !usage.digital_signature()) {
            return Err("the signing certificate is not for digital signatures".into());
        }
        let path = signer.path(offered, std::slice::from_ref(&self.signers), ID_KP_CODE_SIGNING, time)?;
        let mut below = signer;
        for issuer in &path {
            revocation::check(self.web, below, issuer).await?;
            below = issuer;
        }
        Ok(())
    }
}
