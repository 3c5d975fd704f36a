//! Questions about images. Both policy families ask them in the same terms, with every variable already expanded.

use std::collections::BTreeMap;

/// An image reference as Docker reads it, and how to reach its registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Image {
    pub reference: String,
    pub access: Access,
}

impl From<&str> for Image {
    fn from(reference: &str) -> Self {
        Image { reference: reference.into(), access: Access::default() }
    }
}

/// How to sign in to a registry. The default is the process's own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Access {
    /// The policy has credentials of its own, which replace the process's.
    pub own: bool,
    /// Plain HTTP, and TLS that is not verified, are allowed.
    pub insecure: bool,
    pub providers: Vec<Provider>,
    /// Pull Secrets, in the order in which they are tried. One that is missing or unreadable is passed over.
    pub secrets: Vec<SecretName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Provider {
    /// Docker's configuration file.
    Default,
    Google,
    Amazon,
    Azure,
    Github,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretName {
    /// Empty for the engine's own namespace.
    pub namespace: String,
    pub name: String,
}

/// Whether one attestor vouches for one digest. It holds all that the policy demands, so it is a cache's whole key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Verification {
    /// The reference is `<registry>/<repository>@<digest>`.
    pub image: Image,
    pub claim: Claim,
    pub attestor: Attestor,
    /// Whether a remembered success will do.
    pub use_cache: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Signature,
    /// Statements of this type: a predicate type for Cosign, a referrer's artifact type for Notary.
    Attestation(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attestor {
    Cosign(Box<Cosign>),
    Notary(Notary),
}

/// Every constraint must be met by one and the same signature. An empty string sets none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cosign {
    pub signer: Signer,
    pub layout: Layout,
    /// Values that the signed payload must hold.
    pub annotations: BTreeMap<String, String>,
    /// Where signatures are kept, if not beside the image.
    pub repository: String,
    /// What the `.sig` and `.att` tags start with.
    pub tag_prefix: String,
    pub trust: Trust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// The `.sig` and `.att` tags.
    Tags,
    /// The same signatures as OCI 1.1 referrers, and failing that the tags.
    Referrers,
    /// Sigstore bundles, as referrers.
    Bundles,
    /// Bundles if the image has any, and otherwise the tags.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Signer {
    Key {
        pem: String,
        hash: Hash,
    },
    /// A URI such as `awskms://…`.
    Kms {
        uri: String,
        hash: Hash,
    },
    /// As PEM. A certificate alone stands for its key; with a chain it must lead to that. A chain alone holds the roots
    /// for a signature's own certificate.
    Certificate {
        certificate: String,
        chain: String,
        hash: Hash,
    },
    Keyless(Keyless),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Hash {
    Sha224,
    #[default]
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Keyless {
    /// One must match. With none, any identity that the roots vouch for does.
    pub identities: Vec<Identity>,
    /// Whether `issuer` and `subject` are globs, or else exact.
    pub globs: bool,
    /// PEM certificates that replace Fulcio's.
    pub roots: String,
    /// Globs, by OID or by a name such as `githubWorkflowRef`.
    pub extensions: BTreeMap<String, String>,
}

/// Each field that is not empty must match. The regular expressions are RE2, and not anchored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub issuer: String,
    pub issuer_regexp: String,
    pub subject: String,
    pub subject_regexp: String,
}

/// The logs and authorities behind a signature. What is not given here comes from the trusted root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trust {
    pub ignore_tlog: bool,
    pub rekor_url: String,
    /// As PEM, like the two below.
    pub rekor_key: String,
    pub ignore_sct: bool,
    pub ct_log_key: String,
    /// If given, a signed timestamp from this authority is required.
    pub tsa_chain: String,
    pub root: TrustedRoot,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum TrustedRoot {
    /// From the TUF repository that the process's flags name.
    #[default]
    Process,
    /// The text of a `trusted_root.json`.
    Inline(String),
    /// An empty mirror is the public one. The first `root.json` is given as text, or else by its URL or path.
    Tuf { mirror: String, root: String, root_location: String },
}

/// Both as PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Notary {
    pub certificates: String,
    pub tsa_certificates: String,
    /// Where signatures are kept, if not beside the image.
    pub repository: String,
}

/// Whether an attestor vouches for some bytes, as `cosign sign-blob` signs them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BlobSignature {
    pub blob: Vec<u8>,
    /// As base64.
    pub signature: String,
    /// The signer's own, as PEM.
    pub certificate: Option<String>,
    /// The JSON of a Rekor entry with its `SignedEntryTimestamp`.
    pub bundle: Option<String>,
    pub attestor: Cosign,
}
