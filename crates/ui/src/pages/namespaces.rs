//! The list of namespaces, and the page of one.

use std::cmp::Reverse;

use maud::html;
use serde_json::json;

use super::address::namespace_key;
use super::parts::{self, amount, number};
use super::{Page, Section, overview, results};
use crate::export::Sheet;
use crate::index::Filter;
use crate::server::Reply;

pub(super) fn list(page: Page<'_>) -> Reply {
    let mut rows: Vec<_> = page.view.namespaces().filter(|(name, _)| page.finds(&[parts::place(name)])).collect();
    rows.sort_by_key(|(_, counts)| Reverse(counts.problems()));
    let cells = rows.iter().map(|(name, counts)| (vec![json!(name), json!(page.view.subjects(name).len())], *counts));
    if let Some(file) = page.export(|| Sheet::counting("Namespaces", &["namespace", "resources"], cells)) {
        return file;
    }
    let named = rows.iter().filter(|(name, _)| !name.is_empty()).count();
    let content = html! {
        (page.heading("Namespaces", html! { (amount(named, "namespace")) " with results, those with the most problems first" }))
        (page.search_form("Name", &[], html! {}))
        .card.flush {
            @if page.view.namespaces().next().is_none() {
                (overview::no_results())
            } @else if rows.is_empty() {
                (page.nothing_found())
            } @else {
                table {
                    thead { tr { th scope="col" { "Namespace" } th.number scope="col" { "Resources" } (parts::count_headers()) } }
                    tbody { @for (name, counts) in page.rows(&rows) { tr {
                        td.subject.wide { a href=(page.namespace_link(name)) { (parts::place(name)) } }
                        td.number data-label="resources" { (number(page.view.subjects(name).len())) }
                        (parts::count_cells(*counts))
                    } } }
                }
            }
        }
        (page.pager(rows.len()))
    };
    page.render(Section::Namespaces, "Namespaces", content)
}

pub(super) fn one(page: Page<'_>) -> Reply {
    let Some(name) = page.filter().namespaces.into_iter().next().filter(|name| !page.view.subjects(name).is_empty())
    else {
        return page.missing("There are no results in this namespace.");
    };
    let (title, subjects) = (parts::place(&name), page.view.subjects(&name));
    let all = page.view.select(&Filter { namespaces: vec![name.clone()], ..Filter::default() });
    if let Some(file) = page.export(|| Sheet::of_results(&format!("Results in {title}"), &all)) {
        return file;
    }
    let within = [("namespace", namespace_key(&name))];
    let results_link = |status| page.link("/results", &[&within[..], &[("status", status)]].concat());
    let summary = html! { a href=(results_link("")) { (amount(all.len(), "result")) } " on " (amount(subjects.len(), "resource")) };
    let content = html! {
        (page.trail("/namespaces", "Namespaces"))
        (page.heading(title, summary))
        (parts::tiles(all.counts(), |status| Some(results_link(status.as_str()))))
        .grid { (overview::by_policy(page, &all, &within)) (overview::by_severity(page, &all, &within)) }
        .card.flush {
            table {
                thead { tr { th scope="col" { "Resource" } (parts::count_headers()) } }
                tbody { @for subject in page.rows(subjects) { tr {
                    td.subject.wide {
                        a href=(page.resource_link(subject.resource.id)) { (results::resource_name(&subject.resource.name)) }
                        small { (subject.resource.kind) @if let Some(owner) = &subject.owner { " of " (owner.kind) " " (owner.name) } }
                    }
                    (parts::count_cells(subject.counts))
                } } }
            }
        }
        (page.pager(subjects.len()))
    };
    page.render(Section::Namespaces, title, content)
}
