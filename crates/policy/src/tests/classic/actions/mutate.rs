use super::*;
use crate::patch::budget::Budget;
use crate::patch::json_patch::{self, Dialect};

const MUTATED: &str = "pass r0: mutated Pod/web in namespace shop";
const LABEL: &str = "mutate: {patchStrategicMerge: {metadata: {labels: {+(tier): front}}}}";

fn pod(spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web, namespace: shop}}, spec: {{{spec}}}}}")
}

fn operations(text: &str) -> String {
    format!("patchesJson6902: {}", Json::Str(text))
}

/// The results, and the object afterwards.
fn mutate(objects: &[&str], object: &str) -> (Vec<String>, Document) {
    let world = World::new(objects);
    let response = world.run(Stage::Mutate, object, Origin::Admission).remove(0);
    (response.results.iter().map(describe).collect(), response.patched.unwrap_or_else(|| document(object)))
}

/// What one rule makes of a Pod's spec. The result ends as expected.
#[track_caller]
fn check(mutation: &str, before: &str, result: &str, after: &str) {
    let (results, patched) = mutate(&[&with_rules(&[&format!("mutate: {{{mutation}}}")])], &pod(before));
    assert!(results.len() == 1 && results[0].ends_with(result), "{results:?}");
    assert_eq!(patched.root(), document(&pod(after)).root());
}

#[test]
fn a_merge_patches_where_its_conditions_hold() {
    let patch = "patchStrategicMerge: {spec: {containers: [{(image): '*:latest', workingDir: '/{{request.name}}'}]}}";
    let (fixed, latest) = ("{name: a, image: 'a:1'}", "name: b, image: 'b:latest'");
    let after = format!("containers: [{{{latest}, workingDir: /web}}, {fixed}]");
    check(patch, &format!("containers: [{fixed}, {{{latest}}}]"), MUTATED, &after);
    check(patch, &format!("containers: [{fixed}]"), "skip r0: no patches applied", &format!("containers: [{fixed}]"));
    check("patchStrategicMerge: {spec: {hostname: '{{@}}-1'}}", "hostname: h", MUTATED, "hostname: h-1");
}

#[test]
fn operations_apply_together_or_not_at_all() {
    let add = "- {op: add, path: /spec/a/b, value: '{{request.name}}'}\n";
    check(&operations(add), "", MUTATED, "a: {b: web}");
    let missing = "denies: failed to patch resource: replace operation does not apply: doc is missing key: /spec/c: missing value";
    check(&operations(&format!("{add}- {{op: replace, path: /spec/c, value: 1}}")), "", missing, "");
    check(&operations("- {op: remove, path: /spec/c}"), "", "skip r0: no patches applied", "");
}

#[test]
fn a_query_may_build_the_operations_and_text_may_not() {
    let list = "[{op: 'add', path: '/spec/a', value: request.name}]";
    for query in [list.into(), format!("{list} | to_string(@)"), format!("to_string({list})")] {
        check(&operations(&format!("{{{{ {query} }}}}")), "", MUTATED, "a: web");
    }
    let spec = r#"text: '[{"op": "remove", "path": "/spec"}]'"#;
    for patch in ["{{request.object.spec.text}}", "{{to_string(request.object.spec.text)}}"] {
        check(&operations(patch), spec, "to take them from text, use parse_yaml()", spec);
    }
}

#[test]
fn a_malformed_patch_is_refused() {
    for (text, cause) in [
        ("- {op: append, path: /a, value: 1}", "unexpected kind: append"),
        ("- {op: add, path: /a}", "invalid value"),
        ("- {op: remove, path: a}", "path must begin with a forward slash"),
        ("op: remove", "must be a list of operations"),
    ] {
        let policy = compile(&with_rules(&[&format!("mutate: {{{}}}", operations(text))]));
        let problems = Problem::join(policy.problems().iter().filter(|problem| problem.is_refused()));
        assert!(problems.starts_with(&format!("spec.rules[0].mutate: patchesJson6902: {cause}")), "{problems}");
    }
}

#[test]
fn loops_follow_their_order_and_see_earlier_entries() {
    let each = |more: &str, patch: &str| format!("{{list: request.object.spec.l, {more} {}}}", operations(patch));
    let remove = "- op: remove\n  path: /spec/l/{{elementIndex}}";
    check(&format!("foreach: [{}]", each("", remove)), "l: [a, b, c]", MUTATED, "l: [b]");
    check(&format!("foreach: [{}]", each("order: Descending,", remove)), "l: [a, b, c]", MUTATED, "l: []");

    let only_a = "context: [{name: it, variable: {jmesPath: element}}], preconditions: {all: [{key: '{{it}}', operator: Equals, value: a}]},";
    let (first, second) = (each(only_a, remove), each("", "- {op: add, path: /spec/m/-, value: '{{element}}'}"));
    check(&format!("foreach: [{first}, {second}]"), "l: [a, b]", MUTATED, "l: [b], m: [b]");
    check(&format!("foreach: [{first}]"), "l: [b]", "skip r0: 0 elements processed", "l: [b]");
    check(&format!("foreach: [{first}]"), "", r#"Unknown key "l" in path"#, "");

    let inner = operations("- op: replace\n  path: /spec/l/{{elementIndex0}}/{{elementIndex1}}\n  value: x{{element}}");
    let nested = format!("foreach: [{{list: request.object.spec.l, foreach: [{{list: element, {inner}}}]}}]");
    check(&nested, "l: [[a], [b, c]]", MUTATED, "l: [[xa], [xb, xc]]");
}

#[test]
fn a_loop_of_merges_keeps_the_order_of_containers() {
    let patch = "patchStrategicMerge: {spec: {containers: [{name: '{{element.name}}', tty: true}]}}";
    let each = format!("foreach: [{{list: request.object.spec.containers, {patch}}}]");
    check(
        &each,
        "containers: [{name: a}, {name: b}]",
        MUTATED,
        "containers: [{name: a, tty: true}, {name: b, tty: true}]",
    );
}

#[test]
fn a_broken_rule_neither_undoes_nor_hides_the_others() {
    let broken = "mutate: {patchStrategicMerge: {spec: {a: '{{request.object.nothing}}'}}}";
    let copy = "mutate: {patchStrategicMerge: {spec: {hostname: '{{request.object.metadata.labels.tier}}'}}}";
    let (results, patched) = mutate(&[&with_rules(&[LABEL, broken, copy])], POD);
    let error = "error r1 denies: variable substitution failed: failed to resolve request.object.nothing at path /mutate/patchStrategicMerge/spec/a";
    assert!(results.len() == 3 && results[1].starts_with(error), "{results:?}");
    assert_eq!(patched.root().text_at(&["spec", "hostname"]), "front");
}

#[test]
fn controllers_are_patched_in_their_template() {
    let deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {template: {spec: {l: [1]}}}}";
    let nested = format!(
        "mutate: {{foreach: [{{list: request.object.spec.l, foreach: [{{list: element, {}}}]}}]}}",
        operations("- {op: remove, path: /spec}")
    );
    let (results, patched) = mutate(&[&with_rules(&[LABEL, &nested])], deployment);
    assert_eq!(results, ["pass autogen-r0: mutated Deployment/d", "skip autogen-r1: 0 elements processed"]);
    assert_eq!(patched.root().text_at(&["spec", "template", "metadata", "labels", "tier"]), "front");
}

#[test]
fn an_exception_leaves_the_object_as_it_is() {
    let (results, patched) = mutate(&[&with_rules(&[LABEL]), exempting_web()], POD);
    assert_eq!(results, ["skip r0: rule is skipped due to policy exceptionsshop/e"]);
    assert_eq!(patched.root(), document(POD).root());
}

#[test]
fn text_from_a_resource_stays_text() {
    for text in ["x\"\n- op: remove\n  path: \"/spec", "x'\n- op: remove\n  path: '/spec", "{{request.name}}", "{a: b}"]
    {
        let (before, after) = (format!("from: {}", Json::Str(text)), format!("from: {0}, to: {0}", Json::Str(text)));
        for quote in ["", "'", "\""] {
            let patch = format!("- op: add\n  path: /spec/to\n  value: {quote}{{{{request.object.spec.from}}}}{quote}");
            check(&operations(&patch), &before, MUTATED, &after);
        }
        check("patchStrategicMerge: {spec: {to: '{{request.object.spec.from}}'}}", &before, MUTATED, &after);
    }
    let before = "from: {$patch: delete}, to: {a: b}";
    let refused = r#"a variable may not bring in the anchor or directive "$patch""#;
    check("patchStrategicMerge: {spec: {to: '{{request.object.spec.from}}'}}", before, refused, before);
}

#[test]
fn a_namespaced_policy_cannot_move_an_object() {
    let policy = confined(&with_rules(&["mutate: {patchStrategicMerge: {metadata: {namespace: bank}}}"]));
    assert_eq!(mutate(&[&policy], POD).0, ["error r0 denies: the mutations may not change metadata.namespace"]);
}

fn random_map(rng: &mut fastrand::Rng, marks: &[&str], depth: u8) -> String {
    let value = |rng: &mut fastrand::Rng| match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => rng.u8(..3).to_string(),
        1 => ["x", "y", "null", "true"][rng.usize(..4)].to_owned(),
        2 => format!("{:?}", (0..rng.u8(..4)).map(|_| rng.u8(..3)).collect::<Vec<_>>()),
        _ => format!("{{{}}}", random_map(rng, marks, depth - 1)),
    };
    let mut members = Vec::new();
    for key in ["a", "b/c", "d~0"] {
        if rng.bool() {
            members.push(format!("'{}': {}", marks[rng.usize(..marks.len())].replace('%', key), value(rng)));
        }
    }
    members.join(", ")
}

fn random_spec(rng: &mut fastrand::Rng, marks: &[&str]) -> String {
    let mut names = ["a", "b", "c", "d"];
    rng.shuffle(&mut names);
    let containers: Vec<_> =
        names[..rng.usize(..4)].iter().map(|name| format!("{{name: {name}, {}}}", random_map(rng, marks, 1))).collect();
    format!("containers: [{}], {}", containers.join(", "), random_map(rng, marks, 2))
}

#[test]
fn the_patch_for_a_mutation_turns_its_input_into_its_output() {
    let (mut rng, mut changed) = (fastrand::Rng::with_seed(11), 0);
    for _ in 0..100 {
        let patch = random_spec(&mut rng, &["%", "%", "%", "%", "+(%)", "+(%)", "(%)"]);
        let merge = format!("mutate: {{patchStrategicMerge: {{spec: {{{patch}}}}}}}");
        let op = ["add", "remove", "replace"][rng.usize(..3)];
        let path = ["/spec/containers/0", "/spec/containers/-1", "/spec/b~1c/a", "/spec/d~00"][rng.usize(..4)];
        let edit = format!("mutate: {{{}}}", operations(&format!("- {{op: {op}, path: {path}, value: {{name: z}}}}")));
        let (policy, input) = (with_rules(&[&merge, &edit]), pod(&random_spec(&mut rng, &["%"])));
        let (results, output) = mutate(&[&policy], &input);

        let (arena, input) = (Arena::new(), document(&input));
        let reply = diff(&arena, input.root(), output.root()).as_array().unwrap();
        let applied = json_patch::apply(&arena, input.root(), reply, Dialect::Cel, &mut Budget::default());
        assert_eq!(applied, Ok(output.root()), "{policy}");
        assert!(reply.is_empty() || results.iter().any(|result| result.starts_with("pass")), "{policy}");
        changed += usize::from(!reply.is_empty());
    }
    assert!(changed > 40, "only {changed} inputs were changed");
}
