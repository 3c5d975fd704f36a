use super::*;

const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}";

/// An update of something in the core group, written `<plural>[/<subresource>]`.
fn update(resource: &str, namespace: &str) -> String {
    let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    format!(
        "{{operation: UPDATE, resource: {{group: '', version: v1, resource: {plural}}}, subResource: '{subresource}', name: web, \
         namespace: '{namespace}', object: {{metadata: {{labels: {{new: '1'}}}}}}, oldObject: {{metadata: {{labels: {{old: '1'}}}}}}}}"
    )
}

fn rule(resources: &str, more: &str) -> String {
    format!("[{{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['{resources}'], {more}}}]")
}

fn matches(constraints: &str, request: &str) -> bool {
    !World::new([&validating(&format!("matchConstraints: {{{constraints}}}")), SHOP]).review(request).is_empty()
}

#[test]
fn wildcards_separate_resources_from_subresources() {
    for (pattern, expected) in [
        ("pods", [true, false, false]),
        ("*", [true, false, true]),
        ("pods/*", [true, true, false]),
        ("*/status", [false, true, false]),
        ("*/*", [true, true, true]),
        ("pod*", [false, false, false]),
    ] {
        let constraints = format!("resourceRules: {}", rule(pattern, ""));
        assert_eq!(
            ["pods", "pods/status", "services"].map(|r| matches(&constraints, &update(r, "shop"))),
            expected,
            "{pattern}"
        );
    }
}

#[test]
fn scope_names_and_exclusions_narrow_a_rule() {
    let requests = [update("pods", "shop"), update("nodes", ""), update("namespaces", "shop")];
    for (constraints, expected) in [
        (format!("resourceRules: {}", rule("*", "scope: Namespaced")), [true, false, false]),
        (format!("resourceRules: {}", rule("*", "scope: Cluster")), [false, true, true]),
        (format!("resourceRules: {}", rule("*", "resourceNames: [db]")), [false, false, false]),
        (format!("resourceRules: {}, excludeResourceRules: {}", rule("*", ""), rule("nodes", "")), [true, false, true]),
    ] {
        assert_eq!(requests.each_ref().map(|request| matches(&constraints, request)), expected, "{constraints}");
    }
}

#[test]
fn selectors_read_the_namespace_and_both_objects() {
    for (selector, request, expected) in [
        ("namespaceSelector: {matchLabels: {tier: prod}}", update("pods", "shop"), true),
        ("namespaceSelector: {matchLabels: {tier: prod}}", update("pods", "unknown"), false),
        ("namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: unknown}}", update("pods", "unknown"), true),
        ("namespaceSelector: {matchLabels: {tier: test}}", update("nodes", ""), true),
        ("namespaceSelector: {matchLabels: {new: '1'}}", update("namespaces", "shop"), true),
        (
            "namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [prod]}]}",
            update("pods", "shop"),
            false,
        ),
        ("objectSelector: {matchLabels: {old: '1'}}", update("pods", "shop"), true),
        ("objectSelector: {matchLabels: {old: '1', new: '1'}}", update("pods", "shop"), false),
        ("objectSelector: {matchExpressions: [{key: x, operator: DoesNotExist}]}", update("pods", "shop"), true),
    ] {
        assert_eq!(matches(&format!("{selector}, resourceRules: {}", rule("*", "")), &request), expected, "{selector}");
    }
}

#[test]
fn a_namespaced_policy_sees_only_its_namespace() {
    let policy = validating(&format!("matchConstraints: {{resourceRules: {}}}", rule("*", "")))
        .replace("ValidatingPolicy", "NamespacedValidatingPolicy")
        .replace("name: p", "name: p, namespace: shop");
    let world = World::new([policy]);
    let requests = [update("pods", "shop"), update("pods", "bank"), update("nodes", ""), update("namespaces", "shop")];
    assert_eq!(requests.map(|request| world.review(&request).len()), [1, 0, 0, 0]);
}

#[test]
fn ephemeral_containers_are_policed_when_a_policy_reads_them() {
    for (expression, expected) in [("!has(object.spec.ephemeralContainers)", 1), ("!has(object.spec.hostPID)", 0)] {
        let world = World::new([validating(&format!("{PODS}, validations: [{{expression: '{expression}'}}]"))]);
        assert_eq!(world.review(&update("pods/ephemeralcontainers", "shop")).len(), expected, "{expression}");
    }
}

#[test]
fn a_policy_on_other_resources_is_never_tried() {
    let world = World::new([validating(&PODS.replace("pods", "services")), validating(PODS)]);
    assert_eq!(world.judge(POD, Origin::Admission).len(), 1);
}

#[test]
fn a_malformed_request_names_the_field() {
    for (request, expected) in [
        ("{}", "request.operation must be CREATE, UPDATE, DELETE or CONNECT"),
        ("{operation: CREATE}", "request.resource.resource must be a name"),
        ("{operation: CREATE, resource: {resource: pods}, object: 1}", "request.object must be an object or null"),
    ] {
        assert_eq!(Request::from_review(&Arena::new(), document(request).root()).unwrap_err().to_string(), expected);
    }
}
