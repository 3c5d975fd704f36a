//! The first page: how the cluster stands, and where to look next.

use maud::{Markup, html};

use super::address::severity_key;
use super::parts::{self, amount};
use super::{Page, Section, charts, enforce};
use crate::export::Sheet;
use crate::index::{Filter, Selection, Severity, Status};
use crate::server::Reply;

pub(super) fn show(page: Page<'_>) -> Reply {
    let all = page.view.select(&Filter::default());
    if let Some(file) = page.export(|| Sheet::of_results("Policy results", &all)) {
        return file;
    }
    let counts = all.counts();
    let resources: usize = page.view.namespaces().map(|(name, _)| page.view.subjects(name).len()).sum();
    let namespaces = page.view.namespaces().filter(|(name, _)| !name.is_empty()).count();
    let summary = html! {
        (amount(counts.total(), "result")) " on " (amount(resources, "resource")) " in " (amount(namespaces, "namespace"))
    };
    let content = html! {
        (page.heading("Overview", summary))
        @if counts.total() == 0 {
            .card { (no_results()) }
        } @else {
            section.card.standing aria-label="Results by status" {
                (charts::ring(counts))
                div {
                    (parts::tiles(counts, |status| Some(page.link("/results", &[("status", status.as_str())]))))
                    (next_steps(page, &all))
                }
            }
            .grid {
                (by_policy(page, &all, &[]))
                (charts::problems("Problems by namespace", &charts::worst(page.view.namespaces()), |name| {
                    (html! { (parts::place(name)) }, page.namespace_link(name))
                }))
                (by_severity(page, &all, &[]))
                (charts::problems("Problems by source", &charts::worst(all.count_by(|facet| &facet.source)), |source| {
                    (html! { (source) }, problems_link(page, &[("source", source)]))
                }))
            }
        }
    };
    page.render(Section::Overview, "Overview", content)
}

pub(super) fn no_results() -> Markup {
    let advice = html! {
        "That is not a clean bill of health: nothing has been judged. Results appear once a policy has scanned a "
        "resource, or another tool has written a report. " code { "kubectl get policyreports -A" } " lists the reports."
    };
    parts::empty("clock", "No results yet", advice)
}

fn next_steps(page: Page<'_>, all: &Selection<'_>) -> Markup {
    let candidates = enforce::candidates(page, all);
    let ready = candidates.iter().filter(|candidate| candidate.is_ready()).count();
    let step = |path, figure: String, text: &str| html! { a href=(page.link(path, &[])) { strong { (figure) } " " (text) " →" } };
    html! {
        .steps {
            (step("/enforce", format!("{ready} of {}", amount(candidates.len(), "Audit policy")), &format!("ready to enforce{}", enforce::reach(page))))
            (step("/exceptions", amount(page.view.exceptions().count(), "exception"), ""))
            (step("/blocked", amount(page.view.blocked().count(), "blocked request"), ""))
        }
    }
}

/// `within` narrows the links as the selection is narrowed.
pub(super) fn by_policy(page: Page<'_>, selection: &Selection<'_>, within: &[(&str, &str)]) -> Markup {
    let rows = charts::worst(selection.count_by(|facet| (&*facet.policy, &*facet.source)));
    charts::problems("Problems by policy", &rows, |&(policy, source)| {
        (html! { (policy) }, page.link("/policy", &[&[("source", source), ("policy", policy)], within].concat()))
    })
}

pub(super) fn by_severity(page: Page<'_>, selection: &Selection<'_>, within: &[(&str, &str)]) -> Markup {
    let rows = selection.count_by(|facet| facet.severity).into_iter().filter(|(_, counts)| counts.problems() > 0);
    charts::problems("Problems by severity", &rows.collect::<Vec<_>>(), |&severity| {
        let name = if severity == Severity::Unset {
            html! { "not set" }
        } else {
            parts::severity(severity)
        };
        (name, problems_link(page, &[&[("severity", severity_key(severity))], within].concat()))
    })
}

fn problems_link(page: Page<'_>, pairs: &[(&str, &str)]) -> String {
    page.link("/results", &[pairs, &Status::PROBLEMS.map(|status| ("status", status.as_str()))].concat())
}
