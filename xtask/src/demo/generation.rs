//! The background controller's part of the demo.

use anyhow::{Result, ensure};
use ephor_e2e::{Cluster, eventually, example, text};

const SECRET: &str = "pull-secret";

pub(super) fn show(cluster: &Cluster) -> Result<()> {
    for path in ["secret-sync/role.yaml", "secret-sync/source.yaml"] {
        cluster.apply(&example(path)?)?;
    }
    for path in ["namespace-quota/policy.yaml", "secret-sync/policy.yaml"] {
        // A policy is refused until its role has been aggregated.
        eventually(path, || cluster.install(&example(path)?))?;
    }
    cluster.apply(&example("secret-sync/resources.yaml")?)?;
    let shop = cluster.in_namespace("shop");

    println!("\nThe new namespace shop, with examples/namespace-quota and examples/secret-sync");
    let quota = eventually("the quota", || shop.get("ResourceQuota", "default"))?;
    println!("  ResourceQuota default  generated, for {} Pods", text(&quota, "/spec/hard/pods"));
    let wait_for_copy = |outcome: &str| {
        eventually("the copy", || {
            let (source, copy) = (cluster.get("Secret", SECRET)?, shop.get("Secret", SECRET)?);
            ensure!(copy.get("data") == source.get("data"), "it differs from its source");
            println!("  Secret {SECRET}     {outcome}, with the UID {}", text(&copy, "/metadata/uid"));
            Ok(())
        })
    };
    wait_for_copy("copied")?;
    let rotated = r#"stringData: {.dockerconfigjson: '{"auths": {"example.com": {}}}'}"#;
    cluster.patch("Secret", SECRET, rotated)?.assert_accepted()?;
    wait_for_copy("updated after its source was")
}
