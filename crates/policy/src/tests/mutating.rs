use super::*;

const LABEL: &str = "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}";
const CONFIG_MAPS: &str = "{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}";
const EXISTING: &str = "evaluation: {mutateExisting: {enabled: true}}";
const MAPS: [&str; 4] = [
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, labels: {tier: web}}}",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop}}",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: bank}}",
    "{apiVersion: v1, kind: Namespace, metadata: {name: bank, labels: {tier: secret}}}",
];

/// An expression that opens with `[` is a JSON patch.
fn mutations(expressions: &[&str]) -> String {
    let mutation = |expression: &&str| match expression.starts_with('[') {
        true => format!(r#"{{patchType: JSONPatch, jsonPatch: {{expression: "{expression}"}}}},"#),
        false => format!(r#"{{patchType: ApplyConfiguration, applyConfiguration: {{expression: "{expression}"}}}},"#),
    };
    format!("mutations: [{}]", expressions.iter().map(mutation).collect::<String>())
}

fn mutating(spec: &str, expressions: &[&str]) -> String {
    policy("MutatingPolicy", &format!("{PODS}, {}, {spec}", mutations(expressions)))
}

/// Checks the one result, and the value at `path` of the patched object.
#[track_caller]
fn check(objects: &[&str], object: &str, origin: Origin, result: &str, patched: Option<(&str, &str)>) {
    let world = World::new(objects);
    let response = world.run(Stage::Mutate, object, origin).remove(0);
    assert_eq!(response.results.iter().map(describe).collect::<Vec<_>>(), [result]);
    assert_eq!(response.patched.is_some(), patched.is_some());
    for (found, (path, expected)) in response.patched.iter().zip(patched) {
        assert_eq!(found.root().at(&path.split('.').collect::<Vec<_>>()), Some(document(expected).root()));
    }
}

#[test]
fn mutations_run_in_order_and_an_error_discards_them_all() {
    let copy = "[JSONPatch{op: 'add', path: '/metadata/labels/copy', value: object.metadata.labels.seen}]";
    let tested = "[JSONPatch{op: 'remove', path: '/spec'}, JSONPatch{op: 'test', path: '/kind', value: 'Job'}]";
    let error = |cause: &str| format!("error evaluation denies: failed to evaluate policy: {cause}");
    for (expressions, result, labels) in [
        (&[LABEL, copy][..], "pass: success".into(), Some("{team: a, seen: 'yes', copy: 'yes'}")),
        (&[tested, LABEL], "pass: success".into(), Some("{team: a, seen: 'yes'}")),
        (&[tested, "Object{metadata: Object.metadata{labels: {'team': 'a'}}}"], "pass: success".into(), None),
        (&[copy, LABEL], error("no such key: seen"), None),
        (&[LABEL, "[JSONPatch{op: 'swap', path: '/a'}]"], error("JSON Patch: Unexpected kind: swap"), None),
        (&["[JSONPatch{op: 'replace', path: '', value: 1}]"], error("JSON Patch: the result is not an object"), None),
        (
            &[LABEL, "Object{spec: Object.spec{tolerations: []}}"],
            error(
                "error applying patch: invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .spec.tolerations",
            ),
            None,
        ),
    ] {
        let labels = labels.map(|labels| ("metadata.labels", labels));
        check(&[&mutating("", expressions)], POD, Origin::Admission, &result, labels);
    }
}

#[test]
fn the_settings_decide_what_a_result_does() {
    let failing = "matchConditions: [{name: c, expression: 'object.nothing == 1'}]";
    for (spec, origin, result) in [
        (String::new(), Origin::Scan, "fail denies: mutation is not applied"),
        (failing.into(), Origin::Admission, "error evaluation denies: failed to evaluate policy: no such key: nothing"),
        (
            format!("{failing}, failurePolicy: Ignore"),
            Origin::CommandLine,
            "error evaluation warns: failed to evaluate policy: no such key: nothing",
        ),
        (
            "variables: [{name: go, expression: 'false'}], matchConditions: [{name: c, expression: variables.go}]"
                .into(),
            Origin::Admission,
            "skip: skip",
        ),
    ] {
        check(&[&mutating(&spec, &[LABEL])], POD, origin, result, None);
    }
    let server_side =
        mutating("evaluation: {useServerSideApply: true}", &["Object{spec: Object.spec{tolerations: []}}"]);
    check(&[&server_side], POD, Origin::Admission, "pass: success", Some(("spec.tolerations", "[]")));
    let excepted = "skip exception: rule is skipped due to policy exception: shop/e";
    check(&[&mutating("", &[LABEL]), &exception_for("MutatingPolicy", "true")], POD, Origin::Admission, excepted, None);
}

#[test]
fn a_kind_without_a_schema_is_an_error() {
    let policy = mutating("", &[LABEL]).replace("[pods]", "[widgets]");
    let result = "error evaluation denies: failed to evaluate policy: error applying patch: there is no schema for Widget in v1; an ApplyConfiguration needs its CRD";
    check(&[&policy], &POD.replace("Pod", "Widget"), Origin::Admission, result, None);
}

#[test]
fn a_patch_that_doubles_the_object_is_stopped() {
    let doubling = "[JSONPatch{op: 'copy', from: '/spec', path: '/spec/containers/-'}]";
    let result = "error evaluation denies: failed to evaluate policy: JSON Patch: the result is larger than the limit of 16777216 bytes";
    check(&[&mutating("", &[doubling; 40])], POD, Origin::Admission, result, None);
}

#[test]
fn a_pod_policy_patches_the_templates_of_controllers() {
    let policy = mutating(
        "matchConditions: [{name: c, expression: \"object.metadata.name == 'web' && has(object.spec.containers)\"}]",
        &["Object {spec: Object.spec{hostname: object.spec.containers[0].name}}"],
    );
    let template = "template: {spec: {containers: [{name: app}]}}";
    let deployment =
        format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{{template}}}}}");
    let cron_job = format!(
        "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: web}}, spec: {{jobTemplate: {{spec: {{{template}}}}}}}}}"
    );
    for (object, path, variant) in [
        (&deployment, "spec.template.spec.hostname", 2),
        (&cron_job, "spec.jobTemplate.spec.template.spec.hostname", 1),
    ] {
        check(&[&policy], object, Origin::Admission, "pass: success", Some((path, "app")));
        assert_eq!(World::new([&policy]).run(Stage::Mutate, object, Origin::Admission)[0].results[0].variant, variant);
    }
    assert_eq!(compile(&policy).plain_variants(), [true, true, false]);
}

#[test]
fn a_namespaced_policy_patches_nothing_out_of_its_namespace() {
    let policy = in_shop(&mutating("", &["Object{metadata: Object.metadata{namespace: 'bank'}}"]));
    let result = "error evaluation denies: failed to evaluate policy: the mutations may not change metadata.namespace";
    check(&[&policy], POD, Origin::Admission, result, None);
    assert!(World::new([&policy]).run(Stage::Mutate, &POD.replace("shop", "bank"), Origin::Admission).is_empty());
}

#[test]
fn only_a_policy_that_asks_is_reinvoked() {
    for (spec, expected) in [("", false), ("reinvocationPolicy: Never", false), ("reinvocationPolicy: IfNeeded", true)]
    {
        let webhooks = compile(&mutating(spec, &[LABEL])).webhooks().to_vec();
        assert_eq!(
            webhooks.iter().map(|one| (one.phase, one.reinvoked)).collect::<Vec<_>>(),
            [(Phase::Mutating, expected)]
        );
    }
}

/// Each result of creating a Pod, as the changed target's name and subresource or else the result's description.
#[track_caller]
fn check_targets(policy: &str, expected: &[&str]) {
    let world = World::new([policy].into_iter().chain(MAPS));
    assert!(world.run(Stage::Mutate, POD, Origin::Admission).iter().all(|inline| inline.results.is_empty()));
    let results = world.run(Stage::MutateExisting, POD, Origin::Background).remove(0).results;
    let summary = |result: &RuleResult<'_>| match (result.objects.as_slice(), &result.target) {
        ([object], Some(target)) if object.root().text_at(&["metadata", "labels", "seen"]) == "yes" => {
            format!("{} {}", target.name, target.subresource).trim().to_owned()
        }
        _ => describe(result),
    };
    assert_eq!(results.iter().map(summary).collect::<Vec<_>>(), expected, "{policy}");
}

fn with_targets(targets: &str, spec: &str, expression: &str) -> String {
    mutating(&format!("{EXISTING}, targetMatchConstraints: {{{targets}}}, {spec}"), &[expression])
}

#[test]
fn targets_are_listed_by_rules_or_given_by_an_expression() {
    let rules = format!("resourceRules: [{CONFIG_MAPS}]");
    let named = |name: &str| CONFIG_MAPS.replace('}', &format!(", resourceNames: [{name}]}}"));
    let get =
        |name: &str| format!("expression: \"resource.Get('v1', 'configmaps', object.metadata.namespace, '{name}')\"");
    let same_namespace = "object.metadata.namespace != request.object.metadata.namespace";
    for (targets, spec, expected) in [
        (rules.clone(), "", &["a", "b", "c"][..]),
        (format!("resourceRules: [{}]", named("b")), "", &["b"]),
        (format!("{rules}, excludeResourceRules: [{}]", named("b")), "", &["a", "c"]),
        (format!("{rules}, objectSelector: {{matchLabels: {{tier: web}}}}"), "", &["a"]),
        (format!("{rules}, namespaceSelector: {{matchLabels: {{tier: secret}}}}"), "", &["c"]),
        (rules.clone(), "matchConditions: [{name: c, expression: 'false'}]", &[]),
        (
            rules.clone(),
            &format!("targetMatchConditions: [{{name: c, expression: '{same_namespace}'}}]"),
            &["skip: skip", "skip: skip", "c"],
        ),
        (format!("{}, {}", get("b"), rules.replace("maps", "maps/status")), "", &["b status"]),
        (get("missing"), "", &[]),
        (rules.replace("['']", "[apps, '']"), "", &["a", "b", "c"]),
        ("expression: \"resource.List('v1', 'configmaps', 'shop')\"".into(), "", &["a", "b"]),
        (
            rules.replace("configmaps", "secrets"),
            "",
            &["error evaluation: failed to evaluate policy: failed to find the targets: connection refused"],
        ),
    ] {
        check_targets(&with_targets(&targets, spec, LABEL), expected);
    }
}

#[test]
fn targets_stay_in_the_policys_namespace_and_keep_their_identity() {
    let rules = format!("resourceRules: [{CONFIG_MAPS}]");
    check_targets(&in_shop(&with_targets(&rules, "", LABEL)), &["a", "b"]);
    for (kind, namespace, name, cause) in [
        ("Pod", "bank", "a", r#"a policy in namespace "shop" cannot change an object in "bank""#),
        ("Node", "shop", "a", r#"a policy in namespace "shop" cannot change a cluster-scoped Node"#),
        ("Pod", "shop", "../../bank/pods/a", "metadata.name may not be '.' or '..', or contain '/' or '%'"),
    ] {
        let metadata = format!("dyn({{'namespace': '{namespace}', 'name': '{name}'}})");
        let made_up =
            format!(r#"expression: "{{'apiVersion': dyn('v1'), 'kind': dyn('{kind}'), 'metadata': {metadata}}}""#);
        let error = format!("error evaluation: failed to evaluate policy: failed to find the targets: {cause}");
        check_targets(&in_shop(&with_targets(&made_up, "", LABEL)), &[&error]);
    }
    check_targets(
        &with_targets(&rules, "", "Object{metadata: Object.metadata{name: 'a'}}"),
        &[
            "pass: success",
            "error evaluation: failed to evaluate policy: the mutations may not change metadata.name",
            "error evaluation: failed to evaluate policy: the mutations may not change metadata.name",
        ],
    );
}

#[test]
fn each_target_gets_random_values_of_its_own() {
    let patch = "[JSONPatch{op: 'add', path: '/data', value: random('[a-z]{16}')}]";
    let policy = with_targets(&format!("resourceRules: [{CONFIG_MAPS}]"), "", patch);
    let world = World::new([policy.as_str()].into_iter().chain(MAPS));
    let results = world.run(Stage::MutateExisting, POD, Origin::Background).remove(0).results;
    let values: std::collections::HashSet<_> =
        results.iter().map(|it| it.objects[0].root().text_at(&["data"])).collect();
    assert_eq!(values.len(), 3, "{values:?}");
}

#[test]
fn a_stored_policy_runs_without_its_malformed_entries() {
    let policy = mutating("", &[LABEL]).replace("mutations: [", "mutations: [{patchType: JSONPatch}, ");
    check(&[&policy], POD, Origin::Admission, "pass: success", Some(("metadata.labels.seen", "'yes'")));
}

#[test]
fn the_number_of_targets_is_limited() {
    check_targets(
        &with_targets("expression: \"{'items': lists.range(10001).map(i, {'a': i})}\"", "", LABEL),
        &["error evaluation: failed to evaluate policy: 10001 targets are more than the limit of 10000"],
    );
}
