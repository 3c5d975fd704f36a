//! Rules that verify images.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{AnyAllConditions, Deny, FailureAction};
use crate::cel::image::RegistryCredentials;

object! {
    pub struct ImageVerification {
        /// The signature's format, Cosign by default.
        r#type: Option<SignatureType>,
        /// Images to verify, with * and ?.
        image_references: Vec<String>,
        /// Images to leave out.
        skip_image_references: Vec<String>,
        /// Who must have signed the image.
        attestors: Vec<AttestorSet>,
        /// Signed statements that the image must have.
        attestations: Vec<Attestation>,
        /// A check across named attestations.
        validate: Option<AttestationValidation>,
        /// Whether a failure is denied (Enforce) or reported (Audit).
        failure_action: Option<FailureAction>,
        /// Whether a tag is pinned to its digest.
        mutate_digest: bool = true,
        /// Whether an image must have a digest.
        verify_digest: bool = true,
        /// Whether every matching image must be verified.
        required: bool = true,
        /// Whether verdicts are cached.
        use_cache: bool = true,
        /// Where signatures are kept, if not beside the image.
        repository: String,
        /// Whether signatures are found as OCI 1.1 referrers.
        #[serde(rename = "cosignOCI11")]
        cosign_oci11: bool,
        /// How to sign in to registries.
        image_registry_credentials: Option<RegistryCredentials>,
        /// Deprecated: use imageReferences.
        image: String,
        /// Deprecated: use attestors.
        key: String,
        /// Deprecated: use attestors.
        roots: String,
        /// Deprecated: use attestors.
        issuer: String,
        /// Deprecated: use attestors.
        subject: String,
        /// Deprecated: use attestors.
        additional_extensions: BTreeMap<String, String>,
        /// Deprecated: use attestors.
        annotations: BTreeMap<String, String>,
    }

    pub struct ImageExtractor {
        /// Where images are, with / between keys and * for each element.
        path: String = required,
        /// The field there that holds the image.
        value: String,
        /// The field there that names it.
        key: String,
        /// Rules read the images as `images.<name>`.
        name: String,
        /// Transforms what was found.
        jmes_path: String,
    }

    pub struct Attestation {
        /// Names its content for validate.
        name: String,
        /// The predicate or artifact type.
        r#type: String,
        /// Deprecated: use type.
        predicate_type: String,
        /// Who must have signed it.
        attestors: Vec<AttestorSet>,
        /// What its content must meet.
        conditions: Vec<AnyAllConditions>,
    }

    pub struct AttestationValidation {
        /// Conditions on the attestations.
        deny: Option<Deny>,
        /// What to say on failure.
        message: String,
    }

    pub struct AttestorSet {
        /// How many entries must verify. Absent means all.
        #[schemars(range(min = 1))]
        count: Option<usize>,
        /// The signers.
        entries: Vec<Attestor>,
    }

    pub struct Attestor {
        /// Trusts public keys.
        keys: Option<Keys>,
        /// Trusts a certificate.
        certificates: Option<Certificates>,
        /// Trusts an OIDC identity.
        keyless: Option<Keyless>,
        /// A nested set of signers.
        attestor: Value,
        /// Annotations that the signature must carry.
        annotations: BTreeMap<String, String>,
        /// Where signatures are kept, if not beside the image.
        repository: String,
        /// The signature's hash.
        signature_algorithm: SignatureAlgorithm = default,
    }

    pub struct Keys {
        /// One or more keys, as PEM.
        public_keys: String,
        /// A Secret with the key in cosign.pub.
        secret: Option<SecretReference>,
        /// The key's URI in a key management service.
        kms: String,
        /// Deprecated: use the entry's signatureAlgorithm.
        signature_algorithm: SignatureAlgorithm = default,
        /// The signature log to check.
        rekor: Option<Rekor>,
        /// The certificate log to check.
        ctlog: Option<CertificateLog>,
    }

    pub struct SecretReference {
        namespace: String = required,
        name: String = required,
    }

    pub struct Certificates {
        /// The signing certificate, as PEM.
        cert: String,
        /// Its chain up to the root, as PEM.
        cert_chain: String,
        /// The signature log to check.
        rekor: Option<Rekor>,
        /// The certificate log to check.
        ctlog: Option<CertificateLog>,
    }

    pub struct Keyless {
        /// The OIDC issuer.
        issuer: String,
        /// A regular expression for the issuer.
        issuer_reg_exp: String,
        /// The signer, such as an email address.
        subject: String,
        /// A regular expression for the signer.
        subject_reg_exp: String,
        /// Root certificates, as PEM.
        roots: String,
        /// Extensions that the signing certificate must carry.
        additional_extensions: BTreeMap<String, String>,
        /// The signature log to check.
        rekor: Option<Rekor>,
        /// The certificate log to check.
        ctlog: Option<CertificateLog>,
    }

    pub struct Rekor {
        url: String,
        /// The log's key, as PEM.
        pubkey: String,
        /// Accepts a signature that was not logged.
        ignore_tlog: bool,
    }

    pub struct CertificateLog {
        /// The log's key, as PEM.
        pubkey: String,
        /// The timestamp authority's chain, as PEM.
        tsa_cert_chain: String,
        /// Accepts a certificate that was not logged.
        #[serde(rename = "ignoreSCT")]
        ignore_sct: bool,
    }
}

preset!(SignatureAlgorithm(String) = "sha256".into());

choice! {
    pub enum SignatureType {
        Cosign = "Cosign",
        SigstoreBundle = "SigstoreBundle",
        Notary = "Notary",
    }
}
