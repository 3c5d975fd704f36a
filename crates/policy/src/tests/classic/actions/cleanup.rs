use super::*;

fn cleaning(members: &str) -> String {
    let spec = format!("schedule: '0 * * * *', {members}");
    format!("{{apiVersion: kyverno.io/v2, kind: ClusterCleanupPolicy, metadata: {{name: p}}, spec: {{{spec}}}}}")
}

fn outcomes(policy: &str, object: &str) -> Vec<&'static str> {
    let world = World::new([policy]);
    let responses = world.run(Stage::Delete, object, Origin::Background);
    responses.iter().flat_map(|response| &response.results).map(|result| result.outcome.as_str()).collect()
}

#[test]
fn conditions_on_the_target_decide() {
    let context =
        "context: [{name: it, variable: {jmesPath: target.metadata.name}}, {name: far, apiCall: {urlPath: /down}}]";
    for (key, expected) in [
        ("it", "pass"),
        ("target.metadata.labels.team", "fail"),
        ("target.nothing", "error"),
        ("request.object.metadata.name", "error"),
        ("far || it", "error"),
    ] {
        let conditions = format!("conditions: {{all: [{{key: '{{{{{key}}}}}', operator: Equals, value: web}}]}}");
        assert_eq!(outcomes(&cleaning(&format!("{ON_PODS}, {context}, {conditions}")), POD), [expected], "{key}");
    }
}

#[test]
fn operations_neither_select_nor_spare() {
    let on_delete = "match: {any: [{resources: {kinds: [Pod], operations: [DELETE]}}]}";
    assert_eq!(outcomes(&cleaning(on_delete), POD), ["pass"]);
    let exclude = "exclude: {any: [{resources: {names: [web], operations: [DELETE]}}]}";
    assert!(outcomes(&cleaning(&format!("{ON_PODS}, {exclude}")), POD).is_empty());
}

#[test]
fn a_namespace_selector_narrows_namespaces_too() {
    let policy =
        cleaning("match: {any: [{resources: {kinds: [Namespace], namespaceSelector: {matchLabels: {l: x}}}}]}");
    let namespace =
        |label| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: m, labels: {{l: {label}}}}}}}");
    assert_eq!(outcomes(&policy, &namespace("x")), ["pass"]);
    assert!(outcomes(&policy, &namespace("z")).is_empty());
}

#[test]
fn a_namespaced_policy_deletes_only_in_its_namespace() {
    let policy = confined(&cleaning(ON_PODS));
    assert_eq!(outcomes(&policy, POD), ["pass"]);
    assert!(outcomes(&policy, &POD.replace("shop", "bank")).is_empty());
}

#[test]
fn a_bad_schedule_is_refused() {
    let policy = compile(&cleaning(ON_PODS).replace("0 * * * *", "often"));
    assert!(policy.problems().iter().any(|problem| problem.field == "spec.schedule" && problem.is_refused()));
}
