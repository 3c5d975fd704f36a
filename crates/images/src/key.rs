//! Public keys, and which of aws-lc's algorithms goes with each.

use aws_lc_rs::digest;
use aws_lc_rs::signature::{self as algorithms, UnparsedPublicKey, VerificationAlgorithm};
use ephor_lookup::image::Hash;
use rustls_pki_types::SubjectPublicKeyInfoDer;
use rustls_pki_types::pem::PemObject;
use x509_cert::der::Decode;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::{rfc5912, rfc8410};
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoRef};

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    kind: Kind,
    bits: Vec<u8>,
    /// The whole SubjectPublicKeyInfo.
    pub(crate) info: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Rsa,
    P256,
    P384,
    P521,
    Ed25519,
}

impl Key {
    pub(crate) fn from_pem(text: &str) -> Result<Self> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(unindented(text).as_bytes());
        Key::from_der(&der.map_err(|error| format!("failed to load public key from PEM: {error}"))?)
    }

    /// Reads a SubjectPublicKeyInfo.
    pub(crate) fn from_der(der: &[u8]) -> Result<Self> {
        let info = SubjectPublicKeyInfoRef::from_der(der).map_err(|error| format!("malformed public key: {error}"))?;
        let kind = match info.algorithm.parameters_oid().unwrap_or(info.algorithm.oid) {
            rfc5912::RSA_ENCRYPTION => Kind::Rsa,
            rfc5912::SECP_256_R_1 => Kind::P256,
            rfc5912::SECP_384_R_1 => Kind::P384,
            rfc5912::SECP_521_R_1 => Kind::P521,
            rfc8410::ID_ED_25519 => Kind::Ed25519,
            other => return Err(format!("public keys of type {other} are not supported").into()),
        };
        Ok(Key { kind, bits: info.subject_public_key.raw_bytes().into(), info: der.into() })
    }

    /// ECDSA in ASN.1, RSA with PKCS #1 v1.5, or Ed25519, which has a hash of its own.
    pub(crate) fn verify(&self, hash: Hash, message: &[u8], signature: &[u8]) -> Result<()> {
        let algorithm: &dyn VerificationAlgorithm = match (self.kind, hash) {
            (Kind::Ed25519, _) => &algorithms::ED25519,
            (Kind::Rsa, Hash::Sha256) => &algorithms::RSA_PKCS1_2048_8192_SHA256,
            (Kind::Rsa, Hash::Sha384) => &algorithms::RSA_PKCS1_2048_8192_SHA384,
            (Kind::Rsa, Hash::Sha512) => &algorithms::RSA_PKCS1_2048_8192_SHA512,
            (Kind::P256, Hash::Sha256) => &algorithms::ECDSA_P256_SHA256_ASN1,
            (Kind::P256, Hash::Sha384) => &algorithms::ECDSA_P256_SHA384_ASN1,
            (Kind::P256, Hash::Sha512) => &algorithms::ECDSA_P256_SHA512_ASN1,
            (Kind::P384, Hash::Sha256) => &algorithms::ECDSA_P384_SHA256_ASN1,
            (Kind::P384, Hash::Sha384) => &algorithms::ECDSA_P384_SHA384_ASN1,
            (Kind::P384, Hash::Sha512) => &algorithms::ECDSA_P384_SHA512_ASN1,
            (Kind::P521, Hash::Sha224) => &algorithms::ECDSA_P521_SHA224_ASN1,
            (Kind::P521, Hash::Sha256) => &algorithms::ECDSA_P521_SHA256_ASN1,
            (Kind::P521, Hash::Sha384) => &algorithms::ECDSA_P521_SHA384_ASN1,
            (Kind::P521, Hash::Sha512) => &algorithms::ECDSA_P521_SHA512_ASN1,
            (kind, Hash::Sha224) => return Err(format!("sha224 is not supported with {kind:?} keys").into()),
        };
        self.verify_by(algorithm, message, signature)
    }

    /// With SHA-256, or as newer signers and some key services choose: the hash of the curve's size, or RSA with PSS.
    pub(crate) fn verify_usual(&self, message: &[u8], signature: &[u8]) -> Result<()> {
        self.verify(Hash::Sha256, message, signature).or_else(|error| match self.kind {
            Kind::P384 => self.verify(Hash::Sha384, message, signature),
            Kind::P521 => self.verify(Hash::Sha512, message, signature),
            Kind::Rsa => self.verify_named("PS256", message, signature),
            Kind::P256 | Kind::Ed25519 => Err(error),
        })
    }

    /// By the name that JWS and COSE give the algorithm.
    pub(crate) fn verify_named(&self, name: &str, message: &[u8], signature: &[u8]) -> Result<()> {
        let algorithm: &dyn VerificationAlgorithm = match (self.kind, name) {
            (Kind::Rsa, "PS256") => &algorithms::RSA_PSS_2048_8192_SHA256,
            (Kind::Rsa, "PS384") => &algorithms::RSA_PSS_2048_8192_SHA384,
            (Kind::Rsa, "PS512") => &algorithms::RSA_PSS_2048_8192_SHA512,
            (Kind::P256, "ES256") => &algorithms::ECDSA_P256_SHA256_FIXED,
            (Kind::P384, "ES384") => &algorithms::ECDSA_P384_SHA384_FIXED,
            (Kind::P521, "ES512") => &algorithms::ECDSA_P521_SHA512_FIXED,
            (kind, _) => return Err(format!("algorithm {:?} does not go with {kind:?} keys", crate::clip(name)).into()),
        };
        self.verify_by(algorithm, message, signature)
    }

    /// By an X.509 algorithm identifier.
    pub(crate) fn verify_identified(&self, by: &AlgorithmIdentifierOwned, message: &[u8], signed: &[u8]) -> Result<()> {
        self.verify(if by.oid == rfc8410::ID_ED_25519 { Hash::Sha512 } else { hash_of(by.oid)? }, message, signed)
    }

    fn verify_by(&self, algorithm: &'static dyn VerificationAlgorithm, message: &[u8], signature: &[u8]) -> Result<()> {
        UnparsedPublicKey::new(algorithm, &self.bits).verify(message, signature).map_err(|_| match self.kind {
            Kind::Rsa => "crypto/rsa: verification error".into(),
            Kind::Ed25519 => "failed to verify signature".into(),
            _ => "invalid signature when validating ASN.1 encoded signature".into(),
        })
    }
}

pub(crate) fn hash(hash: Hash, content: &[u8]) -> Vec<u8> {
    let algorithm = match hash {
        Hash::Sha224 => &digest::SHA224,
        Hash::Sha256 => &digest::SHA256,
        Hash::Sha384 => &digest::SHA384,
        Hash::Sha512 => &digest::SHA512,
    };
    digest::digest(algorithm, content).as_ref().into()
}

/// The hash that an OID names, alone or as part of a signature algorithm.
pub(crate) fn hash_of(oid: ObjectIdentifier) -> Result<Hash> {
    match oid {
        rfc5912::ID_SHA_256 | rfc5912::ECDSA_WITH_SHA_256 | rfc5912::SHA_256_WITH_RSA_ENCRYPTION => Ok(Hash::Sha256),
        rfc5912::ID_SHA_384 | rfc5912::ECDSA_WITH_SHA_384 | rfc5912::SHA_384_WITH_RSA_ENCRYPTION => Ok(Hash::Sha384),
        rfc5912::ID_SHA_512 | rfc5912::ECDSA_WITH_SHA_512 | rfc5912::SHA_512_WITH_RSA_ENCRYPTION => Ok(Hash::Sha512),
        other => Err(format!("algorithm {other} is not supported").into()),
    }
}

/// PEM in YAML often keeps some indentation.
pub(crate) fn unindented(pem: &str) -> String {
    pem.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}
