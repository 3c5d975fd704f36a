//! `jwt.Decode`, on tokens that the tests sign.

use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use aws_lc_rs::{hmac, rand};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ephor_json::Document;
use ephor_lookup::{HttpCall, Lookup, Method};
use serde_json::json;

use super::{no_answers, outcome};
use crate::{Dialect, Env, Expect};

const TRUSTED: &str = r#"{"Claims":{"role":"admin"},"Valid":true}"#;
const FORGED: &str = r#"{"Claims":{},"Valid":false}"#;
const ADMIN: &str = r#"{"role": "admin"}"#;

fn token(algorithm: &str, claims: &str, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let signed = [json!({"alg": algorithm}).to_string().as_str(), claims].map(|part| BASE64.encode(part)).join(".");
    format!("{signed}.{}", BASE64.encode(sign(signed.as_bytes())))
}

fn with_secret(secret: &[u8]) -> impl Fn(&[u8]) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
    move |text| hmac::sign(&key, text).as_ref().into()
}

#[test]
fn a_token_is_valid_only_with_its_secret_and_in_its_time() {
    let decode = |token: &str| {
        outcome(Env::new(Dialect::Authorizing), &no_answers(), Expect::Any, &format!("jwt.Decode('{token}', 's')"))
    };
    assert_eq!(decode(&token("HS256", ADMIN, with_secret(b"s"))), TRUSTED);
    assert_eq!(decode(&token("HS256", ADMIN, with_secret(b"t"))), FORGED);
    assert_eq!(decode(&token("none", ADMIN, |_| Vec::new())), FORGED);
    for (claims, valid) in [(r#"{"exp": 1}"#, false), (r#"{"nbf": 9e9}"#, false), (r#"{"nbf": 1, "exp": 9e9}"#, true)] {
        assert!(decode(&token("HS256", claims, with_secret(b"s"))).ends_with(&format!(":{valid}}}")), "{claims}");
    }
    assert_eq!(decode("a.b"), "error: failed to parse the token: it is no JSON Web Token");
}

#[test]
fn a_key_set_vouches_only_for_what_its_keys_signed() {
    let [known, stranger] = [(); 2].map(|()| EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap());
    let (x, y) = known.public_key().as_ref()[1..].split_at(32);
    let set = json!({"keys": [{"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)}]});
    let (url, mut answers) = ("https://keys.example", no_answers());
    let call = HttpCall { method: Method::Get, url: url.into(), headers: [].into(), body: None, ca_bundle: None };
    let reply = Document::encode(&json!({"status": 200, "body": set.to_string()})).unwrap();
    answers.insert(Lookup::Http(call), Ok(Arc::new(reply)));

    let decode = |token: String| {
        let source = format!("jwt.Decode('{token}', jwks.Fetch('{url}'))");
        outcome(Env::new(Dialect::Authorizing), &answers, Expect::Any, &source)
    };
    let signed_by = |key: &EcdsaKeyPair| {
        token("ES256", ADMIN, |text| key.sign(&rand::SystemRandom::new(), text).unwrap().as_ref().into())
    };
    assert_eq!(decode(signed_by(&known)), TRUSTED);
    assert_eq!(decode(signed_by(&stranger)), FORGED);
    assert_eq!(decode(token("HS256", ADMIN, with_secret(b""))), FORGED);
}
