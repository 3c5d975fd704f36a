//! The exceptions, and what each exempts.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::{Value, json};

use super::parts::{self, amount};
use super::{Page, Section};
use crate::export::{Sheet, moment};
use crate::index::{Exception, Facet, Filter, Hit, is_same_exception};
use crate::server::Reply;

const EXAMPLES: usize = 3;

struct Row<'a> {
    exception: &'a Exception,
    /// The results that name it.
    runs: Vec<&'a [Hit]>,
}

pub(super) fn show(page: Page<'_>) -> Reply {
    let all = page.view.select(&Filter::default());
    let mut by_name = HashMap::<&str, Vec<(&str, &Facet, &[Hit])>>::new();
    for (facet, hits) in all.runs() {
        for key in &facet.exceptions {
            by_name.entry(last_part(key)).or_default().push((key, facet, hits));
        }
    }
    let is_found =
        |it: &&Exception| page.finds(&[&it.key]) || it.policies.iter().any(|named| page.finds(&[&named.policy]));
    let mut rows = Vec::new();
    for exception in page.view.exceptions().filter(is_found) {
        let names_it = |(key, facet, _): &&(&str, &Facet, &[Hit])| {
            is_same_exception(key, &exception.key)
                && exception
                    .policies
                    .iter()
                    .any(|it| *it.source == *facet.source && last_part(&it.policy) == last_part(&facet.policy))
        };
        let runs = by_name.get(last_part(&exception.key)).into_iter().flatten().filter(names_it);
        rows.push(Row { exception, runs: runs.map(|run| run.2).collect() });
    }
    let columns = ["exception", "apiVersion", "policies", "exemptResults", "expires"];
    if let Some(file) =
        page.export(|| Sheet::new("Exceptions", &columns, rows.iter().map(Row::cells).collect::<Vec<_>>()))
    {
        return file;
    }
    let unused = rows.iter().filter(|row| row.runs.is_empty()).count();
    let summary = html! { (amount(rows.len(), "exception")) @if unused > 0 { ", " (parts::number(unused)) " not named by any result" } };
    let content = html! {
        (page.heading("Exceptions", summary))
        (page.search_form("Exception or policy", &[], html! {}))
        .card.flush {
            @if page.view.exceptions().next().is_none() {
                (parts::empty("skip", "No exceptions", html! {
                    "To write one, choose Exempt beside a "
                    a href=(page.link("/results", &[("status", "fail")])) { "failure" } "."
                }))
            } @else if rows.is_empty() {
                (page.nothing_found())
            } @else {
                table {
                    thead { tr { @for name in ["Exception", "From", "Exempts", "Expires"] { th scope="col" { (name) } } } }
                    tbody { @for row in page.rows(&rows) { (row.markup(page)) } }
                }
            }
        }
        (page.pager(rows.len()))
    };
    page.render(Section::Exceptions, "Exceptions", content)
}

fn last_part(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}

impl Row<'_> {
    fn results(&self) -> usize {
        self.runs.iter().map(|run| run.len()).sum()
    }

    fn cells(&self) -> Vec<Value> {
        let Exception { key, api_version, policies, expires, .. } = self.exception;
        let policies = policies.iter().map(|it| &*it.policy).collect::<Vec<_>>().join(", ");
        vec![
            json!(key),
            json!(api_version),
            json!(policies),
            json!(self.results()),
            json!(moment(expires.unwrap_or(0))),
        ]
    }

    fn markup(&self, page: Page<'_>) -> Markup {
        let Exception { key, namespace, api_version, policies, expires, definition } = self.exception;
        html! {
            tr.joined {
                td.subject { strong { (last_part(key)) } small { (api_version) " in " (namespace) } }
                td.subject data-label="from" {
                    @for it in policies {
                        // A namespaced CEL policy is named without its namespace.
                        @let named = [it.policy.clone(), format!("{namespace}/{}", it.policy)];
                        @let link = named.iter().find_map(|key| page.view.policy(it.source, key));
                        div {
                            a href=[link.map(|policy| page.policy_link(it.source, &policy.key))] { (it.policy) }
                            small { (it.rules.join(", ")) }
                        }
                    }
                }
                td.subject data-label="exempts" {
                    @if self.runs.is_empty() {
                        span.quiet { "No result names it" }
                    } @else {
                        a href=(page.link("/results", &[("exception", key)])) { (amount(self.results(), "result")) }
                        @for hit in self.runs.iter().copied().flatten().take(EXAMPLES) {
                            @let resource = hit.resource();
                            small { (resource.kind) " " (resource.name) @if !resource.namespace.is_empty() { " in " (resource.namespace) } }
                        }
                    }
                }
                td.brief data-label="expires" {
                    @match *expires {
                        Some(end) if end <= jiff::Timestamp::now().as_second() => { span.tag { "Expired" } " " (parts::when(end)) }
                        Some(end) => { (parts::when(end)) }
                        None => { span.quiet { "Never" } }
                    }
                }
            }
            tr { td colspan="4" { details.properties { summary { "Definition" } (parts::listing(definition)) } } }
        }
    }
}
