//! ImageValidatingPolicy, and the registry that the tests of both families ask.

use ephor_lookup::image::{Attestor, Claim, Signer};

use super::*;

pub(super) const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const SIGNED: &str = "images.containers.all(image, verifyImageSignatures(image, [attestors.ann]) > 0)";
const UNPINNED: &str = "validationConfigurations: {mutateDigest: false, verifyDigest: false}";

/// An image is signed by the keys that its name holds. `down` does not answer, nor do the servers of key `lost`.
pub(super) fn registry(lookup: &Lookup) -> ephor_lookup::Answer {
    let answer = match lookup {
        _ if ["down", "lost"].iter().any(|word| format!("{lookup:?}").contains(word)) => {
            return Err(Failure::Other("connection refused".into()));
        }
        Lookup::Digest(image) if image.reference.ends_with(":gone") => "null".into(),
        Lookup::Digest(_) => format!("'{DIGEST}'"),
        Lookup::Image(image) => format!(
            "{{image: '{}', registry: r.example, repository: app, digest: '{DIGEST}', config: {{os: linux}}}}",
            image.reference
        ),
        Lookup::Verify(wanted) => {
            let name = match &wanted.attestor {
                Attestor::Notary(notary) => notary.certificates.trim(),
                Attestor::Cosign(cosign) => match &cosign.signer {
                    Signer::Key { pem, .. } => pem.split_whitespace().next().unwrap_or("nobody"),
                    _ => "nobody",
                },
            };
            assert!(wanted.image.reference.contains("@sha256:"), "only a digest is verified");
            match &wanted.claim {
                _ if !wanted.image.reference.contains(name) => "{verified: false, reason: no matching signatures}",
                Claim::Attestation(kind) if kind == "scan" => {
                    "{verified: true, statements: [{predicate: {faults: 0, request: x}}, {predicate: {faults: 2}}]}"
                }
                _ => "{verified: true, statements: []}",
            }
            .into()
        }
        _ => "{unsigned: true}".to_owned(),
    };
    Ok(Arc::new(document(&answer)))
}

/// A Pod with these images of `r.example`. `@` stands for the digest.
pub(super) fn running(images: &str) -> String {
    let container =
        |name: &str| format!("{{name: app, image: 'r.example/{}'}}", name.replace('@', &format!("@{DIGEST}")));
    let containers: Vec<String> = images.split(' ').map(container).collect();
    POD.replace("{name: app, image: nginx}", &containers.join(", "))
}

fn verifying(members: &str, expression: &str) -> String {
    let attestors = "attestors: [{name: ann, cosign: {key: {data: ann}}}, {name: lost, cosign: {key: {data: lost}}}, \
                     {name: bob, notary: {certs: {expression: variables.key}}}]";
    let attestations = "attestations: [{name: scan, intoto: {type: scan}}, {name: sbom, referrer: {type: scan}}]";
    let rest = format!(
        "variables: [{{name: key, expression: \"'bob'\"}}], validations: [{{expression: {expression:?}, message: 'no'}}]"
    );
    policy("ImageValidatingPolicy", &format!("{PODS}, {attestors}, {attestations}, {rest}, {members}"))
}

#[track_caller]
fn check(policy: &str, images: &str, expected: &str) {
    let results = World::new([policy]).create(&running(images)).join("\n");
    assert!(ephor_formats::glob::matches(expected, &results), "{policy}\n{images}\nfound: {results}");
}

#[test]
fn reporting_on_a_subresource_takes_the_rights_to_its_parent() {
    let policy = verifying(UNPINNED, SIGNED).replace("[pods]", "[pods, pods/ephemeralcontainers]");
    assert!(policy.contains("pods/"));
    assert_eq!(compile(&policy).named_resources(), [["", "v1", "pods"]]);
}

#[test]
fn signatures_are_counted_and_a_registry_that_is_away_is_an_error() {
    let away =
        "error evaluation denies: failed to evaluate policy: failed to verify image r.example/down: connection refused";
    for (images, expected) in [
        ("ann ann-bob", "pass p: success"),
        ("ann bob", "fail p denies: no"),
        ("ann:gone", "fail p denies: no"),
        ("down", away),
        ("down bob", "fail p denies: no"),
    ] {
        check(&verifying(UNPINNED, SIGNED), images, expected);
    }
    let count = |attestors| format!("verifyImageSignatures(images.containers[0], [{attestors}])");
    check(&verifying(UNPINNED, &(count("attestors.ann, attestors.bob") + " == 2")), "ann-bob", "pass*");
    check(&verifying(UNPINNED, &(count("attestors.lost, attestors.bob") + " == 1")), "bob", "pass*");
    check(&verifying(UNPINNED, &(count("attestors.lost, attestors.bob") + " == 0")), "ann", "error*refused");
    let world = World::new([verifying(UNPINNED, SIGNED)]);
    let reasons = &world.judge(&running("bob"), Origin::Scan)[0].results[0].properties;
    assert_eq!(reasons, &[("ephor.dev/unverified", "r.example/bob: ann: no matching signatures".to_owned())]);
}

#[test]
fn a_payload_of_cosign_is_read_only_after_it_is_verified() {
    let payload = |name| format!("extractPayload(images.containers[0], attestations.{name})");
    let verify =
        |name, by| format!("verifyAttestationSignatures(images.containers[0], attestations.{name}, [attestors.{by}])");
    for (expression, expected) in [
        (format!("{} == 1 && {}.predicate.faults == 0", verify("scan", "ann"), payload("scan")), "pass*"),
        (format!("{} == 1 && {}.faults == 0", verify("sbom", "bob"), payload("sbom")), "pass*"),
        (format!("has({}.predicate)", payload("scan")), "error*cannot be fetch before verifying*"),
        (format!("{}.unsigned == true", payload("sbom")), "fail*no policy performed a signature or attestation check*"),
        (format!("{} == 0", verify("sbom", "ann")), "fail*failed signature or attestation verification"),
        (format!("{} == 0", verify("scan", "bob")), "error*notary verifier only supports*"),
    ] {
        check(&verifying(UNPINNED, &expression), "ann-bob", expected);
    }
}

#[test]
fn a_tag_is_pinned_and_stays_covered() {
    let policy = verifying("matchImageReferences: [{glob: '*:1'}, {expression: \"image(ref).tag() == '2'\"}]", SIGNED);
    let world = World::new([&policy]);
    let pinned = world.run(Stage::VerifyImages, &running("ann:1 bob:3 down:2"), Origin::Admission).remove(0);
    assert_eq!(pinned.patched.unwrap().root(), document(&running("ann:1@ bob:3 down:2")).root());
    let unpinned = "failed to update digest: failed to resolve digest for image r.example/down:2: connection refused";
    assert_eq!(describe(&pinned.results[0]), format!("error mutateDigest denies: {unpinned}"));
    assert!(world.run(Stage::VerifyImages, &running("ann:1"), Origin::Scan)[0].patched.is_none());

    check(&policy, "ann:1@ bob:3", "pass*");
    check(&policy, "bob:1@", "fail p denies: no");
    check(&policy, "ann:1", "fail p denies: image r.example/ann:1 does not have a digest");
    let lenient = policy.replace("attestors: ", "failurePolicy: Ignore, attestors: ");
    check(&lenient, "down:2", &format!("error evaluation warns: *{unpinned}"));
    check(&lenient, "down:2 bob:1@", "fail p denies: no");
}

#[test]
fn another_policy_of_the_same_scope_may_do_the_required_check() {
    let signed = verifying(UNPINNED, SIGNED).replace("name: p", "name: q");
    for (other, expected) in
        [(signed.clone(), Outcome::Pass), (in_shop(&signed.replace("name: q", "name: p")), Outcome::Fail)]
    {
        let world = World::new([verifying(UNPINNED, "true"), other]);
        let mut responses = world.judge(&running("ann"), Origin::Admission);
        pool_verifications(responses.iter_mut().flat_map(|response| &mut response.results));
        assert_eq!(
            (responses[0].results[0].outcome, responses[0].results[0].denies()),
            (expected, expected == Outcome::Fail)
        );
    }
}

#[test]
fn an_exception_that_names_images_exempts_no_others() {
    let whole = exception_for("ImageValidatingPolicy", "true");
    let partial = whole.replace("policyRefs", "images: ['r.example/bob:*'], policyRefs");
    for (exception, images, expected) in
        [(&whole, "eve:1", "skip"), (&partial, "bob:1 ann:1@", "pass"), (&partial, "bob:1 eve:1@", "fail")]
    {
        let results = World::new([&verifying("", SIGNED), exception]).create(&running(images));
        assert!(results[0].starts_with(expected), "{images}: {results:?}");
    }
}

#[test]
fn extractors_add_to_the_built_in_ones_and_cannot_go_in_circles() {
    let with = |expression: &str| format!("{UNPINNED}, images: [{{name: own, expression: {expression:?}}}]");
    let own = SIGNED.replace("images.containers", "(images.own + images.containers + images.initContainers)");
    check(&verifying(&with("['r.example/ann']"), &own), "ann", "pass*");
    check(&verifying(&with("['r.example/eve']"), &own), "ann", "fail*");
    check(&verifying(&with("[1]"), &own), "ann", "error*images.own must be a list of strings");
    check(&verifying(&with("images.containers"), &own), "ann", "error*an extractor cannot read images");
    let circular = verifying(UNPINNED, &SIGNED.replace(".ann", ".bob"));
    let circular = circular.replace("\"'bob'\"", "\"string(verifyImageSignatures('a', [attestors.bob]))\"");
    check(&circular, "bob", "error*cannot verify images");
}

#[test]
fn what_a_policy_may_not_use_is_refused() {
    let signed = verifying("", SIGNED);
    let with = |cosign: &str| signed.replace("{key: {data: ann}}", cosign);
    for (policy, expected) in [
        (with("{}"), "spec.attestors[0].cosign: Required value"),
        (with("{keyless: {identities: []}}"), "must name a signer"),
        (with("{key: {data: a, hashAlgorithm: md5}}"), "\"md5\" is no signature algorithm"),
        (with("{key: {expression: nothing}}"), "spec.attestors[0].cosign.key.expression: Invalid value"),
        (verifying("matchImageReferences: [{glob: '[a'}]", SIGNED), "spec.matchImageReferences[0].glob: Invalid"),
        (verifying("matchImageReferences: [{expression: has(object.a)}]", SIGNED), "undeclared reference to 'object'"),
        (in_shop(&with("{key: {data: a}, tuf: {root: {path: /etc/root.json}}}")), "must be an https URL"),
        (in_shop(&verifying("credentials: {secrets: [bank/login]}", SIGNED)), "cannot read the Secret bank/login"),
    ] {
        let problems = Problem::join(compile(&policy).problems().iter().filter(|problem| problem.is_refused()));
        assert!(problems.contains(expected), "{policy}\n{problems}");
    }
    assert_eq!(compile(&signed).problems(), []);
}
