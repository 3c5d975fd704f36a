//! Text from a resource stays text, and a Secret's data stays in the Secret.

use anyhow::{Result, ensure};
use ephor_e2e::{Story, eventually, text};
use serde_json::json;

use super::*;

const PLAIN: &str = "open-sesame";
const STORED: &str = "b3Blbi1zZXNhbWU=";

#[test]
fn a_secret_that_is_judged_or_looked_up_reaches_no_event_report_or_log() -> Result<()> {
    let cluster = Story::begin()?;
    let admission = cluster.admission(&["--dumpPayload", "--dumpPatches", "--v=6"])?;
    let namespace = cluster.scratch_namespace()?;
    grant(&cluster, "get", "secrets")?;
    let quoting = |value: &str| {
        format!(
            "name: quotes, validate: {{message: 'It is {{{{ {value} }}}}, {{{{ base64_decode({value}) }}}}.', deny: {{}}}}"
        )
    };
    let copy =
        "name: copies, mutate: {patchStrategicMerge: {metadata: {annotations: {copy: '{{request.object.data.key}}'}}}}";
    let judging = [&quoting("request.object.data.key"), copy];
    cluster.install(&cluster_policy("judges", "{kinds: [Secret], operations: [CREATE]}", &judging))?;
    let path = "/api/v1/namespaces/{{request.namespace}}/secrets/a";
    let reading = format!("context: [{{name: found, apiCall: {{urlPath: '{path}'}}}}], {}", quoting("found.data.key"));
    cluster.install(&cluster_policy("reads", "{kinds: [ConfigMap], operations: [CREATE]}", &[&reading]))?;

    let secret = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, stringData: {{key: {PLAIN}}}}}");
    eventually("the mutation", || {
        ensure!(namespace.dry_run(&secret)?.assert_accepted()?["metadata"]["annotations"]["copy"] == STORED);
        Ok(())
    })?;
    namespace.apply(&secret)?;
    let records = eventually("records of both", || {
        // Until the right has arrived, the lookup fails.
        namespace.create("{apiVersion: v1, kind: ConfigMap, metadata: {generateName: a}}")?.assert_accepted()?;
        let records = [EVENT, "EphemeralReport"].map(|kind| json!(namespace.list(kind).ok()).to_string());
        ensure!(records.iter().all(|all| all.contains("judges") && all.contains("It is ")), "{records:?}");
        Ok(records)
    })?;
    let log = admission.log()?;
    assert!(log.contains(r#""resource":"secrets""#), "the review was not logged");
    for written in records.into_iter().chain([json!(cluster.list(EVENT)?).to_string(), log]) {
        assert!(!written.contains(PLAIN) && !written.contains(STORED), "{written}");
    }
    Ok(())
}

#[test]
fn braces_in_a_resource_are_not_expanded() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&[])?;
    let copy = "name: copy, mutate: {patchStrategicMerge: {data: {copy: 'said {{ request.object.data.text }}'}}}";
    cluster.install(&cluster_policy("echo", "{kinds: [ConfigMap], names: [a]}", &[copy]))?;
    let object =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: '{{ request.userInfo.username }}'}}";
    let copied = eventually("the mutation", || {
        let stored = cluster.dry_run(object)?.assert_accepted()?;
        ensure!(stored["data"]["copy"].is_string());
        Ok(stored)
    })?;
    assert_eq!(text(&copied, "/data/copy"), "said {{ request.userInfo.username }}");
    Ok(())
}
