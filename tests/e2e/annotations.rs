//! Policies that are tried out or paused, and exceptions that end, by annotation.

use anyhow::{Result, ensure};
use ephor_e2e::{Cluster, Objects, Story, eventually, text};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

/// Both label a Service, and give it a ConfigMap that stays synchronized while it has the label `app`.
const FURNISHING: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: furnish, annotations: {ephor.dev/dry-run: 'true'}}
spec:
  rules:
    - name: label
      match: &match {any: [{resources: {kinds: [Service], selector: {matchLabels: {app: shop}}}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {tier: web}}}}
    - name: settings
      match: *match
      generate:
        {apiVersion: v1, kind: ConfigMap, name: '{{request.object.metadata.name}}-classic', namespace: '{{request.namespace}}',
         synchronize: true, generateExisting: true, data: {data: {a: b}}}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: furnish-cel, annotations: {ephor.dev/dry-run: 'true'}}
spec:
  evaluation: {synchronize: {enabled: true}, generateExisting: {enabled: true}}
  matchConstraints:
    objectSelector: {matchLabels: {app: shop}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE]}]
  generate:
    - expression: >-
        generator.Apply(object.metadata.namespace, [{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'),
        'metadata': dyn({'name': object.metadata.name + '-cel'}), 'data': dyn({'a': 'b'})}])
"#;

const CLOSED: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: closed}
spec:
  rules:
    - name: shut
      match: {any: [{resources: {kinds: [Service], names: ['late*']}}]}
      validate: {failureAction: Enforce, message: Closed., deny: {}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: grace}
spec:
  exceptions: [{policyName: closed, ruleNames: [shut]}]
  match: {any: [{resources: {kinds: [Service]}}]}
";

fn service(name: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: {name}, labels: {{app: shop}}}}, spec: {{clusterIP: None}}}}"
    )
}

fn annotations(members: &str) -> String {
    format!("metadata: {{annotations: {{{members}}}}}")
}

/// Waits until a report holds just these results, each as `<result>: <message>`.
fn wait_for_results(cluster: &Cluster, object: &Value, expected: &[&str]) -> Result<()> {
    eventually("the report", || {
        let report = cluster.report_on(object)?;
        let word = |result| format!("{}: {}", text(result, "/result"), text(result, "/message"));
        let found: Vec<String> = report["results"].as_array().into_iter().flatten().map(word).collect();
        ensure!(
            found.len() == expected.len() && found.iter().zip(expected).all(|(it, start)| it.starts_with(start)),
            "{found:#?}"
        );
        Ok(())
    })
}

fn wait_for_event(namespace: &Objects, reason: &str) -> Result<()> {
    eventually(reason, || {
        ensure!(namespace.list("Event.events.k8s.io")?.iter().any(|event| event["reason"] == reason));
        Ok(())
    })
}

fn generated(namespace: &Objects) -> Result<Vec<String>> {
    let names = namespace.list("ConfigMap")?.into_iter().map(|it| text(&it, "/metadata/name").to_owned());
    Ok(names.filter(|name| !name.starts_with("kube-")).collect())
}

#[test]
fn a_policy_is_tried_out_then_paused_without_loss_and_catches_up_when_resumed() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, _reports, mut background) =
        (cluster.admission(&[])?, cluster.reports(&[])?, cluster.background(&[])?);
    let shop = cluster.scratch_namespace()?;
    let annotate = |members: &str, expected: Option<&str>| {
        for (kind, name) in [("ClusterPolicy", "furnish"), ("GeneratingPolicy", "furnish-cel")] {
            let reply = cluster.patch(kind, name, &annotations(members))?;
            match expected {
                Some(refusal) => drop(reply.assert_refused(refusal)?),
                None => drop(reply.assert_accepted()?),
            }
        }
        anyhow::Ok(())
    };
    let wait_for = |names: &[&str]| {
        eventually("the generated objects", || {
            ensure!(generated(&shop)? == names, "there are {:?}", generated(&shop)?);
            Ok(())
        })
    };

    cluster.install(FURNISHING)?;
    let first = shop.create(&service("first"))?.assert_accepted()?;
    let would_generate = "warn: dry run: would generate ConfigMap ";
    let would_label = r#"warn: dry run: would add /metadata/labels/tier = "web""#;
    wait_for_results(&cluster, &first, &[would_label, would_generate, would_generate])?;
    wait_for_event(&cluster, "PolicyDryRun")?;
    assert_eq!((&first["metadata"]["labels"], generated(&shop)?), (&json!({"app": "shop"}), vec![]));

    annotate("ephor.dev/dry-run: null", None)?;
    wait_for(&["first-cel", "first-classic"])?;
    wait_for_results(&cluster, &first, &["pass", "pass"])?;

    annotate("ephor.dev/paused: 'yes'", Some(r#"metadata.annotations[ephor.dev/paused]: Invalid value: "yes""#))?;
    annotate("ephor.dev/paused: 'true'", None)?;
    eventually("the pause", || {
        let statuses = [cluster.get("ClusterPolicy", "furnish")?, cluster.get("GeneratingPolicy", "furnish-cel")?];
        ensure!(statuses.iter().all(|policy| policy["status"].to_string().contains(r#""type":"Paused""#)));
        Ok(())
    })?;
    // A new leader knows of the pause, and looks at all that is in its ledger.
    background.stop()?;
    shop.patch("Service", "first", "metadata: {labels: {app: null}}")?.assert_accepted()?;
    let second = shop.create(&service("second"))?.assert_accepted()?;
    assert_eq!(second["metadata"]["labels"], json!({"app": "shop"}));
    background.restart()?;
    let witness = FURNISHING.split("---").next().unwrap().replace("name: furnish,", "name: witness,");
    cluster.install(&witness)?;
    wait_for_results(&cluster, &second, &[would_generate])?;
    assert_eq!(generated(&shop)?, ["first-cel", "first-classic"]);

    annotate("ephor.dev/paused: null", None)?;
    wait_for(&["second-cel", "second-classic"])
}

#[test]
fn an_exception_warns_then_ends_and_the_report_follows_by_itself() -> Result<()> {
    let cluster = Story::begin()?;
    let (admission, _reports) = (cluster.admission(&[])?, cluster.reports(&[])?);
    let shop = cluster.scratch_namespace()?;
    let expire = |time: &str| {
        shop.patch("PolicyException.kyverno.io", "grace", &annotations(&format!("ephor.dev/expires: '{time}'")))
    };
    let after = |seconds| format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(seconds));
    shop.install(CLOSED)?;
    expire("Friday")?.assert_refused("must be an RFC 3339 time")?;
    let end = after(3600);
    let notice = format!("PolicyException {}/grace expires at {end}", shop.namespace);
    assert!(expire(&end)?.warnings.concat().contains(&notice));
    eventually("a warning for the requester", || {
        ensure!(shop.dry_run(&service("late"))?.warnings.concat().contains(&notice));
        Ok(())
    })?;
    let late = shop.create(&service("late"))?.assert_accepted()?;
    wait_for_results(&cluster, &late, &["skip"])?;
    wait_for_event(&shop, "PolicyExceptionExpiring")?;
    let (metrics, series) =
        (admission.metrics()?, format!("ephor_exception_uses_total{{exception=\"{}/grace\"}} ", shop.namespace));
    let uses = metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u32>().ok());
    assert!(uses >= Some(2), "{metrics}");

    expire(&after(2))?.assert_accepted()?;
    wait_for_results(&cluster, &late, &["fail: Closed."])?;
    shop.dry_run(&service("later"))?.assert_refused("Closed.")?;
    wait_for_event(&shop, "PolicyExceptionExpired")
}
