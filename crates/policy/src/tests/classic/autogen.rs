use serde_json::json;

use super::*;

const NO_HOST: &str = "validate: {pattern: {spec: {X(hostPID): null}}}";

fn controller(api_version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace("TEMPLATE", "template: {metadata: {name: inner}, spec: {hostPID: true}}");
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: outer}}, spec: {{{spec}}}}}")
}

#[test]
fn a_rule_on_pods_reads_the_templates_of_controllers() {
    let deployment = controller("apps/v1", "Deployment", "TEMPLATE");
    let cron_job = controller("batch/v1", "CronJob", "jobTemplate: {spec: {TEMPLATE}}");
    check(&on_pods(NO_HOST), &deployment, "fail autogen-r: *failed at path /spec/template/spec/hostPID/");
    check(&on_pods(NO_HOST), &cron_job, "fail autogen-cronjob-r: */spec/jobTemplate/spec/template/spec/hostPID/");
    check(&on_pods(NO_HOST), &controller("example.com/v1", "Deployment", "TEMPLATE"), "");
    let cel =
        "validate: {cel: {expressions: [{expression: 'false', messageExpression: string(object.metadata.name)}]}}";
    for rule in [&showing("", "{{ request.object.metadata.name }}"), cel] {
        check(&on_pods(rule), &deployment, "fail autogen-r: inner");
        check(&on_pods(rule), &cron_job, "fail autogen-cronjob-r: inner");
    }
}

#[test]
fn a_filter_that_a_template_cannot_meet_turns_it_off() {
    for (resources, derived) in [
        ("kinds: [Pod], namespaces: [a]", 2),
        ("kinds: [Pod], names: [a]", 0),
        ("kinds: [Pod], selector: {matchLabels: {a: b}}", 0),
        ("kinds: [Pod, Service]", 0),
        ("kinds: [v1/Pod]", 0),
    ] {
        let policy = compile(&cluster_policy("", &format!("match: {{resources: {{{resources}}}}}, {DENY}")));
        assert_eq!(policy.autogen_status()["rules"].as_array().map_or(0, Vec::len), derived, "{resources}");
        assert_eq!(policy.rule_count().unwrap().validate, 1);
    }
}

#[test]
fn the_annotation_narrows_what_the_status_shows() {
    let choosing = |controllers| {
        let metadata =
            format!("name: p, annotations: {{pod-policies.kyverno.io/autogen-controllers: '{controllers}'}}");
        compile(&on_pods(NO_HOST).replace("name: p", &metadata)).autogen_status()
    };
    let rule = json!({
        "name": "autogen-r",
        "match": {"any": [{"resources": {"kinds": ["apps/v1/Deployment", "batch/v1/Job"]}}], "resources": {}},
        "skipBackgroundRequests": true,
        "validate": {"allowExistingViolations": true, "pattern": {"spec": {"template": {"spec": {"X(hostPID)": null}}}}},
    });
    assert_eq!(choosing("Job,Deployment"), json!({"rules": [rule]}));
    assert_eq!(choosing("none"), json!({}));
}

#[test]
fn a_copy_is_applied_to_controllers_only_though_its_status_names_more() {
    let policy = on_pods(DENY).replace("[Pod]}}", "[Pod]}}, {resources: {kinds: [Service]}}");
    check(&policy, &controller("v1", "Service", ""), "fail r: no");
    check(&policy, &controller("apps/v1", "Deployment", "TEMPLATE"), "fail autogen-r: no");
    assert_eq!(
        compile(&policy).autogen_status()["rules"][0]["match"]["any"][1]["resources"]["kinds"],
        json!(["Service"])
    );
}
