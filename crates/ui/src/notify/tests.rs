use std::cell::RefCell;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::queue::{MOST_BYTES, Parcel};
use super::*;
use crate::testing::{app, put};

const REPORT: &str = "
kind: PolicyReport
metadata: {name: web, namespace: shop, labels: {owner: team-a}}
scope: {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: web, uid: u1}
results:
  - {policy: pinned, rule: tags, result: fail, severity: high, category: Images, source: Trivy, scored: true,
     message: 'see <!channel> [here](x) @everyone', timestamp: {seconds: 1700000000}, properties: {image.name: a/b, team: own}}
  - {policy: limits, result: warn, source: Trivy, timestamp: {seconds: 1700000001}}
  - {policy: fine, result: pass, source: Trivy}
";
const MESSAGE: &str = "see <!channel> [here](x) @everyone";
const SUBJECT: &str = "apps/v1/Deployment: shop/web";

/// It is never called.
fn client() -> Client {
    Client::try_from(kube::Config::new("http://127.0.0.1".parse().unwrap())).unwrap()
}

async fn drain(queue: &Queue) -> Vec<Parcel> {
    let sent = RefCell::new(Vec::new());
    let sending = queue.deliver(|parcel| {
        sent.borrow_mut().push(parcel);
        async { Ok(()) }
    });
    tokio::select! { biased; never = sending => match never {}, () = async {} => sent.take() }
}

/// The parcels of each destination, after `objects` have come.
async fn parcels(targets: &str, objects: &str, existing: bool) -> Vec<(Destination, Vec<Parcel>)> {
    let app = app(&format!("target: {targets}"), "{kind: Namespace, metadata: {name: shop, labels: {tier: gold}}}");
    let notifier = Notifier::new(&app.config, &client()).unwrap();
    put(&app, objects).into_iter().for_each(|fresh| notifier.take(&app, &Fresh { existing, ..fresh }));
    let mut all = Vec::new();
    for (courier, queue) in &notifier.routes {
        all.push((courier.destination.clone(), drain(queue).await));
    }
    all
}

/// The address and the body of each request.
async fn requests(target: &str, report: &str) -> Vec<(String, Value)> {
    let (Destination { kind, settings, .. }, parcels) = parcels(target, report, false).await.remove(0);
    let now: Timestamp = "2030-04-05T06:07:08Z".parse().unwrap();
    parcels.iter().map(|it| (bodies::address(kind, &settings, now), bodies::body(kind, &settings, it, now))).collect()
}

#[tokio::test]
async fn a_webhook_and_elasticsearch_get_one_document_for_each_result() {
    let document = json!({
        "message": MESSAGE, "policy": "pinned", "rule": "tags", "priority": "", "status": "fail", "severity": "high",
        "category": "Images", "scored": true, "source": "Trivy", "creationTimestamp": "2023-11-14T22:13:20Z",
        "properties": {"image.name": "a/b", "team": "own", "cluster": "prod"},
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "namespace": "shop", "uid": "u1"},
    });
    for (target, address) in [
        ("webhook: {webhook: 'http://h/hook?a'", "http://h/hook?a"),
        ("elasticsearch: {host: 'http://h/'", "http://h/policy-reporter-2030.04.05/event"),
        ("elasticsearch: {host: 'http://h', index: i, rotation: monthly, typelessApi: true", "http://h/i-2030.04/_doc"),
        ("elasticsearch: {host: 'http://h', index: i, rotation: annually", "http://h/i-2030/event"),
        ("elasticsearch: {host: 'http://h', index: i, rotation: none", "http://h/i/event"),
    ] {
        let sent = requests(&format!("{{{target}, customFields: {{cluster: prod, team: custom}}}}}}"), REPORT).await;
        assert_eq!((sent.len(), &sent[0]), (2, &(address.into(), document.clone())));
    }
}

#[tokio::test]
async fn loki_gets_a_stream_for_each_result() {
    let sent = requests("{loki: {host: 'http://h', customFields: {1st-one: x, status: forged}}}", REPORT).await;
    let stream = json!({
        "createdBy": "policy-reporter", "status": "fail", "policy": "pinned", "rule": "tags", "category": "Images",
        "severity": "high", "source": "Trivy", "apiVersion": "apps/v1", "kind": "Deployment", "name": "web",
        "namespace": "shop", "image_name": "ab", "team": "own", "_1st_one": "x",
    });
    let [(address, body)] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!((address.as_str(), body["streams"].as_array().unwrap().len()), ("http://h/loki/api/v1/push", 2));
    assert_eq!(
        body["streams"][0],
        json!({"stream": stream, "values": [["1700000000000000000", format!("[HIGH] {MESSAGE}")]]})
    );
}

#[tokio::test]
async fn alertmanager_gets_an_alert_for_each_result() {
    let sent = requests("{alertManager: {host: 'http://h'}}", REPORT).await;
    let alert = json!({
        "labels": {
            "alertname": "PolicyReporterViolation", "status": "fail", "severity": "high", "source": "Trivy", "policy": "pinned",
            "rule": "tags", "resource_kind": "Deployment", "resource_name": "web", "resource_namespace": "shop",
        },
        "annotations": {
            "message": MESSAGE, "category": "Images", "image_name": "a/b", "team": "own", "resource": SUBJECT,
            "resource_apiversion": "apps/v1", "resource_kind": "Deployment", "resource_name": "web", "resource_namespace": "shop",
        },
        "startsAt": "2030-04-05T06:07:08Z", "endsAt": "2030-04-06T06:07:08Z",
    });
    let [(address, body)] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!(
        (address.as_str(), &body[0], &body[1]["labels"]["policy"]),
        ("http://h/api/v2/alerts", &alert, &json!("limits"))
    );
}

#[tokio::test]
async fn slack_gets_plain_text_in_one_message_for_a_resource() {
    let text = |text: &str| json!({"type": "plain_text", "text": text, "emoji": false});
    let section = |words: &str| json!({"type": "section", "text": text(words)});
    let resource = text(&format!("Resource: {SUBJECT}"));
    let blocks = json!([
        {"type": "header", "text": text(&format!("{SUBJECT} Policy Report Result"))},
        section("Received 2 new Policy Report Results"),
        section("Policy: pinned/tags"),
        {"type": "section", "fields": [text("Status: fail"), text("Severity: high"), text("Category: Images"), resource]},
        section(MESSAGE),
        section("image.name: a/b\nteam: own"),
        section("Policy: limits"),
        {"type": "section", "fields": [text("Status: warn"), resource]},
        section("cluster: prod"),
    ]);
    let target = "{slack: {webhook: 'http://h', channel: ops, customFields: {cluster: prod}}}";
    let body = json!({"channel": "ops", "attachments": [{"color": "#d93025", "blocks": blocks}]});
    assert_eq!(requests(target, REPORT).await, [("http://h".into(), body)]);

    let without_scope = requests(target, &REPORT.replace("scope:", "other:")).await;
    let headers: Vec<_> = without_scope.iter().map(|(_, body)| &body["attachments"][0]["blocks"][0]["text"]).collect();
    assert_eq!(headers, [&text("New Policy Report Result"); 2]);
}

#[tokio::test]
async fn teams_gets_one_card_without_markdown() {
    let run = |text: &str, weight: &str| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, "weight": weight}]});
    let (status, severity) =
        (|it: &str| json!({"title": "Status", "value": it}), json!({"title": "Severity", "value": "high"}));
    let body = json!([
        run(SUBJECT, "Bolder"),
        run("Received 2 new Policy Report Results", "Default"),
        {"type": "Container", "separator": true, "items": [
            run("Policy: pinned/tags", "Bolder"),
            run(&format!("Category: Images\nResource: {SUBJECT}"), "Default"),
            {"type": "FactSet", "facts": [status("fail"), severity]},
            run(MESSAGE, "Default"),
            run("image.name: a/b\nteam: own", "Default"),
        ]},
        {"type": "Container", "separator": true, "items": [
            run("Policy: limits", "Bolder"),
            run(&format!("Resource: {SUBJECT}"), "Default"),
            {"type": "FactSet", "facts": [status("warn")]},
        ]},
    ]);
    let card = json!({"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body});
    let message = json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]});
    assert_eq!(requests("{teams: {webhook: 'http://h'}}", REPORT).await, [("http://h".into(), message)]);
}

#[tokio::test]
async fn discord_gets_an_escaped_embed_that_mentions_nobody() {
    let fields = [
        ("Policy", "pinned"),
        ("Rule", "tags"),
        ("Status", "fail"),
        ("Severity", "high"),
        ("Category", "Images"),
        ("Resource", SUBJECT),
        ("Properties", "image.name: a/b\nteam: own"),
    ];
    let embed = json!({
        "title": "New Policy Report Result", "description": r"see \<!channel\> \[here\](x) \@everyone", "color": 0xd93025,
        "fields": fields.map(|(name, value)| json!({"name": name, "value": value, "inline": true})),
    });
    let sent = requests("{discord: {webhook: 'http://h'}}", REPORT).await;
    assert_eq!((sent.len(), &sent[0].1), (2, &json!({"embeds": [embed], "allowed_mentions": {"parse": []}})));
}

#[tokio::test]
async fn many_long_results_stay_within_what_a_chat_takes() {
    let long = "é".repeat(5000);
    let result = |number| json!({"policy": format!("{number}{long}"), "rule": long, "category": long, "result": "fail", "message": long, "properties": {"a": long}});
    let results: Value = (0..25).map(result).collect();
    let report =
        json!({"kind": "PolicyReport", "metadata": {"name": "a"}, "scope": {"name": long}, "results": results})
            .to_string();
    let slack = requests("{slack: {webhook: 'http://h'}}", &report).await;
    let blocks: Vec<_> =
        slack.iter().map(|(_, body)| body["attachments"][0]["blocks"].as_array().unwrap().len()).collect();
    assert_eq!(blocks, [42, 42, 22]);
    for (target, count, most) in [("teams", 3, 28_000), ("discord", 25, 6000)] {
        let sent = requests(&format!("{{{target}: {{webhook: 'http://h'}}}}"), &report).await;
        let longest = sent.iter().map(|(_, body)| body.to_string().len()).max().unwrap();
        assert!(sent.len() == count && longest < most, "{target}: {} of up to {longest} bytes", sent.len());
    }
}

#[tokio::test]
async fn filters_choose_the_results() {
    let cluster =
        "{kind: ClusterPolicyReport, metadata: {name: c}, results: [{policy: nodes, result: error, source: x}]}";
    for (settings, existing, expected) in [
        ("", false, "pinned limits nodes"),
        ("", true, ""),
        ("skipExistingOnStartup: false", true, "pinned limits nodes"),
        ("minimumSeverity: info", false, "pinned"),
        ("minimumSeverity: high", false, "pinned"),
        ("minimumSeverity: critical", false, ""),
        ("sources: [trivy]", false, "pinned limits"),
        ("filter: {sources: {exclude: ['tri*']}}", false, "nodes"),
        ("filter: {policies: {include: ['l*'], exclude: [limits]}}", false, "limits"),
        ("filter: {status: {exclude: [warn]}}", false, "pinned nodes"),
        ("filter: {severities: {include: [high]}}", false, "pinned"),
        ("filter: {namespaces: {include: ['team-*']}}", false, "nodes"),
        ("filter: {namespaces: {exclude: ['team-*']}}", false, "pinned limits nodes"),
        ("filter: {namespaces: {selector: {tier: 'silver, gold', other: '!*'}}}", false, "pinned limits"),
        ("filter: {namespaces: {selector: {tier: silver}}}", false, ""),
        ("filter: {reportLabels: {include: ['owner:team-*']}}", false, "pinned limits"),
        ("filter: {reportLabels: {exclude: [owner]}}", false, "nodes"),
    ] {
        let target = format!("{{loki: {{host: 'http://h', {settings}}}}}");
        let (_, sent) = parcels(&target, &format!("{REPORT}---\n{cluster}"), existing).await.remove(0);
        let policies: Vec<_> =
            sent.iter().flat_map(|parcel| parcel.iter()).map(|notice| &*notice.facet.policy).collect();
        assert_eq!(policies.join(" "), expected, "{settings}");
    }
}

#[tokio::test]
async fn a_channel_has_its_own_filters_and_the_rest_of_its_target() {
    let targets = "{slack: {webhook: 'http://h', channel: all, headers: {a: '1'}, filter: {status: {include: [fail]}},
        channels: [{channel: team, headers: {b: '2'}}, {webhook: 'http://other', minimumSeverity: critical}]}}";
    let found = parcels(targets, REPORT, false).await.into_iter().map(|(Destination { path, settings, .. }, sent)| {
        let results: usize = sent.iter().map(|parcel| parcel.len()).sum();
        format!("{path} {} {} {} {results}", settings.webhook, settings.channel, settings.headers.len())
    });
    let expected =
        ["slack http://h all 1 1", "slack.channels[0] http://h team 2 2", "slack.channels[1] http://other all 1 0"];
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    for (targets, expected) in [
        ("s3: {bucket: b}", "target.s3: there is no target of this type; the types are webhook, slack, teams,"),
        ("slack: {index: i}", "target.slack.index: this type of target has no such field"),
        ("loki: {host: h, channels: [{skipTLS: true}]}", "target.loki.channels[0].skipTLS: certificates are always"),
        ("loki: {channels: [{name: a}]}", "target.loki.channels[0]: neither the channel nor its target has"),
        ("loki: {host: h, channels: [{channels: [{}]}]}", "target.loki.channels[0].channels: a channel has no"),
        ("loki: {filter: {priorities: {}}}", "target.loki.filter.priorities: unknown field"),
        ("loki: {minimumSeverity: warning}", "target.loki.minimumSeverity: it must be info,"),
        ("loki: {password: 314159}", "target.loki.password: it must be a string"),
        ("webhook: {keepalive: {interval: often}}", "target.webhook.keepalive.interval: "),
    ] {
        let problem = Config::parse(&format!("target: {{{targets}}}")).err().unwrap();
        assert!(problem.starts_with(expected) && !problem.contains("314159"), "{problem}");
    }
}

fn parcel(message: String) -> Parcel {
    let fresh = put(&app("", ""), REPORT).remove(0);
    [Arc::new(Notice { message, ..Notice::of(&fresh.hits[0]) })].into()
}

#[tokio::test]
async fn a_result_waits_for_an_absent_target_and_a_bad_one_holds_up_no_other() {
    let (queue, tried) = (Queue::new("patient"), RefCell::new(String::new()));
    ["a", "b", "c", "d"].into_iter().for_each(|message| queue.push(parcel(message.into())));
    let mut answers = [
        Err(Failure::Unavailable(String::new())),
        Ok(()),
        Err(Failure::Refused(String::new())),
        Err(Failure::Choked(String::new())),
    ]
    .into_iter();
    let sending = queue.deliver(|parcel| {
        tried.borrow_mut().push_str(&parcel[0].message);
        std::future::ready(answers.next().unwrap_or(Ok(())))
    });
    let emptied = async {
        while !queue.is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! { never = sending => match never {}, () = emptied => {} }
    assert_eq!(tried.take(), "aabcdc");
    let metrics = ephor_runtime::metrics::as_text().unwrap();
    assert!(metrics.contains(r#"{target="patient",outcome="refused"} 1"#), "{metrics}");
}

#[tokio::test]
async fn a_full_queue_drops_and_counts_what_comes_later() {
    let queue = Queue::new("full");
    "abcde".chars().for_each(|letter| queue.push(parcel(letter.to_string().repeat(MOST_BYTES * 3 / 10))));
    let kept: String = drain(&queue).await.iter().filter_map(|parcel| parcel[0].message.chars().next()).collect();
    assert_eq!(kept, "abc");
    let metrics = ephor_runtime::metrics::as_text().unwrap();
    assert!(metrics.contains(r#"{target="full",outcome="dropped"} 2"#), "{metrics}");
}

#[tokio::test]
async fn a_former_leader_forgets_only_what_came_after_its_term() {
    let app = app("target: {webhook: {webhook: 'http://h'}}", "");
    let notifier = Notifier::new(&app.config, &client()).unwrap();
    let queue = &notifier.routes[0].1;
    queue.push(parcel("own".into()));
    drop(Term(&notifier));
    queue.push(parcel("the next leader's".into()));
    sleep(Duration::from_millis(2)).await;
    queue.forget_older_than(Duration::ZERO);
    let kept: Vec<_> = drain(queue).await.iter().map(|parcel| parcel[0].message.clone()).collect();
    assert_eq!(kept, ["own"]);
}
