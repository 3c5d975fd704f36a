use super::*;

const SHOP: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}";

fn matches(filters: &str, request: &str) -> bool {
    let policy = cluster_policy("background: false,", &format!("{filters}, {DENY}"));
    let results = World::new([&policy, SHOP]).review(request);
    assert!(results.iter().all(|result| result == "fail r: no"), "{filters}: {results:?}");
    !results.is_empty()
}

#[test]
fn each_field_of_a_filter_must_hold() {
    let object = pod("labels: {team: a}, annotations: {example.com/owner: ann}", "");
    let create = request("CREATE", &format!("object: {object}"));
    for (field, holds, fails) in [
        ("operations", "[UPDATE, CREATE]", "[DELETE]"),
        ("name", "w?b", "w?"),
        ("names", "[db, 'w*']", "[db]"),
        ("namespaces", "['sh*']", "[default]"),
        ("annotations", "{'example.com/*': 'a*'}", "{example.com/owner: bob}"),
        ("selector", "{matchLabels: {'t*': '?'}}", "{matchLabels: {team: a, 'x*': '*'}}"),
        ("selector", "{}", "{matchExpressions: [{key: team, operator: In, values: ['*']}]}"),
        ("namespaceSelector", "{matchLabels: {tier: gold}}", "{matchLabels: {team: a}}"),
    ] {
        for (value, expected) in [(holds, true), (fails, false)] {
            let filter = format!("{{resources: {{kinds: [Pod], {field}: {value}}}}}");
            assert_eq!(matches(&format!("match: {filter}"), &create), expected, "{filter}");
            assert_eq!(matches(&format!("{ON_PODS}, exclude: {filter}"), &create), !expected, "{filter}");
        }
    }
}

#[test]
fn any_needs_one_filter_and_all_needs_each() {
    let create = request("CREATE", &format!("object: {POD}"));
    let filters = "[{resources: {kinds: [Pod]}}, {resources: {kinds: [Pod], names: [db]}}]";
    for (list, holds) in [("any", true), ("all", false)] {
        assert_eq!(matches(&format!("match: {{{list}: {filters}}}"), &create), holds);
        assert_eq!(matches(&format!("{ON_PODS}, exclude: {{{list}: {filters}}}"), &create), !holds);
    }
    assert!(matches(&format!("{ON_PODS}, exclude: {{resources: {{}}}}"), &create));
    assert!(matches(ON_PODS, &request("DELETE", &format!("oldObject: {POD}"))));
}

#[test]
fn filters_on_the_requester_hold_only_where_there_is_one() {
    let create = request("CREATE", &format!("object: {POD}"));
    let robot = create.replace("ann", "'system:serviceaccount:ci:runner'");
    for (users, request, holds) in [
        ("subjects: [{kind: User, name: 'a*'}]", &create, true),
        ("subjects: [{kind: Group, name: devs}]", &create, true),
        ("subjects: [{kind: User, name: devs}]", &create, false),
        ("subjects: [{kind: ServiceAccount, namespace: ci, name: '*'}]", &robot, true),
        ("subjects: [{kind: ServiceAccount, namespace: cd, name: runner}]", &robot, false),
        ("roles: ['shop:edit']", &create, true),
        ("clusterRoles: [view]", &create, true),
        ("clusterRoles: ['*']", &create, false),
    ] {
        assert_eq!(matches(&format!("match: {{resources: {{kinds: [Pod]}}, {users}}}"), request), holds, "{users}");
        assert_eq!(matches(&format!("{ON_PODS}, exclude: {{{users}}}"), request), !holds, "{users}");
        check(&on_pods(&format!("exclude: {{{users}}}, {DENY}")), POD, "fail r: no");
    }
}

#[test]
fn a_kind_may_name_its_group_version_and_subresource() {
    for (kind, subresource, expected) in [
        ("v1/Pod", "", true),
        ("apps/v1/Pod", "", false),
        ("*/v1/Pod", "", false),
        ("P*", "", true),
        ("*", "status", false),
        ("*/*", "status", true),
        ("*/status", "status", true),
        ("Pod", "status", false),
        ("Pod.status", "status", true),
        ("v1/Pod/status", "", false),
        ("Pod/*", "", true),
    ] {
        let request = request("UPDATE", &format!("subResource: '{subresource}', object: {POD}"));
        assert_eq!(matches(&format!("match: {{resources: {{kinds: ['{kind}']}}}}"), &request), expected, "{kind}");
    }
}

#[test]
fn a_namespace_is_matched_by_its_name_and_never_by_a_namespace_selector() {
    for (field, expected) in [("namespaces: [shop]", "fail r: no"), ("namespaceSelector: {}", "")] {
        let rule = format!("match: {{resources: {{kinds: [Namespace], {field}}}}}, {DENY}");
        check(&cluster_policy("", &rule), SHOP, expected);
    }
}

#[test]
fn an_object_that_is_being_deleted_is_still_policed() {
    let world = World::new([enforced("validate: {pattern: {spec: {X(hostNetwork): null}}}")]);
    let dying = |spec| pod("deletionTimestamp: '2030-01-01T00:00:00Z'", spec);
    expect(&world.review(&update(&dying(""), &dying("hostNetwork: true"))), "fail r denies: *", "");
}

#[test]
fn a_rule_on_pods_polices_their_ephemeral_containers() {
    let debugged = pod("", "ephemeralContainers: [{name: debug, securityContext: {privileged: true}}]");
    let request = request("UPDATE", &format!("subResource: ephemeralcontainers, oldObject: {POD}, object: {debugged}"));
    for form in ["podSecurity: {level: baseline}", "pattern: {spec: {X(ephemeralContainers): null}}"] {
        let world = World::new([enforced(&format!("validate: {{{form}}}"))]);
        expect(&world.review(&request), "fail r denies: *ephemeralContainers*", form);
    }
}
