//! What a namespaced policy may read, and what the text in a resource may do.

use super::*;

/// Runs a policy on a Pod whose `spec.text` is what `TEXT` gives in the policy.
#[track_caller]
fn check_text(policy: &str, text: &str, expected: &str) {
    let policy = policy.replace("TEXT", "{{ request.object.spec.text }}");
    let map = |namespace| format!("{{kind: ConfigMap, metadata: {{name: m, namespace: {namespace}}}}}");
    let world = World::new([policy, map("shop"), map("bank")]);
    expect(&world.create(&pod("", &format!("text: {text:?}"))), expected, text);
}

fn calling(call: &str) -> String {
    on_pods(&showing(&format!("{{name: a, apiCall: {{{call}}}}}"), "{{ a.url }}"))
}

#[test]
fn a_namespaced_policy_reads_only_its_own_config_maps() {
    let policy = on_pods(&showing("{name: a, configMap: {name: m, namespace: 'TEXT'}}", "{{ a.metadata.namespace }}"));
    check_text(&policy, "bank", "fail r: bank");
    check_text(&confined(&policy), "", "fail r: shop");
    check_text(&confined(&policy), "bank", "error r: *\"bank\" is different from policy namespace \"shop\"");
}

#[test]
fn a_namespaced_policy_calls_only_paths_that_stay_in_its_namespace_once_decoded() {
    let (elsewhere, climbs, nowhere) =
        ("error r: *different from the policy namespace shop", "error r: *\"..\"", "error r: *namespace segment*");
    let policy = confined(&calling("urlPath: 'TEXT', default: {url: hidden}"));
    for (path, expected) in [
        ("/api/v1/namespaces/shop/pods?limit=1", "fail r: /api/v1/namespaces/shop/pods?limit=1"),
        ("apis/apps/v1//namespaces/./shop/deployments", "fail r: /apis/apps/v1/namespaces/shop/deployments"),
        ("/api/v1/namespaces/bank/secrets", elsewhere),
        ("/api/v1/namespaces/shop2/secrets", elsewhere),
        ("/api/v1/namespaces/bank/services/namespaces/shop", elsewhere),
        ("/api/v1/namespaces/shop/../bank/secrets", climbs),
        ("/api/v1/namespaces/shop/%2e%2E/bank/secrets", climbs),
        ("/api/v1/namespaces/shop/pods%2F..%2F..%2Fbank", climbs),
        ("/api/v1/secrets?a=/api/v1/namespaces/shop", nowhere),
        ("/api/v1/nodes/a/proxy/namespaces/shop", nowhere),
    ] {
        check_text(&policy, path, expected);
    }
}

#[test]
fn a_namespaced_policy_has_no_global_context_services_or_foreign_parameters() {
    let parameter = "paramKind: {apiVersion: v1, kind: ConfigMap}, paramRef: {name: m, namespace: bank}";
    for (policy, cause) in [
        (on_pods(&showing("{name: a, globalReference: {name: pods}}", "{{ a || 'b' }}")), "cannot read global context"),
        (calling("service: {url: 'https://svc/api/v1/namespaces/shop'}"), "cannot call a service"),
        (on_pods(&format!("validate: {{cel: {{{parameter}}}}}")), "only in its own namespace shop"),
    ] {
        check_text(&confined(&policy), "", &format!("error r: *{cause}"));
    }
    check(&confined(&on_pods(DENY)), &POD.replace("shop", "bank"), "");
}

#[test]
fn text_from_a_resource_is_never_expanded() {
    let context = "{name: secret, variable: {value: s3cret}}, {name: copy, variable: {value: 'TEXT'}}";
    for shown in ["TEXT", "{{ copy }}", "{{ to_string('TEXT') }}"] {
        check_text(&on_pods(&showing(context, shown)), "{{ secret }}", "fail r: {{ secret }}");
        check_text(&on_pods(&showing(context, &format!("a {shown}"))), "{{ secret }}", "fail r: a {{ secret }}");
    }
}

#[test]
fn text_from_a_resource_never_becomes_part_of_a_query() {
    let variable = |query: &str| {
        let variable = format!("value: {{open: [a], secret: s3cret}}, jmesPath: {query:?}, default: none");
        on_pods(&showing(&format!("{{name: a, variable: {{{variable}}}}}"), "is {{ a }}"))
    };
    check_text(&variable("TEXT"), "open", r#"fail r: is ["a"]"#);
    check_text(&variable("open[?@ == 'TEXT']"), "b' || @ != 'b", "fail r: is []");
    check_text(&variable("\"TEXT\""), "b\" || \"secret", "fail r: is none");
    check_text(&variable("open.TEXT || 'none'"), "b || secret", "fail r: is none");
}

#[test]
fn text_from_a_resource_stays_in_its_part_of_a_url() {
    for (call, text, expected) in [
        ("urlPath: '/apis/TEXT/jobs'", "batch/v1", "fail r: /apis/batch/v1/jobs"),
        ("urlPath: '/apis/TEXT/jobs'", "a?watch=1#", "fail r: /apis/a%3Fwatch=1%23/jobs"),
        ("urlPath: '/apis/TEXT/jobs'", "../api/v1", "error r: *must not contain \"..\""),
        (
            "urlPath: '/pods?labelSelector=TEXT'",
            "a in (b)&limit=1",
            "fail r: /pods?labelSelector=a%20in%20(b)%26limit=1",
        ),
        ("service: {url: 'https://TEXT.svc/a'}", "a@b/", "fail r: https://a%40b%2F.svc/a"),
    ] {
        check_text(&calling(call), text, expected);
    }
}

#[test]
fn only_text_that_the_policy_spells_out_may_be_a_query() {
    let query = "to_upper(request.name)";
    let (written, read) =
        (format!("{{name: q, variable: {{value: '{query}'}}}}"), "{name: q, variable: {value: 'TEXT'}}");
    let running = |entries: &str| {
        on_pods(&showing(&format!("{entries}, {{name: a, variable: {{jmesPath: '{{{{ q }}}}'}}}}"), "{{ a }}"))
    };
    check_text(&running(&written), query, "fail r: WEB");
    check_text(&running(read), query, "error r: *");
    check_text(&running(&format!("{written}, {read}")), query, "error r: *");
}
