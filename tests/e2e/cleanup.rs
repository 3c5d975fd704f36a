//! The cleanup controller. No test waits for a cron minute: runs are overdue, or are asked for by annotation.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Objects, Story, eventually, text};
use serde_json::Value;

const ROLE: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
    metadata: {name: sweeper, labels: {rbac.kyverno.io/aggregate-to-cleanup-controller: 'true'}},
    rules: [{apiGroups: [''], resources: [configmaps], verbs: [list, watch, delete]}]}";
const FAST_LEASE: &str = "--leaderElectionRetryPeriod=500ms";

fn create_maps(namespace: &Objects, names: &str, labels: &str) -> Result<()> {
    names.chars().try_for_each(|name| {
        let map = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{{labels}}}}}}}");
        namespace.create(&map)?.assert_accepted().map(drop)
    })
}

fn maps(namespace: &Objects) -> Result<String> {
    Ok(namespace.list("ConfigMap")?.iter().map(|map| text(map, "/metadata/name")).collect())
}

fn wait_for_maps(namespace: &Objects, expected: &str) -> Result<()> {
    eventually(&format!("the ConfigMaps {expected:?}"), || {
        let found = maps(namespace)?;
        ensure!(found == expected, "there are {found:?}");
        Ok(())
    })
}

fn wait_for_event(namespace: &Objects, note: &str) -> Result<Value> {
    eventually(&format!("the event {note:?}"), || {
        let events = namespace.list("Event.events.k8s.io")?;
        events.iter().find(|event| text(event, "/note").contains(note)).cloned().with_context(|| format!("{events:?}"))
    })
}

#[test]
fn a_cleanup_policy_is_rehearsed_held_and_approved_and_keeps_to_its_namespace() -> Result<()> {
    let cluster = Story::begin()?;
    let cleanup = cluster.cleanup(&["--maxDeletionsPerRun=2"])?;
    let (shop, neighbour) = (cluster.scratch_namespace()?, cluster.scratch_namespace()?);
    create_maps(&shop, "abc", "state: stale")?;
    create_maps(&shop, "d", "state: fresh")?;
    create_maps(&neighbour, "a", "state: stale")?;

    let policy = "{apiVersion: kyverno.io/v2, kind: CleanupPolicy,
        metadata: {name: stale, annotations: {ephor.dev/dry-run: 'true', kyverno.io/reconcile: first}},
        spec: {schedule: '0 0 1 1 * 2099', match: {any: [{resources: {kinds: [ConfigMap]}}]},
            conditions: {all: [{key: '{{ target.metadata.labels.state }}', operator: Equals, value: stale}]}}}";
    let refusal = eventually("a refusal", || shop.dry_run(policy)?.assert_refused("no permission to delete kind"))?;
    cluster.apply(refusal.split_once("grants it: ").context("it holds no ClusterRole")?.1)?;
    eventually("the role to count", || shop.create(policy)?.assert_accepted())?;
    wait_for_event(&shop, &format!("dry run: would delete ConfigMap/{}/c", shop.namespace))?;
    assert_eq!(maps(&shop)?, "abcd");

    let annotate = |pairs: &str| {
        shop.patch("CleanupPolicy", "stale", &format!("metadata: {{annotations: {{{pairs}}}}}"))?.assert_accepted()
    };
    let wait_for_hold = || {
        eventually("a hold", || {
            let policy = shop.get("CleanupPolicy", "stale")?;
            ensure!(text(&policy, "/status/conditions/1/type") == "DeletionsWithinLimit", "{policy}");
            Ok(text(&policy, "/status/conditions/1/message").to_owned())
        })
    };
    eventually("the dry run to end", || {
        shop.get("CleanupPolicy", "stale")?.get("status").cloned().context("no status")
    })?;
    annotate("ephor.dev/dry-run: null, kyverno.io/reconcile: second")?;
    let hold = wait_for_hold()?;
    assert!(cleanup.metrics()?.lines().any(|line| line.starts_with("ephor_deletions_held") && line.ends_with(" 3")));
    eventually("the hold's event", || {
        let is_hold = |event: &Value| text(event, "/action") == "Deletions Held" && text(event, "/note") == hold;
        shop.list("Event.events.k8s.io")?.iter().any(is_hold).then_some(()).context("there is none")
    })?;
    assert_eq!(maps(&shop)?, "abcd");

    annotate(&format!("ephor.dev/approve-deletions: '{}'", hold.rsplit('=').next().unwrap()))?;
    wait_for_maps(&shop, "d")?;
    assert_eq!(maps(&neighbour)?, "a");

    eventually("the hold to end", || {
        let policy = shop.get("CleanupPolicy", "stale")?;
        policy.pointer("/status/conditions/1").is_none().then_some(()).context("it is still there")
    })?;
    create_maps(&shop, "efg", "state: stale")?;
    annotate("kyverno.io/reconcile: third")?;
    assert_ne!(wait_for_hold()?, hold);
    assert_eq!(maps(&shop)?, "defg");
    Ok(())
}

#[test]
fn an_object_stays_if_it_changes_while_it_is_judged_or_cannot_be_judged() -> Result<()> {
    let cluster = Story::begin()?;
    cluster.apply(ROLE)?;
    let _cleanup = cluster.cleanup(&["--httpBlocklist="])?;
    let shop = cluster.scratch_namespace()?;
    create_maps(&shop, "abc", "state: stale")?;
    create_maps(&shop, "d", "other: label")?;

    // The run has listed all four when it calls this service, and goes no further without an answer.
    let service = TcpListener::bind("127.0.0.1:0")?;
    service.set_nonblocking(true)?;
    cluster.apply(&format!(
        r#"{{apiVersion: policies.kyverno.io/v1, kind: DeletingPolicy,
            metadata: {{name: stale, annotations: {{kyverno.io/reconcile: now}}}},
            spec: {{schedule: '0 0 1 1 * 2099',
                matchConstraints: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}},
                    resourceRules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}}]}},
                conditions: [{{name: stale, expression: "object.metadata.labels.state == http.Get('http://{}').state"}}]}}}}"#,
        shop.namespace,
        service.local_addr()?
    ))?;
    let (first_call, _) = eventually("the policy's call", || Ok(service.accept()?))?;
    shop.patch("ConfigMap", "a", "metadata: {labels: {state: fresh}}")?.assert_accepted()?;
    shop.delete("ConfigMap", "b")?.assert_accepted()?;
    create_maps(&shop, "b", "state: fresh")?;
    service.set_nonblocking(false)?;
    std::thread::spawn(move || {
        for mut call in [first_call].into_iter().chain(service.incoming().flatten()) {
            BufReader::new(&call).lines().map_while(Result::ok).find(String::is_empty);
            write!(call, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{{\"state\": \"stale\"}}").ok();
        }
    });

    eventually("the run to end with an error", || {
        let policy = cluster.get("DeletingPolicy", "stale")?;
        let message = text(&policy, "/status/conditionStatus/conditions/0/message");
        ensure!(message.contains("/d: ") && message.contains("no such key: state"), "{policy}");
        Ok(())
    })?;
    assert_eq!(maps(&shop)?, "abd");
    Ok(())
}

#[test]
fn a_restart_neither_skips_nor_repeats_a_run_and_loses_no_ttl() -> Result<()> {
    let cluster = Story::begin()?;
    let shop = cluster.scratch_namespace()?;
    cluster.apply(ROLE)?;
    create_maps(&shop, "a", "state: stale")?;
    create_maps(&shop, "k", "cleanup.kyverno.io/ttl: 1w")?;
    create_maps(&shop, "t", "cleanup.kyverno.io/ttl: 1s")?;
    // Its one time comes while no controller runs.
    let due = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(4);
    shop.apply(&format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: NamespacedDeletingPolicy, metadata: {{name: stale}}, spec: {{
            schedule: '{}', matchConstraints: {{objectSelector: {{matchLabels: {{state: stale}}}},
                resourceRules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps]}}]}}}}}}",
        due.strftime("%-S %-M %-H %-d %-m * %Y")
    ))?;
    eventually("the time to pass", || (jiff::Timestamp::now() > due).then_some(()).context("it has not"))?;

    let mut cleanup = cluster.cleanup(&[FAST_LEASE, "--ttlReconciliationInterval=2s"])?;
    wait_for_maps(&shop, "k")?;
    let status = || shop.get("NamespacedDeletingPolicy", "stale")?.get("status").cloned().context("it has no status");
    let recorded = eventually("the run to be recorded", || {
        status()?.get("lastExecutionTime").cloned().context("it has not ended well")
    })?;

    cleanup.kill();
    create_maps(&shop, "b", "state: stale")?;
    create_maps(&shop, "u", "cleanup.kyverno.io/ttl: '2020-01-01'")?;
    cleanup.restart()?;
    wait_for_maps(&shop, "bk")?;
    assert_eq!(status()?["lastExecutionTime"], recorded);

    let unreadable = "{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {cleanup.kyverno.io/ttl: soon}}}";
    eventually("a warning", || {
        let reply = shop.dry_run(unreadable)?;
        ensure!(reply.status == 201 && reply.warnings.concat().contains("cannot be parsed"), "{reply:?}");
        Ok(())
    })?;
    assert_eq!(maps(&shop)?, "bk");
    Ok(())
}
