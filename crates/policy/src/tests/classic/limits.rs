use super::*;

#[test]
fn a_rule_that_runs_out_of_steps_is_an_error_that_names_the_limit() {
    let list = "list: request.object.spec.a";
    let nested = format!("validate: {{foreach: [{{{list}, foreach: [{{{list}, pattern: {{kind: Pod}}}}]}}]}}");
    let condition = "{key: '{{ request.object.spec.a }}', operator: AnyNotIn, value: '{{ request.object.spec.a }}'}";
    let squared = format!("validate: {{deny: {{conditions: [{condition}]}}}}");
    let object = document(&pod("", &format!("a: [{}]", "a, ".repeat(200))));
    for rule in [nested, squared] {
        let (world, arena) = (World::new([enforced(&rule)]), Arena::new());
        let request = Request::simulate(&arena, object.root(), "pods", Operation::Create, Origin::Admission);
        let within = |steps| {
            let mut answers = Answers::new(jiff::Timestamp::UNIX_EPOCH, 0);
            answers.limit_steps(steps);
            let response = evaluate(&world.policies.policies()[0], Stage::Validate, &request, &answers, &arena);
            describe(&response.unwrap().results[0])
        };
        expect(&[within(u64::MAX)], "pass *", &rule);
        expect(&[within(10_000)], "error r denies: the rule exceeds the limit of * steps", &rule);
    }
}

#[test]
fn every_interpreter_stops_at_a_lowered_limit_and_says_so() {
    let denial =
        |key: &str| format!("validate: {{deny: {{conditions: [{{key: '{key}', operator: Equals, value: b}}]}}}}");
    let object = document(&pod("", &format!("text: '[&a 1, *a]', a: [{}]", "1, ".repeat(5000))));
    for (stage, rule) in [
        (Stage::Validate, denial("{{ length(request.object.spec.a[].to_string(@)) }}")),
        (Stage::Validate, denial("{{ parse_yaml(request.object.spec.text) }}")),
        (Stage::Validate, "validate: {cel: {expressions: [{expression: 'object.spec.a.all(x, x == 1)'}]}}".into()),
        (Stage::Mutate, "mutate: {patchesJson6902: '[{op: add, path: /spec/a/0, value: 2}]'}".into()),
    ] {
        let (world, arena) = (World::new([enforced(&rule)]), Arena::new());
        let request = Request::simulate(&arena, object.root(), "pods", Operation::Create, Origin::Admission);
        for (steps, outcome) in [(u64::MAX, Outcome::Pass), (1000, Outcome::Error)] {
            let mut answers = Answers::new(jiff::Timestamp::UNIX_EPOCH, 0);
            answers.limit_steps(steps);
            let response = evaluate(&world.policies.policies()[0], stage, &request, &answers, &arena).unwrap();
            assert_eq!((response.results[0].outcome, answers.ran_out_of_steps()), (outcome, steps == 1000), "{rule}");
        }
    }
}

#[test]
fn cel_that_reaches_a_limit_follows_the_failure_policy() {
    let endless = "object.spec.a.all(x, object.spec.a.all(y, object.spec.a.all(z, x == z)))";
    let object = pod("", &format!("a: [{}]", "a, ".repeat(200)));
    for rule in [
        format!("validate: {{cel: {{expressions: [{{expression: '{endless}'}}]}}}}"),
        format!(
            "celPreconditions: [{{name: c, expression: '{endless}'}}], validate: {{cel: {{expressions: [{{expression: 'true'}}]}}}}"
        ),
    ] {
        let settings = "validationFailureAction: Enforce, webhookConfiguration: {failurePolicy: Ignore},";
        let policy = cluster_policy(settings, &format!("{ON_PODS}, {rule}"));
        check(&policy, &object, "error r warns: *cost limit exceeded*");
    }
}

#[test]
fn context_entries_are_bounded_in_depth_and_size() {
    let chain = |query: &str, length| {
        let link = format!(", {{name: a, variable: {{jmesPath: '{query}'}}}}");
        on_pods(&showing(&format!("{{name: a, variable: {{value: b}}}}{}", link.repeat(length)), "{{ a }}"))
    };
    check(&chain("a", 60), POD, "fail r: b");
    check(&chain("a", 1000), POD, "error r: *context entries exceed the limit of 64 levels");
    check(&chain("[a, a]", 60), POD, "error r: *context size limit exceeded: * exceeds limit of 2097152 bytes");
}

#[test]
fn a_pattern_may_nest_as_deeply_as_an_object() {
    let nested = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    let rule = r#""name":"r","match":{"resources":{"kinds":["Pod"]}}"#;
    let policy = format!(r#"{{"spec":{{"rules":[{{{rule},"validate":{{"pattern":{nested}}}}}]}}}}"#);
    let arena = Arena::new();
    let policy = Json::parse(&arena, &policy).unwrap();
    let policy = Policy::compile_as(PolicyKind::ClusterPolicy, policy, &Options::default());
    assert_eq!(Problem::join(policy.problems()), "[]");
    let object = nested.replacen('{', r#"{"kind":"Pod","#, 1);
    let object = Json::parse(&arena, &object).unwrap();
    let world =
        World { policies: PolicySet::new([Arc::new(policy)], []), objects: Vec::new(), asked: RefCell::default() };
    let request = Request::simulate(&arena, object, "pods", Operation::Create, Origin::Admission);
    assert_eq!(world.respond(Stage::Validate, &request)[0].results[0].outcome, Outcome::Pass);
}
