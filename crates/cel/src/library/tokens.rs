//! JSON Web Tokens, for policies that authorize requests.

use aws_lc_rs::hmac;
use aws_lc_rs::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ephor_json::{Json, Object};
use ephor_lookup::{HttpCall, Lookup, Method};

use super::{Function, function};
use crate::eval::{Fallible, Machine, Outcome, fail};
use crate::value::Numbers;
use crate::value::Value::{Map, Str};

/// What checking one signature costs.
const SIGNATURE_STEPS: usize = 5000;

pub(super) const FUNCTIONS: &[Function] = &[
    function!("jwt.Decode(string, string) jwt.Token", |m, [Str(token), Str(secret)]| {
        let token = Token::parse(m, token)?;
        token.describe(m, token.is_signed_with_secret(secret.as_bytes()))
    }),
    function!("jwt.Decode(string, jwk.Set) jwt.Token", |m, [Str(token), set @ Map(_)]| {
        let (token, set) = (Token::parse(m, token)?, m.to_json(set, Numbers::Exact)?);
        let keys = set.get("keys").and_then(Json::as_array).unwrap_or_default();
        m.step(keys.len() * SIGNATURE_STEPS)?;
        token.describe(m, keys.iter().any(|key| token.is_signed_by(*key)))
    }),
    function!("jwks.Fetch(string) jwk.Set", |m, [Str(url)]| {
        let call = HttpCall { method: Method::Get, url: url.into(), headers: [].into(), body: None, ca_bundle: None };
        let reply = m.look_up(Lookup::Http(call), "request failed")?;
        // A test's mock has the body one level down.
        match m.parse_json(reply.text_at(&["body"]))?.map(|set| set.get("body").unwrap_or(set)) {
            Ok(set) if set.get("keys").is_some() => Ok(set.into()),
            _ => fail!(m, "{url} gave no JSON Web Key Set"),
        }
    }),
];

struct Token<'a> {
    header: Json<'a>,
    claims: Json<'a>,
    /// The text that the signature is of.
    signed: &'a [u8],
    signature: Vec<u8>,
}

impl<'a> Token<'a> {
    fn parse(machine: &Machine<'a>, text: &'a str) -> Fallible<'a, Self> {
        machine.step(SIGNATURE_STEPS + text.len())?;
        let (signed, signature) = text.rsplit_once('.').unwrap_or_default();
        let (header, claims) = signed.split_once('.').unwrap_or_default();
        let object = |part| machine.parse_json(&String::from_utf8_lossy(&decode(part).unwrap_or_default()));
        match (object(header)?, object(claims)?, decode(signature)) {
            (Ok(header @ Json::Object(_)), Ok(claims @ Json::Object(_)), Some(signature)) => {
                Ok(Token { header, claims, signed: signed.as_bytes(), signature })
            }
            _ => Err(machine.fault("failed to parse the token: it is no JSON Web Token")),
        }
    }

    /// Claims that nobody has signed are not shown, so that a policy that forgets `Valid` cannot trust them.
    fn describe(&self, machine: &Machine<'a>, is_signed: bool) -> Outcome<'a> {
        let now = machine.answers.now().as_second() as f64;
        let holds = |claim, test: fn(&f64, &f64) -> bool| match self.claims.get(claim) {
            None => true,
            Some(Json::Float(time)) => test(&now, &time),
            Some(_) => false,
        };
        let valid = is_signed && holds("exp", f64::lt) && holds("nbf", f64::ge);
        let claims = if is_signed { self.claims } else { Json::Object(Object::EMPTY) };
        machine.record([("Claims", claims), ("Valid", Json::Bool(valid))])
    }

    fn is_signed_with_secret(&self, secret: &[u8]) -> bool {
        let algorithm = match self.header.text_at(&["alg"]) {
            "HS256" => hmac::HMAC_SHA256,
            "HS384" => hmac::HMAC_SHA384,
            "HS512" => hmac::HMAC_SHA512,
            _ => return false,
        };
        hmac::verify(&hmac::Key::new(algorithm, secret), self.signed, &self.signature).is_ok()
    }

    /// The key's type has to fit the token's algorithm, or a public key could be used as a secret.
    fn is_signed_by(&self, key: Json<'_>) -> bool {
        let allows = |name| ["", self.header.text_at(&[name])].contains(&key.text_at(&[name]));
        let part = |name| decode(key.text_at(&[name])).unwrap_or_default();
        let rsa = |scheme| {
            RsaPublicKeyComponents { n: part("n"), e: part("e") }.verify(scheme, self.signed, &self.signature).is_ok()
        };
        let curve = |scheme: &'static dyn signature::VerificationAlgorithm, point: Vec<u8>| {
            UnparsedPublicKey::new(scheme, point).verify(self.signed, &self.signature).is_ok()
        };
        let uncompressed = || [vec![4], part("x"), part("y")].concat();
        allows("alg")
            && (allows("kid") || self.header.get("kid").is_none())
            && match (key.text_at(&["kty"]), self.header.text_at(&["alg"])) {
                ("oct", _) => key.get("k").is_some() && self.is_signed_with_secret(&part("k")),
                ("RSA", "RS256") => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
                ("RSA", "RS384") => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
                ("RSA", "RS512") => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
                ("RSA", "PS256") => rsa(&signature::RSA_PSS_2048_8192_SHA256),
                ("RSA", "PS384") => rsa(&signature::RSA_PSS_2048_8192_SHA384),
                ("RSA", "PS512") => rsa(&signature::RSA_PSS_2048_8192_SHA512),
                ("EC", "ES256") => curve(&signature::ECDSA_P256_SHA256_FIXED, uncompressed()),
                ("EC", "ES384") => curve(&signature::ECDSA_P384_SHA384_FIXED, uncompressed()),
                ("EC", "ES512") => curve(&signature::ECDSA_P521_SHA512_FIXED, uncompressed()),
                ("OKP", "EdDSA") => curve(&signature::ED25519, part("x")),
                _ => false,
            }
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}
