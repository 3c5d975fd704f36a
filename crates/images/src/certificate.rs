//! X.509 certificates, and paths from one to an authority. webpki builds and checks the paths.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeId, KeyPurposeIdIter};
use x509_cert::TbsCertificate;
use x509_cert::der::oid::db::rfc5280::ANY_EXTENDED_KEY_USAGE;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Decode, DecodeOwned, Encode};
use x509_cert::time::Time;

use crate::key::{Key, unindented};
use crate::{Error, Result, clip};

const LONGEST_CHAIN: usize = 20;
const MOST_DER_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Certificate {
    pub(crate) der: CertificateDer<'static>,
    pub(crate) fields: TbsCertificate,
}

/// Certificates that are trusted, for a time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Authority {
    pub(crate) certificates: Vec<Certificate>,
    pub(crate) period: Period,
}

#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
pub(crate) struct Period {
    start: Option<Timestamp>,
    end: Option<Timestamp>,
}

impl Certificate {
    pub(crate) fn from_der(der: Vec<u8>) -> Result<Self> {
        check_size("a certificate", &der)?;
        let fields = x509_cert::Certificate::from_der(&der).map_err(malformed("certificate"))?.tbs_certificate;
        Ok(Certificate { der: der.into(), fields })
    }

    /// At least one.
    pub(crate) fn all_in(pem: &str) -> Result<Vec<Self>> {
        let blocks: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(unindented(pem).as_bytes()).collect();
        let blocks = blocks.map_err(|error| format!("failed to load certificates from PEM: {error}"))?;
        if blocks.is_empty() {
            return Err("no certificate found in the PEM text".into());
        }
        blocks.into_iter().map(|der| Certificate::from_der(der.to_vec())).collect()
    }

    pub(crate) fn key(&self) -> Result<Key> {
        Key::from_der(&self.fields.subject_public_key_info.to_der().map_err(malformed("public key"))?)
    }

    pub(crate) fn raw_extension(&self, oid: ObjectIdentifier) -> Option<&[u8]> {
        let found = self.fields.extensions.iter().flatten().find(|extension| extension.extn_id == oid);
        found.map(|extension| extension.extn_value.as_bytes())
    }

    pub(crate) fn extension<T: DecodeOwned + AssociatedOid>(&self) -> Result<Option<T>> {
        self.raw_extension(T::OID).map(T::from_der).transpose().map_err(malformed("certificate extension"))
    }

    pub(crate) fn subject(&self) -> String {
        clip(&self.fields.subject.to_string())
    }

    /// The certificates above this one, up to a trusted one, which are all valid at `time` and fit for `purpose`. There
    /// are none if this one is trusted itself. `offered` are untrusted helps.
    pub(crate) fn path(
        &self,
        offered: &[Certificate],
        authorities: &[Authority],
        purpose: ObjectIdentifier,
        time: Timestamp,
    ) -> Result<Vec<Certificate>> {
        self.check_valid_at(time)?;
        if offered.len() > LONGEST_CHAIN {
            return Err(format!("the certificate chain exceeds the limit of {LONGEST_CHAIN}").into());
        }
        let current = authorities.iter().filter(|authority| authority.period.holds(time));
        let trusted = current.flat_map(|authority| &authority.certificates);
        // webpki does not look at an anchor's dates.
        let trusted: Vec<_> = trusted.filter(|certificate| certificate.check_valid_at(time).is_ok()).collect();
        if trusted.iter().any(|certificate| certificate.der == self.der) {
            return Ok(Vec::new());
        }
        let anchors = trusted.iter().map(|certificate| webpki::anchor_from_trusted_cert(&certificate.der));
        let anchors = anchors.collect::<Result<Vec<_>, _>>().map_err(untrusted)?;
        let helps: Vec<_> = offered.iter().map(|certificate| certificate.der.clone()).collect();
        let moment = UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().try_into().unwrap_or(0)));
        let leaf = EndEntityCert::try_from(&self.der).map_err(untrusted)?;
        let path = leaf.verify_for_usage(
            webpki::ALL_VERIFICATION_ALGS,
            &anchors,
            &helps,
            moment,
            Purpose(purpose),
            None,
            None,
        );
        let path = path.map_err(untrusted)?;
        let between = path.intermediate_certificates().filter_map(|used| offered.iter().find(|c| c.der == used.der()));
        let top = trusted.iter().zip(&anchors).find(|(_, anchor)| *anchor == path.anchor()).map(|(top, _)| *top);
        Ok(between.chain(top).cloned().collect())
    }

    fn check_valid_at(&self, time: Timestamp) -> Result<()> {
        let (start, end) = (instant(self.fields.validity.not_before), instant(self.fields.validity.not_after));
        if time < start {
            return Err(format!("certificate is not yet valid: {time:.0} is before {start}").into());
        }
        if time > end {
            return Err(format!("certificate has expired: {time:.0} is after {end}").into());
        }
        Ok(())
    }
}

impl Authority {
    pub(crate) fn from_pem(pem: &str) -> Result<Self> {
        Ok(Authority { certificates: Certificate::all_in(pem)?, period: Period::default() })
    }
}

impl Period {
    pub(crate) fn holds(self, time: Timestamp) -> bool {
        self.start.is_none_or(|start| start <= time) && self.end.is_none_or(|end| time <= end)
    }
}

/// Go's rule: a certificate that lists no purposes, or "any", is fit for all.
struct Purpose(ObjectIdentifier);

impl ExtendedKeyUsageValidator for Purpose {
    fn validate(&self, listed: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        let listed = listed.collect::<Result<Vec<_>, _>>()?;
        let lists = |oid: &ObjectIdentifier| listed.iter().any(|found| *found == KeyPurposeId::new(oid.as_bytes()));
        let fit = listed.is_empty() || lists(&self.0) || lists(&ANY_EXTENDED_KEY_USAGE);
        #[expect(deprecated, reason = "its successor cannot be made outside webpki")]
        fit.then_some(()).ok_or(webpki::Error::RequiredEkuNotFound)
    }
}

pub(crate) fn instant(time: Time) -> Timestamp {
    Timestamp::UNIX_EPOCH.checked_add(time.to_unix_duration()).unwrap_or(Timestamp::MAX)
}

/// Reading DER sorts each set, in a time that grows with the square of its size.
pub(crate) fn check_size(what: &str, der: &[u8]) -> Result<()> {
    let fits = der.len() <= MOST_DER_BYTES;
    if fits { Ok(()) } else { Err(format!("{what} exceeds the limit of {MOST_DER_BYTES} bytes").into()) }
}

pub(crate) fn malformed(what: &str) -> impl Fn(x509_cert::der::Error) -> Error {
    move |error| format!("malformed {what}: {error}").into()
}

fn untrusted(error: webpki::Error) -> Error {
    match error {
        // An authority may have the name of another, and then it is the signature that fails.
        webpki::Error::UnknownIssuer | webpki::Error::InvalidSignatureForPublicKey => {
            "x509: certificate signed by unknown authority".into()
        }
        other => format!("x509: the certificate chain is invalid: {other}").into(),
    }
}
