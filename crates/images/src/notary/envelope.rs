//! Notary's two envelopes, JWS and COSE, read into one shape. Nothing in it has been checked.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use coset::cbor::Value as Cbor;
use coset::{Algorithm, ContentType, CoseSign1, Header, Label, RegisteredLabelWithPrivate, TaggedCborSerializable};
use jiff::Timestamp;
use serde_json::Value;

use crate::certificate::Certificate;
use crate::{Layer, Result, clip, list_at, read_base64, read_json, text_at};

const PAYLOAD: &str = "application/vnd.cncf.notary.payload.v1+json";
const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";
const X5CHAIN: Label = Label::Int(33);
const MOST_BYTES: usize = 256 << 10;

pub(super) struct Envelope {
    pub(super) algorithm: String,
    /// The bytes that the key signed, which cover all but the certificates and the timestamp.
    pub(super) message: Vec<u8>,
    pub(super) signature: Vec<u8>,
    pub(super) payload: Vec<u8>,
    pub(super) certificates: Vec<Certificate>,
    pub(super) expiry: Option<Timestamp>,
    pub(super) timestamp: Option<Vec<u8>>,
    content_type: String,
    scheme: String,
    critical: Vec<String>,
}

impl Envelope {
    pub(super) fn read(layer: &Layer) -> Result<Self> {
        match layer.media_type.as_str() {
            _ if layer.data.len() > MOST_BYTES => {
                Err(format!("the envelope exceeds the limit of {MOST_BYTES} bytes").into())
            }
            "application/jose+json" => Envelope::from_jws(&read_json("the envelope", &layer.data)?),
            "application/cose" => Envelope::from_cose(&layer.data),
            other => Err(format!("envelopes of type {:?} are not supported", clip(other)).into()),
        }
    }

    pub(super) fn check_headers(&self) -> Result<()> {
        let unknown = self.critical.iter().find(|name| ![SCHEME, EXPIRY].contains(&name.as_str()));
        let (what, found) = match unknown {
            _ if self.content_type != PAYLOAD => ("payload type", &self.content_type),
            _ if self.scheme != "notary.x509" => ("signing scheme", &self.scheme),
            // This is also how a signature asks for a verification plugin.
            Some(name) => ("critical header", name),
            None => return Ok(()),
        };
        Err(format!("the {what} {:?} is not supported", clip(found)).into())
    }

    fn from_jws(jws: &Value) -> Result<Self> {
        let part = |name: &str| {
            let decoded = BASE64_URL_SAFE_NO_PAD.decode(text_at(jws, &format!("/{name}")));
            decoded.map_err(|error| format!("the envelope's {name} is not base64url: {error}"))
        };
        let protected: Value = read_json("the protected header", &part("protected")?)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let header = |name: &str| protected.get(name).map(text);
        let chain = list_at(jws, "/header/x5c").iter().map(|der| Certificate::from_der(read_base64("x5c", text(der))?));
        let stamp = jws.pointer(&format!("/header/{TIMESTAMP}")).map(|stamp| read_base64("the timestamp", text(stamp)));
        Ok(Envelope {
            algorithm: header("alg").unwrap_or_default(),
            message: format!("{}.{}", text_at(jws, "/protected"), text_at(jws, "/payload")).into(),
            signature: part("signature")?,
            payload: part("payload")?,
            certificates: chain.collect::<Result<_>>()?,
            expiry: header(EXPIRY).map(|time| time.parse()).transpose().map_err(|_| "the expiry is no time")?,
            timestamp: stamp.transpose()?,
            content_type: header("cty").unwrap_or_default(),
            scheme: header(SCHEME).unwrap_or_default(),
            critical: list_at(&protected, "/crit").iter().map(text).collect(),
        })
    }

    fn from_cose(bytes: &[u8]) -> Result<Self> {
        let cose =
            CoseSign1::from_tagged_slice(bytes).map_err(|error| format!("the envelope is malformed: {error}"))?;
        let (protected, named) = (&cose.protected.header, |name: &str| Label::Text(name.into()));
        let chain = match field(&cose.unprotected, &X5CHAIN).or(field(protected, &X5CHAIN)) {
            Some(Cbor::Array(chain)) => chain,
            single => single.map_or(&[][..], std::slice::from_ref),
        };
        let chain = chain.iter().map(|der| Certificate::from_der(der.as_bytes().cloned().unwrap_or_default()));
        let time = |time: &Cbor| Timestamp::from_second(time.as_tag()?.1.as_integer()?.try_into().ok()?).ok();
        let critical = protected.crit.iter().map(|label| match label {
            RegisteredLabelWithPrivate::Text(name) => name.clone(),
            other => format!("{other:?}"),
        });
        Ok(Envelope {
            algorithm: match &protected.alg {
                Some(Algorithm::Assigned(algorithm)) => format!("{algorithm:?}"),
                _ => String::new(),
            },
            message: cose.tbs_data(&[]),
            signature: cose.signature.clone(),
            payload: cose.payload.clone().unwrap_or_default(),
            certificates: chain.collect::<Result<_>>()?,
            expiry: field(protected, &named(EXPIRY))
                .map(|found| time(found).ok_or("the expiry is no time"))
                .transpose()?,
            timestamp: field(&cose.unprotected, &named(TIMESTAMP)).and_then(Cbor::as_bytes).cloned(),
            content_type: match &protected.content_type {
                Some(ContentType::Text(name)) => name.clone(),
                _ => String::new(),
            },
            scheme: field(protected, &named(SCHEME)).and_then(Cbor::as_text).unwrap_or_default().into(),
            critical: critical.collect(),
        })
    }
}

fn field<'a>(header: &'a Header, wanted: &Label) -> Option<&'a Cbor> {
    header.rest.iter().find(|(label, _)| label == wanted).map(|(_, value)| value)
}
