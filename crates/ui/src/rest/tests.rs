use serde_json::{Value, json};

use crate::index::Scope;
use crate::testing::{app, get, only};

const REPORTS: &str = "
kind: PolicyReport
metadata: {name: r, namespace: shop, labels: {team: a}}
source: s
results:
  - {policy: pinned, rule: tags, message: a, result: pass, category: Images, resources: [{apiVersion: v1, kind: Pod, name: cart}]}
  - {policy: pinned, message: b, result: fail, severity: high, resources: [{apiVersion: batch/v1, kind: Job, name: webshop}]}
  - {policy: limits, message: c, result: warn, source: t, timestamp: {seconds: 5}, resources: [{kind: Pod, name: zebra}]}
---
{kind: PolicyReport, metadata: {name: r, namespace: vault}, source: s, results: [{policy: p, message: d, result: fail, resources: [{kind: Pod, name: safe}]}]}
";

fn ask(scope: &Scope, address: &str) -> (u16, Value) {
    let (status, body) = get(&app("target: {slack: {webhook: 'https://u:p@h/path'}}", REPORTS), scope, address);
    (status.as_u16(), serde_json::from_str(&body).unwrap())
}

fn messages(scope: &Scope, query: &str) -> String {
    let (_, page) = ask(scope, &format!("/v2/namespace-scoped/results?{query}"));
    let messages: String =
        page["items"].as_array().unwrap().iter().map(|item| item["message"].as_str().unwrap()).collect();
    format!("{messages} of {}", page["count"])
}

fn id_of(resource: &str) -> String {
    let (_, found) = ask(&Scope::Everything, &format!("/v1/namespaced-resources/resources?resources={resource}"));
    found[0]["id"].as_str().unwrap().into()
}

#[test]
fn filters_and_paging_choose_the_results() {
    for (query, expected) in [
        ("", "abcd of 4"),
        ("namespaces=vault&namespaces=other", "d of 1"),
        ("kinds=Job", "b of 1"),
        ("resources=cart&resources=safe", "ad of 2"),
        ("apis=batch%2Fv1", "b of 1"),
        ("sources=t", "c of 1"),
        ("categories=Images", "a of 1"),
        ("severities=unknown&status=fail&status=warn", "cd of 2"),
        ("policies=pinned&rules=tags", "a of 1"),
        ("labels=team:a", "abc of 3"),
        ("exclude=s:Pod", "bc of 2"),
        ("exclude=s:Pod&kinds=Pod", "acd of 3"),
        ("search=EBR", "c of 1"),
        ("search=fail", "bd of 2"),
        (&format!("resource_id={}", id_of("cart")), "a of 1"),
        (&format!("id={}", id_of("safe")), "d of 1"),
        ("page=2&offset=3", "d of 4"),
        ("page=1&offset=2&direction=desc", "dc of 4"),
        ("page=9&offset=18446744073709551615", " of 4"),
        ("page=2", "abcd of 4"),
        ("sortBy=result&sortBy=policy", "dbac of 4"),
        ("sortBy=timestamp&direction=DESC&page=1&offset=1", "c of 4"),
    ] {
        assert_eq!(messages(&Scope::Everything, query), expected, "{query}");
    }
}

#[test]
fn a_wrong_request_is_told_why() {
    for (address, status, reason) in [
        ("/v2/findings?status=failed", 400, "status: \"failed\" is not pass, fail"),
        ("/v2/findings?labels=team", 400, "labels: \"team\" is not key:value"),
        ("/v1/policy-reports?sortBy=1;DROP", 400, "is not one of namespace, name"),
        ("/v1/policy-reports?page=-1", 400, "page: \"-1\" is not a whole number"),
        ("/v2/resource/x/results", 404, "no resource"),
        ("/v2/sources/s/other", 404, "no such route"),
        ("/v2/namespaces/resolve-selector", 405, "only POST"),
    ] {
        let (found, body) = ask(&Scope::Everything, address);
        assert!(found == status && body["error"].as_str().unwrap().contains(reason), "{address}: {found} {body}");
    }
}

#[test]
fn naming_another_namespace_or_its_resource_gets_a_restricted_person_nothing() {
    let (person, id) = (only(&["shop"]), id_of("safe"));
    for query in ["namespaces=vault", "search=safe", "resources=safe", &format!("id={id}")] {
        assert_eq!(messages(&person, query), " of 0", "{query}");
    }
    for route in ["", "/results", "/resource-results", "/status-counts", "/severity-counts", "/source-categories"] {
        let address = format!("/v2/resource/{id}{route}");
        assert_eq!(
            (ask(&Scope::Everything, &address).0, ask(&person, &address)),
            (200, ask(&person, "/v2/resource/1"))
        );
    }
    assert_eq!([ask(&person, "/v1/targets").1, ask(&person, "/v2/targets").1], [json!([]), json!({})]);
}

#[test]
fn a_target_shows_its_host_and_no_more_of_its_address() {
    let (_, targets) = ask(&Scope::Everything, "/v2/targets");
    assert_eq!([&targets["slack"][0]["host"], &targets["slack"][0]["auth"]], [&json!("https://h"), &json!(true)]);
    assert!(!targets.to_string().contains("path"), "{targets}");
}

#[test]
fn a_long_answer_comes_in_pieces_that_make_one_document() {
    let results: Value = (0..3000).map(|number| json!({"policy": format!("p{number}"), "result": "fail"})).collect();
    let report = json!({"kind": "ClusterPolicyReport", "metadata": {"name": "r"}, "results": results});
    let (_, body) = get(&app("", &report.to_string()), &Scope::Everything, "/v2/cluster-scoped/results");
    assert_eq!(serde_json::from_str::<Value>(&body).unwrap()["items"].as_array().unwrap().len(), 3000);
}
