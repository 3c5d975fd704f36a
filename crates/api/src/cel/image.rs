//! ImageValidatingPolicy and NamespacedImageValidatingPolicy.

use std::collections::BTreeMap;

use super::{
    AuditAnnotation, AutogenStatus, ConditionStatus, Evaluation, FailurePolicy, MatchCondition, MatchResources,
    PodControllers, Validation, ValidationAction, Variable, WebhookConfiguration,
};
use crate::define::{atomic, one_of};

kinds! {
    "policies.kyverno.io" / "v1beta1",
    {
        required {
            /// Which images to verify, and against whom.
            spec: ImageValidatingPolicySpec
        }
        optional {
            /// Whether the policy is in force.
            status("status"): Option<ImageValidatingPolicyStatus>,
        }
    },
    /// Verifies the signatures and attestations of images.
    ImageValidatingPolicy: ClusterResourceScope "imagevalidatingpolicies",
    /// Verifies the signatures and attestations of the images used in its own namespace.
    NamespacedImageValidatingPolicy: NamespaceResourceScope "namespacedimagevalidatingpolicies",
}

object! {
    pub struct ImageValidatingPolicySpec {
        /// The requests that the policy applies to.
        match_constraints: Option<MatchResources>,
        /// Further conditions, which must all be true for the policy to apply.
        match_conditions: Vec<MatchCondition>,
        /// The images to verify. One match is enough.
        match_image_references: Vec<ImageMatch>,
        /// Where to find images in an object.
        images: Vec<ImageExtractor>,
        /// The signers that validations can name.
        attestors: Vec<Attestor> = required,
        /// The attestations that validations can name.
        attestations: Vec<Attestation>,
        /// How to sign in to registries.
        credentials: Option<RegistryCredentials>,
        /// Named values for other expressions, each computed on first use.
        variables: Vec<Variable>,
        /// The checks, in order.
        validations: Vec<Validation> = required,
        /// What a failed check does: Deny (the default), Audit or Warn.
        #[schemars(extend("x-kubernetes-list-type" = "set"))]
        validation_actions: Vec<ValidationAction>,
        /// How digests are handled.
        #[schemars(extend("default" = {}))]
        validation_configurations: ValidationConfigurations = default,
        /// Values to record with a result.
        audit_annotations: Vec<AuditAnnotation>,
        /// Whether a request is denied (Fail, the default) or let through when the policy cannot be evaluated.
        failure_policy: Option<FailurePolicy>,
        /// When the policy is evaluated.
        evaluation: Option<Evaluation>,
        /// What to derive from the policy.
        autogen: Option<ImageAutogen>,
        /// Settings of the policy's webhook.
        webhook_configuration: Option<WebhookConfiguration>,
    }

    #[schemars(transform = one_of(&["glob", "expression"]))]
    pub struct ImageMatch {
        /// A pattern with * and ?.
        glob: String,
        /// CEL that gives a bool for the image in ref.
        expression: String,
    }

    pub struct ImageExtractor {
        /// Expressions read the list as `images.<name>`.
        name: String = required,
        /// CEL that gives a list of images.
        expression: String = required,
    }

    pub struct RegistryCredentials {
        /// Whether a registry may be reached without verified TLS.
        allow_insecure_registry: bool,
        /// Credential helpers to use.
        providers: Vec<CredentialProvider>,
        /// Names of image pull Secrets.
        secrets: Vec<String>,
    }

    pub struct ValidationConfigurations {
        /// Whether a tag is pinned to its digest.
        mutate_digest: bool = true,
        /// Whether an image must have a digest.
        verify_digest: bool = true,
        /// Whether every matching image must be verified.
        required: bool = true,
    }

    pub struct ImageAutogen {
        /// The controllers whose Pod templates a policy on Pods also covers.
        pod_controllers: Option<PodControllers>,
    }

    pub struct Attestation {
        /// Expressions read it as `attestations.<name>`.
        name: String = required,
        /// An in-toto attestation, by predicate type.
        intoto: Option<AttestationType>,
        /// An OCI referrer, by artifact type.
        referrer: Option<AttestationType>,
    }

    pub struct AttestationType {
        r#type: String = required,
    }

    #[schemars(transform = one_of(&["cosign", "notary"]))]
    pub struct Attestor {
        /// Expressions read it as `attestors.<name>`.
        name: String = required,
        /// A Cosign signer.
        cosign: Option<Cosign>,
        /// A Notary signer.
        notary: Option<Notary>,
    }

    pub struct Cosign {
        /// Trusts a public key.
        key: Option<Key>,
        /// Trusts OIDC identities.
        keyless: Option<Keyless>,
        /// Trusts a certificate.
        certificate: Option<Certificate>,
        /// Annotations that the signature must carry.
        annotations: BTreeMap<String, String>,
        /// The transparency logs to check.
        ctlog: Option<TransparencyLog>,
        /// Where signatures are kept, if not beside the image.
        source: Option<SignatureSource>,
        /// A Sigstore trusted root, as JSON.
        trusted_root: Option<StringOrExpression>,
        /// The TUF repository that gives the trusted root.
        tuf: Option<Tuf>,
    }

    pub struct Key {
        /// The key, as PEM.
        data: String,
        /// CEL that gives the key.
        expression: String,
        /// The key's URI in a key management service.
        kms: String,
        /// The signature's hash, sha256 by default.
        hash_algorithm: String,
    }

    pub struct Keyless {
        /// Accepted signers. One is enough.
        identities: Vec<Identity> = required,
        /// Root certificates, as PEM.
        roots: String,
        /// Extensions that the signing certificate must carry.
        additional_extensions: BTreeMap<String, String>,
    }

    pub struct Identity {
        /// The OIDC issuer.
        issuer: String,
        /// A regular expression for the issuer.
        issuer_reg_exp: String,
        /// The signer, such as an email address.
        subject: String,
        /// A regular expression for the signer.
        subject_reg_exp: String,
        /// CEL that gives the signer.
        subject_expression: String,
    }

    pub struct Certificate {
        /// The signing certificate, as PEM.
        cert: Option<StringOrExpression>,
        /// Its chain up to the root, as PEM.
        cert_chain: Option<StringOrExpression>,
    }

    #[schemars(transform = one_of(&["value", "expression"]))]
    pub struct StringOrExpression {
        /// The text itself.
        value: String,
        /// CEL that gives the text.
        expression: String,
    }

    pub struct TransparencyLog {
        /// Rekor's address.
        url: String,
        /// Rekor's public key, as PEM.
        rekor_pub_key: String,
        /// The certificate log's public key, as PEM.
        ct_log_pub_key: String,
        /// The timestamp authority's chain, as PEM.
        tsa_cert_chain: String,
        /// Accepts a signature that Rekor has not logged.
        insecure_ignore_tlog: bool,
        /// Accepts a certificate with no proof that it was logged.
        #[serde(rename = "insecureIgnoreSCT")]
        insecure_ignore_sct: bool,
    }

    pub struct SignatureSource {
        /// The repository that holds the signatures.
        repository: String,
        /// What the signatures' tags start with.
        tag_prefix: String,
        /// Secrets for that repository.
        #[serde(rename = "PullSecrets")]
        pull_secrets: Vec<PullSecret>,
    }

    #[schemars(transform = atomic)]
    pub struct PullSecret {
        name: String = default,
    }

    pub struct Tuf {
        /// The repository's address.
        mirror: String,
        /// Its first root.json.
        root: Option<TufRoot>,
    }

    pub struct TufRoot {
        /// The file, in base64.
        data: String,
        /// The file's URL or path.
        path: String,
    }

    pub struct Notary {
        /// Trusted certificates, as PEM.
        certs: Option<StringOrExpression>,
        /// Trusted timestamp authorities, as PEM.
        tsa_certs: Option<StringOrExpression>,
    }

    pub struct ImageValidatingPolicyStatus {
        /// Whether the policy is ready, and why.
        condition_status: ConditionStatus = always,
        /// What was derived for Pod controllers.
        autogen: AutogenStatus<ImageValidatingPolicySpec> = always,
    }
}

choice! {
    pub enum CredentialProvider {
        Default = "default",
        Amazon = "amazon",
        Azure = "azure",
        Google = "google",
        Github = "github",
    }
}
