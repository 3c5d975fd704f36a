//! Signed certificate timestamps (RFC 6962): a log's promise, inside a certificate, to publish it.

use bytes::{Buf, BufMut};
use ephor_lookup::image::Hash;
use jiff::Timestamp;
use x509_cert::der::asn1::OctetStringRef;
use x509_cert::der::oid::db::rfc6962::CT_PRECERT_SCTS;
use x509_cert::der::{Decode, Encode};

use super::Log;
use crate::certificate::{Certificate, malformed};
use crate::key::hash;
use crate::{Result, first_success};

struct Promise<'a> {
    log: &'a [u8],
    milliseconds: i64,
    extensions: &'a [u8],
    signature: &'a [u8],
}

pub(crate) fn verify(certificate: &Certificate, issuer: &Certificate, logs: &[Log]) -> Result<()> {
    let list = embedded(certificate)?;
    let promises = read_list(OctetStringRef::from_der(list).map_err(malformed("SCT"))?.as_bytes());
    // The log signed the certificate before it held the promise.
    let mut before = certificate.fields.clone();
    before.extensions.iter_mut().for_each(|all| all.retain(|extension| extension.extn_id != CT_PRECERT_SCTS));
    let before = before.to_der().map_err(malformed("certificate"))?;
    let issuer = hash(Hash::Sha256, &issuer.key()?.info);
    let attempts = promises.ok_or("malformed SCT")?.into_iter().map(|promise| {
        let time = Timestamp::from_millisecond(promise.milliseconds).unwrap_or(Timestamp::MAX);
        let log = logs.iter().find(|log| log.id == promise.log && log.period.holds(time));
        // Version 1 and "certificate timestamp" are both zero, and 1 is "precertificate".
        let mut signed = vec![0, 0];
        signed.put_i64(promise.milliseconds);
        signed.put_u16(1);
        signed.put_slice(&issuer);
        signed.put_uint(before.len() as u64, 3);
        signed.put_slice(&before);
        signed.put_uint(promise.extensions.len() as u64, 2);
        signed.put_slice(promise.extensions);
        let key = &log.ok_or("ctfe public key not found for payload")?.key;
        key.verify_usual(&signed, promise.signature).map_err(|error| error.within("error verifying embedded SCT"))
    });
    first_success(attempts, "the certificate's list of SCTs is empty")
}

pub(crate) fn embedded(certificate: &Certificate) -> Result<&[u8]> {
    Ok(certificate.raw_extension(CT_PRECERT_SCTS).ok_or("certificate does not include required embedded SCT")?)
}

fn read_list(mut bytes: &[u8]) -> Option<Vec<Promise<'_>>> {
    let (mut list, mut promises) = (counted(&mut bytes)?, Vec::new());
    while !list.is_empty() {
        let mut entry = counted(&mut list)?.strip_prefix(&[0])?;
        let (log, milliseconds) = (entry.split_off(..32)?, entry.try_get_i64().ok()?);
        let (extensions, _algorithm) = (counted(&mut entry)?, entry.try_get_u16().ok()?);
        promises.push(Promise { log, milliseconds, extensions, signature: counted(&mut entry)? });
    }
    Some(promises)
}

/// Takes bytes that follow their 16-bit length.
fn counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::from(bytes.try_get_u16().ok()?);
    bytes.split_off(..length)
}
