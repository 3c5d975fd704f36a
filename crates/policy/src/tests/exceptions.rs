use super::*;

const DENIED: &str = "fail denies: no";

fn exception(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {{namespace: ops, name: {name}}}, \
         spec: {{policyRefs: [{{kind: ValidatingPolicy, name: p}}], {spec}}}}}"
    )
}

#[track_caller]
fn check(expression: &str, exceptions: &[String], expected: &str) {
    let policy = validating(&format!(r#"{PODS}, validations: [{{expression: "{expression}", message: 'no'}}]"#));
    assert_eq!(World::new([&policy].into_iter().chain(exceptions)).create(POD), [expected]);
}

#[test]
fn an_exception_exempts_only_what_it_names() {
    let named = |name| format!(r#"matchConditions: [{{name: a, expression: "object.metadata.name == '{name}'"}}]"#);
    let skipped = "skip exception: rule is skipped due to policy exception: ops/e";
    check("false", &[exception("e", &named("web"))], skipped);
    check("false", &[exception("e", &named("db"))], DENIED);
    check("false", &[exception("e", "").replace("name: p", "name: q")], DENIED);
    check("false", &[exception("e", "").replace("kind: ValidatingPolicy", "kind: MutatingPolicy")], DENIED);
    check("false", &[exception("e", "expiresAt: '2030-01-01T00:00:01Z'")], skipped);
    check("false", &[exception("e", "expiresAt: '2030-01-01T00:00:00Z'")], DENIED);
}

#[test]
fn the_highest_priority_decides_the_reported_result() {
    let passing = exception("b", "reportResult: pass");
    let first = exception("a", "");
    check(
        "false",
        &[first.clone(), passing.clone()],
        "skip exception: rule is skipped due to policy exception: ops/a, ops/b",
    );
    let urgent = passing.replace("name: b", "name: b, labels: {polex.kyverno.io/priority: '2'}");
    check("false", &[first, urgent], "pass exception: rule is passed due to policy exception: ops/a, ops/b");
}

#[test]
fn a_broken_exception_exempts_nothing() {
    check("false", &[exception("e", "matchConditions: [{name: a, expression: 'nonsense('}]")], DENIED);
    let failing = exception("e", "matchConditions: [{name: a, expression: 'object.x == 1'}]");
    check("false", &[failing], "error evaluation denies: failed to load context: no such key: x");
}

#[test]
fn partial_exceptions_add_up_but_never_multiply() {
    let both = "'nginx' in exceptions.allowedImages && 'redis' in exceptions.allowedImages";
    check(both, &[exception("a", "images: [nginx]")], DENIED);
    check(both, &[exception("a", "images: [nginx]"), exception("b", "images: [redis]")], "pass: success");

    let pair = "'nginx' in exceptions.allowedImages && 'SYS_ADMIN' in exceptions.allowedValues";
    let redis_admin = exception("a", "images: [redis], allowedValues: [SYS_ADMIN]");
    check(pair, &[redis_admin.clone(), exception("b", "images: [nginx], allowedValues: [CHOWN]")], DENIED);
    check(
        pair,
        &[exception("b", "images: [nginx], allowedValues: [SYS_ADMIN, CHOWN]"), redis_admin.clone()],
        "pass: success",
    );
    check(pair, &[redis_admin, exception("b", "images: [nginx], allowedValues: [SYS_ADMIN, CHOWN]")], "pass: success");
}

#[test]
fn an_exception_without_a_policy_is_refused() {
    let orphan = exception("e", "").replace("{kind: ValidatingPolicy, name: p}", "");
    let exception = Exception::compile(document(&orphan).root()).unwrap();
    assert_eq!(
        Problem::join(exception.problems()),
        "spec.policyRefs: Invalid value: null: must specify at least one policy ref"
    );
}
