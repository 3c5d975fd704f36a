//! `ephor preview` and `ephor explain` say what the controllers then do.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, Objects, Story, eventually, text};
use serde_json::{Value, json};

const RIGHTS: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
    metadata: {name: previewed, labels: {rbac.kyverno.io/aggregate-to-cleanup-controller: 'true'}},
    rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, delete]}]}";

/// In Audit today. The change enforces it.
const TEAM: &str = "
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: team}
spec:
  validationActions: [Audit]
  matchConstraints:
    objectSelector: {matchExpressions: [{key: size, operator: Exists}]}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]
  validations: [{expression: has(object.metadata.labels.team), message: Name a team.}]
";

/// The mutation spares one object the denial. `request.kind` is there only in a cluster.
const OTHERS: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: upkeep}
spec:
  rules:
    - name: adopt
      match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {size: small}}}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {+(team): 'of-{{ request.kind.kind }}'}}}}
    - name: quota
      match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {size: large}}}}]}
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: ResourceQuota
        name: 'for-{{ request.object.metadata.name }}'
        namespace: '{{ request.namespace }}'
        data: {spec: {hard: {pods: '5'}}}
---
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: stale, annotations: {kyverno.io/reconcile: now}}
spec:
  schedule: '0 0 1 1 * 2099'
  match: {any: [{resources: {kinds: [ConfigMap], selector: {matchExpressions: [{key: state, operator: Exists}]}}}]}
  conditions: {all: [{key: '{{ target.metadata.labels.state }}', operator: Equals, value: stale}]}
";

const MAPS: [(&str, &str); 6] = [
    ("good", "size: medium, team: a, state: fresh"),
    ("bare", "size: medium"),
    ("small", "size: small"),
    ("owned", "size: small, team: a"),
    ("large", "size: large, team: a"),
    ("stale", "state: stale"),
];

fn map(name: &str, labels: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{{labels}}}}}}}")
}

/// Each new effect as `<effect> <namespace>/<name>[ <field>=<value>]`.
fn predicted(cluster: &Cluster, change: &str) -> Result<(i32, BTreeSet<String>)> {
    let (status, printed) = cluster.cli(&["preview", "-", "--output=json"], change)?;
    let preview: Value = serde_json::from_str(&printed).with_context(|| printed.clone())?;
    let line = |it: &Value| {
        let changes = it["changes"].as_array().into_iter().flatten();
        let changes: String = changes.map(|it| format!(" {}={}", text(it, "/field"), text(it, "/after"))).collect();
        format!("{} {}/{}{changes}", text(it, "/effect"), text(it, "/resource/namespace"), text(it, "/resource/name"))
    };
    Ok((status, preview["new"].as_array().context("no list")?.iter().map(line).collect()))
}

/// The same lines, from what the cluster holds and how it answers each object's being created again.
fn observed(namespaces: &[&Objects]) -> Result<BTreeSet<String>> {
    let mut lines = BTreeSet::new();
    for there in namespaces {
        let namespace = &there.namespace;
        let stored = there.list("ConfigMap")?;
        for (name, labels) in MAPS {
            let Some(stored) = stored.iter().find(|it| text(it, "/metadata/name") == name) else {
                lines.insert(format!("deleted {namespace}/{name}"));
                continue;
            };
            let again = || there.dry_run(&map(&format!("{name}-again"), labels));
            let Ok(admitted) = again()?.assert_accepted() else {
                again()?.assert_denied_by("team")?;
                lines.insert(format!("denied {namespace}/{name}"));
                continue;
            };
            let labels = admitted["metadata"]["labels"].as_object().into_iter().flatten();
            let added = labels.filter(|(key, value)| stored["metadata"]["labels"][key] != **value);
            lines.extend(added.map(|(key, value)| format!("mutated {namespace}/{name} metadata.labels.{key}={value}")));
        }
        let quotas = there.list("ResourceQuota")?;
        lines.extend(quotas.iter().map(|it| format!("generated {namespace}/{}", text(it, "/metadata/name"))));
    }
    Ok(lines)
}

#[test]
fn what_a_preview_predicts_is_what_happens_and_explain_says_why() -> Result<()> {
    let cluster = Story::begin()?;
    cluster.apply(RIGHTS)?;
    let _controllers = (cluster.admission(&[])?, cluster.background(&[])?, cluster.cleanup(&[])?);
    // The settings keep every policy out of the second.
    let (shop, filtered) = (cluster.scratch_namespace()?, cluster.in_namespace("kube-public"));
    let all = MAPS.map(|(name, labels)| map(name, labels)).join("\n---\n");
    let versions = |there: &Objects| Ok::<_, anyhow::Error>(json!(there.list("ConfigMap")?));
    shop.apply(&all)?;
    filtered.apply(&all)?;
    cluster.install(TEAM)?;
    let before = versions(&shop)?;

    let change = format!("{}---{OTHERS}", TEAM.replace("Audit", "Deny"));
    let (status, prediction) = predicted(&cluster, &change)?;
    let expected = [
        "deleted NS/stale",
        "denied NS/bare",
        "generated NS/for-large",
        r#"mutated NS/small metadata.labels.team="of-ConfigMap""#,
    ];
    assert_eq!((status, &prediction), (2, &expected.map(|line| line.replace("NS", &shop.namespace)).into()));
    assert_eq!((observed(&[&shop, &filtered])?, versions(&shop)?), (BTreeSet::new(), before), "a preview wrote");

    eventually("the rights to count", || cluster.apply(&change))?;
    eventually("the prediction to come true", || {
        let observed = observed(&[&shop, &filtered])?;
        ensure!(observed == prediction, "there is {observed:?}");
        Ok(())
    })?;
    assert_eq!(predicted(&cluster, &change)?, (0, BTreeSet::new()));

    let explain = |arguments: &[&str], input: &str| {
        Ok::<_, anyhow::Error>(cluster.cli(&[&["explain"], arguments].concat(), input)?.1)
    };
    let denial = explain(&["-r=-", "-n", &shop.namespace], &map("new", "size: medium"))?;
    assert!(
        denial.contains("would be denied.\n") && denial.contains("| has(object.metadata.labels.team) is false"),
        "{denial}"
    );
    let stored = explain(&["configmap/small", "-n", &shop.namespace], "")?;
    assert!(stored.contains("allowed, with changes") && stored.contains("| + metadata.labels.team: \"of-"), "{stored}");
    let unseen = explain(&["-r=configmaps/bare", "-n=kube-public"], "")?;
    assert!(
        unseen.contains("[*/*,kube-public,*] is among the resourceFilters of ConfigMap kyverno/kyverno"),
        "{unseen}"
    );

    // Without its rule, a synchronized object goes.
    let (kept, _) = OTHERS.split_once("    - name: quota").context("no such rule")?;
    assert_eq!(predicted(&cluster, kept)?, (2, [format!("deleted {}/for-large", shop.namespace)].into()));
    cluster.apply(kept)?;
    eventually("the quota to go", || {
        ensure!(shop.list("ResourceQuota")?.is_empty(), "it is there");
        Ok(())
    })
}
