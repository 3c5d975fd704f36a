use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;
use serde_json::{Value, json};

use crate::App;
use crate::index::Scope;
use crate::testing::{app, get, only, put};

const POLICIES: &str = "
{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: limits},
 spec: {rules: [{name: memory, exclude: {resources: {namespaces: [vault]}}, validate: {message: m}}]}}
---
{apiVersion: policies.kyverno.io/v1beta1, kind: ValidatingPolicy, metadata: {name: labels}, spec: {validationActions: [Audit]}}
---
";

/// One of everything in a namespace. `text` stands wherever a tenant can write.
fn tenant(namespace: &str, text: &str) -> String {
    let [own_policy, exception] = [format!("{namespace}/{text}"), format!("{text}-1")];
    let result = |source, policy: &str, result| {
        json!({
            "source": source, "policy": policy, "rule": text, "result": result, "message": text, "category": text,
            "severity": "high", "properties": {text: text, "exceptions": exception},
        })
    };
    let metadata = |name: &str| json!({"namespace": namespace, "name": name});
    let annotations = json!({"policies.kyverno.io/title": text, "policies.kyverno.io/description": text});
    let objects = [
        json!({"kind": "Pod", "metadata": {"namespace": namespace, "name": text, "ownerReferences": [{"controller": true, "kind": "Job", "name": text}]}}),
        json!({
            "kind": "PolicyReport", "metadata": metadata(text), "scope": {"apiVersion": text, "kind": "Pod", "name": text},
            "results": [
                result("kyverno", "limits", "fail"), result("kyverno", "limits", "skip"), result("kyverno", &own_policy, "warn"),
                result("KyvernoValidatingPolicy", "labels", "error"), result(text, text, "pass"),
            ],
        }),
        json!({
            "apiVersion": "kyverno.io/v1", "kind": "Policy", "spec": {"rules": [{"validate": {"message": text}}]},
            "metadata": {"namespace": namespace, "name": text, "annotations": annotations},
        }),
        json!({
            "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": metadata(&exception),
            "spec": {"exceptions": [{"policyName": "limits", "ruleNames": [text]}]},
        }),
        json!({
            "kind": "Event", "metadata": {"namespace": "default", "name": namespace},
            "involvedObject": {"kind": "ClusterPolicy", "name": "limits"},
            "message": format!("Pod {namespace}/a: [r] fail (blocked); {text}"),
        }),
    ];
    objects.map(|object| format!("{object}\n---\n")).concat()
}

/// Every page and file that links lead to, by its address.
fn crawl(app: &App, scope: &Scope) -> BTreeMap<String, String> {
    let (mut pages, mut waiting) = (BTreeMap::new(), vec!["/".to_owned()]);
    while let Some(address) = waiting.pop() {
        if let std::collections::btree_map::Entry::Vacant(place) = pages.entry(address.clone()) {
            let (status, body) = get(app, scope, &address);
            assert_eq!(status, StatusCode::OK, "{address}");
            let links = body.split(" href=\"").filter_map(|rest| rest.split('"').next());
            let links = links.filter(|link| link.starts_with('/') && !link.contains("/assets/"));
            let inside = |link: &str| link.strip_prefix(&app.config.base_path).expect(link).replace("&amp;", "&");
            waiting.extend(links.map(inside));
            place.insert(body);
        }
    }
    pages
}

fn rows(app: &App, address: &str, columns: &[&str]) -> Vec<String> {
    let rows: Vec<Value> = serde_json::from_str(&get(app, &Scope::Everything, address).1).unwrap();
    let cells = |row: &Value| columns.iter().map(|column| row[column].to_string().replace('"', "")).collect::<Vec<_>>();
    rows.iter().map(|row| cells(row).join(" ")).collect()
}

#[test]
fn links_lead_to_every_page_and_stay_under_the_sub_path() {
    let app = app("basePath: /reports", &[POLICIES, &tenant("shop", "web")].concat());
    let pages = crawl(&app, &Scope::Everything);
    let paths: BTreeSet<_> = pages.keys().filter_map(|address| address.split('?').next()).collect();
    let expected =
        "/ /blocked /enforce /exceptions /exempt /namespace /namespaces /policies /policy /resource /results";
    assert_eq!(paths, expected.split(' ').collect());
    for (address, body) in pages {
        assert!(!body.contains("//"), "{address} refers to another host");
        for attribute in [" src=\"", " action=\""] {
            assert!(body.split(attribute).skip(1).all(|rest| rest.starts_with("/reports/")), "{address}");
        }
    }
}

#[test]
fn markup_stays_text_on_every_page_and_in_the_html_export() {
    let app = app("", &[POLICIES, &tenant("shop", "\"'><blink id=x>")].concat());
    let mut pages = crawl(&app, &Scope::Everything);
    for address in
        ["/results?q=\"><blink>", "/results?kind=\"><blink>&\"><blink>=1&rule=<blink>", "/results?page=<blink>"]
    {
        pages.insert(address.into(), get(&app, &Scope::Everything, address).1);
    }
    pages.retain(|address, _| !address.ends_with("csv") && !address.ends_with("json"));
    for (address, body) in &pages {
        assert!(!body.contains("<blink"), "{address}");
    }
    for address in ["/results", "/results?format=html", "/blocked", "/exceptions", "/results?page=<blink>"] {
        assert!(pages[address].contains("&lt;blink"), "{address}");
    }
}

#[test]
fn a_formula_stays_text_in_every_csv_cell() {
    for formula in ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1+1", " =1+1", "a\n=1+1", "a,=1+1"] {
        let app = app("", &[POLICIES, &tenant("shop", formula)].concat());
        for file in ["/results?", "/policies?", "/exceptions?", "/blocked?", "/enforce?source=kyverno&policy=limits&"] {
            let text = get(&app, &Scope::Everything, &format!("{file}format=csv")).1;
            let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize::<Vec<String>>();
            let cells: Vec<String> = rows.flat_map(Result::unwrap).collect();
            assert!(cells.iter().any(|cell| cell.contains(formula)), "{file} {formula:?}");
            assert!(!cells.iter().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])), "{file} {cells:?}");
        }
    }
}

#[test]
fn a_restricted_person_sees_the_same_whatever_other_namespaces_hold() {
    let own = [POLICIES, &tenant("shop", "web")].concat();
    let foreign = "{kind: ClusterPolicyReport, metadata: {name: c}, scope: {kind: Pod, namespace: shop, name: web},
        results: [{source: kyverno, policy: limits, result: fail}]}";
    let (alone, shared) =
        (app("", &own), app("", &[&own, &tenant("vault", "keys"), &tenant("bank", "web"), foreign].concat()));
    let searches =
        ["/results?q=keys", "/results?q=web", "/results?q=keys&format=json", "/blocked?q=keys", "/namespaces?q=v"];
    let addresses = crawl(&shared, &Scope::Everything).into_keys().chain(searches.map(String::from));
    for address in addresses {
        // An export tells when it was made.
        let [alone, shared] = [&alone, &shared].map(|app| {
            let (status, body) = get(app, &only(&["shop"]), &address);
            (
                status,
                body.split("Exported by")
                    .map(|part| part.split_once("</p>").map_or(part, |it| it.1))
                    .collect::<String>(),
            )
        });
        assert_eq!(alone, shared, "{address}");
    }
    for (address, body) in crawl(&shared, &only(&["shop"])) {
        assert!(!body.contains("vault") && !body.contains("keys"), "{address}");
    }
}

#[test]
fn a_policy_is_ready_only_on_evidence() {
    let policy = |name, spec| format!("{{kind: ClusterPolicy, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n---\n");
    let audit = "rules: [{validate: {message: m}}]";
    let objects = [
        policy("clean", audit),
        policy("idle", audit),
        policy("broken", audit),
        policy("unscanned", "background: false, rules: [{validate: {message: m}}]"),
        policy("mixed", "rules: [{validate: {failureAction: Enforce}}, {validate: {message: m}}]"),
        policy("resting, annotations: {ephor.dev/paused: 'true'}", audit),
        policy("enforced", "validationFailureAction: enforce, rules: [{validate: {message: m}}]"),
        policy("mutating", "rules: [{mutate: {}, validate: {}}]"),
        "{kind: PolicyReport, metadata: {namespace: a, name: r}, source: kyverno, scope: {kind: Pod, name: p}, results: [
            {policy: clean, result: pass}, {policy: unscanned, result: pass}, {policy: mixed, result: warn},
            {policy: broken, result: error}, {policy: enforced, result: pass}]}"
            .into(),
    ];
    assert_eq!(
        rows(&app("", &objects.concat()), "/enforce?format=json", &["policy", "verdict"]),
        [
            "clean Ready",
            "broken Would block 1 workload",
            "mixed Would block 1 workload",
            "resting Unknown: not scanned",
            "unscanned Unknown: not scanned",
            "idle Unknown: no results"
        ]
    );
}

#[test]
fn a_restricted_person_is_told_how_far_a_verdict_reaches() {
    let app = app("", &[POLICIES, &tenant("shop", "web")].concat());
    for address in ["/", "/enforce", "/enforce?source=kyverno&policy=limits"] {
        let is_told = |scope: Scope| get(&app, &scope, address).1.contains("in your namespaces");
        assert_eq!([Scope::Everything, only(&["shop"])].map(is_told), [false, true], "{address}");
    }
}

#[test]
fn hidden_pods_still_count_against_enforcing_under_their_owner() {
    let owned = |kind, name, owner_kind, owner| {
        format!(
            "{{kind: {kind}, metadata: {{namespace: a, name: {name}, ownerReferences: [{{controller: true, kind: {owner_kind}, name: {owner}}}]}}}}\n---\n"
        )
    };
    let failing = |name| {
        format!(
            "{{kind: PolicyReport, metadata: {{namespace: a, name: {name}}}, scope: {{kind: Pod, name: {name}}},
              results: [{{source: kyverno, policy: limits, rule: memory, result: fail}}]}}\n---\n"
        )
    };
    let config = "sourceFilters: [{selector: {source: kyverno}, uncontrolledOnly: true}]";
    let objects = [owned("ReplicaSet", "web-1", "Deployment", "web"), owned("Pod", "web-1-a", "ReplicaSet", "web-1")];
    let app =
        app(config, &[POLICIES, &objects.concat(), &["web-1-a", "web-1-b", "solo"].map(failing).concat()].concat());
    // This Pod's watch is slower than that of its report.
    put(&app, &owned("Pod", "web-1-b", "ReplicaSet", "web-1"));

    assert_eq!(rows(&app, "/results?format=json", &["name"]), ["solo"]);
    assert_eq!(rows(&app, "/enforce?format=json&q=limits", &["workloads"]), ["2"]);
    let workloads = rows(&app, "/enforce?source=kyverno&policy=limits&format=json", &["workload", "name"]);
    assert_eq!(workloads, ["solo solo", "web web-1-a", "web web-1-b"]);
    let pages = crawl(&app, &Scope::Everything);
    let (_, exception) = pages.iter().find(|(address, _)| address.ends_with("for=owner")).unwrap();
    for line in ["- Deployment\n", "- web\n", "- web-*\n", "- autogen-memory\n", "- memory\n", "such as web-admin"] {
        assert!(exception.contains(line), "{line}");
    }
}

#[test]
fn an_exception_is_credited_with_its_own_results_in_each_of_the_engines_wordings() {
    let exception = |namespace| {
        format!(
            "{{kind: PolicyException, metadata: {{namespace: {namespace}, name: e}}, spec: {{exceptions: [{{policyName: p}}]}}}}\n---\n"
        )
    };
    let results = ["sshop/e", " shop/e", "s bank/other, shop/e", ": shop/e"].map(|end| {
        let message = format!("rule is skipped due to policy exception{end}");
        json!({"source": "kyverno", "policy": "p", "result": "skip", "message": message, "properties": {"exceptions": "e"}})
    });
    let report = json!({"kind": "Report", "metadata": {"namespace": "a", "name": "r"}, "results": results});
    let app = app("", &[exception("shop"), exception("bank"), report.to_string()].concat());
    assert_eq!(rows(&app, "/exceptions?format=json", &["exception", "exemptResults"]), ["bank/e 0", "shop/e 4"]);
    assert_eq!(rows(&app, "/results?exception=shop/e&format=json", &["status"]).len(), 4);
}

#[test]
fn amounts_read_as_english() {
    let amounts = [(1, "policy"), (0, "Audit policy"), (1_234_567, "day")];
    assert_eq!(
        amounts.map(|(count, noun)| super::parts::amount(count, noun)),
        ["1 policy", "0 Audit policies", "1,234,567 days"]
    );
}

#[test]
fn paging_shows_each_result_once() {
    let resources =
        (0..120).map(|number| format!("{{kind: Pod, name: pod-{number:03}}}")).collect::<Vec<_>>().join(",");
    let app = app(
        "",
        &format!(
            "{{kind: Report, metadata: {{namespace: a, name: r}}, results: [{{result: fail, resources: [{resources}]}}]}}"
        ),
    );
    let names = |page| {
        let body = get(&app, &Scope::Everything, &format!("/results?page={page}")).1;
        body.split(">pod-").skip(1).map(|rest| rest.split('<').next().unwrap().parse().unwrap()).collect::<Vec<usize>>()
    };
    assert_eq!([1, 2, 3].map(names).concat(), (0..120).collect::<Vec<_>>());
    assert_eq!(names(99), names(3));
}

#[test]
fn an_empty_cluster_does_not_look_compliant_and_a_bad_address_says_why() {
    let app = app("", "");
    let pages = crawl(&app, &Scope::Everything);
    assert!(pages["/"].contains("No results yet") && !pages["/"].contains("100%"));
    assert_eq!(serde_json::from_str::<Value>(&pages["/results?format=json"]).unwrap(), json!([]));
    let (status, body) = get(&app, &Scope::Everything, "/results?status=failed");
    assert!(status == StatusCode::BAD_REQUEST && body.contains("“failed” is no status"));
}
