//! Ready to enforce: what each Audit policy would block. A policy is ready only on evidence, never for lack of it.

use maud::{Markup, html};
use serde_json::{Value, json};

use super::address::{ROWS, namespace_key};
use super::parts::{self, amount, number};
use super::{Page, Section, exempt, results};
use crate::export::Sheet;
use crate::index::{Counts, Filter, Hit, Mode, Offender, Policy, Selection, Status, items_from};
use crate::server::Reply;

const TITLE: &str = "Ready to enforce";
const EXAMPLES: usize = 3;

/// A policy that does not enforce everywhere.
pub(super) struct Candidate<'a> {
    policy: &'a Policy,
    counts: Counts,
    outlook: Outlook,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outlook {
    Ready,
    /// This many workloads.
    Blocks(usize),
    NotScanned,
    NoResults,
}

/// Those nearest to being ready come first.
pub(super) fn candidates<'a>(page: Page<'a>, all: &Selection<'a>) -> Vec<Candidate<'a>> {
    let counts = all.count_by(|facet| (&*facet.source, &*facet.policy));
    let counts_of = |policy: &'a Policy| counts.get(&(policy.source(), &*policy.key)).copied().unwrap_or_default();
    let mut candidates: Vec<_> = page.view.policies().filter_map(|it| Candidate::of(page, it, counts_of(it))).collect();
    candidates.sort_by_key(|candidate| candidate.outlook);
    candidates
}

impl<'a> Candidate<'a> {
    pub(super) fn of(page: Page<'_>, policy: &'a Policy, counts: Counts) -> Option<Self> {
        policy.mode.filter(|mode| *mode != Mode::Enforce)?;
        let outlook = match total(&page.view.offenders(policy.source(), &policy.key, &Filter::default())) {
            0 if !policy.is_scanned || policy.is_paused => Outlook::NotScanned,
            0 if counts.total() == 0 => Outlook::NoResults,
            0 => Outlook::Ready,
            workloads => Outlook::Blocks(workloads),
        };
        Some(Candidate { policy, counts, outlook })
    }

    pub(super) fn is_ready(&self) -> bool {
        self.outlook == Outlook::Ready
    }

    pub(super) fn verdict(&self) -> Markup {
        let (look, text) = self.words();
        parts::badge(look, &text)
    }

    pub(super) fn link(&self, page: Page<'_>) -> String {
        page.link("/enforce", &[("source", self.policy.source()), ("policy", &self.policy.key)])
    }

    fn words(&self) -> (Status, String) {
        match self.outlook {
            Outlook::Ready => (Status::Pass, "Ready".into()),
            Outlook::Blocks(workloads) => (Status::Fail, format!("Would block {}", amount(workloads, "workload"))),
            Outlook::NotScanned => (Status::Warn, "Unknown: not scanned".into()),
            Outlook::NoResults => (Status::Warn, "Unknown: no results".into()),
        }
    }

    fn cells(&self) -> (Vec<Value>, Counts) {
        let workloads = if let Outlook::Blocks(workloads) = self.outlook { workloads } else { 0 };
        (
            vec![json!(self.policy.key), json!(self.policy.source()), json!(self.words().1), json!(workloads)],
            self.counts,
        )
    }
}

fn total(offenders: &[&[Offender]]) -> usize {
    offenders.iter().map(|slice| slice.len()).sum()
}

pub(super) fn list(page: Page<'_>) -> Reply {
    let mut rows = candidates(page, &page.view.select(&Filter::default()));
    let (all, ready) = (rows.len(), rows.iter().filter(|row| row.is_ready()).count());
    rows.retain(|row| page.finds(&[&row.policy.key, &row.policy.title, &row.policy.category]));
    let columns = ["policy", "source", "verdict", "workloads"];
    if let Some(file) = page.export(|| Sheet::counting(TITLE, &columns, rows.iter().map(Candidate::cells))) {
        return file;
    }
    let summary = html! { (number(ready)) " of " (amount(all, "Audit policy")) " would block nothing that exists today" (reach(page)) };
    let content = html! {
        (page.heading(TITLE, summary))
        (blind_spots(page))
        (page.search_form("Name, title or category", &[], html! {}))
        .card.flush {
            @if all == 0 {
                (parts::empty("note", "No policy is in Audit", html! { "A policy that validates and does not yet enforce is listed here, with what it would block." }))
            } @else if rows.is_empty() {
                (page.nothing_found())
            } @else {
                table {
                    thead { tr { @for name in ["Policy", "If enforced", "Severity"] { th scope="col" { (name) } } (parts::count_headers()) } }
                    tbody { @for row in page.rows(&rows) { tr {
                        td.subject.wide {
                            a href=(row.link(page)) { (row.policy.key) }
                            small { (row.policy.kind.name()) @if row.policy.mode == Some(Mode::Mixed) { ", partly enforced" } }
                        }
                        td.brief { (row.verdict()) }
                        td.brief { (parts::severity(row.policy.severity)) }
                        (parts::count_cells(row.counts))
                    } } }
                }
            }
        }
        (page.pager(rows.len()))
    };
    page.render(Section::Enforce, TITLE, content)
}

/// A restricted person's verdicts say nothing of the rest of the cluster.
pub(super) fn reach(page: Page<'_>) -> &'static str {
    if page.view.scope().is_everything() { "" } else { " in your namespaces" }
}

fn blind_spots(page: Page<'_>) -> Markup {
    html! {
        @if !page.view.scope().is_everything() {
            (parts::notice("Only results in your namespaces count here. A policy may block more elsewhere."))
        }
        @if page.app.config.drops_results() {
            (parts::notice("The viewer’s report filters leave some namespaces or kinds out. A policy may block more there."))
        }
    }
}

pub(super) fn one(page: Page<'_>) -> Reply {
    let (source, name) = (page.query.one("source"), page.query.one("policy"));
    let own = Filter { sources: vec![source.into()], policies: vec![name.into()], ..Filter::default() };
    let counts = page.view.select(&own).counts();
    let Some(candidate) = page.view.policy(source, name).and_then(|policy| Candidate::of(page, policy, counts)) else {
        return page.missing("No policy of this name is in Audit.");
    };
    let offenders = page.view.offenders(source, name, &page.filter());
    let (title, workloads) = (format!("Enforcing {name}"), total(&offenders));
    if let Some(file) = page.export(|| sheet(&title, &offenders)) {
        return file;
    }
    let summary = html! { (candidate.verdict()) " · " a href=(page.policy_link(source, name)) { "About this policy" } };
    let content = html! {
        (page.trail("/enforce", TITLE))
        (page.heading(&title, summary))
        (blind_spots(page))
        @match candidate.outlook {
            Outlook::Ready => { .card { (parts::empty("pass", &format!("Nothing that exists{} would be blocked", reach(page)), how_to_enforce(candidate.policy))) } }
            Outlook::NotScanned => { .card { (parts::empty("warn", "Existing resources are not scanned", html! {
                "It is paused, or its background scans or reports are off, so it is not known what it would block."
            })) } }
            Outlook::NoResults => { .card { (parts::empty("clock", "It has no results", html! {
                "It matches no resource, or its first scan has not ended."
            })) } }
            Outlook::Blocks(_) => {
                p.prose {
                    "What runs keeps running, but these could not be created again, and a controller could not replace "
                    "their Pods. Mend or exempt each first. " (how_to_enforce(candidate.policy))
                }
                form.filters action=(page.link(page.path, &[])) {
                    @for (key, value) in [("source", source), ("policy", name)] { input type="hidden" name=(key) value=(value); }
                    (results::choice(page, "namespace", "Namespace", page.view.namespaces().map(|(name, _)| namespace_key(name))))
                    button type="submit" { "Apply" }
                }
                .card.flush {
                    @if workloads == 0 {
                        (parts::empty("pass", "Nothing would be blocked in this namespace", html! {}))
                    } @else {
                        table.results {
                            thead { tr {
                                @for name in ["Workload", "What fails", "Why"] { th scope="col" { (name) } }
                                th scope="col" { span.unseen { "Action" } }
                            } }
                            tbody { @for it in items_from(offenders.iter().copied(), page.offset(workloads)).take(ROWS) { (row(page, it)) } }
                        }
                    }
                }
                (page.pager(workloads))
            }
        }
    };
    page.render(Section::Enforce, &title, content)
}

fn how_to_enforce(policy: &Policy) -> Markup {
    html! {
        "To enforce it, set "
        @if policy.kind.is_classic() {
            code { "failureAction: Enforce" } " in its rules."
        } @else {
            code { "validationActions: [Deny]" }
            @if policy.kind == ephor_policy::PolicyKind::ValidatingAdmissionPolicy { " in its bindings" } "."
        }
    }
}

/// A result on the workload itself, if there is one.
fn leading(offender: &Offender) -> &Hit {
    offender.hits().find(|hit| hit.subject().owner.is_none()).unwrap_or(&offender.first)
}

fn row(page: Page<'_>, offender: &Offender) -> Markup {
    let (hit, results) = (leading(offender), offender.hits().count());
    let ((name, kind), namespace) = (hit.subject().workload(), &hit.resource().namespace);
    let others = offender.hits().filter(|other| !std::ptr::eq(*other, hit));
    html! {
        tr {
            td.subject { strong { (results::resource_name(name)) } small { (kind) @if !namespace.is_empty() { " in " (namespace) } } }
            td.members {
                @for hit in [hit].into_iter().chain(others).take(EXAMPLES) {
                    div {
                        span.(hit.facet().status.as_str()) title=(hit.facet().status.as_str()) { (parts::icon(hit.facet().status.as_str())) }
                        a href=(page.resource_link(hit.resource().id)) { (hit.resource().kind) " " (hit.resource().name) }
                    }
                }
                @if results > EXAMPLES { small { "and " (number(results - EXAMPLES)) " more" } }
            }
            td { (parts::message(&hit.finding().message)) }
            td.action { (exempt::button(page, hit, if hit.subject().owner.is_some() { "owner" } else { "" })) }
        }
    }
}

fn sheet(title: &str, offenders: &[&[Offender]]) -> Sheet {
    let hits: Vec<Hit> = offenders.iter().copied().flatten().flat_map(Offender::hits).cloned().collect();
    let row = |hit: Hit| {
        let ((owner, owner_kind), resource, facet) = (hit.subject().workload(), hit.resource(), hit.facet());
        let texts = [
            &*resource.namespace,
            owner_kind,
            owner,
            &resource.kind,
            &resource.name,
            facet.status.as_str(),
            &facet.rule,
            &hit.finding().message,
        ];
        texts.map(Value::from).into()
    };
    let columns = ["namespace", "workloadKind", "workload", "kind", "name", "status", "rule", "message"];
    Sheet::new(title, &columns, hits.into_iter().map(row))
}
