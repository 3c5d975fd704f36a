//! Certificates and certificate requests as JSON, under the field names of Go's `crypto/x509`.

use base64::prelude::{BASE64_STANDARD, Engine};
use ephor_json::{Arena, Json, Object};
use x509_parser::der_parser::Oid;
use x509_parser::num_bigint::BigUint;
use x509_parser::prelude::*;
use x509_parser::public_key::PublicKey;
use x509_parser::signature_algorithm::SignatureAlgorithm;

use crate::Time;

/// Printing a modulus in decimal takes quadratic time.
const MAX_PEM_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("failed to decode PEM block")]
    Pem,
    #[error("PEM block neither contains a CERTIFICATE or CERTIFICATE REQUEST")]
    Label,
    #[error("certificate should use rsa algorithm")]
    NotRsa,
    #[error("x509: malformed certificate")]
    Malformed,
    #[error("the PEM block exceeds the limit of {MAX_PEM_BYTES} bytes")]
    TooLarge,
}

/// Decodes the first PEM block. Only a request has `RawTBSCertificateRequest`.
///
/// Byte strings are base64, object identifiers are lists of numbers, and empty lists are null.
pub fn decode<'a>(arena: &'a Arena, pem: &str) -> Result<Object<'a>, Error> {
    let (_, block) = parse_x509_pem(pem.as_bytes()).map_err(|_| Error::Pem)?;
    if block.contents.len() > MAX_PEM_BYTES {
        return Err(Error::TooLarge);
    }
    let (der, mut fields) = (&block.contents, Fields { arena, members: Vec::new() });
    match block.label.as_str() {
        "CERTIFICATE" => fields.certificate(&X509Certificate::from_der(der).map_err(|_| Error::Malformed)?.1)?,
        "CERTIFICATE REQUEST" => {
            fields.request(&X509CertificationRequest::from_der(der).map_err(|_| Error::Malformed)?.1)?;
        }
        _ => return Err(Error::Label),
    }
    fields.set("Raw", fields.bytes(der));
    Ok(Object::new(arena, fields.members))
}

/// The members so far. A later one replaces an earlier one of the same name.
struct Fields<'a> {
    arena: &'a Arena,
    members: Vec<(&'a str, Json<'a>)>,
}

const NULL_IN_BOTH: &str = "DNSNames EmailAddresses ExtraExtensions IPAddresses URIs";
const NULL_IN_CERTIFICATE: &str = "AuthorityKeyId CRLDistributionPoints ExcludedDNSDomains ExcludedEmailAddresses \
    ExcludedIPRanges ExcludedURIDomains ExtKeyUsage IssuingCertificateURL OCSPServer PermittedDNSDomains \
    PermittedEmailAddresses PermittedIPRanges PermittedURIDomains Policies PolicyIdentifiers PolicyMappings \
    SubjectKeyId UnhandledCriticalExtensions UnknownExtKeyUsage";
const FALSE_IN_CERTIFICATE: &str = "BasicConstraintsValid InhibitAnyPolicyZero InhibitPolicyMappingZero IsCA \
    MaxPathLenZero PermittedDNSDomainsCritical RequireExplicitPolicyZero";
const ZERO_IN_CERTIFICATE: &str = "InhibitAnyPolicy InhibitPolicyMapping KeyUsage MaxPathLen RequireExplicitPolicy";

impl<'a> Fields<'a> {
    fn certificate(&mut self, certificate: &X509Certificate) -> Result<(), Error> {
        self.set_all(NULL_IN_CERTIFICATE, Json::Null);
        self.set_all(FALSE_IN_CERTIFICATE, Json::Bool(false));
        self.set_all(ZERO_IN_CERTIFICATE, Json::Int(0));
        self.subject(certificate.subject(), certificate.public_key())?;
        self.signature(&certificate.signature_algorithm, &certificate.signature_value.data);
        self.set("RawTBSCertificate", self.bytes(certificate.tbs_certificate.as_ref()));
        self.set("RawIssuer", self.bytes(certificate.issuer().as_raw()));
        self.set("Issuer", self.name(certificate.issuer()));
        self.set("Version", Json::Int(i64::from(certificate.version().0) + 1));
        let serial = certificate.serial.to_string();
        let rounded = |_| Json::Float(serial.parse().unwrap_or(f64::MAX).min(f64::MAX));
        self.set("SerialNumber", serial.parse().map_or_else(rounded, Json::Int));
        let validity = certificate.validity();
        for (field, time) in [("NotBefore", validity.not_before), ("NotAfter", validity.not_after)] {
            let time =
                Time::from_unix_nanos(i128::from(time.timestamp()) * 1_000_000_000, 0).ok_or(Error::Malformed)?;
            self.set(field, self.text(&time.to_string()));
        }
        self.extensions(certificate.extensions().iter());
        certificate.extensions().iter().for_each(|extension| self.certificate_extension(extension));
        Ok(())
    }

    fn request(&mut self, request: &X509CertificationRequest) -> Result<(), Error> {
        let info = &request.certification_request_info;
        self.subject(&info.subject, &info.subject_pki)?;
        self.signature(&request.signature_algorithm, &request.signature_value.data);
        self.set("RawTBSCertificateRequest", self.bytes(info.raw));
        self.set("Version", Json::Int(info.version.0.into()));
        // Go has deprecated this field, which repeats `Extensions`.
        self.set("Attributes", Json::Null);
        self.extensions(info.iter_attributes().flat_map(|attribute| match attribute.parsed_attribute() {
            ParsedCriAttribute::ExtensionRequest(requested) => requested.extensions.as_slice(),
            _ => &[],
        }));
        Ok(())
    }

    fn subject(&mut self, name: &X509Name, key: &SubjectPublicKeyInfo) -> Result<(), Error> {
        let Ok(PublicKey::RSA(rsa)) = key.parsed() else { return Err(Error::NotRsa) };
        let modulus = self.text(&BigUint::from_bytes_be(rsa.modulus).to_string());
        let exponent = BigUint::from_bytes_be(rsa.exponent).try_into().map_err(|_| Error::Malformed)?;
        self.set("PublicKey", Json::object(self.arena, [("N", modulus), ("E", Json::Int(exponent))]));
        self.set("PublicKeyAlgorithm", Json::Int(1));
        self.set("RawSubjectPublicKeyInfo", self.bytes(key.raw));
        self.set("RawSubject", self.bytes(name.as_raw()));
        self.set("Subject", self.name(name));
        Ok(())
    }

    fn signature(&mut self, algorithm: &AlgorithmIdentifier, signature: &[u8]) {
        let number = match arcs(&algorithm.algorithm).as_slice() {
            [1, 2, 840, 113549, 1, 1, 4] => 2,
            [1, 2, 840, 113549, 1, 1, 5] => 3,
            [1, 2, 840, 113549, 1, 1, hash @ 11..=13] => hash - 7,
            [1, 2, 840, 10045, 4, 1] => 9,
            [1, 2, 840, 10045, 4, 3, hash @ 2..=4] => hash + 8,
            [1, 3, 101, 112] => 16,
            _ => match SignatureAlgorithm::try_from(algorithm) {
                Ok(SignatureAlgorithm::RSASSA_PSS(pss)) => match arcs(pss.hash_algorithm_oid()).as_slice() {
                    [2, 16, 840, 1, 101, 3, 4, 2, hash @ 1..=3] => hash + 12,
                    _ => 0,
                },
                _ => 0,
            },
        };
        self.set("SignatureAlgorithm", Json::Int(number));
        self.set("Signature", self.bytes(signature));
    }

    fn extensions<'x>(&mut self, extensions: impl Iterator<Item = &'x X509Extension<'x>>) {
        self.set_all(NULL_IN_BOTH, Json::Null);
        let mut listed = Vec::new();
        for extension in extensions {
            let (id, value) = (self.oid(&extension.oid), self.bytes(extension.value));
            listed.push(Json::object(
                self.arena,
                [("Id", id), ("Critical", Json::Bool(extension.critical)), ("Value", value)],
            ));
            if let ParsedExtension::SubjectAlternativeName(names) = extension.parsed_extension() {
                self.names(
                    ["DNSNames", "EmailAddresses", "IPAddresses", "URIs"],
                    &names.general_names.iter().collect::<Vec<_>>(),
                );
            }
        }
        self.set("Extensions", self.list(listed));
    }

    fn certificate_extension(&mut self, extension: &X509Extension) {
        match extension.parsed_extension() {
            ParsedExtension::KeyUsage(usage) => self.set("KeyUsage", Json::Int(usage.flags.into())),
            ParsedExtension::BasicConstraints(constraints) => {
                self.set("BasicConstraintsValid", Json::Bool(true));
                self.set("IsCA", Json::Bool(constraints.ca));
                self.set("MaxPathLen", Json::Int(constraints.path_len_constraint.map_or(-1, i64::from)));
                self.set("MaxPathLenZero", Json::Bool(constraints.path_len_constraint == Some(0)));
            }
            ParsedExtension::SubjectKeyIdentifier(id) => self.set("SubjectKeyId", self.bytes(id.0)),
            ParsedExtension::AuthorityKeyIdentifier(AuthorityKeyIdentifier { key_identifier: Some(id), .. }) => {
                self.set("AuthorityKeyId", self.bytes(id.0));
            }
            // The parsed form forgets the order.
            ParsedExtension::ExtendedKeyUsage(_) => {
                self.extended_usages(&<Vec<Oid>>::from_der(extension.value).map(|read| read.1).unwrap_or_default());
            }
            ParsedExtension::CertificatePolicies(policies) => {
                let ids = || policies.iter().map(|policy| &policy.policy_id);
                self.set("PolicyIdentifiers", self.list(ids().map(|id| self.oid(id))));
                self.set("Policies", self.list(ids().map(|id| self.text(&id.to_id_string()))));
            }
            ParsedExtension::AuthorityInfoAccess(access) => {
                for (field, method) in [("OCSPServer", 1), ("IssuingCertificateURL", 2)] {
                    let wanted =
                        access.iter().filter(|entry| arcs(&entry.access_method) == [1, 3, 6, 1, 5, 5, 7, 48, method]);
                    self.set(field, self.list(wanted.filter_map(|entry| self.uri(&entry.access_location))));
                }
            }
            ParsedExtension::CRLDistributionPoints(points) => {
                let names = points.iter().flat_map(|point| match &point.distribution_point {
                    Some(DistributionPointName::FullName(names)) => names.as_slice(),
                    _ => &[],
                });
                self.set("CRLDistributionPoints", self.list(names.filter_map(|name| self.uri(name))));
            }
            ParsedExtension::NameConstraints(constraints) => {
                self.set("PermittedDNSDomainsCritical", Json::Bool(extension.critical));
                let permitted =
                    ["PermittedDNSDomains", "PermittedEmailAddresses", "PermittedIPRanges", "PermittedURIDomains"];
                let excluded =
                    ["ExcludedDNSDomains", "ExcludedEmailAddresses", "ExcludedIPRanges", "ExcludedURIDomains"];
                for (fields, trees) in
                    [(permitted, &constraints.permitted_subtrees), (excluded, &constraints.excluded_subtrees)]
                {
                    self.names(fields, &trees.iter().flatten().map(|tree| &tree.base).collect::<Vec<_>>());
                }
            }
            _ => {}
        }
    }

    fn extended_usages(&mut self, usages: &[Oid]) {
        let number = |usage: &Oid| match arcs(usage).as_slice() {
            [2, 5, 29, 37, 0] => Some(0),
            [1, 3, 6, 1, 5, 5, 7, 3, purpose @ 1..=9] => Some(*purpose),
            _ => None,
        };
        self.set("ExtKeyUsage", self.list(usages.iter().filter_map(number).map(Json::Int)));
        let unknown = usages.iter().filter(|usage| number(usage).is_none());
        self.set("UnknownExtKeyUsage", self.list(unknown.map(|usage| self.oid(usage))));
    }

    /// Sorts general names into four lists.
    fn names(&mut self, fields @ [dns, email, ip, uri]: [&'static str; 4], names: &[&GeneralName]) {
        for field in fields {
            let values = names.iter().filter_map(|name| match name {
                GeneralName::DNSName(text) if field == dns => Some(self.text(text)),
                GeneralName::RFC822Name(text) if field == email => Some(self.text(text)),
                GeneralName::IPAddress(bytes) if field == ip => self.address(bytes).or_else(|| self.network(bytes)),
                // Go has a structure for the URLs that a certificate names, and text for its constraints.
                GeneralName::URI(text) if field == uri && uri == "URIs" => Some(self.url(text)),
                _ => self.uri(name).filter(|_| field == uri),
            });
            self.set(field, self.list(values));
        }
    }

    fn uri(&self, name: &GeneralName) -> Option<Json<'a>> {
        if let GeneralName::URI(text) = name { Some(self.text(text)) } else { None }
    }

    fn url(&self, url: &str) -> Json<'a> {
        let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (scheme, rest) = url.split_once(':').unwrap_or(("", url));
        let (opaque, rest) = rest.strip_prefix("//").map_or((rest, ""), |rest| ("", rest));
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let parts = [
            ("Scheme", scheme),
            ("Opaque", opaque),
            ("Host", host),
            ("Path", path),
            ("RawQuery", query),
            ("Fragment", fragment),
        ];
        Json::object(self.arena, parts.map(|(field, text)| (field, self.text(text))))
    }

    fn address(&self, bytes: &[u8]) -> Option<Json<'a>> {
        let address = <[u8; 4]>::try_from(bytes).map(std::net::IpAddr::from);
        let address = address.or_else(|_| <[u8; 16]>::try_from(bytes).map(Into::into)).ok()?;
        Some(self.text(&address.to_canonical().to_string()))
    }

    fn network(&self, bytes: &[u8]) -> Option<Json<'a>> {
        let (address, mask) = bytes.split_at(bytes.len() / 2);
        Some(Json::object(self.arena, [("IP", self.address(address)?), ("Mask", self.bytes(mask))]))
    }

    /// Go's `pkix.Name`.
    fn name(&self, name: &X509Name) -> Json<'a> {
        let value = |part: &AttributeTypeAndValue| self.text(&String::from_utf8_lossy(part.as_slice()));
        let values = |id| name.iter_attributes().filter(move |part| arcs(part.attr_type()) == [2, 5, 4, id]).map(value);
        let singles = [("CommonName", 3), ("SerialNumber", 5)]
            .map(|(field, id)| (field, values(id).last().unwrap_or(Json::Str(""))));
        let lists = [
            ("Country", 6),
            ("Locality", 7),
            ("Province", 8),
            ("StreetAddress", 9),
            ("Organization", 10),
            ("OrganizationalUnit", 11),
            ("PostalCode", 17),
        ];
        let pair = |part: &AttributeTypeAndValue| {
            Json::object(self.arena, [("Type", self.oid(part.attr_type())), ("Value", value(part))])
        };
        let all = [("Names", self.list(name.iter_attributes().map(pair))), ("ExtraNames", Json::Null)];
        Json::object(
            self.arena,
            lists.map(|(field, id)| (field, self.list(values(id)))).into_iter().chain(singles).chain(all),
        )
    }

    fn set(&mut self, field: &'a str, value: Json<'a>) {
        self.members.push((field, value));
    }

    fn set_all(&mut self, fields: &'a str, value: Json<'a>) {
        self.members.extend(fields.split(' ').map(|field| (field, value)));
    }

    fn text(&self, text: &str) -> Json<'a> {
        Json::Str(self.arena.alloc_str(text))
    }

    fn bytes(&self, bytes: &[u8]) -> Json<'a> {
        self.text(&BASE64_STANDARD.encode(bytes))
    }

    fn oid(&self, oid: &Oid) -> Json<'a> {
        self.list(arcs(oid).into_iter().map(Json::Int))
    }

    fn list(&self, items: impl IntoIterator<Item = Json<'a>>) -> Json<'a> {
        match Json::array(self.arena, items) {
            Json::Array([]) => Json::Null,
            list => list,
        }
    }
}

fn arcs(oid: &Oid) -> Vec<i64> {
    oid.iter().into_iter().flatten().map(|arc| arc as i64).collect()
}
