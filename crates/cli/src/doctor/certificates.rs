//! Whether the API server trusts the certificates that the webhooks serve, and will go on doing so.

use anyhow::Result;
use ephor_json::Json;
use ephor_runtime::certificates::{ends, is_trusted};
use ephor_runtime::watch::Source;
use jiff::SignedDuration;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::report::{Findings, Severity, some_of};
use super::survey::Survey;
use super::tree::{items, name};

/// Renewal is due 15 days before the end, so by now it has failed.
const NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);
const UNTRUSTED: (Severity, &str) = (Severity::Error, "certificate-untrusted");

pub(super) fn check(survey: &Survey, found: &mut Findings) -> Result<()> {
    let install = survey.install()?;
    for controller in install.controllers() {
        let Some(secret) = controller.flag("tlsSecretName") else { continue };
        let object = format!("Secret {}/{secret}", controller.namespace());
        let secret = survey.reader.get(&Source::of::<Secret>().within(controller.namespace()), secret)?;
        let Some(secret) = secret else {
            let mend = format!("the leader makes it, unless you supply it; read {}", controller.logs());
            found.add(UNTRUSTED, &object, "it does not exist, so the webhooks have no certificate", mend);
            continue;
        };
        let mend = match secret.root().at(&["metadata", "labels", "cert.kyverno.io/managed-by"]) {
            Some(_) => {
                format!("delete this Secret, and the leader issues another; if it does not, read {}", controller.logs())
            }
            None => "the controller does not manage this Secret; have its issuer renew it and the CA's Secret".into(),
        };
        let served = bytes(secret.root().at(&["data", "tls.crt"]));
        let Some(&end) = ends(&served).first() else {
            found.add(UNTRUSTED, &object, "its tls.crt holds no certificate", mend);
            continue;
        };
        let is_own = |it: &Json<'_>| install.owner(*it).is_some_and(|owner| owner.role() == controller.role());
        let own: Vec<Json<'_>> = survey.configurations()?.filter(is_own).collect();
        let distrusting = |time| {
            let trusts =
                |it: Json<'_>| is_trusted(&bytes(it.at(&["clientConfig", "caBundle"])), &served, &host(it), time);
            own.iter().filter(|it| !items(**it, &["webhooks"]).all(trusts)).map(|it| name(*it)).collect::<Vec<_>>()
        };
        let (now, soon) = (distrusting(survey.now), survey.now + NOTICE);
        if end <= survey.now {
            found.add(UNTRUSTED, &object, format!("its certificate expired at {end}"), mend);
        } else if !now.is_empty() {
            let problem = format!("its certificate does not fit the caBundle or the host name of {}", some_of(now));
            found.add(UNTRUSTED, &object, problem, mend);
        } else if end <= soon || !distrusting(soon).is_empty() {
            let problem = format!("its certificate, which ends at {end}, or the CA behind it expires within 7 days");
            found.add((Severity::Warning, "certificate-expiring"), &object, problem, mend);
        }
    }
    Ok(())
}

fn bytes(base64: Option<Json<'_>>) -> Vec<u8> {
    base64.and_then(|text| text.to_typed::<ByteString>().ok()).unwrap_or_default().0
}

/// The name that the API server expects in the certificate.
fn host(webhook: Json<'_>) -> String {
    if let Some(service) = webhook.at(&["clientConfig", "service"]) {
        return format!("{}.{}.svc", service.text_at(&["name"]), service.text_at(&["namespace"]));
    }
    let url = url::Url::parse(webhook.text_at(&["clientConfig", "url"])).ok();
    url.as_ref().and_then(url::Url::host_str).unwrap_or_default().trim_matches(['[', ']']).into()
}
