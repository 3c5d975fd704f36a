//! Whom a Fulcio certificate names, and whether that is whom a policy wants.

use ephor_formats::{glob, re2};
use ephor_lookup::image::{Identity, Keyless};
use x509_cert::der::Decode;
use x509_cert::der::asn1::Utf8StringRef;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::certificate::Certificate;
use crate::{Result, clip, first_success};

const FULCIO: &str = "1.3.6.1.4.1.57264.1";
/// Fulcio's first extensions, numbered from 1. They hold bare text, and the later ones a DER string.
const NAMED: [&str; 6] = [
    "oidcIssuer",
    "githubWorkflowTrigger",
    "githubWorkflowSha",
    "githubWorkflowName",
    "githubWorkflowRepository",
    "githubWorkflowRef",
];

pub(crate) fn check(certificate: &Certificate, wanted: &Keyless) -> Result<()> {
    let (subjects, issuer) = (subjects(certificate)?, extension(certificate, "oidcIssuer")?);
    if !wanted.identities.is_empty() {
        let attempts =
            wanted.identities.iter().map(|Identity { issuer: by, issuer_regexp, subject, subject_regexp }| {
                check_field("subject", subject, subject_regexp, wanted.globs, &subjects)?;
                check_field("issuer", by, issuer_regexp, wanted.globs, std::slice::from_ref(&issuer))
            });
        first_success(attempts, "no identity matched")?;
    }
    for (key, pattern) in &wanted.extensions {
        let found = extension(certificate, key)?;
        if !glob::matches(pattern, &found) {
            return Err(
                format!("extension mismatch: expected {pattern} for key {key}, received {}", clip(&found)).into()
            );
        }
    }
    Ok(())
}

pub(crate) fn subjects(certificate: &Certificate) -> Result<Vec<String>> {
    let names = certificate.extension::<SubjectAltName>()?.map(|names| names.0).unwrap_or_default();
    let text = |name| match name {
        GeneralName::Rfc822Name(text) | GeneralName::DnsName(text) | GeneralName::UniformResourceIdentifier(text) => {
            Some(text.to_string())
        }
        GeneralName::OtherName(other) if other.type_id.to_string() == format!("{FULCIO}.7") => {
            other.value.decode_as::<String>().ok()
        }
        _ => None,
    };
    Ok(names.into_iter().filter_map(text).collect())
}

fn check_field(field: &str, text: &str, regexp: &str, is_glob: bool, found: &[String]) -> Result<()> {
    let mismatch = |expected| format!("{field} mismatch: expected {expected}, received {}", clip(&found.join(", ")));
    let equals = |found: &String| if is_glob { glob::matches(text, found) } else { text == found };
    if !text.is_empty() && !found.iter().any(equals) {
        return Err(mismatch(text).into());
    }
    if !regexp.is_empty() {
        let compiled = re2::compile(regexp).map_err(|error| format!("invalid regexp for {field}: {error}"))?;
        if !found.iter().any(|found| compiled.is_match(found)) {
            return Err(mismatch(regexp).into());
        }
    }
    Ok(())
}

/// By name or OID. Empty if the certificate lacks it.
fn extension(certificate: &Certificate, key: &str) -> Result<String> {
    let numbered = (1..).zip(NAMED).map(|(number, name)| (format!("{FULCIO}.{number}"), name));
    let named = numbered.into_iter().find(|(oid, name)| key == oid || key == *name);
    let oid = ObjectIdentifier::new(named.as_ref().map_or(key, |(oid, _)| oid));
    let oid = oid.map_err(|_| format!("invalid certificate extension: {key}"))?;
    Ok(match (certificate.raw_extension(oid), named) {
        (Some(bare), Some(_)) => String::from_utf8_lossy(bare).into_owned(),
        (Some(der), None) => Utf8StringRef::from_der(der).map(|text| text.to_string()).unwrap_or_default(),
        (None, Some((_, "oidcIssuer"))) => extension(certificate, &format!("{FULCIO}.8"))?,
        (None, _) => String::new(),
    })
}
