//! RFC 3161 timestamps: an authority's word that a signature existed at some time.

use cms::cert::CertificateChoices;
use cms::content_info::ContentInfo;
use cms::signed_data::{SignedData, SignerInfo};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use x509_cert::der::asn1::{Any, OctetString};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::ID_KP_TIME_STAMPING;
use x509_cert::der::oid::db::rfc5911::ID_MESSAGE_DIGEST;
use x509_cert::der::{self, Decode, Encode, Tag, Tagged};
use x509_cert::ext::pkix::ExtendedKeyUsage;
use x509_cert::spki::AlgorithmIdentifierOwned;

use crate::certificate::{Authority, Certificate, check_size, malformed};
use crate::key::{hash, hash_of};
use crate::{Result, first_success};

const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
const MOST_CERTIFICATES: usize = 20;

/// The time in `stamp`, a token or the response around one, if it covers `content` and one of `authorities` made it.
pub(crate) fn verify(stamp: &[u8], content: &[u8], authorities: &[Authority]) -> Result<Timestamp> {
    check_size("the timestamp", stamp)?;
    let token = token(stamp).map_err(malformed("timestamp"))?;
    let info =
        token.encap_content_info.econtent.as_ref().filter(|_| token.encap_content_info.econtent_type == TST_INFO);
    let info = info.ok_or("the timestamp holds no time")?.value();
    let (algorithm, imprint, time) = read_info(info).map_err(malformed("timestamp"))?;
    if hash(hash_of(algorithm.oid)?, content) != imprint.as_bytes() {
        return Err("the timestamp is for another signature".into());
    }
    let time =
        jiff::civil::DateTime::strptime("%Y%m%d%H%M%S%.fZ", time.value()).and_then(|t| TimeZone::UTC.to_timestamp(t));
    let time = time.map_err(|error| format!("malformed timestamp: {error}"))?;

    let signer = token.signer_infos.0.get(0).ok_or("the timestamp is not signed")?;
    let signed = signed_attributes(signer, info)?;
    let mut offered = Vec::new();
    for choice in token.certificates.iter().flat_map(|set| set.0.iter()).take(MOST_CERTIFICATES) {
        if let CertificateChoices::Certificate(certificate) = choice {
            offered.push(Certificate::from_der(certificate.to_der().map_err(malformed("certificate"))?)?);
        }
    }
    // The key that verifies is the signer, whatever the token calls it. A token need not hold its certificate.
    let (digest, signature) = (hash_of(signer.digest_alg.oid)?, signer.signature.as_bytes());
    let known = authorities.iter().flat_map(|authority| &authority.certificates).chain(&offered);
    let signers = known.filter(|known| known.key().and_then(|key| key.verify(digest, &signed, signature)).is_ok());
    let attempts = signers.map(|signer| {
        // Without this, anyone with a certificate under the same root could tell the time.
        if !signer.extension::<ExtendedKeyUsage>()?.is_some_and(|listed| listed.0.contains(&ID_KP_TIME_STAMPING)) {
            return Err("the timestamp's signer is no timestamp authority".into());
        }
        signer.path(&offered, authorities, ID_KP_TIME_STAMPING, time)
    });
    first_success(attempts, "the timestamp is not signed by a trusted authority").map(|_| time)
}

fn token(stamp: &[u8]) -> der::Result<SignedData> {
    let content = match Vec::<Any>::from_der(stamp)?.as_slice() {
        [status, token] if status.tag() == Tag::Sequence => token.decode_as::<ContentInfo>()?,
        _ => ContentInfo::from_der(stamp)?,
    };
    content.content.decode_as()
}

/// The imprint's algorithm and value, and the time. That stays raw, since `der` refuses fractions of a second.
fn read_info(info: &[u8]) -> der::Result<(AlgorithmIdentifierOwned, OctetString, Any)> {
    let fields = Vec::<Any>::from_der(info)?;
    let [_version, _policy, imprint, _serial, time, ..] = fields.as_slice() else {
        return Err(Tag::Sequence.length_error());
    };
    let imprint: Vec<Any> = imprint.decode_as()?;
    let [algorithm, value] = imprint.as_slice() else { return Err(Tag::Sequence.length_error()) };
    Ok((algorithm.decode_as()?, value.decode_as()?, time.clone()))
}

/// What the authority signed, which holds the hash of `info`.
fn signed_attributes(signer: &SignerInfo, info: &[u8]) -> Result<Vec<u8>> {
    let attributes = signer.signed_attrs.as_ref().ok_or("the timestamp has no signed attributes")?;
    let digest = attributes.iter().find(|attribute| attribute.oid == ID_MESSAGE_DIGEST);
    let expected = hash(hash_of(signer.digest_alg.oid)?, info);
    if digest.and_then(|digest| digest.values.get(0)).is_none_or(|digest| digest.value() != expected) {
        return Err("the timestamp was altered".into());
    }
    attributes.to_der().map_err(malformed("timestamp"))
}
