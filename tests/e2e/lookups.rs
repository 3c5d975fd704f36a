//! What policies read from outside the request: the API server, services and GlobalContextEntries.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use anyhow::{Result, ensure};
use ephor_e2e::{Objects, Story, eventually, text};
use serde_json::{Value, json};

const PROBE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: probe}}";

/// Denies [`PROBE`] with the value of a context entry, and waits until the denial holds `expected`.
fn assert_reads(namespace: &Objects, mut entry: Value, expected: &str) -> Result<()> {
    entry["name"] = json!("found");
    let rule = json!({
        "name": "show", "context": [entry],
        "match": {"any": [{"resources": {"kinds": ["ConfigMap"], "names": ["probe"]}}]},
        "validate": {
            "failureAction": "Enforce", "message": "found={{ found }};",
            "deny": {"conditions": {"all": [{"key": "{{ to_string(found) }}", "operator": "NotEquals", "value": ""}]}},
        },
    });
    let spec = json!({"background": false, "rules": [rule]});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "show"}, "spec": spec});
    namespace.apply(&policy.to_string())?;
    eventually(expected, || {
        // The denial is YAML, whose lines are folded.
        let denial = namespace.dry_run(PROBE)?.assert_refused("show")?.split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(denial.contains(expected), "{denial}");
        Ok(())
    })
}

fn entry(name: &str, spec: Value) -> String {
    json!({"apiVersion": "kyverno.io/v2", "kind": "GlobalContextEntry", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

/// Serves `/small` and `/large`, and leaves any other request unanswered. Returns its URL and each line that it reads.
fn service() -> Result<(String, mpsc::Receiver<String>)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (url, (seen, lines)) = (format!("http://{}", listener.local_addr()?), mpsc::channel());
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head: Vec<_> = head.inspect(|line| drop(seen.send(line.to_lowercase()))).collect();
            let body = match head.first().and_then(|line| line.split(' ').nth(1)) {
                Some("/small") => json!("hello").to_string(),
                Some("/large") => json!("x".repeat(60_000)).to_string(),
                _ => {
                    open.push(stream);
                    continue;
                }
            };
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok();
        }
    });
    Ok((url, lines))
}

#[test]
fn calls_are_answered_within_their_bounds_and_the_own_token_reaches_no_service() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission =
        cluster.admission(&["--httpBlocklist=", "--apiCallTimeout=2s", "--maxAPICallResponseLength=50000"])?;
    let namespace = cluster.scratch_namespace()?;
    namespace.apply(
        "{apiVersion: v1, kind: ConfigMap, data: {size: small}, \
          metadata: {name: settings, labels: {cache.kyverno.io/enabled: 'true'}}}",
    )?;
    let cached = json!({"configMap": {"name": "settings", "namespace": namespace.namespace}});
    assert_reads(&namespace, cached.clone(), r#""size":"small""#)?;
    namespace.patch("ConfigMap", "settings", "data: {size: big}")?.assert_accepted()?;
    assert_reads(&namespace, cached, r#""size":"big""#)?;

    let (url, seen) = service()?;
    let maps = "/api/v1/namespaces/{{ request.namespace }}/configmaps";
    let selected = format!("{maps}?labelSelector=cache.kyverno.io/enabled in (true)");
    let new_map = json!([{"key": "metadata", "value": {"name": "made"}}]);
    for (call, expected) in [
        (json!({"urlPath": selected, "jmesPath": "items[0].data.size"}), "found=big;"),
        (json!({"urlPath": format!("{maps}/absent")}), "absent: the server could not find the requested resource"),
        (json!({"urlPath": maps, "method": "POST", "data": new_map}), "configmaps: permission denied: unknown"),
        (json!({"service": {"url": format!("{url}/small")}}), "found=hello;"),
        (json!({"service": {"url": format!("{url}/large")}}), "exceeds the limit of 50000 bytes"),
        (json!({"service": {"url": format!("{url}/silent")}}), "no answer came in time"),
    ] {
        assert_reads(&namespace, json!({"apiCall": call}), expected)?;
    }
    let lines: Vec<_> = seen.try_iter().collect();
    assert!(lines.contains(&"get /small http/1.1".into()));
    assert!(lines.iter().all(|line| line.starts_with("get ") || line.starts_with("host: ")), "{lines:?}");
    Ok(())
}

#[test]
fn global_context_follows_its_source_and_says_why_it_fails() -> Result<()> {
    let cluster = Story::begin()?;
    let _admission = cluster.admission(&["--httpBlocklist=127.0.0.0/8"])?;
    let namespace = cluster.scratch_namespace()?;
    let accounts = json!({"version": "v1", "resource": "serviceaccounts", "namespace": namespace.namespace});
    let names = json!([{"name": "names", "jmesPath": "join('+', [].metadata.name)"}]);
    cluster.apply(&entry("watched", json!({"kubernetesResource": accounts, "projections": names})))?;
    let path = format!("/api/v1/namespaces/{}/serviceaccounts", namespace.namespace);
    cluster.apply(&entry("polled", json!({"apiCall": {"urlPath": path, "refreshInterval": "1s"}})))?;
    let (url, seen) = service()?;
    cluster.apply(&entry("blocked", json!({"apiCall": {"service": {"url": format!("{url}/small")}}})))?;

    let watched = json!({"globalReference": {"name": "watched.names"}});
    assert_reads(&namespace, watched.clone(), "found=default;")?;
    namespace.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}")?;
    assert_reads(&namespace, watched.clone(), "found=default+robot;")?;
    assert_reads(&namespace, json!({"globalReference": {"name": "polled", "jmesPath": "length(items)"}}), "found=2;")?;
    assert_reads(&namespace, json!({"globalReference": {"name": "blocked"}}), "falls in blocked range 127.0.0.0/8")?;
    assert_eq!(seen.try_iter().count(), 0);

    for (name, holds, message) in [("polled", "True", "Ready"), ("blocked", "False", "blocked range")] {
        eventually("the entry's status", || {
            let found = cluster.get("GlobalContextEntry", name)?;
            let said = ["status", "message"].map(|field| text(&found["status"]["conditions"][0], &format!("/{field}")));
            let is_dated = found["status"]["lastRefreshTime"].is_string();
            ensure!(said[0] == holds && said[1].contains(message) && is_dated == (holds == "True"), "{found}");
            Ok(())
        })?;
    }
    eventually("an event", || {
        let is_it = |event: &Value| event["regarding"]["name"] == "blocked" && event["action"] == "Retrying";
        ensure!(cluster.list("Event.events.k8s.io")?.iter().any(is_it));
        Ok(())
    })?;
    cluster.delete("GlobalContextEntry", "watched")?.assert_accepted()?;
    assert_reads(&namespace, watched, "failed to fetch entry key=watched")
}

#[test]
fn the_token_for_services_goes_only_with_the_calls_of_cluster_policies() -> Result<()> {
    let cluster = Story::begin()?;
    let token = tempfile::NamedTempFile::new()?;
    std::fs::write(&token, "for-services")?;
    let _admission = cluster.admission(&[
        "--httpBlocklist=",
        &format!("--apiCallTokenPath={}", token.path().display()),
        "--allowHTTPInNamespacedPolicies",
    ])?;
    let (namespace, (url, lines)) = (cluster.scratch_namespace()?, service()?);
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "resourceNames": ["probe"], "operations": ["CREATE"]});
    let spec = json!({
        "matchConstraints": {"resourceRules": [rule]}, "evaluation": {"background": {"enabled": false}},
        "validations": [{"expression": format!("dyn(http.Get('{url}/small')) == 1")}],
    });
    for (kind, expected) in [("NamespacedValidatingPolicy", false), ("ValidatingPolicy", true)] {
        let policy =
            json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "call"}, "spec": spec});
        namespace.install(&policy.to_string())?;
        let seen = eventually("a call", || {
            namespace.dry_run(PROBE)?.assert_refused("call")?;
            let seen: Vec<_> = lines.try_iter().collect();
            ensure!(!seen.is_empty() && (!expected || seen.concat().contains("bearer")), "it saw {seen:?}");
            Ok(seen)
        })?;
        assert_eq!(seen.contains(&"authorization: bearer for-services".into()), expected, "{seen:?}");
    }
    Ok(())
}
