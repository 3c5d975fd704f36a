use ephor_api::report;

use super::*;
use crate::annotations::{APPROVAL, DRY_RUN, EXPIRES, PAUSED};

const DENY: &str = "validate: {failureAction: Enforce, message: 'no', deny: {}}";
const LABEL: &str = "mutate: {patchStrategicMerge: {metadata: {labels: {tier: web}}}}";
const GENERATE: &str = "generate: {apiVersion: v1, kind: ConfigMap, name: c, namespace: shop, data: {}}";

fn classic(action: &str) -> String {
    let rule = format!("name: r, match: {{any: [{{resources: {{kinds: [Pod, Secret]}}}}]}}, {action}");
    format!("{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{{{rule}}}]}}}}")
}

fn denying() -> String {
    validating(&format!("{PODS}, validations: [{{expression: 'false'}}]"))
}

fn labelling() -> String {
    let patch = "[JSONPatch{op: 'add', path: '/metadata/labels/tier', value: 'web'}]";
    policy(
        "MutatingPolicy",
        &format!(r#"{PODS}, mutations: [{{patchType: JSONPatch, jsonPatch: {{expression: "{patch}"}}}}]"#),
    )
}

/// A denying policy of each family, with an exception from it.
fn excepted() -> [[String; 2]; 2] {
    let spec = "exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}";
    let old = format!(
        "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e, namespace: shop}}, spec: {{{spec}}}}}"
    );
    [[classic(DENY), old], [denying(), exception_for("ValidatingPolicy", "true")]]
}

fn annotated(object: &str, key: &str, value: &str) -> String {
    object.replacen("metadata: {", &format!("metadata: {{annotations: {{{key}: {value}}}, "), 1)
}

#[test]
fn an_exception_ends_at_its_time_and_an_unreadable_time_exempts_nothing() {
    for [policy, exception] in excepted() {
        for (time, denied) in [("'2030-01-01T00:00:01Z'", false), ("'2030-01-01T01:00:00+01:00'", true), ("soon", true)]
        {
            let world = World::new([policy.clone(), annotated(&exception, EXPIRES, time)]);
            for origin in [Origin::Admission, Origin::Scan, Origin::CommandLine] {
                let result = &world.judge(POD, origin)[0].results[0];
                assert_eq!(
                    (result.denies(), result.exceptions_used().count()),
                    (denied, usize::from(!denied)),
                    "{time}"
                );
            }
        }
    }
}

#[test]
fn the_earlier_end_counts_and_is_announced_for_a_week() {
    let exception =
        exception_for("ValidatingPolicy", "true").replace("spec: {", "spec: {expiresAt: '2030-01-09T00:00:00Z', ");
    let notice = |time: &str, now: &str| {
        let exception = Exception::compile(document(&annotated(&exception, EXPIRES, time)).root()).unwrap();
        exception.notice(format!("2030-01-{now}T00:00:00Z").parse().unwrap()).unwrap_or_default()
    };
    assert_eq!(notice("'2031-01-01T00:00:00Z'", "01"), "");
    assert_eq!(notice("'2031-01-01T00:00:00Z'", "02"), "PolicyException shop/e expires at 2030-01-09T00:00:00Z");
    assert_eq!(notice("'2030-01-02T00:00:00Z'", "02"), "PolicyException shop/e expired at 2030-01-02T00:00:00Z");
}

#[test]
fn an_exception_for_some_images_counts_as_used_when_the_rule_passes() {
    let policy = denying().replace("'false'", "'object.spec.containers[0].image in exceptions.allowedImages'");
    for (image, uses) in [("nginx", 1), ("redis", 0)] {
        let exception =
            exception_for("ValidatingPolicy", "true").replace("spec: {", &format!("spec: {{images: [{image}], "));
        let world = World::new([&policy, &exception]);
        assert_eq!(world.judge(POD, Origin::Admission)[0].results[0].exceptions_used().count(), uses);
    }
}

#[test]
fn a_paused_policy_matches_nothing_and_keeps_its_upkeep() {
    for policy in [denying(), labelling(), classic(DENY), classic(GENERATE)] {
        for (value, paused) in [("'true'", true), ("'false'", false), ("'yes'", false)] {
            let world = World::new([annotated(&policy, PAUSED, value)]);
            for origin in [Origin::Admission, Origin::Scan, Origin::Background, Origin::CommandLine] {
                assert_eq!(world.judge(POD, origin).is_empty(), paused, "{policy}");
            }
            let compiled = world.policies.policies()[0].policy();
            assert_eq!(compiled.webhooks().is_empty(), paused);
            assert_eq!(compiled.upkeep(), compile(&policy).upkeep());
        }
    }
}

#[test]
fn a_dry_run_says_what_it_would_do_and_hands_out_nothing() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: shop, labels: {}}}";
    let on_target = LABEL.replacen('{', "{targets: [{apiVersion: v1, kind: ConfigMap, name: c, namespace: shop}], ", 1);
    let target = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: shop}}";
    let labelled = r#"dry run: would add /metadata/labels/tier = "web""#;
    for (policy, stage, object, origin, message) in [
        (classic(LABEL), Stage::Mutate, POD, Origin::Admission, labelled),
        (labelling(), Stage::Mutate, POD, Origin::Admission, labelled),
        (labelling(), Stage::Mutate, POD, Origin::Scan, labelled),
        (classic(LABEL), Stage::Mutate, secret, Origin::Admission, "dry run: would add /metadata/labels/tier"),
        (classic(GENERATE), Stage::Generate, POD, Origin::Background, "dry run: would generate ConfigMap shop/c"),
        (classic(&on_target), Stage::MutateExisting, POD, Origin::Background, "dry run: would change ConfigMap shop/c"),
    ] {
        let world = World::new([&annotated(&policy, DRY_RUN, "'true'"), target]);
        let response = &world.run(stage, object, origin)[0];
        let result = &response.results[0];
        assert_eq!((&*result.message, response.policy.reported_outcome(result)), (message, report::Outcome::Warn));
        assert!(response.patched.is_none() && result.objects.is_empty(), "{policy}");
    }
}

#[test]
fn a_dry_run_denies_for_a_violation_and_never_for_a_broken_mutation() {
    let broken = classic(&LABEL.replace("web", "'{{ request.object.nope }}'"));
    for (policy, stage, value, denies) in [
        (&broken, Stage::Mutate, "'false'", true),
        (&broken, Stage::Mutate, "'true'", false),
        (&classic(DENY), Stage::Validate, "'true'", true),
    ] {
        let world = World::new([annotated(policy, DRY_RUN, value)]);
        assert_eq!(world.run(stage, POD, Origin::Admission)[0].results[0].denies(), denies, "{policy}");
    }
}

#[test]
fn a_write_is_refused_for_the_annotation_that_it_sets_and_for_no_older_fault() {
    let refusals = |object: &str, stored: &str| {
        let (object, stored) = (document(object), document(stored));
        let (policy, exception) =
            (Policy::compile(object.root(), &Options::default()), Exception::compile(object.root()));
        let problems = policy.iter().flat_map(Policy::problems).chain(exception.iter().flat_map(Exception::problems));
        problems
            .filter(|problem| problem.refuses(object.root(), stored.root()))
            .map(Problem::to_string)
            .collect::<Vec<_>>()
    };
    for [policy, exception] in excepted() {
        for (stored, key, value, cause) in [
            (&policy, PAUSED, "'True'", r#"Invalid value: "True": must be "true" or "false""#),
            (&policy, DRY_RUN, "true", r#"Invalid value: true: must be "true" or "false""#),
            (&policy, APPROVAL, "all", "must be <count>/<uid>"),
            (&policy, EXPIRES, "'2030-01-01T00:00:00Z'", "only a PolicyException can expire"),
            (&exception, EXPIRES, "'2030-01-01'", "must be an RFC 3339 time"),
            (&exception, PAUSED, "'true'", "it is for policies"),
        ] {
            let object = annotated(stored, key, value);
            let [refusal] = &refusals(&object, stored)[..] else { panic!("{object}") };
            assert!(
                refusal.starts_with(&format!("metadata.annotations[{key}]: ")) && refusal.contains(cause),
                "{refusal}"
            );
            assert_eq!(refusals(&object, &object), [""; 0]);
        }
    }
    let broken = denying().replace("'false'", "'('");
    assert_eq!(refusals(&annotated(&broken, PAUSED, "'true'"), &broken), [""; 0]);
}
