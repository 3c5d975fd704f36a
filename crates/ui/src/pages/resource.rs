//! One resource, with all that its results say.

use maud::{Markup, html};

use super::{Page, Section, exempt, parts, results};
use crate::export::Sheet;
use crate::index::{Hit, Owner};
use crate::server::Reply;

pub(super) const GONE: &str = "No report is about this resource. It may have been deleted.";

pub(super) fn show(page: Page<'_>) -> Reply {
    let Some(subject) = page.filter().resource_id.and_then(|id| page.view.subject(id)) else {
        return page.missing(GONE);
    };
    let (resource, hits) = (&subject.resource, subject.all_hits().collect::<Vec<_>>());
    let title = results::resource_name(&resource.name);
    let counts = hits.iter().map(|hit| hit.facet().status).collect();
    let sheet = || Sheet::of_hits(&format!("Results of {} {title}", resource.kind), counts, hits.clone().into_iter());
    if let Some(file) = page.export(sheet) {
        return file;
    }
    let summary = html! {
        (resource.kind)
        @if !resource.api_version.is_empty() { " (" (resource.api_version) ")" }
        @if !resource.namespace.is_empty() { " in " (resource.namespace) }
        @if let Some(owner) = &subject.owner { ", owned by " (owner_link(page, owner)) }
    };
    let content = html! {
        a.trail href=(page.namespace_link(&subject.namespace)) { "← " (parts::place(&subject.namespace)) }
        (page.heading(title, summary))
        (parts::tiles(counts, |_| None))
        .card.flush {
            table.results {
                thead { tr {
                    @for name in ["Status", "Policy", "Message", "Since"] { th scope="col" { (name) } }
                    th scope="col" { span.unseen { "Action" } }
                } }
                tbody { @for hit in page.rows(&hits) { (row(page, hit)) } }
            }
        }
        (page.pager(hits.len()))
    };
    page.render(Section::Namespaces, title, content)
}

/// Plain text if the owner has no results of its own.
fn owner_link(page: Page<'_>, owner: &Owner) -> Markup {
    html! { a href=[page.view.subject(owner.id).map(|_| page.resource_link(owner.id))] { (owner.kind) " " (owner.name) } }
}

fn row(page: Page<'_>, hit: &Hit) -> Markup {
    let (facet, finding) = (hit.facet(), hit.finding());
    let own = [("source", &facet.source), ("category", &facet.category), ("report", &hit.report().name)];
    let properties = own.into_iter().chain(finding.properties.iter().map(|(key, value)| (&**key, value)));
    let properties: Vec<_> = properties.map(|(key, value)| (key, html! { (value) })).collect();
    html! {
        tr {
            (results::verdict_cell(facet))
            td.subject { (results::policy_and_rule(page, &facet.source, &facet.policy, &facet.rule)) }
            td {
                span.message { (finding.message) }
                details.properties { summary { "Details" } (parts::facts(&properties)) }
            }
            td.brief { (parts::when(hit.timestamp())) }
            td.action { (exempt::button(page, hit, "")) }
        }
    }
}
