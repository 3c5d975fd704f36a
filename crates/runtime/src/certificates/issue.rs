//! Making and checking certificates. Nothing here reads the clock or the cluster.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SerialNumber,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;

const CA_LIFE: Duration = Duration::from_hours(365 * 24);
pub(super) const SERVING_LIFE: Duration = Duration::from_hours(150 * 24);
/// For API servers whose clocks are behind.
const BACKDATING: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Algorithm {
    Rsa,
    Ecdsa,
    Ed25519,
}

/// The PEM in a TLS Secret.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Pair {
    pub(super) certificates: String,
    pub(super) key: String,
}

impl Pair {
    /// A CA. It keeps the key of `previous` if it can, so that the old and the new certificate vouch for the same leaves.
    pub(super) fn authority(
        previous: Option<&Pair>,
        algorithm: Algorithm,
        now: Timestamp,
    ) -> Result<Pair, rcgen::Error> {
        let key = previous
            .and_then(|previous| KeyPair::from_pem(&previous.key).ok())
            .map_or_else(|| algorithm.generate(), Ok)?;
        let mut params = params("*.kyverno.svc", &[], CA_LIFE, now)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        Ok(Pair { certificates: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A serving certificate from this CA. The first name is the common name.
    pub(super) fn issue(&self, names: &[String], algorithm: Algorithm, now: Timestamp) -> Result<Pair, rcgen::Error> {
        let own = self.own_certificates().max_by_key(expiry).ok_or(rcgen::Error::CouldNotParseCertificate)?;
        let issuer = Issuer::from_ca_cert_der(&own, KeyPair::from_pem(&self.key)?)?;
        let key = algorithm.generate()?;
        let mut params = params(names.first().map_or("", String::as_str), names, SERVING_LIFE, now)?;
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        params.use_authority_key_identifier_extension = true;
        Ok(Pair { certificates: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }

    /// For a CA: the key belongs to a certificate that is still valid at `time`.
    pub(super) fn lasts_until(&self, time: Timestamp) -> bool {
        self.own_certificates().any(|certificate| expiry(&certificate) > time.as_second())
    }

    pub(super) fn serving(&self) -> Result<CertifiedKey, rustls::Error> {
        self.with_key(chain(self.certificates.as_bytes()))
    }

    fn own_certificates(&self) -> impl Iterator<Item = CertificateDer<'static>> {
        chain(self.certificates.as_bytes())
            .into_iter()
            .filter(|certificate| self.with_key(vec![certificate.clone()]).is_ok())
    }

    fn with_key(&self, chain: Vec<CertificateDer<'static>>) -> Result<CertifiedKey, rustls::Error> {
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| rustls::Error::General("tls.key holds no PEM key".into()))?;
        CertifiedKey::from_der(chain, key, &default_provider())
    }
}

impl Algorithm {
    fn generate(self) -> Result<KeyPair, rcgen::Error> {
        KeyPair::generate_for(match self {
            Algorithm::Rsa => &rcgen::PKCS_RSA_SHA256,
            Algorithm::Ecdsa => &rcgen::PKCS_ECDSA_P256_SHA256,
            Algorithm::Ed25519 => &rcgen::PKCS_ED25519,
        })
    }
}

fn params(
    common_name: &str,
    names: &[String],
    life: Duration,
    now: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let now = OffsetDateTime::from_unix_timestamp(now.as_second()).map_err(|_| rcgen::Error::Time)?;
    let mut params = CertificateParams::new(names)?;
    (params.not_before, params.not_after) = (now - BACKDATING, now + life);
    params.serial_number = Some(SerialNumber::from(fastrand::u64(1..)));
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    Ok(params)
}

pub(crate) fn chain(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// In seconds since 1970; 0 for what is no certificate.
pub(super) fn expiry(certificate: &CertificateDer<'_>) -> i64 {
    x509_parser::parse_x509_certificate(certificate).map_or(0, |(_, parsed)| parsed.validity().not_after.timestamp())
}

/// Whether a client that trusts `bundle` would accept `presented` from the server `name` at `time`.
pub(super) fn trusts(bundle: &[u8], presented: &[CertificateDer<'_>], name: &str, time: Timestamp) -> bool {
    let (Some((leaf, intermediates)), Ok(name)) = (presented.split_first(), ServerName::try_from(name)) else {
        return false;
    };
    let bundle = chain(bundle);
    // Go accepts a self-signed certificate that is its own CA, and webpki does not.
    if bundle.contains(leaf) {
        return expiry(leaf) > time.as_second();
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.into_iter().filter(|root| expiry(root) > time.as_second()));
    let time = UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().unsigned_abs()));
    let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), Arc::new(default_provider())).build();
    verifier.is_ok_and(|verifier| verifier.verify_server_cert(leaf, intermediates, &name, &[], time).is_ok())
}

/// Whether a client that trusts `bundle` would accept the PEM chain `served` from the server `name` at `time`.
pub fn is_trusted(bundle: &[u8], served: &[u8], name: &str, time: Timestamp) -> bool {
    trusts(bundle, &chain(served), name, time)
}

/// When each certificate in this PEM ends.
pub fn ends(pem: &[u8]) -> Vec<Timestamp> {
    chain(pem).iter().filter_map(|certificate| Timestamp::from_second(expiry(certificate)).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewed_ca_vouches_for_the_same_leaves_and_a_new_one_does_not() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        for algorithm in [Algorithm::Rsa, Algorithm::Ecdsa, Algorithm::Ed25519] {
            let ca = Pair::authority(None, algorithm, now).unwrap();
            let renewed = Pair::authority(Some(&ca), algorithm, now + BACKDATING).unwrap();
            let other = Pair::authority(None, algorithm, now).unwrap();
            let leaf = ca.issue(&["svc".into(), "192.0.2.1".into()], algorithm, now).unwrap().serving().unwrap().cert;
            let trusted = |ca: &Pair, name, time| trusts(ca.certificates.as_bytes(), &leaf, name, time);
            assert!(trusted(&ca, "svc", now) && trusted(&ca, "192.0.2.1", now) && trusted(&renewed, "svc", now));
            assert!(!trusted(&other, "svc", now) && !trusted(&ca, "other", now));
            assert!(!trusted(&ca, "svc", now + SERVING_LIFE + BACKDATING));
            assert!(ca.lasts_until(now + SERVING_LIFE) && !ca.lasts_until(now + CA_LIFE));
            assert!(!Pair { key: other.key, ..ca }.lasts_until(now));
        }
    }
}
