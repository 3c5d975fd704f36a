use super::*;

const MATCHED: &str = "pass p: resource matched";
const KEPT: &str = "fail p: resource did not match";

fn deleting(condition: &str) -> String {
    let variables = "variables: [{name: name, expression: 'string(object.metadata.name)'}]";
    let constraints = PODS.replace("CREATE, UPDATE", "DELETE");
    let conditions = format!(r#"conditions: [{{name: c, expression: "{condition}"}}]"#);
    policy("DeletingPolicy", &format!("schedule: '0 * * * *', {constraints}, {variables}, {conditions}"))
}

/// Each result starts as expected.
#[track_caller]
fn check(objects: &[&str], object: &str, origin: Origin, expected: &[&str]) {
    let world = World::new(objects);
    let responses = world.run(Stage::Delete, object, origin);
    let found: Vec<String> = responses.iter().flat_map(|response| &response.results).map(describe).collect();
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| a.starts_with(b)), "{found:?}");
}

#[test]
fn conditions_decide_whatever_the_operations_say() {
    for (condition, expected) in [
        ("variables.name == 'web'", MATCHED),
        ("variables.name == 'db'", KEPT),
        ("object.nothing == 1", "error p: no such key: nothing"),
        (
            "size(resource.List('v1', 'secrets', 'a').items) == 0",
            "error p: failed to list resource: connection refused",
        ),
    ] {
        check(&[&deleting(condition)], POD, Origin::Background, &[expected]);
    }
}

#[test]
fn nothing_is_deleted_that_an_exception_may_cover() {
    for (condition, expected) in [
        ("variables.name == 'web'", KEPT),
        ("false", MATCHED),
        ("object.nothing == 1", "error p: no such key: nothing"),
        ("variables.other", "error p: failed to compile exception shop/e: "),
    ] {
        check(&[&deleting("true"), &exception_for("DeletingPolicy", condition)], POD, Origin::Background, &[expected]);
    }
}

#[test]
fn only_what_the_constraints_cover_is_judged() {
    let all = deleting("true");
    let exclusion = "{excludeResourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [DELETE]}], resourceRules";
    let namespaces = deleting("namespaceObject.metadata.name == 'shop'").replace("[pods]", "[namespaces]");
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";
    for (policy, object, origin, expected) in [
        (&all, POD, Origin::Admission, &[][..]),
        (&all, POD, Origin::Scan, &[]),
        (&all, namespace, Origin::Background, &[]),
        (&all.replace("{resourceRules", exclusion), POD, Origin::Background, &[]),
        (&all, "{any: json}", Origin::CommandLine, &[MATCHED]),
        (&all, "{any: json}", Origin::Background, &[]),
        (&namespaces, namespace, Origin::Background, &[MATCHED]),
        (&in_shop(&namespaces), namespace, Origin::Background, &[]),
        (&in_shop(&all), POD, Origin::Background, &[MATCHED]),
        (&in_shop(&all), &POD.replace("shop", "bank"), Origin::Background, &[]),
    ] {
        check(&[policy], object, origin, expected);
    }
}
