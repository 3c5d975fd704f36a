//! The requests that a policy refused.

use std::cmp::Reverse;

use maud::html;
use serde_json::{Value, json};

use super::parts::{self, amount};
use super::{Page, Section, results};
use crate::export::{Sheet, moment};
use crate::index::Blocked;
use crate::server::Reply;

const COLUMNS: [&str; 8] = ["lastSeen", "namespace", "kind", "name", "policy", "rule", "message", "times"];

pub(super) fn show(page: Page<'_>) -> Reply {
    let is_found = |it: &&Blocked| page.finds(&[&it.namespace, &it.kind, &it.name, &it.policy, &it.rule, &it.message]);
    let mut rows: Vec<_> = page.view.blocked().filter(is_found).collect();
    rows.sort_by_key(|blocked| Reverse(blocked.last_seen));
    let sheet = || Sheet::new("Blocked requests", &COLUMNS, rows.iter().copied().map(cells).collect::<Vec<_>>());
    if let Some(file) = page.export(sheet) {
        return file;
    }
    let content = html! {
        (page.heading("Blocked requests", html! { (amount(rows.len(), "refusal")) ", the latest first" }))
        (page.search_form("Namespace, name, policy or message", &[], html! {}))
        .card.flush {
            @if page.view.blocked().next().is_none() {
                (parts::empty("clock", "No blocked request is known", html! {
                    "They are read from the engine’s PolicyViolation events, which Kubernetes keeps for an hour. "
                    "None is written for a dry run, or if " code { "features.omitEvents" } " lists that reason."
                }))
            } @else if rows.is_empty() {
                (page.nothing_found())
            } @else {
                table.results {
                    thead { tr { @for name in ["Last seen", "Resource", "Policy", "Message"] { th scope="col" { (name) } } } }
                    tbody { @for it in page.rows(&rows) { tr {
                        td.brief { (parts::when(it.last_seen)) @if it.times > 1 { small { (it.times) " times" } } }
                        td.subject { strong { (it.name) } small { (it.kind) @if !it.namespace.is_empty() { " in " (it.namespace) } } }
                        td.subject { (results::policy_and_rule(page, it.source, &it.policy, &it.rule)) }
                        td { (parts::message(&it.message)) }
                    } } }
                }
            }
        }
        (page.pager(rows.len()))
    };
    page.render(Section::Blocked, "Blocked requests", content)
}

fn cells(it: &Blocked) -> Vec<Value> {
    let texts = [&moment(it.last_seen), &it.namespace, &it.kind, &it.name, &it.policy, &it.rule, &it.message];
    texts.into_iter().map(|text| json!(text)).chain([json!(it.times)]).collect()
}
