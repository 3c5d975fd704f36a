use std::collections::BTreeMap;

use ephor_json::Document;
use serde_json::{Value, json};

use super::*;
use crate::App;
use crate::testing::{app, only, put};

fn lines<'a>(hits: impl Iterator<Item = &'a Hit>) -> Vec<String> {
    let line = |hit: &Hit| {
        let Facet { status, policy, .. } = hit.facet();
        format!("{} {policy} {}/{}", status.as_str(), hit.namespace(), hit.resource().name)
    };
    hits.map(line).collect()
}

fn selected(app: &App, filter: &Filter) -> Vec<String> {
    lines(app.index.read().view(&Scope::Everything).select(filter).hits())
}

#[test]
fn after_any_changes_a_query_equals_a_scan_of_the_reports() {
    let (mut random, mut index) = (fastrand::Rng::with_seed(9), Index::default());
    let mut stored = BTreeMap::<(&str, &str), Vec<(Status, &str, &str)>>::new();
    let mut pick = |among: &[&'static str]| among[random.usize(..among.len())];
    let (places, policies, names) = (["", "a", "ab", "b"], ["p", "q"], ["web", "web-db", "db", "x-web"]);
    for _ in 0..1000 {
        let (namespace, report) = (pick(&places), pick(&["one", "two", "three"]));
        let results: Vec<_> = (0..pick(&["", ".", "....."]).len())
            .map(|_| (Status::parse(pick(&["fail", "warn", "pass"])).unwrap(), pick(&policies), pick(&names)))
            .collect();
        let entry = |(status, policy, name): &(Status, &str, &str)| json!({"result": status.as_str(), "policy": policy, "resources": [{"name": name}]});
        let (metadata, entries) = (json!({"namespace": namespace, "name": report}), results.iter().map(entry));
        let object = json!({"kind": "Report", "metadata": metadata, "results": entries.collect::<Value>()});
        let object = Document::encode(&object).unwrap();
        if pick(&["put", "put", "remove"]) == "put" {
            index.put_report(object.root());
            stored.insert((namespace, report), results);
        } else {
            index.remove_report(object.root());
            stored.remove(&(namespace, report));
        }

        let scope =
            if pick(&["all", "some"]) == "all" { Scope::Everything } else { only(&[pick(&places), pick(&places)]) };
        let (place, search) = (pick(&["any", "any", "a", ""]), pick(&["", "", "WE", "db", "eb", "q"]));
        let namespaces = if place == "any" { Vec::new() } else { vec![place.to_owned()] };
        let namespaced = pick(&["", "", "true", "false"]).parse().ok();
        let filter = Filter { namespaces, namespaced, search: search.into(), ..Filter::default() };
        let visible = stored.iter().filter(|((namespace, _), _)| scope.includes(namespace));
        let visible: Vec<_> =
            visible.flat_map(|((at, _), results)| results.iter().map(|it| (it.0, it.1, *at, it.2))).collect();
        let mut expected = visible.clone();
        expected.retain(|&(_, policy, namespace, name)| {
            (place == "any" || place == namespace)
                && namespaced.is_none_or(|wanted| wanted != namespace.is_empty())
                && (policy == search || name.split('-').any(|word| word.starts_with(&search.to_lowercase())))
        });
        expected.sort_unstable();
        let expected: Vec<_> = expected
            .iter()
            .map(|(status, policy, at, name)| format!("{} {policy} {at}/{name}", status.as_str()))
            .collect();

        let view = index.view(&scope);
        let selection = view.select(&filter);
        assert_eq!(lines(selection.hits()), expected);
        assert_eq!(lines(selection.hits_from(3)), expected.get(3..).unwrap_or_default());
        assert_eq!(selection.by_namespace().values().map(|counts| counts.total()).sum::<usize>(), expected.len());
        assert_eq!(view.namespaces().map(|(_, counts)| counts.total()).sum::<usize>(), visible.len());
        let offending: Vec<_> =
            visible.iter().filter(|it| it.0.is_problem() && it.1 == "p").map(|it| (it.2, it.3)).collect();
        let offenders = view.offenders("", "p", &Filter::default());
        assert_eq!(offenders.iter().copied().flatten().flat_map(Offender::hits).count(), offending.len());
        assert_eq!(offenders.iter().copied().flatten().count(), offending.iter().collect::<HashSet<_>>().len());
    }
    index.keep_reports("Report", &HashSet::new());
    let Shelves { by_facet, by_namespace, offenders, .. } = &index.shelves;
    assert_eq!(
        [index.subjects.len(), by_facet.len(), by_namespace.len(), offenders.len(), index.shelves.named("").count()],
        [0; 5]
    );
}

#[test]
fn only_a_problem_that_the_report_did_not_hold_is_fresh() {
    let app = app("", "");
    let fresh = |results: &str| {
        let report =
            format!("{{kind: Report, metadata: {{namespace: a, name: r}}, scope: {{name: x}}, results: [{results}]}}");
        lines(put(&app, &report).iter().flat_map(|fresh| &fresh.hits))
    };
    assert_eq!(fresh("{policy: p, result: fail}, {policy: q, result: pass}"), ["fail p a/x"]);
    assert_eq!(fresh("{policy: p, result: fail, timestamp: {seconds: 9}}, {policy: q, result: warn}"), ["warn q a/x"]);
    assert_eq!(fresh("{policy: p, result: fail, message: other}, {policy: q, result: skip}"), ["fail p a/x"]);
}

#[test]
fn a_snapshot_stays_as_it_was_while_the_index_changes() {
    let report =
        |name| format!("{{kind: Report, metadata: {{name: r}}, scope: {{name: {name}}}, results: [{{result: fail}}]}}");
    let app = app("", &report("old"));
    let snapshot = app.index.read().view(&Scope::Everything).select(&Filter::default()).snapshot();
    put(&app, &report("new"));
    assert_eq!(lines(snapshot.collect::<Vec<_>>().iter()), ["fail  /old"]);
    assert_eq!(selected(&app, &Filter::default()), ["fail  /new"]);
}

#[test]
fn a_second_list_removes_what_it_does_not_bring() {
    let report = |kind, name| {
        format!(
            "{{kind: {kind}, metadata: {{namespace: a, name: {name}}}, results: [{{policy: {name}, result: pass}}]}}\n---\n"
        )
    };
    let app = app("", &[report("Report", "kept"), report("Report", "gone"), report("PolicyReport", "other")].concat());
    app.index.write().keep_reports("Report", &[name_key("a", "kept")].into());
    assert_eq!(selected(&app, &Filter::default()), ["pass kept a/", "pass other a/"]);
}

#[test]
fn a_malformed_report_is_read_as_far_as_it_goes_and_never_passes() {
    let report = "{kind: Report, metadata: {namespace: a, name: r, labels: 3}, scope: null, results: [
        7, {policy: p, result: fine, resources: [3], properties: [], timestamp: {seconds: 99999999999999}}]}";
    assert_eq!(selected(&app("", report), &Filter::default()), ["error  a/", "error p a/"]);
}

#[test]
fn a_report_cannot_multiply_its_size() {
    let resources: Vec<_> = (0..100).map(|number| json!({"name": number.to_string()})).collect();
    let huge =
        json!({"message": "€".repeat(400_000), "resources": resources, "properties": {"exceptions": "e,".repeat(99)}});
    let later = json!({"resources": [{"name": "n".repeat(9999)}]});
    let report = Document::encode(&json!({"kind": "Report", "results": [huge, later]})).unwrap();
    let hits = Index::default().put_report(report.root()).unwrap().hits;
    let (later, huge): (Vec<_>, Vec<_>) = hits.iter().partition(|hit| hit.finding().message.is_empty());
    assert_eq!((huge.len(), later[0].resource().name.len()), (14, 512));
    assert_eq!(*huge[0].finding().message, "€".repeat(2730) + "…");
    assert_eq!(huge[0].facet().exceptions.len(), 32);
}

#[test]
fn a_search_that_a_filter_starves_stops_and_counts_only_what_is_in_scope() {
    let report = |(number, namespace)| {
        format!(
            "{{kind: Report, metadata: {{namespace: {namespace}, name: r{number}}}, scope: {{name: web-{number}}}, results: [{{result: pass}}]}}\n---\n"
        )
    };
    let app = app("", &["a", "a", "a", "a", "a", "b"].into_iter().enumerate().map(report).collect::<Vec<_>>().concat());
    let filter =
        Filter { search: "web".into(), statuses: vec![Status::Error], search_limit: Some(1), ..Filter::default() };
    let index = app.index.read();
    assert!(index.view(&Scope::Everything).select(&filter).is_cut);
    assert!(!index.view(&only(&["a"])).select(&filter).is_cut);
}

#[test]
fn the_configured_filters_keep_reports_out() {
    let report = |namespace, source, kind| {
        format!(
            "{{kind: Report, metadata: {{namespace: '{namespace}', name: {source}-{kind}}}, scope: {{apiVersion: v1, kind: {kind}, name: {kind}}},
              results: [{{source: {source}, policy: {source}, result: pass}}]}}\n---\n"
        )
    };
    let reports =
        [("", "s", "Node"), ("kube-system", "s", "Pod"), ("a", "s", "Pod"), ("a", "s", "Secret"), ("a", "t", "Secret")];
    let reports = reports.map(|(namespace, source, kind)| report(namespace, source, kind)).concat();
    for (config, expected) in [
        ("reportFilter: {namespaces: {exclude: [kube-*]}, disableClusterReports: true}", 3),
        ("reportFilter: {namespaces: {include: [kube-*], exclude: [kube-*]}}", 2),
        ("reportFilter: {sources: {include: [t]}}", 1),
        ("sourceFilters: [{selector: {source: S}, kinds: {exclude: [Secret]}}]", 4),
        ("sourceFilters: [{selector: {sources: [s, t]}, resources: {include: [pods.v1]}}]", 2),
        ("sourceFilters: [{selector: {source: t}, namespaces: {exclude: [a]}, disableClusterReports: true}]", 4),
    ] {
        let app = app(config, &reports);
        assert_eq!(selected(&app, &Filter::default()).len(), expected, "{config}");
        assert_eq!(app.config.drops_results(), config.starts_with("reportFilter"), "{config}");
    }
}

#[test]
fn a_blocked_request_is_read_from_its_event_and_can_become_a_result() {
    let event = |name, policy, message| {
        format!(
            "{{kind: Event, metadata: {{namespace: default, name: {name}}}, involvedObject: {policy}, message: '{message}', series: {{count: 3}}}}\n---\n"
        )
    };
    let cluster_policy = "{kind: ValidatingPolicy, name: p}";
    let events = [
        event("a", cluster_policy, "Pod shop/web: [r] fail (blocked); no: never"),
        event("b", cluster_policy, "Pod shop/web: [r] fail (blocked); again"),
        event("c", cluster_policy, "ClusterRole system:x: error (blocked)"),
        event("audited", cluster_policy, "Pod shop/web: fail; it says (blocked)"),
        event("forged", "{kind: Policy, namespace: other, name: p}", "Pod shop/web: fail (blocked)")
            .replace("default", "other"),
        event("astray", "{kind: Policy, namespace: shop, name: p}", "Pod shop/web: fail (blocked)"),
        event("tenant", cluster_policy, "Pod shop/web: fail (blocked)").replace("default", "other"),
    ];
    let quiet = app("", &events.concat());
    let line = |it: &Blocked| format!("{}|{}|{}|{}|{}", it.namespace, it.name, it.rule, it.message, it.times);
    let blocked: Vec<_> = quiet.index.read().view(&Scope::Everything).blocked().map(line).collect();
    assert_eq!(blocked, ["shop|web|r|no: never|3", "shop|web|r|again|3", "|system:x|||3"]);
    for (config, expected) in [
        ("{}", 0),
        ("{enabled: true}", 3),
        ("{enabled: true, results: {keepOnlyLatest: true}}", 2),
        ("{enabled: true, results: {maxPerReport: 1}}", 2),
        ("{enabled: true, eventNamespace: other}", 0),
    ] {
        let app = app(&format!("blockReports: {config}"), &events.concat());
        assert_eq!(selected(&app, &Filter::default()).len(), expected, "{config}");
    }
}
