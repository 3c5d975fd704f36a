//! What an exception exempts, and what it does not.

use anyhow::Result;
use ephor_e2e::{Story, eventually};
use serde_json::json;

use super::*;

#[test]
fn an_exception_counts_only_in_the_allowed_namespace() -> Result<()> {
    let cluster = Story::begin()?;
    let (allowed, tenant) = (cluster.scratch_namespace()?, cluster.scratch_namespace()?);
    let _admission =
        cluster.admission(&["--enablePolicyException", &format!("--exceptionNamespace={}", allowed.namespace)])?;
    cluster.install(&cluster_policy("tidy", "{kinds: [ConfigMap], operations: [CREATE]}", &[NEEDS_TEAM]))?;
    let exception = |name| {
        format!(
            "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: a}}, spec: {{\
             exceptions: [{{policyName: tidy, ruleNames: ['t*']}}], match: {{any: [{{resources: {{kinds: [ConfigMap], names: [{name}]}}}}]}}}}}}"
        )
    };
    eventually("a denial", || tenant.dry_run(UNLABELLED)?.assert_refused("Name a team."))?;
    let reply = tenant.create(&exception("unlabelled"))?;
    assert!(reply.warnings.concat().contains("must match the defined namespace"), "{reply:?}");
    reply.assert_accepted()?;
    // One watch brings both, so the tenant's is known once this one works.
    allowed.apply(&exception("excepted"))?;
    eventually("the exception", || tenant.dry_run(&UNLABELLED.replace("unlabelled", "excepted"))?.assert_accepted())?;
    tenant.dry_run(UNLABELLED)?.assert_refused("Name a team.").map(drop)
}

#[test]
fn cel_exceptions_exempt_the_images_that_they_list_and_never_a_mix_of_two() -> Result<()> {
    let cluster = Story::begin()?;
    let (allowed, tenant) = (cluster.scratch_namespace()?, cluster.scratch_namespace()?);
    let _admission = cluster.admission(&[&format!("--exceptionNamespace={}", allowed.namespace)])?;
    let listed =
        "object.spec.containers.all(c, c.image in exceptions.allowedImages && c.name in exceptions.allowedValues)";
    cluster.install(&policy("listed", listed, json!({"matchConstraints": on("pods", "CREATE")})))?;
    for (namespace, name) in [(&tenant, "own"), (&allowed, "agent"), (&allowed, "proxy")] {
        namespace.apply(&format!(
            "{{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {{name: {name}}}, spec: {{\
             policyRefs: [{{kind: ValidatingPolicy, name: listed}}], images: [{name}], allowedValues: [{name}]}}}}"
        ))?;
    }
    let create = |containers: &str| {
        tenant.dry_run(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{containers}]}}}}"
        ))
    };
    eventually("a denial", || create("{name: other, image: other}")?.assert_denied_by("listed"))?;
    // One watch brings all three, so the others are known once the last works.
    eventually("the exceptions", || create("{name: proxy, image: proxy}")?.assert_accepted())?;
    create("{name: agent, image: agent}")?.assert_accepted()?;
    for containers in
        ["{name: own, image: own}", "{name: agent, image: agent}, {name: b, image: b}", "{name: agent, image: proxy}"]
    {
        create(containers)?.assert_denied_by("listed")?;
    }
    Ok(())
}
