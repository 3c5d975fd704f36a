use super::*;

const SOURCE: &str = "{apiVersion: v1, kind: ConfigMap, data: {k: v}, metadata: {name: a, namespace: bank, uid: u1, resourceVersion: '7', ownerReferences: [{name: o}]}}";
const MAP: &str = "apiVersion: v1, kind: ConfigMap";

fn generating(entry: &str) -> String {
    policy(
        "GeneratingPolicy",
        &format!("{PODS}, variables: [{{name: name, expression: object.metadata.name}}], generate: [{entry}]"),
    )
}

fn applying(expression: &str) -> String {
    generating(&format!(r#"{{expression: "{expression}"}}"#))
}

fn template(value: &str) -> String {
    generating(&format!("{{template: {{interpolate: cel, value: {}}}}}", Json::Str(value)))
}

/// The objects that creating a Pod generates, as a YAML list, or the end of the error.
#[track_caller]
fn check(policy: &str, origin: Origin, expected: Result<&str, &str>) {
    let world = World::new([policy, SOURCE]);
    let result = world.run(Stage::Generate, POD, origin).remove(0).results.remove(0);
    let objects: Vec<Json<'_>> = result.objects.iter().map(Desired::root).collect();
    let summary = describe(&result);
    match expected {
        Ok(_) => assert_eq!(summary, "pass p: policy evaluated successfully"),
        Err(end) => assert!(summary.starts_with("error p: failed to evaluate") && summary.ends_with(end), "{summary}"),
    }
    assert_eq!(Json::Array(&objects), document(expected.unwrap_or("[]")).root(), "{policy}");
}

#[test]
fn a_copy_loses_what_tied_it_to_its_source() {
    let copy = |namespace: &str, more: &str| {
        format!(
            "[{{{MAP}, data: {{k: v}}, metadata: {{name: a, namespace: {namespace}, labels: {{generate.kyverno.io/source-uid: u1}}, {more}}}}}]"
        )
    };
    let get = "generator.Apply('shop', [resource.Get('v1', 'configmaps', 'bank', 'a')])";
    let list = "generator.Apply('bank', [resource.List('v1', 'configmaps', 'bank')])";
    check(&applying(get), Origin::Background, Ok(&copy("shop", "")));
    check(&applying(list), Origin::Background, Ok(&copy("bank", "ownerReferences: [{name: o}]")));
    check(&applying(get), Origin::CommandLine, Ok(&format!("[{}]", SOURCE.replace("bank", "shop"))));
}

#[test]
fn only_the_calls_that_run_generate() {
    let object = |kind: &str| format!("[{{'apiVersion': 'v1', 'kind': '{kind}'}}]");
    for (expression, expected) in [
        (format!("variables.name == 'db' && generator.Apply('a', {})", object("ConfigMap")), Ok("[]".into())),
        (
            format!("['a', 'b'].all(ns, generator.Apply(ns, {}))", object("ConfigMap")),
            Ok(format!("[{{{MAP}, metadata: {{namespace: a}}}}, {{{MAP}, metadata: {{namespace: b}}}}]")),
        ),
        (
            format!("generator.Apply('a', {})", object("Node")),
            Ok("[{apiVersion: v1, kind: Node, metadata: {}}]".into()),
        ),
        (format!("generator.Apply('a', {}) && object.nothing == 1", object("ConfigMap")), Err("no such key: nothing")),
        (format!("generator.Apply('a', {})", object("")), Err("an object must have an apiVersion and a kind")),
        ("lists.range(100001).all(i, generator.Apply('a', [{}]))".into(), Err("more than the limit of 100000")),
    ] {
        check(&applying(&expression), Origin::Background, expected.as_deref().map_err(|end| *end));
    }
}

#[test]
fn placeholders_are_filled_in_after_the_yaml_is_read() {
    for (value, expected) in [
        ("(( object.metadata.labels ))", Ok("{team: a}")),
        ("'(( size([1, (2)]) ))'", Ok("2")),
        ("(( variables.name ))-(( 1.5 ))-(( true ))", Ok("web-1.5-true")),
        ("|\n  (( 1 ))\n", Ok(r#""1\n""#)),
        (r#"(( ')) \' (( 1 ))' ))"#, Ok(r#"")) ' (( 1 ))""#)),
        (r"\(( kept ))", Ok("(( kept ))")),
        ("[yes, on, true]", Ok("['yes', 'on', true]")),
        (
            "a-(( [1] ))",
            Err("must evaluate to a scalar, got []interface {}; use a whole-value placeholder for structured results"),
        ),
        (
            "[a, (( object.nothing ))]",
            Err(
                r#"template: document 1: field "data": item 1: failed to evaluate placeholder "object.nothing": no such key: nothing"#,
            ),
        ),
    ] {
        let expected = expected.map(|data| format!("[{{{MAP}, metadata: {{}}, data: {data}}}]"));
        let policy = template(&format!("---\n---\napiVersion: v1\nkind: ConfigMap\ndata: {value}"));
        check(&policy, Origin::Background, expected.as_deref().map_err(|end| *end));
    }
    let plain = template(&format!("{{{MAP}, data: (( 1 ))}}")).replace("interpolate: cel,", "");
    check(&plain, Origin::Background, Ok(&format!("[{{{MAP}, metadata: {{}}, data: (( 1 ))}}]")));
    check(&template("(( 1 ))"), Origin::Background, Err("expected a mapping describing a resource, got int64"));
}

#[test]
fn a_bad_template_is_refused_with_its_line() {
    for (value, expected) in [
        ("a: 1\n(( b )): 2", "line 2: placeholders are not supported in mapping keys"),
        ("a: 1\nb: x(( 1", "line 2: unterminated placeholder"),
        ("a: (( 1) ))", "line 1: unbalanced parentheses"),
        ("a: (( ))", "line 1: empty placeholder"),
        ("a: 1\n\nb: (( nothing ))", r#"line 3: invalid placeholder expression "nothing": ERROR"#),
        ("a: 1\n---\n[a]", "document 2: document must be a mapping describing a resource"),
        ("# nothing", "template must contain at least one YAML document"),
        ("a: [", "failed to parse YAML: "),
    ] {
        let problem = compile(&template(value)).problems()[0].clone();
        assert_eq!((problem.field.as_str(), problem.severity), ("spec.generate[0].template.value", Severity::Fault));
        assert!(problem.cause.contains(expected), "{problem}");
    }
}

#[test]
fn a_namespaced_policy_generates_only_in_its_namespace() {
    let own = format!("[{{{MAP}, metadata: {{namespace: shop}}}}]");
    let elsewhere = "{'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': {'namespace': 'bank'}}";
    for origin in [Origin::Background, Origin::CommandLine] {
        for (policy, expected) in [
            (applying(&format!("generator.Apply([{elsewhere}])")), Ok(own.as_str())),
            (template(&format!("{{{MAP}}}")), Ok(&own)),
            (template(&format!("items: [{elsewhere}]")), Ok(&own)),
            (template(elsewhere), Err(r#"in namespace "shop" cannot generate resources into namespace "bank""#)),
            (template("{apiVersion: v1, kind: Node}"), Err("cannot generate cluster-scoped resource v1/Node")),
        ] {
            check(&in_shop(&policy), origin, expected);
        }
    }
}

#[test]
fn the_webhook_sees_all_that_happens_to_a_trigger() {
    let spec = "spec: {evaluation: {synchronize: {enabled: true}}, matchConditions: [{name: c, expression: 'false'}], ";
    let source = applying("true").replacen("spec: {", spec, 1);
    let policy = compile(&source);
    let webhook = &policy.webhooks()[0];
    assert_eq!(policy.failure_policy(), FailurePolicy::Ignore);
    assert_eq!(webhook.rules[0].operations.as_ref().unwrap(), &["CONNECT", "CREATE", "DELETE", "UPDATE"]);
    assert_eq!(webhook.match_conditions[0].expression, "request.operation != 'CREATE' || (false)");
    assert!(World::new([source]).run(Stage::Generate, POD, Origin::Admission)[0].results.is_empty());
}
