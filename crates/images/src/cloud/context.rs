//! Lends `reqsign`, which finds Amazon's and Google's credentials, our transport, variables and cryptography.

use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, FileRead, HttpSend, Result, Signer, SigningCredential, StaticEnv};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;

use super::Clouds;
use crate::clip;
use crate::web::{Request, Web};

#[derive(Clone)]
struct Host(Web);

impl Clouds {
    pub(super) fn context(&self) -> Context {
        let (host, envs) = (Host(self.web.clone()), self.environment.clone().into_iter().collect());
        let context = Context::new().with_env(StaticEnv { home_dir: self.variable("HOME").map(Into::into), envs });
        context.with_file_read(host.clone()).with_http_send(host.clone()).with_crypto(host)
    }
}

/// Adds the headers that prove the identity.
pub(super) async fn sign<K: SigningCredential>(signer: Signer<K>, mut request: Request) -> crate::Result<Request> {
    let (mut head, _) = request.to_http()?.into_parts();
    let failed = |error: Error| crate::Error::Unavailable(format!("no cloud identity: {}", clip(&error.to_string())));
    signer.sign(&mut head, None).await.map_err(failed)?;
    let text =
        |(name, value): (&http::HeaderName, &http::HeaderValue)| Some((name.clone(), value.to_str().ok()?.into()));
    request.headers = head.headers.iter().filter_map(text).collect();
    Ok(request)
}

impl std::fmt::Debug for Host {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Host")
    }
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        tokio::fs::read(path).await.map_err(|error| Error::unexpected(format!("failed to read {path}: {error}")))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        self.0.for_identity(request).await.map_err(Error::unexpected)
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(pem).ok();
        let key = key.and_then(|key| RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok());
        let key = key.ok_or_else(|| Error::credential_invalid("the private key is not RSA in PKCS #8"))?;
        let mut signature = vec![0; key.public_modulus_len()];
        let signed = key.sign(&RSA_PKCS1_SHA256, &aws_lc_rs::rand::SystemRandom::new(), message, &mut signature);
        signed.map(|()| signature).map_err(|_| Error::unexpected("failed to sign"))
    }
}

fn sized<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}
