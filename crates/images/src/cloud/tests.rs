//! Each cloud's documented replies, from a script. No request leaves the process.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use ephor_lookup::image::{Cosign, Hash, Provider, Signer};
use serde_json::json;

use crate::Login;
use crate::tests::{
    Content, Response, TestKey, ask, assert_holds, authorization, basic, reply, scripted, verification,
};

const GOOGLE_KEY: &str = "projects/p/locations/l/keyRings/r/cryptoKeys/k";
const AMAZON: [(&str, &str); 3] =
    [("AWS_ACCESS_KEY_ID", "AKID"), ("AWS_SECRET_ACCESS_KEY", "secret"), ("AWS_REGION", "eu-west-1")];

/// The identity services, the key services with `key` in them, and registries that want a password.
fn cloud(request: &http::Request<Bytes>, key: &[u8]) -> Option<Response> {
    let (body, given) = (String::from_utf8_lossy(request.body()), authorization(request));
    let header = |name| request.headers().get(name).map_or("", |value| value.to_str().unwrap());
    let signed_for = |scope| given.starts_with("AWS4-HMAC-SHA256 Credential=AKID/") && given.contains(scope);
    let pem = format!("-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n", BASE64_STANDARD.encode(key));
    let passwords = ["AWS:amazon", "oauth2accesstoken:google", "unset:github"].map(basic);
    let answer = match (request.uri().host()?, request.uri().path()) {
        ("api.ecr.us-east-2.amazonaws.com", "/") if signed_for("/us-east-2/ecr/") => {
            json!({"authorizationData": [{"authorizationToken": BASE64_STANDARD.encode("AWS:amazon")}]})
        }
        ("kms.eu-west-1.amazonaws.com", "/") if signed_for("/eu-west-1/kms/") && body.contains("alias/k") => {
            json!({"PublicKey": BASE64_STANDARD.encode(key)})
        }
        ("identity.test", _) if header("metadata-flavor") == "Google" => {
            json!({"access_token": "google", "expires_in": 3600})
        }
        ("cloudkms.googleapis.com", path) if given == "Bearer google" => {
            match path.strip_prefix(&format!("/v1/{GOOGLE_KEY}"))? {
                "/cryptoKeyVersions" => json!({"cryptoKeyVersions": [{"name": "k/9"}, {"name": "k/10"}]}),
                "/cryptoKeyVersions/10/publicKey" => json!({"pem": pem}),
                _ => return reply(404, &[], ""),
            }
        }
        ("identity.test", "/tenant/oauth2/v2.0/token") if body.ends_with("&client_assertion=proof") => {
            json!({"access_token": "azure"})
        }
        ("a.vault.azure.net", "/keys/k") if given == "Bearer azure" => {
            let [x, y] = [&key[27..59], &key[59..]].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
            json!({"key": {"kty": "EC", "crv": "P-256", "x": x, "y": y}})
        }
        ("a.azurecr.io", "/oauth2/exchange") if body.ends_with("access_token=azure") => {
            json!({"refresh_token": "again"})
        }
        ("a.azurecr.io", "/oauth2/token") if body.contains("refresh_token=again") => json!({"access_token": "pass"}),
        ("a.azurecr.io", _) if given != "Bearer pass" => {
            return reply(401, &[("www-authenticate", r#"Bearer realm="https://a.azurecr.io/oauth2/token""#)], "");
        }
        ("vault.test", "/v1/transit/keys/k") if header("x-vault-token") == "vault" => {
            json!({"data": {"latest_version": 2, "keys": {"1": {"public_key": ""}, "2": {"public_key": pem}}}})
        }
        _ if given == "Bearer pass" || passwords.iter().any(|password| password == given) => json!({}),
        _ => return reply(401, &[("www-authenticate", "Basic")], ""),
    };
    reply(200, &[], answer)
}

fn environment(proof: &tempfile::NamedTempFile) -> Vec<(&str, &str)> {
    std::fs::write(proof, "proof\n").unwrap();
    let others = [
        ("GCE_METADATA_HOST", "identity.test"),
        ("AZURE_AUTHORITY_HOST", "https://identity.test/"),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_FEDERATED_TOKEN_FILE", proof.path().to_str().unwrap()),
        ("GITHUB_TOKEN", "github"),
        ("VAULT_ADDR", "https://vault.test"),
        ("VAULT_TOKEN", "vault"),
    ];
    [&AMAZON[..], &others].concat()
}

#[tokio::test]
async fn each_provider_opens_its_own_registries_and_no_other() {
    let proof = tempfile::NamedTempFile::new().unwrap();
    let (images, script) = scripted(&environment(&proof), |request| cloud(request, &[]));
    let providers = vec![Provider::Google, Provider::Amazon, Provider::Azure, Provider::Github];
    let login = Login { providers, ..Login::default() };
    for registry in ["1.dkr.ecr.us-east-2.amazonaws.com", "gcr.io", "eu-docker.pkg.dev", "a.azurecr.io", "ghcr.io"] {
        assert_eq!(images.pull(&format!("{registry}/app"), &login).await, Ok(Vec::new()), "{registry}");
        images.pull(&format!("{registry}/app"), &Login::default()).await.unwrap_err();
        for lookalike in
            [format!("{registry}.test"), format!("x-{}", registry.replace('.', "-") + ".io"), "notgcr.io".into()]
        {
            script.seen.lock().clear();
            images.pull(&format!("{lookalike}/app"), &login).await.unwrap_err();
            assert_eq!(*script.seen.lock(), [format!("GET https://{lookalike}/v2/app/manifests/latest")]);
        }
    }
}

#[tokio::test]
async fn a_key_in_a_kms_verifies_like_any_other() {
    let (mut content, key, proof) = (Content::default(), TestKey::new(), tempfile::NamedTempFile::new().unwrap());
    let (image, der) = (content.signed(&key), BASE64_STANDARD.decode(key.base64()).unwrap());
    let (images, _) = scripted(&environment(&proof), move |request| match request.uri().host() {
        Some("r.test") => content.serve(request),
        _ => cloud(request, &der),
    });
    let verified = r#""verified":true"#;
    for (uri, expected) in [
        ("awskms:///alias/k", verified),
        ("awskms:///arn:aws:kms:eu-west-1:1:alias/k", verified),
        ("awskms:///alias/other", "error: failed to load public key from awskms:///alias/other: POST"),
        ("awskms://other.test/alias/k", "must be under amazonaws.com"),
        (&format!("gcpkms://{GOOGLE_KEY}"), verified),
        (&format!("gcpkms://{GOOGLE_KEY}/versions/10"), verified),
        (&format!("gcpkms://{GOOGLE_KEY}/versions/9"), "404"),
        (&format!("gcpkms://{GOOGLE_KEY}/../x"), "it must be gcpkms://"),
        ("azurekms://a.vault.azure.net/k", verified),
        ("azurekms://other.test#.vault.azure.net/k", "is not a Key Vault's"),
        ("hashivault://k", verified),
        ("hashivault://../../secret/k", "it must be hashivault://"),
        ("pkcs11://k", "the scheme must be"),
    ] {
        let attestor = Cosign { signer: Signer::Kms { uri: uri.into(), hash: Hash::Sha256 }, ..key.attestor() };
        assert_holds(&ask(&images, verification(&image, attestor, false), &Login::default()).await, expected);
    }
}
