//! Each result comes either from scans or from admission.

use ephor_api::report::PolicyResult;

use super::*;

const POD_TYPE: ResourceType<'_> = ResourceType { group: "", version: "v1", plural: "pods", kind: "Pod" };
const SERVICE_TYPE: ResourceType<'_> = ResourceType { plural: "services", kind: "Service", ..POD_TYPE };
const NO_SCANS: &str = "evaluation: {background: {enabled: false}}";

fn classic(spec: &str, resources: &str, action: &str) -> String {
    let rule = format!("{{name: r, match: {{any: [{{resources: {{{resources}}}}}]}}, {action}}}");
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{rule}], {spec}}}}}"
    )
}

fn entry(world: &World, stage: Stage, origin: Origin) -> Option<(PolicyResult, bool)> {
    let responses = world.run(stage, POD, origin);
    let (policy, result) = (responses.first()?.policy, responses.first()?.results.first()?);
    Some((policy.report_entry(result, jiff::Timestamp::UNIX_EPOCH), result.admission_only))
}

#[test]
fn admission_reports_only_what_no_scan_will() {
    let (pods, deny) = ("kinds: [Pod]", "validate: {deny: {}}");
    let user = "request.userInfo.username == 'a'";
    let guarded = "request.userInfo.?username.orValue('') != 'a'";
    let condition = |expression| format!(r#"matchConditions: [{{name: c, expression: "{expression}"}}]"#);
    let validation = |expression| format!(r#"{PODS}, validations: [{{expression: "{expression}"}}]"#);
    let label = "mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}";
    for (stage, policy, is_scanned) in [
        (Stage::Validate, validating(PODS), true),
        (Stage::Validate, validating(&format!("{PODS}, {NO_SCANS}")), false),
        (Stage::Validate, validating(&validation("request.operation == 'CREATE'")), true),
        (Stage::Validate, validating(&validation(guarded)), false),
        (Stage::Validate, validating(&format!("{PODS}, {}", condition(user))), false),
        (Stage::Validate, validating(&format!("{PODS}, {}", condition(guarded))), true),
        (Stage::Validate, classic("", pods, deny), true),
        (Stage::Validate, classic("background: false", pods, deny), false),
        (Stage::Validate, classic(&format!("webhookConfiguration: {{{}}}", condition(user)), pods, deny), false),
        (Stage::Mutate, classic("", pods, label), false),
    ] {
        let world = World::new([&policy]);
        let (admitted, admission_only) = entry(&world, stage, Origin::Admission).unwrap();
        let is_kept = world.policies.policies()[0].keeps(&admitted, POD_TYPE);
        let was_scanned = entry(&world, stage, Origin::Scan).is_some();
        assert_eq!([was_scanned, !admission_only, !is_kept], [is_scanned; 3], "{policy}");
    }
}

#[test]
fn a_result_goes_with_whatever_gave_it() {
    let keeps =
        |objects: &[&String], result: &PolicyResult| World::new(objects).policies.policies()[0].keeps(result, POD_TYPE);
    let deny = "validate: {deny: {}}";
    let (scanned, _) = entry(&World::new([classic("", "kinds: [Pod]", deny)]), Stage::Validate, Origin::Scan).unwrap();
    assert!(!keeps(&[&classic("", "kinds: [Service]", deny)], &scanned));
    assert!(!keeps(&[&classic("background: false", "kinds: [Pod]", deny)], &scanned));

    let (policy, exception) = (validating(&format!("{PODS}, {NO_SCANS}")), exception_for("ValidatingPolicy", "true"));
    let (exempt, _) = entry(&World::new([&policy, &exception]), Stage::Validate, Origin::Admission).unwrap();
    assert!(keeps(&[&policy, &exception], &exempt));
    assert!(!keeps(&[&policy], &exempt));
}

#[test]
fn a_policy_awaits_the_kinds_that_are_not_served() {
    for (kinds, awaits) in [("Service", false), ("Service, Widget", true), ("'Serv*'", true)] {
        let policy = compile(&classic("", &format!("kinds: [{kinds}]"), "validate: {deny: {}}"));
        assert_eq!(policy.awaits_other_types(&[POD_TYPE, SERVICE_TYPE]), awaits, "{kinds}");
    }
}
