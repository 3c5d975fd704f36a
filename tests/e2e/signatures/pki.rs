//! Keys and certificates that the tests make.

use std::process::Command;

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_e2e::Sandbox;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, CustomExtension, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

/// A root, and the intermediate that issues certificates.
pub(super) struct Authority {
    pub(super) root: CertifiedIssuer<'static, KeyPair>,
    pub(super) issuer: CertifiedIssuer<'static, KeyPair>,
}

/// OpenSSL as an RFC 3161 authority, with an RSA key like the commercial ones.
pub(super) struct Clock {
    pub(super) authority: Authority,
    pub(super) certificate: Certificate,
    key: KeyPair,
}

impl Authority {
    pub(super) fn new(name: &str) -> Result<Self> {
        let params = |name: &str| {
            let mut params = named(name, -600, 600);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            params
        };
        let root = CertifiedIssuer::self_signed(params(&format!("{name} root")), KeyPair::generate()?)?;
        Ok(Authority { issuer: CertifiedIssuer::signed_by(params(name), KeyPair::generate()?, &root)?, root })
    }

    pub(super) fn chain(&self) -> String {
        self.issuer.pem() + &self.root.pem()
    }
}

impl Clock {
    pub(super) fn new() -> Result<Self> {
        let (authority, key) = (Authority::new("clock")?, KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?);
        let mut params = named("timestamps", -60, 60);
        // The purpose must be marked critical, which rcgen does not do.
        let mut purpose =
            CustomExtension::from_oid_content(&[2, 5, 29, 37], der(0x30, &der(6, &[43, 6, 1, 5, 5, 7, 3, 8])));
        purpose.set_criticality(true);
        params.custom_extensions.push(purpose);
        Ok(Clock { certificate: params.signed_by(&key, &authority.issuer)?, authority, key })
    }

    pub(super) fn chain(&self) -> String {
        self.certificate.pem() + &self.authority.chain()
    }

    /// Answers a request with a response, or with only its token.
    pub(super) fn answer(&self, request: &[u8], only_token: bool) -> Result<Vec<u8>> {
        let settings = "[tsa]\ndefault_tsa = it\n[it]\nserial = serial\nsigner_digest = sha256\n\
                        default_policy = 1.2.3\ndigests = sha256\nclock_precision_digits = 3\n";
        let (certificate, key, chain) = (self.certificate.pem(), self.key.serialize_pem(), self.authority.chain());
        let files = [("settings", settings), ("cert", &certificate), ("key", &key), ("chain", &chain)];
        let arguments = "ts -reply -config settings -queryfile in -signer cert -inkey key -chain chain -out out";
        openssl(&format!("{arguments}{}", if only_token { " -token_out" } else { "" }), &files, request)
    }

    pub(super) fn token_for(&self, content: &[u8]) -> Result<Vec<u8>> {
        self.answer(&openssl("ts -query -sha256 -cert -data in -out out", &[], content)?, true)
    }
}

/// Runs OpenSSL beside these files and one called `in`. Returns the one called `out`.
pub(super) fn openssl(arguments: &str, files: &[(&str, &str)], input: &[u8]) -> Result<Vec<u8>> {
    let sandbox = Sandbox::new()?;
    files.iter().try_for_each(|(name, text)| sandbox.write(name, text).map(drop))?;
    std::fs::write(sandbox.path("in"), input)?;
    let done =
        sandbox.adopt(Command::new("openssl").args(arguments.split(' ')).current_dir(sandbox.path(""))).output()?;
    anyhow::ensure!(done.status.success(), "openssl failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(std::fs::read(sandbox.path("out"))?)
}

/// On the curve that Cosign uses.
pub(super) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

/// For a certificate that is valid between two times, in minutes from now.
pub(super) fn named(name: &str, from: i64, until: i64) -> CertificateParams {
    let mut params = CertificateParams::default();
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now + Duration::minutes(from), now + Duration::minutes(until));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params
}

pub(super) fn for_code(from: i64, until: i64) -> CertificateParams {
    let mut params = named("signer", from, until);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
    params
}

/// A value of less than 128 bytes.
pub(super) fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    assert!(content.len() < 128);
    [&[tag, content.len() as u8], content].concat()
}

pub(super) fn sha256(content: &[u8]) -> Vec<u8> {
    digest(&SHA256, content).as_ref().into()
}

pub(super) fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub(super) fn from_base64(text: &str) -> Result<Vec<u8>> {
    Ok(BASE64_STANDARD.decode(text)?)
}
