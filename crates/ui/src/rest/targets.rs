//! The configured targets, without their credentials or the paths of their addresses.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::Url;

use super::question::Question;
use super::with;
use crate::notify::{Destination, Kind};

/// Their filters name namespaces, so a restricted person sees none.
fn visible<'a>(question: &Question<'a>) -> &'a [Destination] {
    if question.call.scope.is_everything() { &question.app.config.destinations } else { &[] }
}

pub(super) fn list(question: &Question<'_>) -> Value {
    let render = |destination: &Destination| {
        let settings = &destination.settings;
        let always = json!({
            "name": destination.name(),
            "minimumSeverity": settings.minimum_severity,
            "skipExistingOnStartup": settings.skips_existing(),
        });
        with(always, json!({"sources": settings.sources}))
    };
    visible(question).iter().map(render).collect()
}

pub(super) fn by_type(question: &Question<'_>) -> Value {
    let mut types = BTreeMap::<_, Vec<_>>::new();
    visible(question)
        .iter()
        .for_each(|destination| types.entry(destination.key).or_default().push(describe(destination)));
    json!(types)
}

fn describe(destination: &Destination) -> Value {
    let settings = &destination.settings;
    let url = Url::parse(&format!("{}{}", settings.host, settings.webhook)).ok();
    let auth = [&settings.username, &settings.api_key, &settings.token].iter().any(|text| !text.is_empty())
        || settings.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
        || url.as_ref().is_some_and(|url| !url.username().is_empty());
    let properties = match destination.kind {
        Kind::Slack => json!({"channel": settings.channel}),
        Kind::Loki => json!({"api": settings.path}),
        Kind::Elasticsearch => json!({"index": settings.index, "rotation": settings.rotation}),
        Kind::Webhook | Kind::Teams | Kind::Discord | Kind::Alertmanager => json!({}),
    };
    let rules = json!(settings.filter);
    let rules =
        rules.as_object().into_iter().flatten().map(|(name, rule)| (name.as_str(), with(json!({}), rule.clone())));
    let filter = with(json!({}), rules.collect());
    let always = json!({
        "name": destination.name(), "type": destination.title, "minimumSeverity": settings.minimum_severity,
        "filter": with(filter, json!({"sources": with(json!({}), json!({"include": settings.sources}))})),
        "customFields": settings.custom_fields, "properties": properties, "auth": auth,
        "useTLS": !settings.certificate.is_empty(),
    });
    let host = url.map(|url| url.origin().ascii_serialization()).unwrap_or_default();
    with(always, json!({"host": host, "secretRef": settings.secret_ref, "mountedSecret": settings.mounted_secret}))
}
