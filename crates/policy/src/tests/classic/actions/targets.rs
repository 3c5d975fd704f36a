use super::*;

const MAPS: &str = "apiVersion: v1, kind: ConfigMap";
const PATCH: &str = "patchStrategicMerge: {data: {k: '{{@}} {{target.metadata.name}} {{request.name}}'}}";

fn on_targets(targets: &str, patch: &str) -> String {
    with_rules(&[&format!("mutate: {{targets: [{targets}], {patch}}}")])
}

/// Each result as `<outcome> <target>[/<subresource>] <data.k>`, or else as its description.
fn outcomes(policy: &str) -> Vec<String> {
    let maps = [config_map("bank", "a1", "labels: {l: x}"), config_map("shop", "a2", ""), config_map("shop", "b", "")];
    let world = World::new(maps.iter().map(String::as_str).chain([policy]));
    let summary = |result: &RuleResult<'_>| match (result.target.as_deref(), result.objects.as_slice()) {
        (Some(Target { namespace, name, subresource, .. }), [changed]) => {
            format!("{namespace}/{name}/{subresource}: {}", changed.root().text_at(&["data", "k"]))
        }
        _ => describe(result),
    };
    world.run(Stage::MutateExisting, POD, Origin::Background).remove(0).results.iter().map(summary).collect()
}

#[test]
fn targets_are_named_by_globs_and_selectors() {
    let (a1, a2, b) = ("bank/a1/: v a1 web", "shop/a2/: v a2 web", "shop/b/: v b web");
    for (address, expected) in [
        ("", vec![a1, a2, b]),
        ("name: 'a?'", vec![a1, a2]),
        ("namespace: 'b*'", vec![a1]),
        ("namespace: '{{request.namespace}}', name: b", vec![b]),
        ("selector: {matchLabels: {l: x}}", vec![a1]),
        ("name: z", vec![]),
    ] {
        assert_eq!(outcomes(&on_targets(&format!("{{{MAPS}, {address}}}"), PATCH)), expected, "{address}");
    }
    assert_eq!(outcomes(&on_targets(&format!("{{{MAPS}/status, name: b}}"), PATCH)), ["shop/b/status: v b web"]);
}

#[test]
fn each_target_has_its_own_context_and_result() {
    let only_b = "context: [{name: it, variable: {jmesPath: target.metadata.name}}], preconditions: [{key: '{{it}}', operator: Equals, value: b}]";
    let targets = format!("{{{MAPS}, namespace: shop, name: z}}, {{{MAPS}, namespace: shop, {only_b}}}");
    let missing = r#"error r0: failed to find targets[0]: configmaps "z" not found"#;
    assert_eq!(outcomes(&on_targets(&targets, PATCH)), [missing, "skip r0: preconditions not met", "shop/b/: v b web"]);
}

#[test]
fn targets_share_a_random_value_only_through_the_rule() {
    let values = |variable: &str, query: &str| {
        let context = format!(r#"context: [{{name: it, variable: {{jmesPath: "{variable}"}}}}], mutate:"#);
        let patch = format!(r#"patchStrategicMerge: {{data: {{k: "{{{{{query}}}}}"}}}}"#);
        let found = outcomes(&on_targets(&format!("{{{MAPS}, namespace: shop}}"), &patch).replace("mutate:", &context));
        found.iter().map(|line| line.rsplit(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let random = "random('[a-z]{16}')";
    assert!(matches!(values(random, "it").as_slice(), [first, second] if first == second && first.len() == 16));
    assert!(matches!(values(random, random).as_slice(), [first, second] if first != second));
    assert_eq!(values("target.metadata.name", "it"), ["a2", "b"]);
}

#[test]
fn a_variable_without_a_value_does_not_mean_every_object() {
    let policy = on_targets(&format!("{{{MAPS}, name: '{{{{request.object.nothing || `null`}}}}'}}"), PATCH);
    assert_eq!(outcomes(&policy), ["error r0: failed to find targets[0]: name must resolve to a string"]);
}

#[test]
fn a_namespaced_policy_changes_only_its_own_namespace() {
    let own = |targets: &str, patch| outcomes(&confined(&on_targets(targets, patch)));
    assert_eq!(own(&format!("{{{MAPS}, namespace: '*', name: 'a*'}}"), PATCH), ["shop/a2/: v a2 web"]);
    assert_eq!(
        own("{apiVersion: v1, kind: Node}", PATCH),
        ["error r0: failed to find targets[0]: a namespaced policy cannot reach nodes, which are cluster-scoped"]
    );
    assert_eq!(
        own(&format!("{{{MAPS}, name: b}}"), "patchStrategicMerge: {metadata: {namespace: bank}}"),
        ["error r0: the mutations may not change metadata.namespace"]
    );
}
