//! verifyImages and the imageRegistry context.

use ephor_lookup::image::{Access, Attestor, Identity, SecretName, Signer};

use super::*;
use crate::tests::images::{DIGEST, running};

const ANN: &str = "attestors: [{entries: [{keys: {publicKeys: ann}}]}]";

fn verifying(entry: &str) -> String {
    enforced(&format!("verifyImages: [{{imageReferences: ['r.example/*'], {entry}}}]"))
}

fn results(world: &World, stage: Stage, object: &str, origin: Origin) -> Vec<String> {
    world.run(stage, object, origin).iter().flat_map(|response| &response.results).map(describe).collect()
}

#[track_caller]
fn verify(policy: &str, images: &str, expected: &str) {
    let found = results(&World::new([policy]), Stage::VerifyImages, &running(images), Origin::Admission);
    expect(&found, expected, &format!("{policy}\n{images}"));
}

#[test]
fn the_digest_that_was_verified_is_the_one_that_is_written() {
    let world = World::new([verifying(ANN)]);
    let response = world.run(Stage::VerifyImages, &running("ann:1 ann:1"), Origin::Admission).remove(0);
    assert_eq!(describe(&response.results[0]), "pass r: verified image signatures for r.example/ann:1");
    let (patched, expected) = (response.patched.unwrap(), document(&running("ann:1@ ann:1@")));
    assert_eq!(patched.root().get("spec"), expected.root().get("spec"));
    let record = format!(r#"{{"r.example/ann@{DIGEST}":"pass"}}"#);
    let annotation = |key| patched.root().text_at(&["metadata", "annotations", key]);
    assert_eq!(annotation("kyverno.io/verify-images"), record);
    assert_eq!(
        annotation("kyverno.io/verify-images-scoped"),
        format!(r#"{{"version":1,"policies":{{"/p":{{"r":{record}}}}}}}"#)
    );
    assert!(matches!(&world.asked.borrow()[..], [Lookup::Digest(_), Lookup::Verify(_)]));
}

#[test]
fn no_annotation_counts_as_proof() {
    let record = format!(r#"{{"r.example/eve@{DIGEST}":"pass"}}"#);
    let forged = running("eve@").replace(
        "labels:",
        &format!(
            r#"annotations: {{kyverno.io/verify-images: '{record}',
            kyverno.io/verify-images-scoped: '{{"version":1,"policies":{{"/p":{{"r":{record}}}}}}}'}}, labels:"#
        ),
    );
    let world = World::new([verifying(ANN)]);
    expect(&world.review(&update(&forged, &forged)), "fail r denies: unverified image r.example/eve@*", "an update");
    expect(&results(&world, Stage::VerifyImages, &forged, Origin::Admission), "fail r denies: *", "the first pass");
}

#[test]
fn a_set_is_an_error_only_if_what_could_not_be_checked_would_decide_it() {
    let keys = |names: &str| {
        names.split(' ').map(|it| format!("{{keys: {{publicKeys: {it}}}}}")).collect::<Vec<_>>().join(",")
    };
    let set = |count: &str, names: &str| verifying(&format!("attestors: [{{{count} entries: [{}]}}]", keys(names)));
    let wrong =
        "fail r denies: failed to verify image r.example/ann:1: .attestors[0].entries[1].keys: no matching signatures";
    verify(&set("", "ann bob"), "ann:1", wrong);
    verify(&set("count: 1,", "lost bob"), "bob", "pass*");
    verify(
        &set("count: 1,", "lost bob"),
        "ann",
        "error r denies: failed to verify image r.example/ann:latest: *refused*",
    );
    verify(&set("", "lost bob"), "ann", "fail*");
    verify(&set("", "ann"), "down eve ann", "fail*r.example/eve:latest*");
    verify(&set("", "ann"), "ann:gone", "fail*the registry has no such tag");
    let both = r#""ann -----END PUBLIC KEY-----\nbob -----END PUBLIC KEY-----\n""#;
    let several = verifying(&ANN.replace("ann", both));
    verify(&several, "ann", "fail*entries[1].keys*");
    verify(&several, "ann-bob", "pass*");
    let nested = verifying(&format!("attestors: [{{entries: [{{attestor: {{entries: [{}]}}}}]}}]", keys("bob")));
    verify(&nested, "ann", "fail*.attestors[0].entries[0].attestor.entries[0].keys: no matching signatures");
}

#[test]
fn every_statement_must_meet_the_conditions() {
    let attested = |kind: &str, condition: &str, rest: &str| {
        verifying(&format!(
            "attestations: [{{name: s, type: {kind}, {ANN}, conditions: [{{all: [{condition}]}}]}}], {rest}"
        ))
    };
    let at_most = |most| format!("{{key: '{{{{ faults }}}}', operator: LessThan, value: {most}, message: faulty}}");
    let failed = "fail r denies: image attestations verification failed, verifiedCount: 0, requiredCount: 1, error: *";
    verify(&attested("scan", &at_most(3), ""), "ann:1", "pass r: verified image attestations for r.example/ann:1");
    verify(&attested("scan", &at_most(1), ""), "ann:1", &format!("{failed}r.example/ann:1 and predicate scan: faulty"));
    verify(&attested("sbom", "", ""), "ann", &format!("{failed}attestions not found for predicate type sbom"));
    verify(&attested("scan", "", ""), "eve", &format!("{failed}no matching signatures"));
    verify(
        &attested("scan", "{key: '{{ absent }}', operator: Equals, value: 1}", ""),
        "ann",
        &format!("{failed}absent*"),
    );
    let own = "{key: '{{ request.object.kind }} {{ image.name }}', operator: Equals, value: Pod ann}";
    verify(&attested("scan", own, ""), "ann", "pass*");
    let deny = |value| {
        format!(
            "validate: {{message: 'has {{{{ s.faults }}}}', deny: {{conditions: [{{key: '{{{{ s.faults }}}}', operator: Equals, value: {value}}}]}}}}"
        )
    };
    verify(&attested("scan", "", &deny(0)), "ann", "fail r denies: validation in verifyImages failed: has 0");
    verify(&attested("scan", "", &deny(1)), "ann", "pass r: verifyImages validation is passed in r rule");
    verify(&verifying("key: bob, attestations: [{type: scan}]"), "bob", "pass*");
    verify(&verifying("key: bob, attestations: [{type: scan}]"), "ann", "fail*");
}

#[test]
fn a_digest_neither_hides_an_image_nor_earns_it_a_skip() {
    verify(&verifying(ANN).replace("r.example/*", "r.example/eve:*"), "eve:1@", "fail*");
    let skipping = verifying(&format!("{ANN}, skipImageReferences: ['*:dev']"));
    verify(&skipping, "eve:dev", "skip r: skipping image reference image r.example/eve:dev, policy p ruleName r");
    check(&skipping, &running("eve:dev@"), "skip r: image skipped, skipped images: r.example/eve@*");
    check(&skipping, &running("eve:dev@").replace("0123", "3210"), "fail r denies: unverified image *");
    verify(&verifying(ANN).replace("r.example/*", "other/*"), "eve", "");
}

#[test]
fn the_second_pass_wants_a_digest_unless_the_registry_is_away() {
    let policy = verifying(ANN);
    check(&policy, &running("ann:1@"), "pass r: image verified");
    check(&policy, &running("ann:1"), "fail r denies: missing digest for r.example/ann:1");
    let lenient = policy.replace("spec: {", "spec: {failurePolicy: Ignore, ");
    check(&lenient, &running("down:1"), "error r warns: *r.example/down:1: connection refused");
    check(&lenient, &running("down:1 eve@"), "fail r denies: unverified image r.example/eve@*");
    verify(&verifying("required: false"), "eve", "pass r: mutated image digest");
    let phases = |policy: &str| compile(policy).webhooks().iter().map(|webhook| webhook.phase).collect::<Vec<_>>();
    assert_eq!(phases(&policy), [Phase::Mutating, Phase::Validating]);
    assert_eq!(phases(&verifying("required: false, verifyDigest: false")), [Phase::Mutating]);
}

#[test]
fn a_scan_gives_one_result_and_changes_nothing() {
    for (entry, expected) in
        [(ANN, "pass r: verified image signatures*"), ("required: false", "fail r denies: missing digest*")]
    {
        let (world, pod) = (World::new([verifying(entry)]), running("ann:1 ann:2"));
        let found =
            [Stage::VerifyImages, Stage::Validate].map(|stage| results(&world, stage, &pod, Origin::Scan)).concat();
        assert_eq!(found.len(), 1);
        expect(&found, expected, entry);
        assert!(world.run(Stage::VerifyImages, &pod, Origin::Scan)[0].patched.is_none());
    }
}

#[test]
fn a_key_comes_from_a_secret_that_the_policy_may_read() {
    let secret = |namespace| {
        format!("{{kind: Secret, metadata: {{name: key, namespace: {namespace}}}, data: {{cosign.pub: YW5u}}}}")
    };
    let from = |keys: &str| verifying(&ANN.replace("publicKeys: ann", keys));
    for (policy, expected) in [
        (from("secret: {namespace: bank, name: key}"), "pass*"),
        (from("publicKeys: 'k8s://bank/none'"), "error*Secret bank/none: it does not exist"),
        (confined(&from("publicKeys: 'k8s://shop/key'")), "pass*"),
        (confined(&from("secret: {namespace: bank, name: key}")), "error*shop cannot read the Secret bank/key"),
        (confined(&from("kms: 'awskms:///key'")), "error*cannot use the engine's identity*"),
        (confined(&verifying(&format!("{ANN}, imageRegistryCredentials: {{secrets: [bank/key]}}"))), "error*bank/key"),
    ] {
        let world = World::new([policy.clone(), secret("bank"), secret("shop")]);
        expect(&results(&world, Stage::VerifyImages, &running("ann"), Origin::Admission), expected, &policy);
    }
}

#[test]
fn all_that_an_attestor_demands_is_asked_for() {
    let keyless =
        "keyless: {issuer: i, subject: s, subjectRegExp: r, additionalExtensions: {e: f}, rekor: {pubkey: k}}";
    let entry = format!(
        "useCache: false, repository: elsewhere, imageRegistryCredentials: {{secrets: [login]}}, \
         attestors: [{{entries: [{{{keyless}, annotations: {{a: '{{{{ request.namespace }}}}'}}}}]}}]"
    );
    let world = World::new([confined(&verifying(&entry))]);
    let pod = running("ann@").replace("containers:", "imagePullSecrets: [{name: own}], containers:");
    world.run(Stage::VerifyImages, &pod, Origin::Admission);
    let [Lookup::Verify(asked)] = &world.asked.borrow().clone()[..] else { panic!("{:?}", world.asked) };
    let Attestor::Cosign(cosign) = &asked.attestor else { panic!() };
    let Signer::Keyless(signer) = &cosign.signer else { panic!() };
    let issued = Identity { issuer: "i".into(), ..Identity::default() };
    let subjects =
        [Identity { subject: "s".into(), ..issued.clone() }, Identity { subject_regexp: "r".into(), ..issued }];
    assert_eq!(signer.identities, subjects);
    assert_eq!(
        [&signer.extensions["e"], &cosign.annotations["a"], &cosign.repository, &cosign.trust.rekor_key],
        ["f", "shop", "elsewhere", "k"]
    );
    let secrets = ["login", "own"].map(|name| SecretName { namespace: "shop".into(), name: name.into() }).into();
    assert_eq!((&asked.image.access, asked.use_cache), (&Access { own: true, secrets, ..Access::default() }, false));
}

#[test]
fn an_extractor_finds_and_pins_the_images_of_any_kind() {
    let rule = format!(
        "match: {{resources: {{kinds: [Task]}}}}, imageExtractors: {{Task: [{{path: /spec/*, value: a/b}}]}}, \
         verifyImages: [{{image: '*', failureAction: Enforce, {ANN}}}]"
    );
    let task = "{apiVersion: v1, kind: Task, metadata: {name: t}, spec: {x/y: {a/b: 'r.example/ann:1'}}}";
    let world = World::new([cluster_policy("", &rule)]);
    let patched = world.run(Stage::VerifyImages, task, Origin::Admission).remove(0).patched.unwrap();
    assert_eq!(patched.root().text_at(&["spec", "x/y", "a/b"]), format!("r.example/ann:1@{DIGEST}"));
}

#[test]
fn a_context_entry_describes_an_image() {
    let text = "{{ i.identifier }} {{ i.resolvedImage }} {{ i.configData.os }}";
    let reading =
        |image: &str| on_pods(&showing(&format!("{{name: i, imageRegistry: {{reference: '{image}'}}}}"), text));
    check(&reading("r.example:1/app"), POD, &format!("fail r: latest r.example/app@{DIGEST} linux"));
    check(&reading(&format!("app:1@{DIGEST}")), POD, &format!("fail r: 1@{DIGEST} *"));
    check(&reading("down"), POD, "error*failed to fetch image descriptor: down, error: connection refused*");
}
