use super::*;

const LIMITS: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: shop}, data: {pods: ten}}";
const DOWN: &str = "{name: down, apiCall: {urlPath: /down}}";

#[track_caller]
fn check_all(cases: &[(&str, &str, &str)]) {
    for (context, text, expected) in cases {
        let policy = on_pods(&showing(&context.replace("DOWN", DOWN), text));
        expect(&World::new([&policy, LIMITS]).create(POD), expected, &policy);
    }
}

#[test]
#[rustfmt::skip]
fn entries_come_from_each_source() {
    check_all(&[
        ("{name: a, variable: {value: {b: '{{ request.name }}'}, jmesPath: b}}", "{{ a }}", "fail r: web"),
        ("{name: a, variable: {jmesPath: request.nope, default: none}}", "{{ a }}", "fail r: none"),
        ("{name: a, variable: {jmesPath: '`null`'}}", "{{ a }}", "error r: *variable a since it evaluated to nil"),
        ("{name: a, variable: {value: b}}, {name: a, variable: {jmesPath: to_upper(a)}}", "{{ a }}", "fail r: B"),
        ("{name: a, configMap: {name: limits, namespace: '{{ request.namespace }}'}}", "{{ a.data.pods }}", "fail r: ten"),
        ("{name: a, variable: {jmesPath: request.nope}}", "{{ a }}", "error r: *request.nope to variable <nil>: JMESPath query *"),
        ("{name: a, variable: {jmesPath: '{{ images }}'}}", "{{ a }}", "error r: * : jmespath value must be a string a {{ images }}: <nil>"),
        ("{name: a, configMap: {name: limits}}", "{{ a }}", "error r: *failed to get configmap default/limits : *not found"),
        ("{name: a, apiCall: {urlPath: /version, jmesPath: url}}", "{{ a }}", "fail r: /version"),
        ("{name: a, apiCall: {urlPath: /down, jmesPath: url, default: none}}", "{{ a }}", "fail r: none"),
        ("{name: a, apiCall: {urlPath: /version, jmesPath: nope, default: none}}", "{{ a }}", "error r: *"),
        ("{name: a, apiCall: {service: {url: 'https://svc/a'}}}", "{{ a.url }}", "fail r: https://svc/a"),
        ("{name: a, globalReference: {name: pods.names}}", "{{ a }}", "fail r: names of pods"),
        ("", "{{ images.containers.app.reference }}", "fail r: docker.io/nginx:latest"),
    ]);
}

#[test]
fn an_entry_is_loaded_only_when_it_is_read() {
    check_all(&[
        ("DOWN", "{{ request.name }}", "fail r: web"),
        ("DOWN, {name: a, variable: {jmesPath: down}}", "{{ request.name || a }}", "fail r: web"),
        ("DOWN", "{{ down }}", "error r: *failed to GET resource with raw url: /down: connection refused"),
    ]);
}

#[test]
fn a_failed_lookup_never_looks_like_a_missing_field() {
    check_all(&[("DOWN", "{{ down || 'none' }}", "error r: *"), ("DOWN", "all {{ down.items[] }}", "error r: *")]);
    let passing = "{list: request.object, pattern: {kind: Pod}}";
    let guarded = "list: request.object, preconditions: {all: [{key: '{{ down }}', operator: Equals, value: a}]}";
    for entry in ["list: down", guarded] {
        let rule = format!("context: [{DOWN}], validate: {{foreach: [{passing}, {{{entry}, deny: {{}}}}]}}");
        check(&enforced(&rule), POD, "error r denies: *connection refused");
    }
}

#[test]
fn a_given_value_stands_in_for_a_source_that_cannot_be_asked() {
    let context = "{name: a, apiCall: {urlPath: '/pods/{{ request.name }}'}}";
    let world = World::new([on_pods(&showing(context, "{{ a }}"))]);
    let (arena, object, variables) = (Arena::new(), document(POD), document("a: given"));
    let mut request = Request::simulate(&arena, object.root(), "pods", Operation::Create, Origin::CommandLine);
    request.given.variables = variables.root();
    assert_eq!(describe(&world.respond(Stage::Validate, &request)[0].results[0]), "fail r: given");
}

#[test]
fn without_deferred_loading_an_unused_entry_can_break_its_rule() {
    let policy = on_pods(&format!("context: [{{name: unused, apiCall: {{urlPath: /down}}}}], {DENY}"));
    for (eager_context, expected) in [(false, "fail r: no"), (true, "error r: failed to load context: *refused*")] {
        let policy = Policy::compile(document(&policy).root(), &Options { eager_context, ..Options::default() });
        let world = World {
            policies: PolicySet::new(policy.map(Arc::new), []),
            objects: Vec::new(),
            asked: RefCell::default(),
        };
        expect(&world.create(POD), expected, "an unused entry");
    }
}
