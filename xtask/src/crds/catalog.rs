//! The 22 kinds, with their versions, short names and columns.

use anyhow::Result;
use ephor_api::{cel, classic, report};
use serde_json::{Value, json};

use super::definition::{Column, Definition, Version};
use super::schema::{extend, field, forbid, remove, set, take};

const AGE: Column = ("Age", "date", ".metadata.creationTimestamp");

pub(super) fn all() -> Result<Vec<Definition>> {
    let groups = [cel_kinds()?, classic_policies()?, classic_others()?, policy_reports()?, ephemeral_reports()?];
    Ok(groups.into_iter().flatten().collect())
}

fn cel_kinds() -> Result<Vec<Definition>> {
    let since_beta = &[Version::current("v1"), Version::current("v1beta1")];
    let since_alpha = &[Version::current("v1"), Version::deprecated("v1alpha1"), Version::current("v1beta1")];
    let plain = |kind: Definition, short| kind.short_name(short).in_category().columns(&[AGE], &[]);
    let ready =
        |kind, short| plain(kind, short).columns(&[AGE, ("Ready", "string", ".status.conditionStatus.ready")], &[]);
    let with_mode = |kind, short| ready(kind, short).selectable_by(".spec.evaluation.mode");
    Ok(vec![
        with_mode(Definition::of::<cel::ValidatingPolicy>(since_alpha)?, "vpol"),
        with_mode(Definition::of::<cel::NamespacedValidatingPolicy>(since_beta)?, "nvpol"),
        with_mode(Definition::of::<cel::MutatingPolicy>(since_alpha)?, "mpol"),
        with_mode(Definition::of::<cel::NamespacedMutatingPolicy>(since_beta)?, "nmpol"),
        plain(Definition::of::<cel::GeneratingPolicy>(since_alpha)?, "gpol"),
        plain(Definition::of::<cel::NamespacedGeneratingPolicy>(since_beta)?, "ngpol"),
        ready(Definition::of::<cel::DeletingPolicy>(since_alpha)?, "dpol"),
        ready(Definition::of::<cel::NamespacedDeletingPolicy>(since_beta)?, "ndpol"),
        ready(Definition::of::<cel::image::ImageValidatingPolicy>(since_alpha)?, "ivpol"),
        ready(Definition::of::<cel::image::NamespacedImageValidatingPolicy>(since_beta)?, "nivpol"),
        Definition::of::<cel::PolicyException>(since_alpha)?,
    ])
}

fn classic_policies() -> Result<Vec<Definition>> {
    let versions = &[Version::current("v1"), Version::current("v2beta1").adjusted(policy_v2beta1)];
    let columns = [
        ("Admission", "boolean", ".spec.admission"),
        ("Background", "boolean", ".spec.background"),
        ("Ready", "string", r#".status.conditions[?(@.type == "Ready")].status"#),
        AGE,
        ("Message", "string", r#".status.conditions[?(@.type == "Ready")].message"#),
    ];
    let wide = [
        ("Failure Policy", "string", ".spec.failurePolicy"),
        ("Validate", "integer", ".status.rulecount.validate"),
        ("Mutate", "integer", ".status.rulecount.mutate"),
        ("Generate", "integer", ".status.rulecount.generate"),
        ("Verify Images", "integer", ".status.rulecount.verifyimages"),
    ];
    let policy = |kind: Definition, short| kind.short_name(short).in_category().columns(&columns, &wide);
    Ok(vec![
        policy(Definition::of::<classic::ClusterPolicy>(versions)?, "cpol"),
        policy(Definition::of::<classic::Policy>(versions)?, "pol"),
    ])
}

fn classic_others() -> Result<Vec<Definition>> {
    let with_conditions = &[Version::current("v2"), Version::deprecated("v2beta1")]
        .map(|version| version.adjusted(|schema| without_old_operators(field(schema, "spec.conditions")?)));
    let cleanup = |kind: Definition, short| {
        kind.short_name(short).in_category().columns(&[("Schedule", "string", ".spec.schedule"), AGE], &[])
    };
    let entry_versions = &[
        Version::current("v2").adjusted(|schema| remove(field(schema, "status")?, &["ready"])),
        Version::deprecated("v2alpha1"),
        Version::current("v2beta1"),
    ];
    let entry_columns = [
        AGE,
        ("Refresh Interval", "string", ".spec.apiCall.refreshInterval"),
        ("Last Refresh", "date", ".status.lastRefreshTime"),
    ];
    let request_versions = &[Version::retired("v1beta1").adjusted(update_request_v1beta1), Version::current("v2")];
    let request_columns = [
        ("Policy", "string", ".spec.policy"),
        ("RuleType", "string", ".spec.requestType"),
        ("ResourceKind", "string", ".spec.resource.kind"),
        ("ResourceName", "string", ".spec.resource.name"),
        ("ResourceNamespace", "string", ".spec.resource.namespace"),
        ("Status", "string", ".status.state"),
        AGE,
    ];
    Ok(vec![
        cleanup(Definition::of::<classic::ClusterCleanupPolicy>(with_conditions)?, "ccleanpol"),
        cleanup(Definition::of::<classic::CleanupPolicy>(with_conditions)?, "cleanpol"),
        Definition::of::<classic::PolicyException>(with_conditions)?.short_name("polex").in_category(),
        Definition::of::<classic::GlobalContextEntry>(entry_versions)?
            .short_name("gctxentry")
            .in_category()
            .columns(&entry_columns, &[]),
        Definition::of::<classic::update_request::UpdateRequest>(request_versions)?
            .short_name("ur")
            .in_category()
            .columns(&request_columns, &[]),
    ])
}

fn policy_reports() -> Result<Vec<Definition>> {
    let versions = &[Version::current("v1alpha2")];
    let columns = [
        ("Kind", "string", ".scope.kind"),
        ("Name", "string", ".scope.name"),
        ("Pass", "integer", ".summary.pass"),
        ("Fail", "integer", ".summary.fail"),
        ("Warn", "integer", ".summary.warn"),
        ("Error", "integer", ".summary.error"),
        ("Skip", "integer", ".summary.skip"),
        AGE,
    ];
    Ok(vec![
        Definition::of::<report::PolicyReport>(versions)?.short_name("polr").columns(&columns, &[]),
        Definition::of::<report::ClusterPolicyReport>(versions)?.short_name("cpolr").columns(&columns, &[]),
    ])
}

fn ephemeral_reports() -> Result<Vec<Definition>> {
    let versions = &[Version::current("v1")];
    let columns = [
        ("Source", "string", r".metadata.labels['audit\.kyverno\.io/source']"),
        ("Group", "string", r".metadata.labels['audit\.kyverno\.io/resource\.group']"),
        ("Kind", "string", r".metadata.labels['audit\.kyverno\.io/resource\.kind']"),
        ("Owner", "string", r".metadata.annotations['audit\.kyverno\.io/resource\.name']"),
        ("Pass", "integer", ".spec.summary.pass"),
        ("Fail", "integer", ".spec.summary.fail"),
        ("Warn", "integer", ".spec.summary.warn"),
        ("Error", "integer", ".spec.summary.error"),
        ("Skip", "integer", ".spec.summary.skip"),
        AGE,
    ];
    let wide = [
        ("Uid", "string", r".metadata.labels['audit\.kyverno\.io/resource\.uid']"),
        ("Hash", "string", r".metadata.labels['audit\.kyverno\.io/resource\.hash']"),
    ];
    let report = |kind: Definition, short| kind.short_name(short).in_category().columns(&columns, &wide);
    Ok(vec![
        report(Definition::of::<report::EphemeralReport>(versions)?, "ephr"),
        report(Definition::of::<report::ClusterEphemeralReport>(versions)?, "cephr"),
    ])
}

/// `v2beta1` drops what `v1` deprecates, and gives conditions a schema.
fn policy_v2beta1(schema: &mut Value) -> Result<()> {
    let rule = field(schema, "spec.rules")?;
    for filters in ["match", "exclude"] {
        remove(field(rule, filters)?, &["resources", "roles", "clusterRoles", "subjects"])?;
    }
    remove(field(rule, "validate")?, &["allowExistingViolations"])?;
    let old_fields =
        ["image", "key", "roots", "issuer", "subject", "additionalExtensions", "annotations", "cosignOCI11"];
    remove(field(rule, "verifyImages")?, &old_fields)?;

    let mut conditions = field(rule, "validate.foreach.preconditions")?.clone();
    take(&mut conditions, "x-kubernetes-preserve-unknown-fields");
    without_old_operators(&mut conditions)?;
    for (path, description) in
        [("preconditions", "Conditions for the rule to apply."), ("validate.deny.conditions", "Absent means always.")]
    {
        extend(&mut conditions, json!({ "description": description }));
        *field(rule, path)? = conditions.clone();
    }
    Ok(())
}

fn without_old_operators(conditions: &mut Value) -> Result<()> {
    ["any.operator", "all.operator"].iter().try_for_each(|path| forbid(field(conditions, path)?, &["In", "NotIn"]))
}

fn update_request_v1beta1(schema: &mut Value) -> Result<()> {
    remove(field(schema, "spec")?, &["ruleContext"])?;
    remove(field(schema, "spec.context.userInfo")?, &["synchronize"])?;
    forbid(field(schema, "spec.requestType")?, &["cel-generate", "cel-mutate"])?;
    set(field(schema, "status")?, "handler", json!({ "type": "string" }))
}
