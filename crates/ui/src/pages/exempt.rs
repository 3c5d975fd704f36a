//! The narrowest PolicyException for a failure, to be copied. The viewer applies nothing.

use ephor_formats::workload::Workload;
use ephor_policy::Narrowest;
use ephor_policy::PolicyKind;
use maud::{Markup, html};

use super::{Page, Section, address, parts, resource, results};
use crate::index::{Hit, kind_behind};
use crate::server::Reply;

/// Where an exception for a cluster-scoped resource goes, unless the configuration says.
const ENGINE_NAMESPACE: &str = "kyverno";

/// The kind of the result's policy, if an exception can excuse the result.
fn excusable(hit: &Hit) -> Option<PolicyKind> {
    let facet = hit.facet();
    let kind = kind_behind(&facet.source, &facet.policy).filter(|kind| !PolicyKind::NATIVE.contains(kind));
    kind.filter(|_| facet.status.is_problem() && !hit.resource().name.is_empty())
}

/// `target` is `owner`, or empty.
pub(super) fn button(page: Page<'_>, hit: &Hit, target: &str) -> Markup {
    html! {
        @if excusable(hit).is_some() {
            a.button href=(page.exempt_link(hit, target))
                aria-label={ "Exempt " (hit.resource().name) " from " (hit.facet().policy) } { "Exempt" }
        }
    }
}

pub(super) fn show(page: Page<'_>) -> Reply {
    let Some(subject) = page.filter().resource_id.and_then(|id| page.view.subject(id)) else {
        return page.missing(resource::GONE);
    };
    let (wanted, resource) = (address::id(page.query.one("result")), &subject.resource);
    let found = subject.all_hits().find(|hit| Some(hit.id()) == wanted);
    let Some((policy_kind, hit)) = found.and_then(|hit| Some((excusable(&hit)?, hit))) else {
        return page.missing("The resource no longer has this failure.");
    };
    let (facet, chosen_home) = (hit.facet(), page.query.one("home").trim());
    let homes = [chosen_home, &page.app.config.exception_namespace, &resource.namespace];
    let own = Narrowest {
        policy_kind,
        policy: &facet.policy,
        rules: &[&facet.rule],
        kind: &resource.kind,
        namespace: &resource.namespace,
        name: &resource.name,
        home: homes.into_iter().find(|name| !name.is_empty()).unwrap_or(ENGINE_NAMESPACE),
    };
    let owner_rule = rule_for(subject.workload().1, &facet.rule);
    let owner_rules = [&*owner_rule];
    let owners =
        subject.owner.as_ref().map(|it| Narrowest { kind: &it.kind, name: &it.name, rules: &owner_rules, ..own });
    let owners = owners.filter(|it| it.created_kinds().contains(&&*resource.kind));
    let is_for_owner = owners.is_some() && page.query.one("for") == "owner";
    let chosen = owners.filter(|_| is_for_owner).unwrap_or(own);
    let manifest = chosen.manifest_for_controls(hit.finding().property("controlsJSON").unwrap_or_default());
    let Some(text) = manifest.and_then(|manifest| ephor_formats::yaml::manifest(&manifest).ok()) else {
        return page.missing("This kind of policy takes no exceptions.");
    };
    let title = format!("Exempt {} {}", chosen.kind, chosen.name);
    let content = html! {
        a.trail href=(page.resource_link(resource.id)) { "← " (resource.name) }
        (parts::heading(&title, html! { "Commit this exception to Git, or apply it with " code { "kubectl apply -f -" } ". Nothing is changed from here." }))
        @if let Some(owners) = owners {
            p.notice { (parts::icon("note")) span {
                @if is_for_owner {
                    "This covers all that the " (owners.kind) " creates. "
                    a href=(page.with("for", "")) { "Exempt only this " (resource.kind) } "."
                } @else {
                    "The " (resource.kind) " that replaces this one may have another name. "
                    a href=(page.with("for", "owner")) { "Exempt its " (owners.kind) " " (owners.name) } "."
                }
            } }
        }
        @if !chosen.created_kinds().is_empty() {
            (parts::notice(&format!(
                "What it creates is matched by the start of its name, so this also covers the Pods of a neighbour such \
                 as {}-admin.", chosen.name
            )))
        }
        .grid.uneven {
            section.card { header { h2 { "PolicyException" } } (parts::listing(&text)) }
            div { (failure(page, &hit)) (placement(page, chosen.home)) }
        }
    };
    page.render(Section::Exceptions, &title, content)
}

/// The name that a Pod's rule has when it judges a workload of this kind.
fn rule_for(kind: &str, rule: &str) -> String {
    Workload::of(kind).map_or_else(|| rule.into(), |workload| workload.rule(rule))
}

fn failure(page: Page<'_>, hit: &Hit) -> Markup {
    let (facet, resource) = (hit.facet(), hit.resource());
    html! {
        section.card {
            header { h2 { "What it excuses" } }
            p.prose { (hit.finding().message) }
            (parts::facts(&[
                ("Result", html! { (parts::status(facet.status)) " " (parts::severity(facet.severity)) }),
                ("Policy", results::policy_and_rule(page, &facet.source, &facet.policy, &facet.rule)),
                ("Resource", html! { (resource.kind) " " (resource.name) }),
                ("Namespace", html! { (resource.namespace) }),
            ]))
        }
    }
}

fn placement(page: Page<'_>, home: &str) -> Markup {
    html! {
        section.card {
            header { h2 { "Where it goes" } }
            p.prose {
                "An exception counts only if the engine runs with " code { "features.policyExceptions.enabled" }
                ", and only in the namespace that " code { "features.policyExceptions.namespace" } " allows."
            }
            form.filters action=(page.link(page.path, &[])) {
                @for key in ["resource", "result", "for"] { input type="hidden" name=(key) value=(page.query.one(key)); }
                label.grow { span { "Namespace of the exception" } input type="text" name="home" value=(home); }
                button type="submit" { "Change" }
            }
        }
    }
}
