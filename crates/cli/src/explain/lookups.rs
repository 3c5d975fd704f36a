//! What a rule asked of the world, in words.

use ephor_lookup::{Answer, Answers, Collection, Failure, Lookup, Method};
use ephor_runtime::holds_secret;
use serde::Serialize;

use super::secrecy::{HIDDEN, Veil};

#[derive(Serialize)]
pub(super) struct Asked {
    pub(super) what: String,
    pub(super) answer: String,
}

/// What is asked after a Secret was read may be made of its data.
pub(super) fn describe(lookups: &[Lookup], answers: &Answers, veil: &Veil<'_>) -> Vec<Asked> {
    let (mut hides, mut described) = (veil.from_the_start, Vec::new());
    for lookup in lookups {
        let Some((what, which)) = words(lookup) else { continue };
        let Some((_, answer)) = answers.iter().find(|(asked, _)| *asked == lookup) else { continue };
        let is_shown = !hides || matches!(lookup, Lookup::Namespace { .. }) || veil.shows(&which);
        let what = format!("{what} {}", if is_shown { &which } else { HIDDEN });
        described.push(Asked { what, answer: outcome(lookup, answer, is_shown) });
        hides |= answer.as_ref().is_ok_and(|answer| holds_secret(answer.root()));
    }
    described
}

/// `None` for what the engine asks for its own ends. Headers, bodies and a URL's query may hold credentials.
fn words(lookup: &Lookup) -> Option<(String, String)> {
    let verb = |method: &Method| if *method == Method::Post { "POST" } else { "GET" }.to_owned();
    let inside = |Collection { namespace, .. }: &Collection, name: &str| match (namespace.as_str(), name) {
        ("", "") => "everywhere".into(),
        (namespace, "") => format!("in {namespace}"),
        ("", name) => name.into(),
        (namespace, name) => format!("{namespace}/{name}"),
    };
    Some(match lookup {
        Lookup::Namespace { name } => ("Namespace".into(), name.clone()),
        Lookup::ConfigMap { namespace, name } => ("ConfigMap".into(), format!("{namespace}/{name}")),
        Lookup::Api { method, path, .. } => (verb(method), path.clone()),
        Lookup::Roles { username, .. } => ("the roles of".into(), username.clone()),
        Lookup::Get { collection, name } => (collection.resource.clone(), inside(collection, name)),
        Lookup::List { collection, .. } => (collection.resource.clone(), inside(collection, "")),
        Lookup::Create { collection, .. } => (format!("POST {}", collection.resource), inside(collection, "")),
        Lookup::Http(call) => {
            let url = url::Url::parse(&call.url).map(|url| url.origin().ascii_serialization() + url.path());
            (verb(&call.method), url.unwrap_or_else(|_| "an invalid URL".into()))
        }
        Lookup::GlobalContext { name, .. } => ("GlobalContextEntry".into(), name.clone()),
        Lookup::Image(image) => ("image".into(), image.reference.clone()),
        Lookup::Digest(image) => ("the digest of".into(), image.reference.clone()),
        Lookup::Verify(verification) => ("the signatures of".into(), verification.image.reference.clone()),
        Lookup::Referrer { image, .. } => ("the referrers of".into(), image.reference.clone()),
        Lookup::Addresses { host } => ("the addresses of".into(), host.clone()),
        _ => return None,
    })
}

fn outcome(lookup: &Lookup, answer: &Answer, is_shown: bool) -> String {
    let found = match answer {
        Ok(found) => found.root(),
        Err(Failure::NoSource) => return "nothing answers it without a cluster".into(),
        Err(failure) if is_shown => return format!("failed: {failure}"),
        Err(_) => return "failed".into(),
    };
    match (lookup, found.get("items").and_then(|items| items.as_array())) {
        _ if found.is_null() => "not found".into(),
        (Lookup::Http(_), _) => format!("status {}", found.get("status").unwrap_or_default()),
        (Lookup::Verify(_), _) if found.text_at(&["reason"]).is_empty() => "verified".into(),
        (Lookup::Verify(_), _) => "not verified".into(),
        (_, Some(items)) => format!("{} found", items.len()),
        (_, None) => "found".into(),
    }
}
