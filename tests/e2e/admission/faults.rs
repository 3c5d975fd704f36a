//! Three replicas under load, while they, their policies and the control plane are disturbed.

use std::net::TcpListener;
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, Story, eventually, text};
use serde_json::json;

use super::load::Load;
use super::*;

const CA: &str = "kyverno-svc.kyverno.svc.kyverno-tls-ca";
const FLAGS: &[&str] = &["--leaderElectionRetryPeriod=1s", "--httpBlocklist="];

type Replicas<'a> = [Controller<'a>; 3];

fn with_three_replicas(
    story: impl for<'a> FnOnce(&'a Cluster, &mut Replicas<'a>, &Load<'_>) -> Result<()>,
) -> Result<()> {
    let cluster = Story::begin()?;
    let mut replicas = [cluster.admission(FLAGS)?, cluster.admission(FLAGS)?, cluster.admission(FLAGS)?];
    let _background = cluster.background(&[])?;
    Load::during(&cluster, |load| story(&cluster, &mut replicas, load))
}

#[test]
fn routine_changes_fail_no_request() -> Result<()> {
    with_three_replicas(|cluster, replicas, load| {
        load.unharmed_by("a rolling update", || {
            replicas.iter_mut().try_for_each(|old| std::mem::replace(old, cluster.admission(FLAGS)?).stop())
        })?;
        load.unharmed_by("a new CA", || rotate_ca(cluster, replicas))?;
        load.unharmed_by("a flapping policy", || flap(cluster))?;
        load.unharmed_by("hanging lookups", || hang(cluster))
    })
}

#[test]
fn after_a_crash_no_verdict_was_wrong_and_no_work_is_lost() -> Result<()> {
    with_three_replicas(|cluster, replicas, load| {
        let lease = cluster.in_namespace("kyverno").get("Lease", "kyverno")?;
        let leader = replicas.iter_mut().find(|replica| replica.name == text(&lease, "/spec/holderIdentity"));
        let leader = leader.context("no replica leads")?;
        load.recovers_from("the leader's death", || {
            leader.kill();
            // Its connections close a moment after it is gone.
            sleep(Duration::from_secs(1));
            Ok(())
        })?;
        load.unharmed_by("a new leader", || {
            cluster.install(&policy("later", "true", json!({})))?;
            leader.restart()?;
            leader.wait_until_ready()
        })?;
        load.recovers_from("a restart of etcd", || cluster.restart_etcd())?;
        load.recovers_from("a restart of the API server", || miss_a_deletion(cluster, &replicas[0]))?;
        load.recovers_from("throttling", || throttle(cluster))
    })
}

#[test]
fn a_rolling_update_of_a_single_replica_fails_no_request() -> Result<()> {
    let cluster = Story::begin()?;
    let (mut only, _background) = (cluster.admission(FLAGS)?, cluster.background(&[])?);
    Load::during(&cluster, |load| {
        load.unharmed_by("a rolling update", || std::mem::replace(&mut only, cluster.admission(FLAGS)?).stop())
    })
}

/// The certificate is held back, so that the new CA is published well before it is used.
fn rotate_ca(cluster: &Cluster, replicas: &Replicas<'_>) -> Result<()> {
    let own = cluster.in_namespace("kyverno");
    let hand_certificate_to = |manager: &str| {
        let labels = json!({"metadata": {"labels": {"cert.kyverno.io/managed-by": manager}}});
        own.patch("Secret", PAIR, &labels.to_string())?.assert_accepted()
    };
    let bundle =
        || cluster.get(WEBHOOKS, RESOURCE_WEBHOOKS).map(|it| it["webhooks"][0]["clientConfig"]["caBundle"].clone());
    let first = bundle()?;
    hand_certificate_to("another")?;
    own.delete("Secret", CA)?.assert_accepted()?;
    eventually("a new bundle", || {
        ensure!(bundle()? != first);
        Ok(())
    })?;
    // A changed configuration makes the API server connect again.
    cluster.install(&policy("meanwhile", "true", json!({})))?;
    cluster.dry_run(LABELLED)?.assert_accepted()?;
    hand_certificate_to("kyverno")?;
    for replica in replicas {
        eventually("the new certificate", || {
            ensure!(replica.log()?.matches("serving a new certificate").count() == 2);
            Ok(())
        })?;
    }
    // Old connections outlast a certificate, but a new replica has only the new one.
    cluster.admission(FLAGS)?.stop()
}

/// The policy comes and goes on the webhook that the load uses, and later on one of its own.
fn flap(cluster: &Cluster) -> Result<()> {
    for timeout in [10, 10, 20, 20] {
        cluster.apply(&policy("flapping", "true", json!({"webhookConfiguration": {"timeoutSeconds": timeout}})))?;
        sleep(Duration::from_secs(1));
        cluster.delete("ValidatingPolicy", "flapping")?.assert_accepted()?;
        sleep(Duration::from_secs(1));
    }
    Ok(())
}

fn hang(cluster: &Cluster) -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let call = format!("object.metadata.name != 'slow' || dyn(http.Get('http://{}')) == 1", silent.local_addr()?);
    cluster.install(&policy("hanging", &call, json!({"evaluation": {"background": {"enabled": false}}})))?;
    let slow = LABELLED.replace("labelled", "slow");
    let ask = || cluster.dry_run(&slow)?.assert_refused("no answer came in time").map(drop);
    eventually("the policy to be in force", ask)?;
    thread::scope(|scope| {
        let askers: Vec<_> = (0..50).map(|_| scope.spawn(ask)).collect();
        askers.into_iter().try_for_each(|asker| asker.join().unwrap())
    })
}

/// A new API server has no history, so the watches of a replica that slept through its start have expired.
fn miss_a_deletion(cluster: &Cluster, sleeper: &Controller<'_>) -> Result<()> {
    cluster.install(&policy("doomed", "object.metadata.?name.hasValue()", json!({})))?;
    let allows = |expected: bool| {
        eventually("the sleeper's verdict", || {
            ensure!(response(sleeper, "/vpol/doomed")?["allowed"] == expected);
            Ok(())
        })
    };
    allows(false)?;
    sleeper.freeze(|| {
        cluster.stop_api_server();
        cluster.start_api_server()?;
        cluster.delete("ValidatingPolicy", "doomed")?.assert_accepted().map(drop)
    })?;
    allows(true)?;
    eventually("the API server to call webhooks", || cluster.dry_run(LABELLED)?.assert_accepted()).map(drop)
}

/// All controllers share one seat of the API server, which answers 429 while it is taken.
fn throttle(cluster: &Cluster) -> Result<()> {
    cluster.apply(include_str!("throttle.yaml"))?;
    let mut round = 0;
    eventually("many refusals", || {
        round += 1;
        cluster.install(&policy("meanwhile", &format!("{round} > 0"), json!({})))?;
        let metrics = cluster.run("kubectl", &["get", "--raw=/metrics"])?;
        let series = metrics.lines().find(|line| line.contains("rejected_requests_total{flow_schema=\"narrow\""));
        let refusals: u64 = series.and_then(|line| line.rsplit(' ').next()).context("none yet")?.parse()?;
        ensure!(refusals >= 30, "only {refusals}");
        Ok(())
    })?;
    cluster.delete("FlowSchema", "narrow")?.assert_accepted().map(drop)
}
