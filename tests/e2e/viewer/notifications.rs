//! Notifications, sent to a server of the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use ephor_e2e::{Objects, Story, Viewer, eventually, text};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::setting;

#[derive(Default)]
struct Sink {
    /// It then hangs up without a word.
    is_down: AtomicBool,
    /// The head, with its names in lower case, and the body.
    accepted: Mutex<Vec<(String, Value)>>,
}

impl Sink {
    /// Gives its address too.
    fn start() -> Result<(Arc<Self>, String)> {
        let (listener, sink) = (TcpListener::bind("127.0.0.1:0")?, Arc::<Sink>::default());
        let (address, serving) = (format!("http://{}", listener.local_addr()?), Arc::clone(&sink));
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(serving.answer(&stream))));
        Ok((sink, address))
    }

    fn answer(&self, mut stream: &TcpStream) -> Result<()> {
        ensure!(!self.is_down.load(Ordering::SeqCst));
        let (mut reader, mut head) = (BufReader::new(stream), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap_or("0").parse()?;
        let body = serde_json::from_reader(reader.take(length))?;
        if let Some((status, _)) = head.strip_prefix("POST /moved-").and_then(|rest| rest.split_once(' ')) {
            return Ok(write!(stream, "HTTP/1.1 {status} Moved\r\nlocation: /new\r\ncontent-length: 0\r\n\r\n")?);
        }
        self.accepted.lock().push((head, body));
        Ok(stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?)
    }

    /// The policies of all results that a webhook has had, once `last` is among them.
    fn policies_up_to(&self, last: &str) -> Result<String> {
        eventually(&format!("a notification of {last}"), || {
            let accepted = self.accepted.lock();
            let policies: Vec<_> = accepted.iter().map(|(_, body)| text(body, "/policy")).collect();
            ensure!(policies.contains(&last), "there are only {policies:?}");
            Ok(policies.join(" "))
        })
    }
}

/// Writes the report `name` with a failure of each policy.
fn fail(namespace: &Objects, name: &str, policies: &str) -> Result<()> {
    let results: Value = policies.split(' ').map(|policy| json!({"policy": policy, "result": "fail"})).collect();
    let report = json!({
        "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": {"name": name},
        "scope": {"kind": "Pod", "name": name}, "results": results,
    });
    namespace.apply(&report.to_string()).map(drop)
}

fn wait_for_log(viewer: &Viewer<'_>, words: &str) -> Result<()> {
    eventually(words, || {
        ensure!(viewer.log()?.contains(words));
        Ok(())
    })
}

/// `EPHOR_OUTAGE` sets how many seconds the target is away.
#[test]
fn a_target_that_was_down_gets_every_new_result_and_a_restart_sends_no_old_one() -> Result<()> {
    let (cluster, (sink, address)) = (Story::begin()?, Sink::start()?);
    let shop = cluster.scratch_namespace()?;
    fail(&shop, "web", "old")?;
    let mut viewer =
        cluster.viewer(&format!("{{httpBlocklist: [], target: {{webhook: {{webhook: '{address}/t0ken'}}}}}}"))?;
    sink.is_down.store(true, Ordering::SeqCst);
    fail(&shop, "web", "old a")?;
    wait_for_log(&viewer, "failed to notify")?;
    fail(&shop, "web", "old a b")?;
    fail(&shop, "job", "c d")?;
    shop.delete("PolicyReport", "job")?.assert_accepted()?;
    std::thread::sleep(Duration::from_secs(setting("EPHOR_OUTAGE", 1)?));
    sink.is_down.store(false, Ordering::SeqCst);
    assert_eq!(sink.policies_up_to("d")?, "a b c d");

    viewer.restart()?;
    viewer.wait_until_ready()?;
    fail(&shop, "web", "old a b e")?;
    assert_eq!(sink.policies_up_to("e")?, "a b c d e");

    // What is waiting at SIGTERM is still sent.
    sink.is_down.store(true, Ordering::SeqCst);
    let failures = viewer.log()?.matches("failed to notify").count();
    fail(&shop, "web", "f")?;
    eventually("another failure", || {
        ensure!(viewer.log()?.matches("failed to notify").count() > failures);
        Ok(())
    })?;
    sink.is_down.store(false, Ordering::SeqCst);
    viewer.stop()?;
    assert_eq!(sink.policies_up_to("f")?, "a b c d e f");
    assert!(!viewer.log()?.contains("t0ken"));
    Ok(())
}

#[test]
fn each_target_is_reached_with_the_credentials_of_its_secret() -> Result<()> {
    let (cluster, (sink, address)) = (Story::begin()?, Sink::start()?);
    let targets = json!({
        "webhook": {"secretRef": "hook", "keepalive": {"interval": "1h", "params": {"from": "prod"}},
            "channels": [{"webhook": format!("{address}/moved-308")}, {"webhook": format!("{address}/moved-302")}]},
        "slack": {"webhook": "http://unused.invalid", "secretRef": "chat", "channels": [{"channel": "team"}]},
        "teams": {"webhook": format!("{address}/teams"), "headers": {"X-Team": "a"}},
        "discord": {"webhook": address.replace("//", "//me:p%40ss@") + "/discord"},
        "loki": {"host": address, "username": "me", "secretRef": "loki"},
        "elasticsearch": {"secretRef": "search", "rotation": "none"},
        "alertManager": {"host": address},
    });
    let secret = |name: &str, keys: Value| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys});
        cluster.lasting_namespace("policy-reporter")?.apply(&secret.to_string())
    };
    secret("hook", json!({"webhook": format!("{address}/hook\n"), "token": "Bearer t0ken"}))?;
    secret("chat", json!({"webhook": format!("{address}/slack")}))?;
    secret("loki", json!({"password": "p@ss"}))?;
    let viewer = cluster.viewer(&json!({"httpBlocklist": [], "target": targets}).to_string())?;
    fail(&cluster.scratch_namespace()?, "web", "pinned")?;
    // A Secret that comes late loses nothing.
    wait_for_log(&viewer, "failed to read the Secret search")?;
    secret("search", json!({"host": address, "apiKey": "k3y", "typelessApi": "true"}))?;

    let basic = "authorization: Basic bWU6cEBzcw==";
    for (path, header, body) in [
        ("/hook", "authorization: Bearer t0ken", r#""event":"heartbeat","from":"prod""#),
        ("/hook", "user-agent: Policy-Reporter", r#""policy":"pinned""#),
        ("/slack", "content-type: application/json", r#"Policy: pinned"#),
        ("/slack", "", r#""channel":"team""#),
        ("/new", "", r#""policy":"pinned""#),
        ("/teams", "x-team: a", "AdaptiveCard"),
        ("/discord", basic, "embeds"),
        ("/loki/api/v1/push", basic, "streams"),
        ("/policy-reporter/_doc", "authorization: ApiKey k3y", r#""policy":"pinned""#),
        ("/api/v2/alerts", "", "PolicyReporterViolation"),
    ] {
        eventually(&format!("{path} with {header}"), || {
            let accepted = sink.accepted.lock();
            let fits = |(head, sent): &(String, Value)| {
                head.starts_with(&format!("POST {path} ")) && head.contains(header) && sent.to_string().contains(body)
            };
            ensure!(accepted.iter().any(fits), "{accepted:?}");
            Ok(())
        })?;
    }
    wait_for_log(&viewer, "the answer was 302")
}

#[test]
fn one_of_two_replicas_notifies_and_the_other_takes_over() -> Result<()> {
    let (cluster, (sink, address)) = (Story::begin()?, Sink::start()?);
    let values = json!({
        "replicaCount": 2, "leaderElection": {"retryPeriod": 0.5}, "httpBlocklist": [], "target": {"webhook": {"webhook": address}},
    });
    let (shop, mut first) = (cluster.scratch_namespace()?, cluster.viewer(&values.to_string())?);
    wait_for_log(&first, "leading")?;
    let _second = cluster.viewer(&values.to_string())?;
    fail(&shop, "web", "a b")?;
    assert_eq!(sink.policies_up_to("b")?, "a b");
    first.kill();
    fail(&shop, "web", "a b c")?;
    sink.policies_up_to("c").map(drop)
}

#[test]
fn a_target_on_the_blocklist_is_not_called() -> Result<()> {
    let (cluster, (sink, address)) = (Story::begin()?, Sink::start()?);
    let viewer = cluster.viewer(&format!("{{target: {{webhook: {{webhook: '{address}/t0ken'}}}}}}"))?;
    fail(&cluster.scratch_namespace()?, "web", "a")?;
    wait_for_log(&viewer, "its address is on httpBlocklist")?;
    assert!(sink.accepted.lock().is_empty() && !viewer.log()?.contains("t0ken"));
    Ok(())
}
