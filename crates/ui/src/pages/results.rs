//! The table of results with its filters: a page of its own, and a part of a policy's.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::address::{ROWS, SEARCH_LIMIT, namespace_key, severity_key};
use super::parts::{self, amount, number};
use super::{Page, Section, exempt, overview};
use crate::export::Sheet;
use crate::index::{Facet, Filter, Hit, Selection, Status};
use crate::server::Reply;

/// The rest can be found by a search.
const MOST_CHOICES: usize = 500;
/// Filters that links set and the form has no field for.
const LINKED: [&str; 3] = ["exception", "resource", "category"];

pub(super) fn show(page: Page<'_>) -> Reply {
    let selection = page.view.select(&page.filter());
    if let Some(file) = page.export(|| Sheet::of_results("Policy results", &selection)) {
        return file;
    }
    let all = page.view.select(&Filter::default());
    let summary = html! {
        @if selection.len() < all.len() { (number(selection.len())) " of " }
        (amount(all.len(), "result")) ", the worst first"
    };
    let content = html! {
        (page.heading("Results", summary))
        @if all.len() == 0 { .card { (overview::no_results()) } } @else { (browser(page, &all, &selection, &[])) }
    };
    page.render(Section::Results, "Results", content)
}

/// `all` is what the filters choose from. `fixed` is the part of the address that the page is about.
pub(super) fn browser(
    page: Page<'_>,
    all: &Selection<'_>,
    selection: &Selection<'_>,
    fixed: &[(&str, &str)],
) -> Markup {
    let shows_policy = fixed.is_empty();
    let clear = page.link(page.path, fixed);
    html! {
        (filters(page, all, shows_policy))
        @if selection.is_cut {
            (parts::notice(&format!(
                "More than {SEARCH_LIMIT} resources have such a name, and only the first were searched. \
                 Type more of the name, or export the results to get them all."
            )))
        }
        .card.flush {
            @if selection.len() == 0 {
                (parts::empty("search", "No result matches", html! {
                    "A search finds the start of a word in a namespace or a name, and any part of a policy, a rule or a "
                    "kind. " a href=(clear) { "Clear the search and the filters" } "."
                }))
            } @else {
                table.results {
                    thead { tr {
                        @for name in ["Status", "Resource", if shows_policy { "Policy" } else { "Rule" }, "Message"] {
                            th scope="col" { (name) }
                        }
                        th scope="col" { span.unseen { "Action" } }
                    } }
                    tbody { @for hit in selection.hits_from(page.offset(selection.len())).take(ROWS) { (row(page, hit, shows_policy)) } }
                }
            }
        }
        (page.pager(selection.len()))
    }
}

fn row(page: Page<'_>, hit: &Hit, shows_policy: bool) -> Markup {
    let (facet, resource) = (hit.facet(), hit.resource());
    html! {
        tr {
            (verdict_cell(facet))
            td.subject {
                a href=(page.resource_link(resource.id)) { (resource_name(&resource.name)) }
                small {
                    (resource.kind)
                    @if !resource.namespace.is_empty() { " in " (resource.namespace) }
                }
            }
            td.subject { @if shows_policy { (policy_and_rule(page, &facet.source, &facet.policy, &facet.rule)) } @else { (facet.rule) } }
            td { (parts::message(&hit.finding().message)) }
            td.action { (exempt::button(page, hit, "")) }
        }
    }
}

pub(super) fn verdict_cell(facet: &Facet) -> Markup {
    html! { td.verdict { (parts::status(facet.status)) " " (parts::severity(facet.severity)) } }
}

pub(super) fn policy_and_rule(page: Page<'_>, source: &str, policy: &str, rule: &str) -> Markup {
    html! { a href=(page.policy_link(source, policy)) { (policy) } @if !rule.is_empty() { small { (rule) } } }
}

pub(super) fn resource_name(name: &str) -> &str {
    if name.is_empty() { "No resource" } else { name }
}

fn filters(page: Page<'_>, all: &Selection<'_>, shows_policy: bool) -> Markup {
    let values = |field: fn(&Facet) -> &str| all.runs().map(|(facet, _)| field(facet)).collect::<BTreeSet<_>>();
    let severities: BTreeSet<_> = all.runs().map(|(facet, _)| facet.severity).collect();
    let counts = page.view.select(&Filter { statuses: Vec::new(), ..page.filter() }).counts();
    let fields = html! {
        (choice(page, "namespace", "Namespace", page.view.namespaces().map(|(name, _)| namespace_key(name))))
        @if shows_policy {
            (choice(page, "policy", "Policy", values(|facet| &facet.policy)))
            (choice(page, "source", "Source", values(|facet| &facet.source)))
        } @else {
            (choice(page, "rule", "Rule", values(|facet| &facet.rule)))
        }
        (choice(page, "kind", "Kind", values(|facet| &facet.kind)))
        (choice(page, "severity", "Severity", severities.into_iter().map(severity_key)))
        fieldset.chips {
            legend.unseen { "Status" }
            @for status in Status::ALL {
                label.(status.as_str()) {
                    input type="checkbox" name="status" value=(status.as_str())
                        checked[page.query.all("status").any(|it| it == status.as_str())];
                    (parts::icon(status.as_str())) (status.as_str()) " " small { (number(counts.get(status))) }
                }
            }
            @for (key, value) in page.query.pairs().filter(|(key, _)| LINKED.contains(key) || shows_policy && *key == "rule") {
                a href=(page.with(key, "")) aria-label={ "Remove the filter on the " (key) } { (key) ": " (value) " ×" }
            }
        }
    };
    let own: &[&str] = if shows_policy { &["policy", "source"] } else { &["rule"] };
    page.search_form(
        "Name, policy, rule or kind",
        &[own, &["namespace", "kind", "severity", "status"]].concat(),
        fields,
    )
}

pub(super) fn choice<'a>(page: Page<'_>, key: &str, label: &str, values: impl IntoIterator<Item = &'a str>) -> Markup {
    let chosen = page.query.one(key);
    let values: Vec<_> = values.into_iter().filter(|value| !value.is_empty()).take(MOST_CHOICES).collect();
    let unlisted = Some(chosen).filter(|chosen| !chosen.is_empty() && !values.contains(chosen));
    html! {
        label {
            span { (label) }
            select name=(key) {
                option value="" { "All" }
                @for value in unlisted.into_iter().chain(values) {
                    option value=(value) selected[value == chosen] {
                        @if value == namespace_key("") { (parts::place("")) } @else { (value) }
                    }
                }
            }
        }
    }
}
