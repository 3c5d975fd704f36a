use super::*;

fn webhook(spec: &str) -> Webhook {
    compile(&validating(spec)).webhooks()[0].clone()
}

fn condition(name: &str, expression: &str) -> String {
    format!(r#"matchConditions: [{{name: '{name}', expression: "{expression}"}}]"#)
}

#[test]
fn rules_include_pod_controllers() {
    let resources: Vec<String> =
        webhook(PODS).rules.into_iter().map(|rule| rule.resources.unwrap().join(" ")).collect();
    assert_eq!(resources, ["pods", "cronjobs", "daemonsets deployments replicasets statefulsets", "jobs"]);
}

#[test]
fn nothing_stands_beside_a_wildcard_that_covers_it() {
    let wide =
        PODS.replace("['']", "['', '*']").replace("[pods]", "[pods, '*', pods/exec, 'pods/*', '*', nodes/proxy]");
    let rule = webhook(&wide).rules.remove(0);
    assert_eq!(rule.api_groups.unwrap(), ["*"]);
    assert_eq!(rule.resources.unwrap(), ["*", "pods/*", "nodes/proxy"]);
}

#[test]
fn conditions_are_guarded_by_kind_for_pod_controllers() {
    let webhook = webhook(&format!("{PODS}, {}", condition("c", "has(object.spec.a)")));
    let names: Vec<&str> = webhook.match_conditions.iter().map(|condition| condition.name.as_str()).collect();
    assert_eq!(names, ["autogen-c", "autogen-cronjobs-c", "autogen-defaults-c"]);
    assert_eq!(
        webhook.match_conditions[1].expression,
        "!((object.apiVersion == 'batch/v1' && object.kind =='CronJob')) || (has(object.spec.jobTemplate.spec.template.spec.a))"
    );
}

#[test]
fn conditions_that_the_api_server_would_trip_over_stay_with_us() {
    for (constraints, name, expression) in [
        (PODS.to_owned(), "c", "isImage('nginx')"),
        (PODS.to_owned(), "c", "namespaceObject.metadata.name == 'a'"),
        (PODS.to_owned(), "not a name", "true"),
        (PODS.to_owned(), "c", "true // the guard's bracket would be lost here"),
        (PODS.replace("UPDATE", "DELETE"), "c", "true"),
    ] {
        assert_eq!(
            webhook(&format!("{constraints}, {}", condition(name, expression))).match_conditions,
            [],
            "{expression}"
        );
    }
}

#[test]
fn a_policy_with_admission_off_needs_no_webhook() {
    assert_eq!(compile(&validating(&format!("{PODS}, evaluation: {{admission: {{enabled: false}}}}"))).webhooks(), []);
}
