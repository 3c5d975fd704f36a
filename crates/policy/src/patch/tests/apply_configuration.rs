use ephor_formats::yaml;
use ephor_json::{Arena, Document, Json};

use crate::Schemas;
use crate::patch::apply_configuration::{Atomics, MergeError, apply};
use crate::patch::budget::{Budget, LimitError};
use crate::schema::Shape;

const WIDGETS: &str = "
spec:
  group: example.com
  names: {kind: Widget}
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata: {type: object}
          spec:
            type: object
            properties:
              free: {type: object, x-kubernetes-preserve-unknown-fields: true}
              plain: {type: array, items: {type: string}}
              size: {x-kubernetes-int-or-string: true}
              inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
              parts:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [id, zone]
                items: {type: object, properties: {id: {type: integer}, zone: {type: string, default: a}, note: {type: string}}}
";

fn read(text: &str) -> Document {
    yaml::first_document(text).unwrap()
}

fn merged(shape: Shape<'_>, live: Json<'_>, patch: Json<'_>, atomics: Atomics) -> Result<Document, MergeError> {
    apply(&Arena::new(), shape, live, patch, atomics, &mut Budget::default()).map(Document::from)
}

fn pod() -> Shape<'static> {
    Shape::of_kind(Schemas::built_in().table(), "v1", "Pod").unwrap()
}

/// Each row is a `spec`, a patch of it, and the resulting `spec` or the end of the error.
#[track_caller]
fn check(shape: Shape<'_>, atomics: Atomics, rows: &[(&str, &str, Result<&str, &str>)]) {
    let spec = |members: &str| read(&format!("{{spec: {{{members}}}}}"));
    for (live, patch, expected) in rows {
        match (merged(shape, spec(live).root(), spec(patch).root(), atomics), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found, spec(expected), "{patch}"),
            (Err(found), Err(expected)) => assert!(found.to_string().ends_with(expected), "{patch}: {found}"),
            (found, _) => panic!("{patch}: {found:?}"),
        }
    }
}

#[test]
fn fields_and_keyed_items_merge() {
    let rows = [
        ("priority: 1, hostname: a", "priority: 2.5", Ok("priority: 2.5, hostname: a")),
        ("", "securityContext: {}", Ok("securityContext: {}")),
        ("hostname: null", "hostname: a, subdomain: null", Ok("hostname: a")),
        (
            "containers: [{name: a, image: x, env: [{name: K, value: '1'}]}]",
            "containers: [{name: a, env: [{name: L}], resources: {limits: {cpu: 1, memory: 1Gi}}}]",
            Ok(
                "containers: [{name: a, image: x, env: [{name: K, value: '1'}, {name: L}], resources: {limits: {cpu: 1, memory: 1Gi}}}]",
            ),
        ),
        (
            "containers: [{ports: [{containerPort: 53}]}]",
            "containers: [{ports: [{containerPort: 53.0, protocol: TCP}, {containerPort: 53, protocol: UDP}]}]",
            Ok("containers: [{ports: [{containerPort: 53.0, protocol: TCP}, {containerPort: 53, protocol: UDP}]}]"),
        ),
        (
            "containers: [{name: a, image: x}, {name: b}, {name: b}, {name: a}]",
            "containers: [{name: a, tty: true}]",
            Ok("containers: [{name: a, tty: true}, {name: b}, {name: b}]"),
        ),
    ];
    check(pod(), Atomics::Refuse, &rows);
}

#[test]
fn untouched_items_come_as_early_as_they_can() {
    let list =
        |names: &str| format!("volumes: [{}]", names.chars().map(|c| format!("{{name: {c}}},")).collect::<String>());
    for (live, patch, expected) in
        [("ab", "z", "abz"), ("ab", "az", "abz"), ("ab", "zb", "azb"), ("ab", "ba", "ba"), ("abc", "ca", "bca")]
    {
        check(pod(), Atomics::Refuse, &[(&list(live), &list(patch), Ok(&list(expected)))]);
    }
}

#[test]
fn atomic_parts_are_refused_or_replaced_whole() {
    let (live, patch) = (
        "nodeSelector: {a: b}, containers: [{name: a, args: [x]}]",
        "nodeSelector: {c: d}, containers: [{name: a, args: []}]",
    );
    let refusal = "may not mutate atomic arrays, maps or structs: .spec.containers[0].args, .spec.nodeSelector";
    check(
        pod(),
        Atomics::Refuse,
        &[(live, patch, Err(refusal)), ("", "imagePullSecrets: [{name: a}]", Err(": .spec.imagePullSecrets[0]"))],
    );
    check(pod(), Atomics::Replace, &[(live, patch, Ok(patch))]);
}

#[test]
fn what_does_not_fit_the_schema_is_named() {
    let rows = [
        ("", "x: 1", Err("patch object to typed object: .spec.x: field not declared in schema")),
        ("x: 1", "", Err("original object to typed object: .spec.x: field not declared in schema")),
        ("", "priority: high", Err(".spec.priority: expected numeric (int or float), got string")),
        ("", "containers: [{name: a, tty: 1}]", Err(r#".spec.containers[name="a"].tty: expected boolean, got number"#)),
        ("", "containers: {}", Err(".spec.containers: expected list, got map")),
        ("", "containers: [{name: z}, {name: z}]", Err(r#".spec.containers: duplicate entries for key [name="z"]"#)),
        ("hostname: a", "hostname: null", Err(".spec.hostname: null removes nothing; use a JSONPatch")),
    ];
    check(pod(), Atomics::Refuse, &rows);
}

#[test]
fn a_custom_resource_merges_by_its_definition() {
    let schemas = Schemas::from_crd(read(WIDGETS).root());
    assert!(schemas.answer("example.com/v2", "Widget").is_none());
    let rows = [
        ("free: {a: {b: 1}, l: [1]}", "free: {a: {c: 2}, l: [2]}", Ok("free: {a: {b: 1, c: 2}, l: [2]}")),
        ("size: 1", "size: 50%", Ok("size: 50%")),
        ("parts: [{id: 1, note: x}]", "parts: [{id: 1, zone: a}]", Ok("parts: [{id: 1, zone: a, note: x}]")),
        (
            "inner: {metadata: {finalizers: [a, b]}}",
            "inner: {metadata: {finalizers: [b, c]}}",
            Ok("inner: {metadata: {finalizers: [a, b, c]}}"),
        ),
        ("", "plain: [a]", Err("structs: .spec.plain")),
        ("", "other: 1", Err(".spec.other: field not declared in schema")),
    ];
    check(Shape::of_kind(schemas.table(), "example.com/v1", "Widget").unwrap(), Atomics::Refuse, &rows);
}

#[test]
fn an_openapi_document_is_reduced_to_what_its_kinds_use() {
    let document = read(
        "components:
          schemas:
            io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta: {type: object}
            Unused: {type: string}
            Loop: {$ref: '#/components/schemas/Loop'}
            Item: {type: object, x-kubernetes-map-type: atomic, properties: {id: {type: string, default: a}}}
            Thing:
              type: object
              x-kubernetes-group-version-kind: [{group: g, version: v1, kind: Thing}]
              properties:
                metadata: {allOf: [{$ref: '#/components/schemas/io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta'}]}
                spec:
                  type: object
                  properties:
                    loop: {$ref: '#/components/schemas/Loop'}
                    one: {allOf: [{$ref: '#/components/schemas/Item'}], x-kubernetes-map-type: granular}
                    many:
                      type: array
                      x-kubernetes-patch-strategy: merge
                      x-kubernetes-patch-merge-key: id
                      items: {$ref: '#/components/schemas/Item'}",
    );
    let schemas = Schemas::from_openapi(&[document.root()]);
    assert_eq!(schemas.table().at(&["types", "Unused"]), None);
    let rows = [
        ("one: {id: b}", "one: {}", Ok("one: {id: b}")),
        ("many: [{id: a}, {id: b}]", "many: [{}]", Ok("many: [{}, {id: b}]")),
        ("loop: {a: 1}", "loop: {b: 2}", Ok("loop: {a: 1, b: 2}")),
    ];
    check(Shape::of_kind(schemas.table(), "g/v1", "Thing").unwrap(), Atomics::Replace, &rows);
}

#[test]
fn merging_draws_on_the_budget() {
    let (arena, object, mut budget) = (Arena::new(), read("{spec: {hostname: a}}"), Budget::default());
    while budget.spend(1 << 20).is_ok() {}
    let result = apply(&arena, pod(), object.root(), object.root(), Atomics::Refuse, &mut budget);
    assert_eq!(result, Err(MergeError::Limit(LimitError::Steps)));
}

/// Containers with distinct names in any order, each with some fields and some variables.
fn random_pod(random: &mut fastrand::Rng) -> Document {
    let mut items = |members: &mut dyn FnMut(u8) -> String| {
        let mut names = ['a', 'b', 'c', 'd', 'e'];
        random.shuffle(&mut names);
        let count = random.usize(..=names.len());
        names[..count].iter().map(|name| format!("{{name: {name}, {}}},", members(random.u8(..6)))).collect::<String>()
    };
    let variables: Vec<String> = (0..6).map(|_| items(&mut |choice| format!("value: v{choice}"))).collect();
    let containers = items(&mut |choice| {
        format!(
            "{}: v{choice}, env: [{}]",
            ["image", "workingDir"][usize::from(choice % 2)],
            variables[usize::from(choice)]
        )
    });
    read(&format!("{{spec: {{containers: [{containers}]}}}}"))
}

/// The result holds the whole patch in the patch's order, the rest of the live value in its order, and nothing else.
fn assert_merged(live: Json<'_>, patch: Json<'_>, result: Json<'_>) {
    match (live, patch, result) {
        (Json::Object(old), Json::Object(new), Json::Object(all)) => {
            assert_eq!(all.len(), new.len() + old.iter().filter(|(key, _)| new.get(key).is_none()).count());
            for (key, value) in all.iter() {
                assert_merged(old.get(key).unwrap_or_default(), new.get(key).unwrap_or_default(), value);
            }
        }
        (Json::Array(old), Json::Array(new), Json::Array(all)) => {
            fn namesake<'a>(list: &[Json<'a>], item: Json<'_>) -> Json<'a> {
                list.iter().copied().find(|other| other.get("name") == item.get("name")).unwrap_or_default()
            }
            let (patched, kept): (Vec<Json<'_>>, Vec<_>) =
                all.iter().partition(|&&item| !namesake(new, item).is_null());
            assert_eq!(kept, old.iter().copied().filter(|&item| namesake(new, item).is_null()).collect::<Vec<_>>());
            assert_eq!(patched.len(), new.len());
            new.iter().zip(patched).for_each(|(&item, found)| assert_merged(namesake(old, item), item, found));
        }
        (_, Json::Null, _) => assert_eq!(result, live),
        _ => assert_eq!(result, patch),
    }
}

#[test]
fn a_merge_keeps_both_sides_in_their_order() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let (live, patch) = (random_pod(&mut random), random_pod(&mut random));
        let merge =
            |live: &Document, patch: &Document| merged(pod(), live.root(), patch.root(), Atomics::Refuse).unwrap();
        let result = merge(&live, &patch);
        assert_merged(live.root(), patch.root(), result.root());
        assert_eq!(merge(&live, &live), live);
        assert_merged(result.root(), patch.root(), merge(&result, &patch).root());
    }
}
