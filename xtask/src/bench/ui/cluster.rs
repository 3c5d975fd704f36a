//! A stand-in for the API server that makes up its lists as they are read. etcd would need minutes to take them in.
//!
//! Each workload is a Deployment, its ReplicaSet and three Pods. One result in ten fails, with a message that no other
//! has, and one in a hundred is exempt.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;

pub(super) const POLICIES: usize = 20;
const NAMESPACES: usize = 100;
const EVENTS: usize = 500;
const KINDS: [&str; 5] = ["Deployment", "ReplicaSet", "Pod", "Pod", "Pod"];
const SEVERITIES: [&str; 4] = ["low", "medium", "high", "critical"];

#[derive(Clone, Copy)]
struct Cluster {
    resources: usize,
}

/// Serves until the process ends. Returns the port.
pub(super) fn serve(resources: usize) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || Cluster { resources }.converse(&stream));
        }
    });
    Ok(port)
}

impl Cluster {
    fn converse(self, mut stream: &TcpStream) -> io::Result<()> {
        for line in BufReader::new(stream).lines() {
            let line = line?;
            let Some(target) = line.strip_prefix("GET ").and_then(|rest| rest.split(' ').next()) else { continue };
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            let value = |key| query.split('&').find_map(|pair| pair.strip_prefix(key));
            let number = |key| value(key).and_then(|text| text.parse().ok());
            let reply = match value("watch=") {
                // Nothing ever changes.
                Some(_) => "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".into(),
                None => {
                    let body = self.page(path, number("continue=").unwrap_or(0), number("limit=").unwrap_or(500));
                    format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                }
            };
            stream.write_all(reply.as_bytes())?;
        }
        Ok(())
    }

    fn page(self, path: &str, start: usize, limit: usize) -> String {
        let (workloads, size) = (self.resources / KINDS.len(), KINDS.len());
        let (total, item): (usize, &dyn Fn(usize) -> String) = match path {
            "/apis/wgpolicyk8s.io/v1alpha2/policyreports" => (workloads * size, &report),
            "/apis/apps/v1/replicasets" => (workloads, &|n| controlled(n * size + 1, n * size)),
            "/api/v1/pods" => (workloads * 3, &|n| controlled(n / 3 * size + 2 + n % 3, n / 3 * size + 1)),
            "/api/v1/namespaces" => (NAMESPACES, &|n| format!(r#"{{"metadata":{{"name":"team-{n}"}}}}"#)),
            "/apis/kyverno.io/v1/clusterpolicies" => (POLICIES, &policy),
            "/apis/kyverno.io/v2/policyexceptions" => (POLICIES, &exception),
            "/api/v1/events" => (EVENTS, &event),
            _ => (0, &policy),
        };
        let end = total.min(start + limit);
        let next = if end < total { end.to_string() } else { String::new() };
        let items = (start..end).map(item).collect::<Vec<_>>().join(",");
        format!(
            r#"{{"apiVersion":"v1","kind":"List","metadata":{{"resourceVersion":"1","continue":"{next}"}},"items":[{items}]}}"#
        )
    }
}

/// The kind, the namespace, the name and the UID of a resource.
fn names(resource: usize) -> [String; 4] {
    let (workload, part) = (resource / KINDS.len(), resource % KINDS.len());
    let name = match part {
        0 => format!("storefront-{workload}-api"),
        1 => format!("storefront-{workload}-api-7d9c6b5f48"),
        _ => format!("storefront-{workload}-api-7d9c6b5f48-x{part}k2q"),
    };
    let (kind, uid) =
        (KINDS.get(part).copied().unwrap_or_default(), format!("{resource:08x}-1f2e-4d3c-8b7a-695847362514"));
    [kind.into(), format!("team-{}", workload % NAMESPACES), name, uid]
}

fn controlled(resource: usize, owner: usize) -> String {
    let ([_, namespace, name, uid], [owner_kind, _, owner_name, owner_uid]) = (names(resource), names(owner));
    let reference = format!(r#"{{"controller":true,"kind":"{owner_kind}","name":"{owner_name}","uid":"{owner_uid}"}}"#);
    format!(
        r#"{{"metadata":{{"namespace":"{namespace}","name":"{name}","uid":"{uid}","ownerReferences":[{reference}]}}}}"#
    )
}

fn report(resource: usize) -> String {
    let [kind, namespace, name, uid] = names(resource);
    let (api_version, autogen) = if kind == "Pod" { ("v1", "") } else { ("apps/v1", "autogen-") };
    let result = |policy: usize| {
        let (rule, severity) = (format!("{autogen}check-{policy}"), SEVERITIES.get(policy % 4).unwrap_or(&""));
        let luck = ((resource / KINDS.len() * POLICIES + policy) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let (status, message, more) = match luck % 100 {
            0..10 => {
                let path = "/spec/containers/0/securityContext/";
                (
                    "fail",
                    format!("validation error: {name} must set the field. rule {rule} failed at path {path}"),
                    String::new(),
                )
            }
            10 => {
                let message = format!("rule is skipped due to policy exception kyverno/legacy-{policy}");
                ("skip", message, format!(r#","exceptions":"legacy-{policy}""#))
            }
            _ => ("pass", format!("validation rule '{rule}' passed."), String::new()),
        };
        format!(
            r#"{{"source":"kyverno","policy":"policy-{policy}","rule":"{rule}","category":"Pod Security","severity":"{severity}",
            "result":"{status}","scored":true,"message":"{message}","timestamp":{{"seconds":{},"nanos":0}},
            "properties":{{"process":"background scan"{more}}}}}"#,
            1_750_000_000 + resource
        )
    };
    let results = (0..POLICIES).map(result).collect::<Vec<_>>().join(",");
    format!(
        r#"{{"metadata":{{"namespace":"{namespace}","name":"{uid}","labels":{{"app.kubernetes.io/managed-by":"kyverno"}}}},
        "scope":{{"apiVersion":"{api_version}","kind":"{kind}","namespace":"{namespace}","name":"{name}","uid":"{uid}"}},
        "results":[{results}]}}"#
    )
}

fn policy(n: usize) -> String {
    let rule = format!(r#"{{"name":"check-{n}","validate":{{"failureAction":"Audit"}}}}"#);
    format!(r#"{{"metadata":{{"name":"policy-{n}"}},"spec":{{"rules":[{rule}]}}}}"#)
}

fn exception(n: usize) -> String {
    let rules = format!(r#"{{"policyName":"policy-{n}","ruleNames":["*"]}}"#);
    format!(r#"{{"metadata":{{"namespace":"kyverno","name":"legacy-{n}"}},"spec":{{"exceptions":[{rules}]}}}}"#)
}

fn event(n: usize) -> String {
    format!(
        r#"{{"metadata":{{"namespace":"default","name":"event-{n}"}},"involvedObject":{{"kind":"ClusterPolicy","name":"policy-0"}},
        "message":"Pod team-0/debug-{n}: [check-0] fail (blocked); validation error","eventTime":"2025-06-01T12:00:00Z"}}"#
    )
}
