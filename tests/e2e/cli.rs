//! The commands that talk to a cluster.

use anyhow::Result;
use ephor_e2e::{Story, eventually};
use serde_json::json;

const POLICY: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: known-owner}
spec:
  rules:
    - name: listed
      match: {any: [{resources: {kinds: [Secret]}}]}
      context: [{name: staff, configMap: {name: staff, namespace: '{{ request.namespace }}'}}]
      validate:
        message: the owner is not {{ staff.data.lead }}
        pattern: {metadata: {labels: {owner: '{{ staff.data.lead }}'}}}
";

const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.migrate.example}
spec:
  group: migrate.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: V1, schema: {openAPIV3Schema: {type: object}}}
    - {name: v2, served: true, storage: V2, schema: {openAPIV3Schema: {type: object}}}
";

#[test]
fn apply_judges_what_a_namespace_holds_and_asks_the_cluster() -> Result<()> {
    let cluster = Story::begin()?;
    let (namespace, elsewhere) = (cluster.scratch_namespace()?, cluster.scratch_namespace()?);
    let secret = |name, owner| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}, labels: {{owner: {owner}}}}}}}")
    };
    let staff = "{apiVersion: v1, kind: ConfigMap, metadata: {name: staff}, data: {lead: ann}}";
    let staff = namespace.create(staff)?.assert_accepted()?;
    namespace.apply(&[secret("kept", "ann"), secret("stray", "bob")].join("\n---\n"))?;
    elsewhere.apply(&secret("unseen", "bob"))?;

    let name = ephor_e2e::text(&staff, "/metadata/namespace");
    let apply = |flags: &[&str]| cluster.cli(&[&["apply", "-", "--cluster", "-n", name], flags].concat(), POLICY);
    let (status, printed) = apply(&["--batch-size=1"])?;
    assert!(printed.contains("Secret/stray failed:\n1 - listed validation error: the owner is not ann."), "{printed}");
    assert!(printed.contains("pass: 1, fail: 1,") && status == 1, "{printed}");

    let (status, printed) = apply(&["--resource=kept"])?;
    assert!(printed.contains("pass: 1, fail: 0,") && status == 0, "{printed}");
    assert_eq!(apply(&["--resource=unseen"])?, (1, "Error: unseen not found in cluster\n".into()));
    Ok(())
}

#[test]
fn migrate_leaves_only_the_storage_version_stored() -> Result<()> {
    let cluster = Story::begin()?;
    let stored = || {
        Ok::<_, anyhow::Error>(
            cluster.get("CustomResourceDefinition", "widgets.migrate.example")?["status"]["storedVersions"].take(),
        )
    };
    cluster.apply(&WIDGETS.replace("V1", "true").replace("V2", "false"))?;
    eventually("the kind to be served", || {
        cluster.apply("{apiVersion: migrate.example/v1, kind: Widget, metadata: {name: old}}")
    })?;
    cluster.apply(&WIDGETS.replace("V1", "false").replace("V2", "true"))?;
    assert_eq!(stored()?, json!(["v1", "v2"]));

    let (status, printed) = cluster.cli(&["migrate", "--resource=widgets.migrate.example"], "")?;
    assert!(printed.ends_with("1 object(s) are now stored as v2\n") && status == 0, "{printed}");
    assert_eq!(stored()?, json!(["v2"]));
    Ok(())
}
