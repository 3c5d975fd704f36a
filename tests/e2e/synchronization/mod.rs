//! Generated objects are safe with the background controller: it loses no work, deletes only on proof, and rests.

mod faults;
mod model;
mod rules;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, Controller, Network, Story, Write, eventually, example, text};
use serde_json::json;

use self::model::{Change, Model};
use self::rules::Rule;

/// Admission and background, which may read and write Secrets.
fn start<'a>(cluster: &'a Cluster, flags: &[&str]) -> Result<(Controller<'a>, Controller<'a>)> {
    cluster.apply(&example("secret-sync/role.yaml")?)?;
    let controllers = (cluster.admission(&[])?, cluster.background(flags)?);
    let policy = Rule::Clone.policy("default", 0, 0).to_string();
    eventually("the rights to count", || cluster.dry_run(&policy)?.assert_accepted())?;
    Ok(controllers)
}

/// Those that took effect.
fn to_targets(writes: &[Write]) -> Vec<String> {
    let is_target =
        |write: &&Write| matches!(&*write.resource, "secrets" | "configmaps") && write.namespace != "kyverno";
    writes.iter().filter(is_target).filter(|write| write.status < 300).map(Write::to_string).collect()
}

fn wait_for_empty_queue(cluster: &Cluster) -> Result<()> {
    eventually("an empty queue", || {
        let requests = cluster.in_namespace("kyverno").list("UpdateRequest")?;
        ensure!(requests.is_empty(), "it has {}", json!(requests));
        Ok(())
    })
}

fn wait_for_error(cluster: &Cluster, rule: Rule) -> Result<()> {
    let policy = cluster.get(rule.policy_kind(), rule.name())?;
    eventually(&format!("{rule:?} to fail"), || {
        let mut events = cluster.list("Event.events.k8s.io")?;
        events.retain(|event| event["regarding"]["uid"] == policy["metadata"]["uid"]);
        ensure!(events.iter().any(|event| event["reason"] == "PolicyError"), "{}", json!(events));
        Ok(())
    })
}

#[test]
fn a_target_is_updated_in_place_and_outlives_errors_and_goes_only_on_proof() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, mut background) = start(&cluster, &[])?;
    let mut model = Model::new(&cluster, 2)?;
    model.make(Rule::ALL.map(Change::Revise))?;
    model.settle()?;

    // A controller that has just started can neither evaluate two of the rules nor read the sources of the others.
    let mut audit = cluster.audit()?;
    background.kill();
    let verbs = |verbs| {
        cluster.patch(
            "ClusterRole",
            "secret-sync:write",
            &format!("rules: [{{apiGroups: [''], resources: [secrets], verbs: [{verbs}]}}]"),
        )
    };
    verbs("create, update, delete")?.assert_accepted()?;
    let probe = Rule::Clone.policy("default", 0, 0).to_string();
    eventually("the rights to end", || cluster.dry_run(&probe)?.assert_refused("requires permissions"))?;
    for rule in [Rule::Data, Rule::CelData] {
        let policy = rule.policy(&model.sources.namespace, 0, 0).to_string();
        cluster.apply(&policy.replace("labels.tier", "labels.absent"))?;
    }
    background.restart()?;
    Rule::ALL.into_iter().try_for_each(|rule| wait_for_error(&cluster, rule))?;
    assert!(audit.take()?.iter().all(|write| write.verb != "delete" || write.resource == "updaterequests"));
    verbs("get, list, watch, create, update, delete")?.assert_accepted()?;
    eventually("the rights to count", || model.make(Rule::ALL.map(Change::Touch)))?;
    model.settle()?;

    // What its watches and its queue tell it is out of date: the trigger matches again.
    cluster.set_background_network(Network::Down);
    model.make([Change::Unlabel(0), Change::Promote(0)])?;
    cluster.set_background_network(Network::Up);
    let writes = to_targets(&model.settle()?);
    assert!(writes.iter().all(|write| !write.contains(": delete ")), "{writes:#?}");

    for proofs in [
        vec![Change::Unlabel(0)],
        vec![Change::Promote(0), Change::DeleteTrigger(1)],
        Rule::ALL.map(Change::DeleteOrigin).into(),
    ] {
        model.make(proofs)?;
        model.settle()?;
    }
    Ok(())
}

#[test]
fn a_target_goes_with_a_successor_that_took_it_over_just_before_a_kill() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, mut background) = start(&cluster, &[])?;
    let mut model = Model::new(&cluster, 1)?;
    wait_for_empty_queue(&cluster)?;
    background.kill();
    // The takeover has reached the targets, and not the ledger.
    for rule in Rule::ALL {
        let relabelled = "metadata: {labels: {generate.kyverno.io/trigger-uid: successor}}";
        model.tenants[0].patch(rule.target_kind(), rule.name(), relabelled)?.assert_accepted()?;
    }
    model.make([Change::DeleteTrigger(0)])?;
    background.restart()?;
    model.settle().map(drop)
}

#[test]
fn work_that_was_accepted_is_done_after_a_kill_and_waits_as_one_request() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, mut background) = start(&cluster, &[])?;
    // Nothing but the request can bring this about: the rule neither synchronizes nor looks for existing triggers.
    let mut once = Rule::Data.policy("", 7, 0);
    for field in ["synchronize", "generateExisting"] {
        once["spec"]["rules"][0]["generate"][field] = json!(false);
    }
    cluster.install(&once.to_string())?;
    let (shop, queue) = (cluster.scratch_namespace()?, cluster.in_namespace("kyverno"));
    background.kill();

    let trigger = |name, tier| {
        format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, labels: {{tier: '{tier}'}}}}}}")
    };
    shop.dry_run(&trigger("tenant", 0))?.assert_accepted()?;
    shop.apply(&trigger("unmatched", 0))?;
    assert_eq!(queue.list("UpdateRequest")?.len(), 0);
    for tier in 1..=10 {
        shop.apply(&trigger("tenant", tier))?;
    }
    assert_eq!(queue.list("UpdateRequest")?.len(), 1);

    background.restart()?;
    let target = eventually("the target", || shop.get("ConfigMap", "data"))?;
    assert_eq!(text(&target, "/data/value"), "7-10");
    wait_for_empty_queue(&cluster)
}

#[test]
fn what_changed_while_every_controller_was_down_is_mended_and_nothing_else_is_written() -> Result<()> {
    let cluster = Story::begin()?;
    let (mut admission, mut background) = start(&cluster, &[])?;
    let mut model = Model::new(&cluster, 3)?;

    admission.kill();
    background.kill();
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        for configuration in cluster.list(kind)? {
            cluster.delete(kind, text(&configuration, "/metadata/name"))?.assert_accepted()?;
        }
    }
    let of_each_rule = |rule| [Change::Revise(rule), Change::EditTarget(0, rule), Change::DeleteTarget(1, rule)];
    let changes = Rule::ALL.into_iter().flat_map(of_each_rule).chain([Change::DeleteTrigger(2)]);
    for change in changes {
        // The API server calls the deleted webhooks for a moment longer.
        eventually("a change to pass", || model.make([change]))?;
    }
    admission.restart()?;
    background.restart()?;
    assert_eq!(to_targets(&model.settle()?).len(), 3 * Rule::ALL.len());
    Ok(())
}

#[test]
fn passes_write_nothing_to_a_cluster_that_is_as_it_should_be_and_restarts_leave_targets_alone() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, mut background) = start(&cluster, &["--backgroundScanInterval=1s"])?;
    let mut model = Model::new(&cluster, 1)?;
    let wait_for_passes = |background: &Controller| {
        let runs = || -> Result<usize> {
            let metrics = background.metrics()?;
            let line = metrics.lines().find(|line| line.contains(r#"cause="pass""#) && line.contains(r#""done""#));
            Ok(line.and_then(|line| line.rsplit(' ').next()).context("no pass has run")?.parse()?)
        };
        let before = eventually("a pass", runs)?;
        eventually("two more passes", || (runs()? >= before + 2 * Rule::ALL.len()).then_some(()).context("not yet"))
    };

    let mut audit = cluster.audit()?;
    model.make(Rule::ALL.map(Change::Touch))?;
    background.restart()?;
    wait_for_passes(&background)?;
    model.settle()?;
    assert_eq!(to_targets(&audit.take()?), [""; 0]);

    // A new leader has a few things of its own to write first.
    eventually("two passes without a write", || {
        wait_for_passes(&background)?;
        let writes = audit.take()?;
        ensure!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
}

#[test]
fn a_change_that_would_delete_too_many_targets_waits_for_approval() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, background) = start(&cluster, &["--maxDeletionsPerRun=2"])?;
    let shop = cluster.scratch_namespace()?;
    shop.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: origin}}")?;
    for name in ["copy-a", "copy-b", "copy-c"] {
        shop.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"))?;
    }
    let generate = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "name": "{{ request.name }}", "namespace": shop.namespace,
        "clone": {"namespace": shop.namespace, "name": "origin"}, "synchronize": true, "generateExisting": true,
    });
    let triggers = json!({"resources": {"kinds": ["ServiceAccount"], "names": ["copy-*"]}});
    let spec = json!({"rules": [{"name": "copy", "match": triggers, "generate": generate}]});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "many"}, "spec": spec});
    cluster.install(&policy.to_string())?;
    let has_copies = |count: usize| {
        let mut maps = shop.list("ConfigMap")?;
        maps.retain(|map| text(map, "/metadata/name").starts_with("copy-"));
        ensure!(maps.len() == count, "there are {}", maps.len());
        Ok(())
    };
    let hold = || {
        Ok::<_, anyhow::Error>(text(&cluster.get("ClusterPolicy", "many")?, "/status/conditions/1/message").to_owned())
    };
    eventually("the copies", || has_copies(3))?;

    shop.delete("ConfigMap", "origin")?.assert_accepted()?;
    let message = eventually("a hold", || Some(hold()?).filter(|it| it.contains("delete 3")).context("there is none"))?;
    assert!(background.metrics()?.lines().any(|line| line.starts_with("ephor_deletions_held") && line.ends_with(" 3")));
    has_copies(3)?;

    let approval = message.rsplit('=').next().context("it has no approval")?;
    let annotation = format!("metadata: {{annotations: {{ephor.dev/approve-deletions: '{approval}'}}}}");
    cluster.patch("ClusterPolicy", "many", &annotation)?.assert_accepted()?;
    eventually("the deletions", || has_copies(0))?;
    eventually("the hold to end", || hold()?.is_empty().then_some(()).context("it has not"))
}

#[test]
fn a_target_outlives_a_trigger_that_an_excluded_requester_deletes() -> Result<()> {
    let cluster = Story::begin()?;
    let (_admission, _background) = start(&cluster, &[])?;
    let shop = cluster.scratch_namespace()?;
    let rule = json!({
        "name": "copy",
        "match": {"resources": {"kinds": ["ServiceAccount"], "names": ["by-*"]}},
        "exclude": {"subjects": [{"kind": "User", "name": "janitor"}]},
        "generate": {
            "apiVersion": "v1", "kind": "ConfigMap", "name": "{{ request.name }}", "namespace": shop.namespace,
            "data": {"data": {"a": "b"}}, "synchronize": true,
        },
    });
    let spec = json!({"background": false, "rules": [rule]});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "picky"}, "spec": spec});
    cluster.install(&policy.to_string())?;
    for user in ["janitor", "owner"] {
        let (name, user) = (format!("by-{user}"), format!("--as={user}"));
        shop.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}}}}}"))?;
        eventually("the target", || shop.get("ConfigMap", &name))?;
        cluster.run("kubectl", &["delete", "sa", &name, "-n", &shop.namespace, &user, "--as-group=system:masters"])?;
    }
    eventually("a deletion", || shop.get("ConfigMap", "by-owner").err().context("it is still there"))?;
    wait_for_empty_queue(&cluster)?;
    shop.get("ConfigMap", "by-janitor").map(drop)
}
