//! ClusterPolicy and Policy, and what both families have in common with them.

use anyhow::{Result, ensure};
use ephor_e2e::{Story, eventually, text};
use serde_json::json;

use super::*;

const MUTATING_WEBHOOKS: (&str, &str) = ("MutatingWebhookConfiguration", "kyverno-resource-mutating-webhook-cfg");

fn labelling(key: &str, value: &str) -> String {
    format!("name: {key}, mutate: {{patchStrategicMerge: {{metadata: {{labels: {{{key}: \"{value}\"}}}}}}}}")
}

#[test]
fn a_denial_lists_every_violated_rule_also_while_an_object_is_being_deleted() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let namespace = cluster.scratch_namespace()?;
    namespace
        .apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {team: a}, finalizers: [a.test/a]}}")?;
    namespace.delete("ConfigMap", "a")?.assert_accepted()?;
    let no_name = "name: named, validate: {failureAction: Enforce, message: No such name., \
                   deny: {conditions: {all: [{key: '{{request.name}}', operator: Equals, value: unlabelled}]}}}";
    let audited = "name: audited, validate: {deny: {}}";
    let resources = "{kinds: [ConfigMap], operations: [CREATE, UPDATE], namespaces: ['scratch-*']}";
    cluster.install(&cluster_policy("tidy", resources, &[NEEDS_TEAM, no_name, audited]))?;

    let denial = eventually("a denial", || namespace.dry_run(UNLABELLED)?.assert_refused("was blocked"))?;
    let expected = format!(
        "admission webhook \"validate.kyverno.svc-fail\" denied the request: \n\n\
         resource ConfigMap/{}/unlabelled was blocked due to the following policies \n\n\
         tidy:\n  named: No such name.\n  team: 'validation error: Name a team. rule team failed at path /metadata/labels/'\n",
        namespace.namespace
    );
    assert_eq!(denial, expected);
    let unlabel = || namespace.patch("ConfigMap", "a?dryRun=All", "metadata: {labels: {team: null}}");
    unlabel()?.assert_refused("Name a team.")?;
    assert_eq!(cluster.get("ClusterPolicy", "tidy")?["status"]["rulecount"]["validate"], 3);

    cluster.delete("ClusterPolicy", "tidy")?.assert_accepted()?;
    cluster.install(&require_team(json!({"matchConstraints": on("configmaps", "UPDATE")})))?;
    eventually("a denial", || unlabel()?.assert_denied_by("require-team"))?;
    namespace.patch("ConfigMap", "a", "metadata: {finalizers: null}")?.assert_accepted().map(drop)
}

#[test]
fn policies_with_the_same_conditions_are_judged_in_one_call() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let conditions =
        "webhookConfiguration: {matchConditions: [{name: c, expression: \"request.name != 'spared'\"}]}, rules:";
    for name in ["first", "second"] {
        cluster.install(&cluster_policy(name, "{kinds: [ConfigMap]}", &[NEEDS_TEAM]).replace("rules:", conditions))?;
    }
    let denial = eventually("both denials", || cluster.dry_run(UNLABELLED)?.assert_refused("\nsecond:"))?;
    assert!(denial.contains("\nfirst:"), "{denial}");
    assert_eq!(cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["webhooks"].as_array().unwrap().len(), 1);
    cluster.dry_run(&UNLABELLED.replace("unlabelled", "spared"))?.assert_accepted().map(drop)
}

#[test]
fn a_rule_on_pods_also_judges_their_ephemeral_containers() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let namespace = cluster.scratch_namespace()?;
    namespace.apply(POD)?;
    let rule =
        "name: images, validate: {failureAction: Enforce, pattern: {spec: {=(ephemeralContainers): [{image: safe}]}}}";
    cluster.install(&cluster_policy("debugging", "{kinds: [Pod]}", &[rule]))?;
    let debug = |image| {
        let patch = format!("spec: {{ephemeralContainers: [{{name: debug, image: {image}}}]}}");
        namespace.patch("Pod", "a/ephemeralcontainers?dryRun=All", &patch)
    };
    eventually("a denial", || debug("other")?.assert_refused("/spec/ephemeralContainers/0/image/"))?;
    debug("safe")?.assert_accepted()?;

    let no_debugger = "!has(object.spec.ephemeralContainers)";
    cluster.install(&policy("no-debugger", no_debugger, json!({"matchConstraints": on("pods", "UPDATE")})))?;
    eventually("a denial", || debug("safe")?.assert_denied_by("no-debugger")).map(drop)
}

#[test]
fn both_families_mutate_on_each_others_results_and_a_dry_run_leaves_no_trace() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let namespace = cluster.scratch_namespace()?;
    let resources = format!("{{kinds: [ConfigMap], namespaces: [{}]}}", namespace.namespace);
    let copy =
        labelling("copy", "{{request.object.metadata.labels.first}}-{{request.object.metadata.labels.cel || 'x'}}");
    cluster.install(&cluster_policy("a", &resources, &[&labelling("first", "one")]))?;
    cluster.install(&cluster_policy("b", &resources, &[&copy]))?;
    cluster.install(&cluster_policy("c", &resources, &["name: audited, validate: {deny: {}}"]))?;
    cluster.install(
        r#"{apiVersion: policies.kyverno.io/v1, kind: MutatingPolicy, metadata: {name: cel}, spec: {
            matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]},
            mutations: [{patchType: ApplyConfiguration,
                         applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'cel': 'two'}}}"}}]}}"#,
    )?;
    let labels = json!({"first": "one", "cel": "two", "copy": "one-two"});
    eventually("all mutations", || {
        let dry = namespace.dry_run(&UNLABELLED.replace("unlabelled", "dry"))?.assert_accepted()?;
        ensure!(dry["metadata"]["labels"] == labels, "{dry}");
        Ok(())
    })?;
    assert_eq!(namespace.create(UNLABELLED)?.assert_accepted()?["metadata"]["labels"], labels);
    // Both are written in order, so whatever the dry run made would be here by now.
    let (reports, events) = eventually("two reports and an event", || {
        let (reports, events) = (namespace.list("EphemeralReport")?, namespace.list(EVENT)?);
        ensure!(reports.len() >= 2 && !events.is_empty());
        Ok((reports, events))
    })?;
    assert!(reports.iter().all(|report| text(report, "/spec/owner/name") == "unlabelled"), "{reports:?}");
    assert!(events.iter().all(|event| text(event, "/regarding/name") == "unlabelled"), "{events:?}");
    Ok(())
}

#[test]
fn a_policy_on_every_kind_labels_the_creator_and_lets_the_engine_start_again() -> Result<()> {
    let cluster = Story::begin()?;
    let mut admission = cluster.admission(&[])?;
    let namespace = cluster.scratch_namespace()?;
    let creator = labelling("creator", "{{ replace_all(request.userInfo.username, ':', '.') | truncate(@, `60`) }}");
    cluster.install(&cluster_policy("creator", "{kinds: ['*'], operations: [CREATE]}", &[&creator]))?;
    let is_labelled = |object: &str| {
        let created = namespace.dry_run(object)?.assert_accepted()?;
        ensure!(text(&created, "/metadata/labels/creator") == "admin", "{created}");
        Ok(())
    };
    eventually("a label", || is_labelled(UNLABELLED))?;
    is_labelled("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}")?;
    // The controller manager gives a new namespace its account, and the engine still keeps a policy's status.
    let account = cluster.scratch_namespace()?.get("ServiceAccount", "default")?;
    assert_eq!(text(&account, "/metadata/labels/creator"), "admin");
    enforce_team(&cluster)?;
    cluster.delete("ValidatingPolicy", "require-team")?.assert_accepted()?;
    eventually("its webhook to go", || {
        ensure!(cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["webhooks"].is_null());
        Ok(())
    })?;

    admission.kill();
    namespace.dry_run(UNLABELLED)?.assert_refused("failed calling webhook")?;
    namespace.dry_run("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}}")?.assert_accepted()?;
    for home in ["kyverno", "kube-system", "kube-node-lease"] {
        eventually(home, || cluster.in_namespace(home).dry_run(UNLABELLED)?.assert_accepted())?;
    }
    admission.restart()?;
    eventually("a label again", || is_labelled(UNLABELLED))
}

#[test]
fn a_webhook_follows_a_kind_that_comes_after_its_policy() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    cluster.install(&cluster_policy("widgets", "{kinds: [Widget]}", &[&labelling("seen", "it")]))?;
    assert!(cluster.get(MUTATING_WEBHOOKS.0, MUTATING_WEBHOOKS.1)?["webhooks"].is_null());
    cluster.apply(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.late.test}, \
          spec: {group: late.test, scope: Cluster, names: {kind: Widget, plural: widgets}, \
          versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    )?;
    eventually("a label", || {
        let widget =
            cluster.dry_run("{apiVersion: late.test/v1, kind: Widget, metadata: {name: a}}")?.assert_accepted()?;
        ensure!(text(&widget, "/metadata/labels/seen") == "it", "{widget}");
        Ok(())
    })
}

#[test]
fn without_auto_update_the_webhooks_ask_for_everything_and_are_the_operators_to_narrow() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&["--autoUpdateWebhooks=false"])?;
    let mut webhooks = eventually("the webhooks", || Ok(cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["webhooks"].take()))?;
    assert_eq!(text(&webhooks, "/0/rules/0/resources/0"), "*/*");
    webhooks[0]["timeoutSeconds"] = json!(21);
    cluster.patch(WEBHOOKS, RESOURCE_WEBHOOKS, &json!({"webhooks": webhooks}).to_string())?.assert_accepted()?;
    let conditions = "webhookConfiguration: {matchConditions: [{name: a, expression: 'true'}]}, background:";
    let policy = cluster_policy("tidy", "{kinds: [ConfigMap], operations: [CREATE]}", &[NEEDS_TEAM]);
    cluster.install(&policy.replace("background:", conditions))?;
    eventually("a denial", || cluster.dry_run(UNLABELLED)?.assert_refused("Name a team."))?;
    assert_eq!(cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS)?["webhooks"], webhooks);
    Ok(())
}

#[test]
fn images_follow_the_default_registry_of_the_config_map() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let rule = labelling("registry", "{{ images.containers.a.registry || 'none' }}");
    cluster.install(&cluster_policy("origin", "{kinds: [Pod], names: [a]}", &[&rule]))?;
    for (data, registry) in
        [("{defaultRegistry: mirror.example}", "mirror.example"), ("{enableDefaultRegistryMutation: 'false'}", "none")]
    {
        cluster.in_namespace("kyverno").patch("ConfigMap", "kyverno", &format!("data: {data}"))?.assert_accepted()?;
        eventually(registry, || {
            let pod = cluster.dry_run(POD)?.assert_accepted()?;
            ensure!(text(&pod, "/metadata/labels/registry") == registry, "{pod}");
            Ok(())
        })?;
    }
    Ok(())
}
