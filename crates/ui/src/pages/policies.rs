//! The list of policies, and the page of one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::json;

use super::address::namespace_key;
use super::parts::{self, amount};
use super::{Page, Section, charts, enforce, overview, results};
use crate::export::Sheet;
use crate::index::{Counts, Filter, Mode, Policy, Selection, Severity, Status};
use crate::server::Reply;

/// A policy that results name, that the cluster holds, or both.
struct Row<'a> {
    name: &'a str,
    source: &'a str,
    category: &'a str,
    severity: Severity,
    policy: Option<&'a Policy>,
    counts: Counts,
}

/// The most problems first.
fn rows<'a>(selection: &Selection<'a>, policies: impl IntoIterator<Item = &'a Policy>) -> Vec<Row<'a>> {
    let mut rows = BTreeMap::new();
    for policy in policies {
        let (name, source, category, severity) = (&*policy.key, policy.source(), &*policy.category, policy.severity);
        rows.insert(
            (name, source),
            Row { name, source, category, severity, policy: Some(policy), counts: Counts::default() },
        );
    }
    for (facet, hits) in selection.runs() {
        let (name, source, category, severity) = (&*facet.policy, &*facet.source, &*facet.category, facet.severity);
        let row = Row { name, source, category, severity, policy: None, counts: Counts::default() };
        rows.entry((name, source)).or_insert(row).counts.add(facet.status, hits.len());
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.counts.problems()));
    rows
}

impl Row<'_> {
    fn mode(&self) -> Option<Mode> {
        self.policy?.mode
    }

    fn mode_tags(&self) -> Markup {
        html! { (parts::mode(self.mode())) @if self.policy.is_some_and(|it| it.is_paused) { " " span.tag { "Paused" } } }
    }

    fn mode_name(&self) -> &'static str {
        self.mode().map_or("", parts::mode_name)
    }
}

pub(super) fn list(page: Page<'_>) -> Reply {
    let mut rows = rows(&page.view.select(&Filter::default()), page.view.policies());
    let (total, mut sources) = (rows.len(), rows.iter().map(|row| row.source).collect::<Vec<_>>());
    sources.sort_unstable();
    sources.dedup();
    let is_chosen = |key, value: &str| ["", value].contains(&page.query.one(key));
    rows.retain(|row| {
        let title = row.policy.map_or("", |policy| &policy.title);
        is_chosen("source", row.source)
            && is_chosen("mode", row.mode_name())
            && page.finds(&[row.name, title, row.category])
    });
    let cells =
        |it: &Row<'_>| [it.name, it.source, it.mode_name(), it.category, it.severity.as_str()].map(|it| json!(it));
    let columns = ["policy", "source", "mode", "category", "severity"];
    let sheet = || Sheet::counting("Policies", &columns, rows.iter().map(|row| (cells(row).into(), row.counts)));
    if let Some(file) = page.export(sheet) {
        return file;
    }
    let fields = html! {
        (results::choice(page, "source", "Source", sources))
        (results::choice(page, "mode", "Mode", [Mode::Audit, Mode::Mixed, Mode::Enforce].map(parts::mode_name)))
    };
    let content = html! {
        (page.heading("Policies", html! { (amount(rows.len(), "policy")) ", those with the most problems first" }))
        (page.search_form("Name, title or category", &["source", "mode"], fields))
        .card.flush {
            @if total == 0 {
                (overview::no_results())
            } @else if rows.is_empty() {
                (page.nothing_found())
            } @else {
                table {
                    thead { tr { @for name in ["Policy", "Mode", "Severity"] { th scope="col" { (name) } } (parts::count_headers()) } }
                    tbody { @for row in page.rows(&rows) { tr {
                        td.subject.wide {
                            a href=(page.policy_link(row.source, row.name)) { (row.name) }
                            small { (row.source) @if !row.category.is_empty() { " · " (row.category) } }
                        }
                        td.brief { (row.mode_tags()) }
                        td.brief { (parts::severity(row.severity)) }
                        (parts::count_cells(row.counts))
                    } } }
                }
            }
        }
        (page.pager(rows.len()))
    };
    page.render(Section::Policies, "Policies", content)
}

pub(super) fn one(page: Page<'_>) -> Reply {
    let (source, name) = (page.query.one("source"), page.query.one("policy"));
    let all =
        page.view.select(&Filter { sources: page.filter().sources, policies: vec![name.into()], ..Filter::default() });
    let Some(row) = rows(&all, page.view.policy(source, name)).pop() else {
        return page.missing("No such policy exists, and no result names it.");
    };
    let selection = page.view.select(&page.filter());
    if let Some(file) = page.export(|| Sheet::of_results(&format!("Results of {name}"), &selection)) {
        return file;
    }
    let fixed = [("source", source), ("policy", name)];
    let problems = Filter {
        statuses: Status::PROBLEMS.into(),
        sources: page.filter().sources,
        policies: vec![name.into()],
        ..Filter::default()
    };
    let problems = page.view.select(&problems);
    let content = html! {
        (page.trail("/policies", "Policies"))
        (page.heading(name, html! { @if let Some(policy) = row.policy { (policy.title) } }))
        .grid {
            (about(page, &row))
            @if all.len() > 0 {
                (charts::problems("Problems by namespace", &charts::worst(problems.by_namespace()), |name| {
                    (html! { (parts::place(name)) }, page.with("namespace", namespace_key(name)))
                }))
            }
        }
        @if let Some(text) = row.policy.and_then(|policy| page.view.definition(policy)) {
            details.card { summary { "Definition" } (parts::listing(text)) }
        }
        @if all.len() == 0 {
            .card { (parts::empty("clock", "No results", html! { "It matches no resource, or it has not judged one yet." })) }
        } @else {
            (results::browser(page, &all, &selection, &fixed))
        }
    };
    page.render(Section::Policies, name, content)
}

fn about(page: Page<'_>, row: &Row<'_>) -> Markup {
    let candidate = row.policy.and_then(|policy| enforce::Candidate::of(page, policy, row.counts));
    let outlook = html! {
        @if let Some(candidate) = candidate { a.bare href=(candidate.link(page)) { (candidate.verdict()) } }
    };
    html! {
        section.card {
            header { h2 { "About" } }
            @if let Some(policy) = row.policy.filter(|policy| !policy.description.is_empty()) { p.prose { (policy.description) } }
            (parts::facts(&[
                ("Mode", row.mode_tags()),
                ("If enforced", outlook),
                ("Severity", parts::severity(row.severity)),
                ("Kind", html! { @if let Some(policy) = row.policy { (policy.kind.name()) } }),
                ("Source", html! { (row.source) }),
                ("Category", html! { (row.category) }),
            ]))
        }
    }
}
