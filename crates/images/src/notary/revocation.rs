//! Whether an issuer has withdrawn a certificate, by OCSP and then by CRL.
//!
//! Only a certificate under a trusted authority gets here, so the URLs are that authority's.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use jiff::Timestamp;
use x509_cert::crl::CertificateList;
use x509_cert::der::asn1::{Null, OctetString};
use x509_cert::der::oid::db::rfc5280::{ID_AD_OCSP, ID_KP_OCSP_SIGNING};
use x509_cert::der::oid::db::rfc5912::ID_SHA_1;
use x509_cert::der::{self, Decode, Encode};
use x509_cert::ext::pkix::name::{DistributionPointName, GeneralName};
use x509_cert::ext::pkix::{AuthorityInfoAccessSyntax, CrlDistributionPoints, ExtendedKeyUsage};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::time::Time;
use x509_ocsp::{BasicOcspResponse, CertId, CertStatus, OcspRequest, OcspResponse, TbsRequest};

use crate::Result;
use crate::certificate::{Authority, Certificate, check_size, instant, malformed};
use crate::web::{Request, Web};

const MOST_CRL_BYTES: usize = 32 << 20;

/// A certificate that names no service cannot be revoked. If it names some, one must give a sound answer.
pub(super) async fn check(web: &Web, certificate: &Certificate, issuer: &Certificate) -> Result<()> {
    let access = certificate.extension::<AuthorityInfoAccessSyntax>()?.into_iter().flat_map(|all| all.0);
    let responders =
        access.filter(|entry| entry.access_method == ID_AD_OCSP).map(|entry| (true, entry.access_location));
    let points = certificate.extension::<CrlDistributionPoints>()?.into_iter().flat_map(|all| all.0);
    let lists = points.flat_map(|point| match point.distribution_point {
        Some(DistributionPointName::FullName(names)) => names,
        _ => Vec::new(),
    });
    let services: Vec<_> = responders.chain(lists.map(|name| (false, name))).collect();
    let mut outcome = Ok(());
    for (is_ocsp, name) in services {
        let GeneralName::UniformResourceIdentifier(url) = name else { continue };
        let revoked = match is_ocsp {
            true => ask_responder(web, url.as_str(), certificate, issuer).await,
            false => read_list(web, url.as_str(), certificate, issuer).await,
        };
        match revoked {
            Ok(true) => return Err(format!("certificate {:?} is revoked", certificate.subject()).into()),
            Ok(false) => return Ok(()),
            Err(error) => {
                let context = format!("the revocation status of {:?} is unknown", certificate.subject());
                outcome = Err(error.unavailable().within(context));
            }
        }
    }
    outcome
}

async fn read_list(web: &Web, url: &str, certificate: &Certificate, issuer: &Certificate) -> Result<bool> {
    let mut request = Request::get(url)?;
    request.limits.max_bytes = MOST_CRL_BYTES;
    let list = CertificateList::from_der(&web.fetch(request).await?.body).map_err(malformed("CRL"))?;
    let signed = list.tbs_cert_list.to_der().map_err(malformed("CRL"))?;
    let verified = issuer.key()?.verify_identified(&list.signature_algorithm, &signed, list.signature.raw_bytes());
    verified.map_err(|_| "the CRL is not signed by the certificate's issuer")?;
    check_fresh(list.tbs_cert_list.next_update)?;
    let mut revoked = list.tbs_cert_list.revoked_certificates.iter().flatten();
    Ok(revoked.any(|entry| entry.serial_number == certificate.fields.serial_number))
}

async fn ask_responder(web: &Web, url: &str, certificate: &Certificate, issuer: &Certificate) -> Result<bool> {
    let id = identify(certificate, issuer).map_err(malformed("certificate"))?;
    let request_list = vec![x509_ocsp::Request { req_cert: id.clone(), single_request_extensions: None }];
    let question =
        OcspRequest { tbs_request: TbsRequest { request_list, ..TbsRequest::default() }, optional_signature: None };
    let question = question.to_der().map_err(malformed("OCSP request"))?;
    let reply = web.fetch(Request::post(url, "application/ocsp-request", question)?).await?;
    check_size("the OCSP response", &reply.body)?;
    let malformed = malformed("OCSP response");
    let answer = OcspResponse::from_der(&reply.body).map_err(&malformed)?.response_bytes;
    let answer = answer.ok_or("the OCSP responder gives no answer")?;
    let answer = BasicOcspResponse::from_der(answer.response.as_bytes()).map_err(&malformed)?;

    // The issuer signs an answer itself, or names a responder for that.
    let authority = [Authority { certificates: vec![issuer.clone()], ..Authority::default() }];
    let mut signers = vec![issuer.clone()];
    for offered in answer.certs.iter().flatten().take(10) {
        let offered = Certificate::from_der(offered.to_der().map_err(&malformed)?)?;
        let responds = offered.extension::<ExtendedKeyUsage>()?.is_some_and(|all| all.0.contains(&ID_KP_OCSP_SIGNING));
        if responds && offered.path(&[], &authority, ID_KP_OCSP_SIGNING, Timestamp::now()).is_ok() {
            signers.push(offered);
        }
    }
    let signed = answer.tbs_response_data.to_der().map_err(&malformed)?;
    let mut keys = signers.iter().filter_map(|signer| signer.key().ok());
    if !keys
        .any(|key| key.verify_identified(&answer.signature_algorithm, &signed, answer.signature.raw_bytes()).is_ok())
    {
        return Err("the OCSP response is not signed for the certificate's issuer".into());
    }
    let is_ours =
        |found: &CertId| (&found.serial_number, &found.issuer_key_hash) == (&id.serial_number, &id.issuer_key_hash);
    let single = answer.tbs_response_data.responses.iter().find(|single| is_ours(&single.cert_id));
    let single = single.ok_or("the OCSP response is about another certificate")?;
    check_fresh(single.next_update.map(|time| Time::GeneralTime(time.0)))?;
    match single.cert_status {
        CertStatus::Good(_) => Ok(false),
        CertStatus::Revoked(_) => Ok(true),
        CertStatus::Unknown(_) => Err("the OCSP responder does not know it".into()),
    }
}

/// SHA-1 only names the issuer here, and is what every responder understands.
fn identify(certificate: &Certificate, issuer: &Certificate) -> der::Result<CertId> {
    let sha1 = |bytes: &[u8]| OctetString::new(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes).as_ref());
    Ok(CertId {
        hash_algorithm: AlgorithmIdentifierOwned { oid: ID_SHA_1, parameters: Some(Null.into()) },
        issuer_name_hash: sha1(&issuer.fields.subject.to_der()?)?,
        issuer_key_hash: sha1(issuer.fields.subject_public_key_info.subject_public_key.raw_bytes())?,
        serial_number: certificate.fields.serial_number.clone(),
    })
}

/// An answer without an end could be replayed for ever.
fn check_fresh(next_update: Option<Time>) -> Result<()> {
    let is_fresh = next_update.is_some_and(|time| Timestamp::now() <= instant(time));
    if is_fresh { Ok(()) } else { Err("the answer is out of date".into()) }
}
