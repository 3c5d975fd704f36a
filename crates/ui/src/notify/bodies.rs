//! What each kind of target is sent. A result's text goes only where the receiver reads no markup, or is escaped.

use std::sync::Arc;

use ephor_formats::text::cut;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::notice::Notice;
use super::settings::{Kind, Rotation, Settings};
use crate::index::{Facet, Resource, Severity};
use crate::labels::{Labels, label_name};

const HEADING: &str = "New Policy Report Result";
/// Alertmanager is never told that a result has gone.
const ALERT_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// How many results of one report fit in a request. Slack takes 50 blocks, and Teams 28 kB.
pub(super) fn capacity(kind: Kind, has_scope: bool) -> usize {
    match kind {
        Kind::Loki | Kind::Alertmanager => 100,
        Kind::Slack if has_scope => 10,
        Kind::Teams => 10,
        Kind::Webhook | Kind::Elasticsearch | Kind::Discord | Kind::Slack => 1,
    }
}

pub(super) fn address(kind: Kind, settings: &Settings, now: Timestamp) -> String {
    fn or<'a>(given: &'a str, default: &'a str) -> &'a str {
        if given.is_empty() { default } else { given }
    }
    let host = or(&settings.host, &settings.webhook).trim_end_matches('/');
    match kind {
        Kind::Loki => format!("{host}/{}", or(&settings.path, "loki/api/v1/push").trim_start_matches('/')),
        Kind::Alertmanager => format!("{host}/api/v2/alerts"),
        Kind::Elasticsearch => {
            let suffix = now.strftime(match settings.rotation {
                Rotation::Daily => "-%Y.%m.%d",
                Rotation::Monthly => "-%Y.%m",
                Rotation::Annually => "-%Y",
                Rotation::None => "",
            });
            let documents = if settings.typeless_api { "_doc" } else { "event" };
            format!("{host}/{}{suffix}/{documents}", or(&settings.index, "policy-reporter"))
        }
        Kind::Webhook | Kind::Slack | Kind::Teams | Kind::Discord => or(&settings.webhook, &settings.host).into(),
    }
}

/// `notices` are of one report, and within [`capacity`].
pub(super) fn body(kind: Kind, settings: &Settings, notices: &[Arc<Notice>], now: Timestamp) -> Value {
    let Some(first) = notices.first() else { return heartbeat(settings, now) };
    let (custom, each) = (&settings.custom_fields, notices.iter());
    match kind {
        Kind::Webhook | Kind::Elasticsearch => document(first, custom),
        Kind::Loki => json!({"streams": each.map(|notice| stream(notice, custom)).collect::<Value>()}),
        Kind::Alertmanager => each.map(|notice| alert(notice, custom, now)).collect(),
        Kind::Slack => slack(first, notices, settings),
        Kind::Teams => teams(first, notices, custom),
        Kind::Discord => discord(first, custom),
    }
}

fn heartbeat(settings: &Settings, now: Timestamp) -> Value {
    let own = labels([("event", "heartbeat"), ("time", &format!("{now:.0}"))]);
    json!(settings.keepalive.params.clone().into_iter().chain(own).collect::<Labels>())
}

fn document(notice: &Notice, custom: &Labels) -> Value {
    let Notice { facet, message, scored, resource, time, .. } = notice;
    let Facet { policy, rule, status, severity, category, source, .. } = &**facet;
    let Resource { api_version, kind, name, namespace, uid, .. } = resource;
    json!({
        "message": message, "policy": policy, "rule": rule, "status": status.as_str(), "severity": severity.as_str(),
        "category": category, "scored": scored, "source": source, "creationTimestamp": time,
        // Policy Reporter still sends the field, and never fills it.
        "priority": "",
        "properties": properties(notice, custom),
        "resource": {"apiVersion": api_version, "kind": kind, "name": name, "namespace": namespace, "uid": uid},
    })
}

fn stream(notice: &Notice, custom: &Labels) -> Value {
    let Notice { facet, message, resource, time, .. } = notice;
    // Queries written for Policy Reporter expect these values without their slashes.
    let free = properties(notice, custom).into_iter().map(|(key, value)| (label_name(&key), value.replace('/', "")));
    let fixed = labels([
        ("createdBy", "policy-reporter"),
        ("category", &facet.category),
        ("apiVersion", &resource.api_version),
        ("kind", &resource.kind),
        ("name", &resource.name),
        ("namespace", &resource.namespace),
    ]);
    let stream: Labels =
        free.chain(fixed).chain(verdict(facet)).map(|(key, value)| (key, clip(&value, 1024))).collect();
    let line = format!("[{}] {message}", facet.severity.as_str().to_uppercase());
    json!({"stream": stream, "values": [[time.as_nanosecond().to_string(), line]]})
}

fn alert(notice: &Notice, custom: &Labels, now: Timestamp) -> Value {
    let Notice { facet, message, resource, .. } = notice;
    // Alertmanager merges alerts with equal labels, so the resource has to be among them.
    let identity = labels([
        ("resource_kind", &resource.kind),
        ("resource_name", &resource.name),
        ("resource_namespace", &resource.namespace),
    ]);
    let mut annotations: Labels =
        properties(notice, custom).into_iter().map(|(key, value)| (label_name(&key), value)).collect();
    annotations.extend(identity.clone());
    annotations.extend(labels([
        ("message", message),
        ("category", &facet.category),
        ("resource", &notice.subject()),
        ("resource_apiversion", &resource.api_version),
    ]));
    let own: Labels =
        [labels([("alertname", "PolicyReporterViolation")]), verdict(facet), identity].into_iter().flatten().collect();
    json!({"labels": own, "annotations": annotations, "startsAt": now, "endsAt": now.saturating_add(ALERT_LIFETIME).ok()})
}

fn slack(first: &Notice, notices: &[Arc<Notice>], settings: &Settings) -> Value {
    let text = |text: &str, most| json!({"type": "plain_text", "text": clip(text, most), "emoji": false});
    let section = |words: &str| (!words.is_empty()).then(|| json!({"type": "section", "text": text(words, 3000)}));
    let heading = if first.has_scope { format!("{} Policy Report Result", first.subject()) } else { HEADING.into() };
    let mut blocks = vec![json!({"type": "header", "text": text(&heading, 150)})];
    blocks.extend(section(&if first.has_scope { received(notices) } else { String::new() }));
    for notice in notices {
        let facts: Value = facts(notice).map(|(name, value)| text(&format!("{name}: {value}"), 2000)).collect();
        blocks.extend(section(&policy_line(notice)));
        blocks.push(json!({"type": "section", "fields": facts}));
        blocks.extend(section(&notice.message));
        blocks.extend(section(&lines(&notice.properties)));
    }
    blocks.extend(section(&lines(&settings.custom_fields)));
    let gravest = notices.iter().map(|notice| notice.facet.severity).min().unwrap_or(Severity::Unset);
    let colour = format!("#{:06x}", colour(gravest));
    let mut body = json!({"attachments": [{"color": colour, "blocks": blocks}]});
    if let Some(body) = body.as_object_mut().filter(|_| !settings.channel.is_empty()) {
        body.insert("channel".into(), settings.channel.as_str().into());
    }
    body
}

fn teams(first: &Notice, notices: &[Arc<Notice>], custom: &Labels) -> Value {
    // A TextRun is the one element of a card that is not Markdown.
    let run = |text: &str, most, weight: &str| {
        let run = json!({"type": "TextRun", "text": clip(text, most), "weight": weight});
        (!text.is_empty()).then(|| json!({"type": "RichTextBlock", "inlines": [run]}))
    };
    let title = if first.has_scope { first.subject() } else { HEADING.into() };
    let mut body: Vec<_> =
        [run(&title, 400, "Bolder"), run(&received(notices), 100, "Default")].into_iter().flatten().collect();
    for notice in notices {
        let (fixed, free): (Vec<_>, Vec<_>) =
            facts(notice).partition(|(name, _)| ["Status", "Severity"].contains(name));
        let fixed: Value = fixed.into_iter().map(|(title, value)| json!({"title": title, "value": value})).collect();
        let items = [
            run(&policy_line(notice), 200, "Bolder"),
            run(&lines(free), 300, "Default"),
            Some(json!({"type": "FactSet", "facts": fixed})),
            run(&notice.message, 1000, "Default"),
            run(&lines(&notice.properties), 400, "Default"),
        ];
        body.push(
            json!({"type": "Container", "separator": true, "items": items.into_iter().flatten().collect::<Value>()}),
        );
    }
    body.extend(run(&lines(custom), 1000, "Default"));
    let card = json!({"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body});
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

/// An embed holds 6,000 characters in all.
fn discord(notice: &Notice, custom: &Labels) -> Value {
    let plain = |text: &str, most| {
        let escape = |it| ["\\*_~`|<>[]#@".contains(it).then_some('\\'), Some(it)];
        clip(&text.chars().flat_map(escape).flatten().collect::<String>(), most)
    };
    let named = [("Policy", notice.facet.policy.to_string()), ("Rule", notice.facet.rule.to_string())]
        .into_iter()
        .chain(facts(notice));
    let fields = named.map(|(name, value)| (name, plain(&value, 400)));
    let fields = fields.chain([("Properties", plain(&lines(properties(notice, custom)), 1024))]);
    let fields = fields.filter(|(_, value)| !value.is_empty());
    let fields: Value = fields.map(|(name, value)| json!({"name": name, "value": value, "inline": true})).collect();
    let description = plain(&notice.message, 2400);
    let embed =
        json!({"title": HEADING, "description": description, "color": colour(notice.facet.severity), "fields": fields});
    json!({"embeds": [embed], "allowed_mentions": {"parse": []}})
}

fn received(notices: &[Arc<Notice>]) -> String {
    format!("Received {} new Policy Report Results", notices.len())
}

fn policy_line(notice: &Notice) -> String {
    format!("Policy: {}/{}", notice.facet.policy, notice.facet.rule).trim_end_matches('/').into()
}

fn verdict(Facet { status, severity, source, policy, rule, .. }: &Facet) -> Labels {
    labels([
        ("status", status.as_str()),
        ("severity", severity.as_str()),
        ("source", source),
        ("policy", policy),
        ("rule", rule),
    ])
}

fn facts(notice: &Notice) -> impl Iterator<Item = (&'static str, String)> {
    let (Facet { status, severity, category, .. }, subject) = (&*notice.facet, notice.subject());
    let all =
        [("Status", status.as_str()), ("Severity", severity.as_str()), ("Category", category), ("Resource", &subject)];
    all.map(|(name, value)| (name, value.to_owned())).into_iter().filter(|(_, value)| !value.is_empty())
}

fn colour(severity: Severity) -> u32 {
    match severity {
        Severity::Critical => 0x8b1a1a,
        Severity::High => 0xd93025,
        Severity::Medium => 0xf29900,
        Severity::Low => 0x3f9c5a,
        Severity::Info | Severity::Unset => 0x5b8def,
    }
}

/// A result's own property wins over a custom field.
fn properties(notice: &Notice, custom: &Labels) -> Labels {
    custom.iter().chain(&notice.properties).map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn lines(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    let lines = pairs.into_iter().map(|(key, value)| format!("{}: {}", key.as_ref(), value.as_ref()));
    lines.collect::<Vec<_>>().join("\n")
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.into(), value.into())).collect()
}

/// At most so many bytes.
fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    cut(text, most - '…'.len_utf8()).to_owned() + "…"
}
