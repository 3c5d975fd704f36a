use super::*;

const MAP: &str = "apiVersion: v1, kind: ConfigMap";

fn generating(members: &str) -> String {
    with_rules(&[&format!("generate: {{{members}}}")])
}

fn world(policy: &str) -> World {
    World::new([
        policy.into(),
        config_map("bank", "a", "uid: u1, resourceVersion: '7', labels: {copy: 'yes'}, ownerReferences: [{name: o}]"),
        config_map("bank", "b", "uid: u2"),
        config_map("shop", "c", "uid: u3, labels: {copy: 'yes'}"),
    ])
}

fn result(world: &World) -> RuleResult<'_> {
    world.run(Stage::Generate, POD, Origin::Background).remove(0).results.remove(0)
}

#[track_caller]
fn check(policy: &str, summary: &str, objects: &[&str]) {
    let world = world(policy);
    let result = result(&world);
    assert!(describe(&result).starts_with(summary), "{}", describe(&result));
    assert_eq!(keys(&result), objects);
}

#[test]
fn data_takes_its_identity_from_the_rule() {
    let data = "{kind: Secret, metadata: {name: x, namespace: z, uid: u}, data: {of: '{{request.name}}'}}";
    let world = world(&generating(&format!("{MAP}, name: m, namespace: '{{{{request.namespace}}}}', data: {data}")));
    let result = result(&world);
    let expected = format!("{{{MAP}, metadata: {{name: m, namespace: shop}}, data: {{of: web}}}}");
    assert_eq!((result.outcome, result.objects.len()), (Outcome::Pass, 1));
    assert_eq!((result.objects[0].root(), &result.objects[0].source), (document(&expected).root(), &None));
}

#[test]
fn a_rule_without_data_generates_an_empty_object() {
    check(&generating(&format!("{MAP}, name: m, namespace: shop")), "pass", &["shop/m"]);
}

#[test]
fn on_the_command_line_a_failure_is_only_a_message() {
    let world = world(&generating(&format!("{MAP}, name: '{{{{request.object.nothing}}}}', namespace: shop")));
    let result = world.run(Stage::Generate, POD, Origin::CommandLine).remove(0).results.remove(0);
    assert!(describe(&result).starts_with("pass r0: variable substitution failed") && result.objects.is_empty());
}

#[test]
fn a_copy_names_its_source_and_loses_its_owners() {
    let world = world(&generating(&format!("{MAP}, name: m, namespace: shop, clone: {{namespace: bank, name: a}}")));
    let copy = result(&world).objects.remove(0);
    let expected = config_map("shop", "m", "labels: {copy: 'yes', generate.kyverno.io/source-uid: u1}");
    assert_eq!(copy.root(), document(&expected).root());
    let Source { api_version, kind, namespace, name, uid } = *copy.source.unwrap();
    assert_eq!([api_version, kind, namespace, name, uid], ["v1", "ConfigMap", "bank", "a", "u1"]);
}

#[test]
fn nothing_is_copied_onto_itself() {
    let list = "kinds: [v1/ConfigMap], selector: {matchExpressions: [{key: copy, operator: Exists}]}";
    check(&generating(&format!("namespace: shop, cloneList: {{{list}}}")), "pass", &["shop/a"]);
    check(&generating(&format!("namespace: bank, cloneList: {{namespace: bank, {list}}}")), "pass", &[]);
    check(&generating(&format!("{MAP}, name: c, namespace: shop, clone: {{namespace: shop, name: c}}")), "pass", &[]);
}

#[test]
fn a_missing_source_is_told_from_a_failed_lookup() {
    let classic = |kind: &str| {
        generating(&format!(
            "apiVersion: v1, kind: {kind}, name: m, namespace: shop, clone: {{namespace: bank, name: z}}"
        ))
    };
    let cel = |plural: &str| {
        let expression = format!("generator.Apply('shop', [resource.Get('v1', '{plural}', 'bank', 'z')])");
        policy("GeneratingPolicy", &format!(r#"{PODS}, generate: [{{expression: "{expression}"}}]"#))
    };
    let gone: &[&str] = &["source resource v1/configmaps/bank/z not found"];
    for (policy, expected) in
        [(classic("ConfigMap"), gone), (cel("configmaps"), gone), (classic("Service"), &[]), (cel("services"), &[])]
    {
        let world = world(&policy);
        let result = result(&world);
        assert_eq!(result.outcome, Outcome::Error);
        assert_eq!(result.missing_sources.iter().map(ToString::to_string).collect::<Vec<_>>(), expected, "{policy}");
    }
}

#[test]
fn one_failing_element_does_not_stop_the_rest() {
    let unless_b = "preconditions: {all: [{key: '{{element}}', operator: NotEquals, value: b}]}";
    let entry = format!("{MAP}, name: '{{{{element}}}}', namespace: shop, data: {{}}, {unless_b}");
    let policy = generating(&format!(r#"foreach: [{{list: '`["a", "b", "", null, "c"]`', {entry}}}]"#));
    check(&policy, "error r0: element 2: name can not be empty", &["shop/a", "shop/c"]);
}

#[test]
fn a_namespaced_policy_stays_in_its_namespace() {
    let bank = r#""{{ 'bank' }}""#;
    for (members, error) in [
        (format!("{MAP}, name: m, namespace: {bank}, data: {{}}"), "cross-namespace generation denied"),
        (format!("{MAP}, name: ../../bank/configmaps/a, namespace: shop, data: {{}}"), "metadata.name may not"),
        ("apiVersion: v1, kind: Node, name: m, namespace: shop, data: {}".into(), "cross-scope generation denied"),
        (
            format!("{MAP}, name: m, namespace: shop, clone: {{namespace: {bank}, name: a}}"),
            r#"failed to get the source: a policy in namespace "shop" cannot read objects in "bank""#,
        ),
        (format!("{MAP}, name: m, namespace: {bank}, clone: {{namespace: shop, name: c}}"), "cross-namespace"),
        ("namespace: shop, cloneList: {kinds: [v1/ConfigMap]}".into(), "failed to list the sources: a policy in"),
    ] {
        check(&confined(&generating(&members)), &format!("error r0: {error}"), &[]);
    }
    let inside = format!("{MAP}, name: m, namespace: shop, clone: {{namespace: shop, name: c}}");
    check(&confined(&generating(&inside)), "pass", &["shop/m"]);
}

#[test]
fn an_exempt_trigger_generates_nothing() {
    let world = World::new([&generating(&format!("{MAP}, name: m, namespace: shop, data: {{}}")), exempting_web()]);
    let result = result(&world);
    assert_eq!(describe(&result), "skip r0: rule is skipped due to policy exception shop/e");
    assert!(result.objects.is_empty());
}

#[test]
fn the_settings_of_a_rule_outrank_those_of_its_policy() {
    let rules = with_rules(&[
        "generate: {synchronize: true, generateExisting: false}",
        "generate: {orphanDownstreamOnPolicyDelete: true}",
        "mutate: {targets: [{kind: Pod}], mutateExistingOnPolicyUpdate: true}",
    ]);
    let policy = compile(&rules.replace("spec: {", "spec: {generateExisting: true, useServerSideApply: true, "));
    let switches = |it: &Upkeep| [it.existing_triggers, it.synchronize, it.orphan, it.server_side_apply];
    let expected = [[false, true, false, true], [true, false, true, true], [true, false, false, false]];
    assert_eq!(policy.upkeep().iter().map(switches).collect::<Vec<_>>(), expected);
}
