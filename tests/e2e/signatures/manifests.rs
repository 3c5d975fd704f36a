//! Signed manifests at admission, and policies in a registry.

use std::io::Write;

use flate2::write::GzEncoder;

use super::registry::Layer;
use super::*;

/// The API server fills in its `selector` and `completions`, which only a dry run tells.
const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: signed}, spec: {backoffLimit: 1, \
                   template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
const SERVICE: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: signed}, spec: {ports: [{port: 80, targetPort: 80}]}}";

fn packed(bytes: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref())?;
    Ok(encoder.finish()?)
}

/// The manifest, with the annotations that `kubectl sigstore sign` would give it.
fn signed(factory: &Factory, manifest: &str) -> Result<Value> {
    factory.sandbox.write("manifest.yaml", manifest)?;
    let how =
        format!("--yes --use-signing-config=false --new-bundle-format=false --rekor-url={}", factory.sigstore.url);
    factory.run(&format!("sign-blob {how} --key=ec.key --bundle=bundle.json manifest.yaml"))?;
    let bundle = std::fs::read_to_string(factory.sandbox.path("bundle.json"))?;
    let annotations = json!({
        "cosign.sigstore.dev/message": pki::base64(packed(manifest)?),
        "cosign.sigstore.dev/signature": serde_json::from_str::<Value>(&bundle)?["base64Signature"],
        "cosign.sigstore.dev/bundle": pki::base64(packed(&bundle)?),
    });
    Ok(with(&serde_saphyr::from_str(manifest)?, "/metadata", json!({"annotations": annotations})))
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn only_an_object_that_equals_a_signed_manifest_is_admitted() -> Result<()> {
    let (factory, cluster) = (Factory::start()?, Story::begin()?);
    let (_admission, namespace) = (factory.admission(&cluster)?, cluster.scratch_namespace()?);
    let key = factory.import("ec", &KeyPair::generate()?)?;
    let attestor = json!({"keys": {"publicKeys": key, "rekor": {"url": factory.sigstore.url}}});
    let stored = "{apiVersion: v1, kind: ConfigMap, metadata: {name: signed}, data: {a: b}}";
    let artifact = factory
        .registry
        .push_layer("manifests", &Layer(json!({"mediaType": "application/x-gzip"}), packed(stored)?))?;
    factory.cosign("sign --key=ec.key --new-bundle-format=false", &artifact)?;
    cluster.apply(
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, \
         metadata: {name: try-jobs, labels: {rbac.kyverno.io/aggregate-to-admission-controller: 'true'}}, \
         rules: [{apiGroups: [batch], resources: [jobs], verbs: [create]}]}",
    )?;
    let generated = ["spec.selector", "*metadata.labels"];
    let rules = [
        ("Service", json!({})),
        ("ConfigMap", json!({"repository": factory.registry.tagged(&artifact)})),
        ("Job", json!({"dryRun": {"enable": true}, "ignoreFields": [{"fields": generated}]})),
    ];
    let rules = rules.map(|(kind, more)| {
        let validate = json!({"failureAction": "Enforce", "manifests": with(&signed_by(&attestor), "", more)});
        json!({"name": kind, "match": {"any": [{"resources": {"kinds": [kind], "names": ["signed*"]}}]}, "validate": validate})
    });
    enforce(&namespace, &rules)?;

    // The denial is YAML, whose lines are folded.
    let refused = |object: &Value, reason: &str| {
        let denial = namespace.create(&object.to_string())?.assert_refused("signed")?;
        ensure!(denial.split_whitespace().collect::<Vec<_>>().join(" ").contains(reason), "{denial}");
        Ok(())
    };
    let (service, job) = (signed(&factory, SERVICE)?, signed(&factory, JOB)?);
    let other_message = json!({"cosign.sigstore.dev/message": pki::base64(packed(SERVICE.replace("80", "81"))?)});
    refused(&serde_saphyr::from_str(SERVICE)?, "is not found in the annotations")?;
    refused(&with(&service, "/spec", json!({"type": "NodePort"})), "spec.type")?;
    refused(&with(&service, "/metadata", json!({"name": "signed-too"})), "no manifest of this kind and name")?;
    refused(&with(&service, "/metadata/annotations", other_message), "failed to verify signature")?;
    namespace.create(&service.to_string())?.assert_accepted()?;

    refused(&serde_saphyr::from_str(&stored.replace("a: b", "a: c"))?, "diff found; data.a")?;
    namespace.create(stored)?.assert_accepted()?;

    refused(&with(&job, "/spec", json!({"parallelism": 9})), "spec.parallelism")?;
    eventually("the dry run", || namespace.create(&job.to_string())?.assert_accepted())?;
    assert_eq!(namespace.list("Job")?.len(), 1);
    Ok(())
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn policies_come_back_from_a_registry_as_they_were_pushed() -> Result<()> {
    let (sandbox, cluster) = (Sandbox::new()?, Story::begin()?);
    let registry = Registry::start(&sandbox, &[])?;
    let (image, folder) = (format!("{}/rules:v1", registry.address), sandbox.path("pulled"));
    let policy = "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: none}, spec: {rules: [\
                  {name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {message: 'no', deny: {}}}]}}";
    let oci = |verb, path: &str, input: &str| cluster.cli(&["oci", verb, path, "-i", &image], input);
    let pull = || oci("pull", &folder.to_string_lossy(), "");
    let push = |policy: &str| oci("push", &sandbox.write("policy.yaml", policy)?.to_string_lossy(), "");

    let (status, words) = push(&policy.replace("deny", "dany"))?;
    assert!(status == 1 && words.contains("dany"), "{words}");
    let (status, words) = pull()?;
    assert!(status == 1 && words.contains("failed to pull"), "{words}");
    for (status, words) in [push(policy)?, pull()?] {
        assert_eq!(status, 0, "{words}");
    }
    let pulled = std::fs::read_to_string(folder.join("none.yaml"))?;
    assert_eq!(serde_saphyr::from_str::<Value>(&pulled)?, serde_saphyr::from_str::<Value>(policy)?);
    Ok(())
}
