use super::*;

const SKIPPED: &str = "skip r: rule is skipped due to policy exceptionsops/e";
const DENIED: &str = "fail r: no";

/// An exception `ops/e` from the rule `r` of `p`, for all Pods.
fn exception(members: &str) -> String {
    let spec = format!("exceptions: [{{policyName: p, ruleNames: [r]}}], {ON_PODS}, {members}");
    format!(
        "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e, namespace: ops}}, spec: {{{spec}}}}}"
    )
}

#[test]
fn an_exception_exempts_only_the_rules_and_objects_that_it_lists() {
    let condition = |key| format!("conditions: {{all: [{{key: '{{{{ {key} }}}}', operator: Equals, value: web}}]}}");
    let all = exception("");
    for (exception, expected) in [
        (all.clone(), SKIPPED),
        (all.replace("[r]", "['*']"), SKIPPED),
        (all.replace("[r]", "[autogen-r]"), DENIED),
        (all.replace("policyName: p", "policyName: '*'"), DENIED),
        (all.replace("[r]}", "[s]}, {policyName: q, ruleNames: [r]}"), DENIED),
        (all.replace("[Pod]", "[Pod], names: [db]"), DENIED),
        (all.replace("[Pod]", "[Pod], operations: [UPDATE]"), DENIED),
        (all.replace("[Pod]}", "[Pod]}, subjects: [{kind: User, name: '*'}]"), DENIED),
        (all.replace(ON_PODS, "match: {}"), DENIED),
        (exception(&condition("request.name")), SKIPPED),
        (exception(&condition("request.namespace")), DENIED),
        (exception(&condition("request.nope")), DENIED),
        (exception("podSecurity: [{controlName: Sysctls}]"), DENIED),
    ] {
        expect(&World::new([&on_pods(DENY), &exception]).create(POD), expected, &exception);
    }
}

#[test]
fn a_namespaced_policy_is_named_with_its_namespace() {
    for (name, expected) in [("shop/p", SKIPPED), ("p", DENIED), ("other/p", DENIED)] {
        let exception = exception("").replace("policyName: p", &format!("policyName: {name}"));
        expect(&World::new([confined(&on_pods(DENY)), exception]).create(POD), expected, name);
    }
}

#[test]
fn an_exception_without_background_counts_at_admission_only() {
    let world = World::new([on_pods(DENY), exception("background: false")]);
    let results = [Origin::Admission, Origin::Scan].map(|origin| describe(&world.judge(POD, origin)[0].results[0]));
    assert_eq!(results, [SKIPPED, DENIED]);
}

#[test]
fn an_exception_for_one_image_leaves_the_pods_others_policed() {
    let privileged = |image| format!("{{name: {image}, image: {image}, securityContext: {{privileged: true}}}}");
    let object = pod("", &format!("containers: [{}, {}]", privileged("agent"), privileged("web")));
    let policy = on_pods("validate: {podSecurity: {level: baseline}}");
    let of = |image| exception(&format!("podSecurity: [{{controlName: Privileged Containers, images: [{image}]}}]"));
    let other = |image| of(image).replace("name: e", "name: f");
    for (exceptions, expected) in [
        (vec![of("agent")], "fail r: *list: [spec.containers[1].securityContext.privileged is forbidden*"),
        (vec![of("agent"), other("db")], "fail r: *list: [spec.containers[1]*"),
        (vec![of("agent"), other("web")], "skip r: rule is skipped due to policy exceptions ops/e, ops/f"),
        (vec![other("db"), exception("")], "skip r: rule is skipped due to policy exception ops/e"),
    ] {
        expect(&World::new(exceptions.iter().chain([&policy])).create(&object), expected, &exceptions.join("\n"));
    }
}
