//! The small pieces that pages are made of. A status has a shape and a word as well as a colour.

use maud::{Markup, html};

use super::Page;
use super::address::ROWS;
use crate::export::{Format, moment};
use crate::index::{Counts, Mode, Severity, Status};

/// A longer message is folded.
const LONG_MESSAGE: usize = 240;

pub(crate) fn icon(name: &str) -> Markup {
    html! { svg.icon aria-hidden="true" { use href={ "#i-" (name) } {} } }
}

pub(crate) fn status(status: Status) -> Markup {
    badge(status, status.as_str())
}

/// Any verdict, in the look of a status.
pub(super) fn badge(look: Status, text: &str) -> Markup {
    html! { span.badge.(look.as_str()) { (icon(look.as_str())) (text) } }
}

pub(super) fn severity(severity: Severity) -> Markup {
    html! {
        @if severity != Severity::Unset {
            span.severity.(severity.as_str()) { (icon(severity.as_str())) (severity.as_str()) }
        }
    }
}

pub(super) fn mode(mode: Option<Mode>) -> Markup {
    html! { @if let Some(mode) = mode { span.tag.strong[mode == Mode::Enforce] { (mode_name(mode)) } } }
}

pub(super) fn mode_name(mode: Mode) -> &'static str {
    match mode {
        Mode::Audit => "Audit",
        Mode::Mixed => "Partly enforced",
        Mode::Enforce => "Enforce",
    }
}

pub(super) fn place(namespace: &str) -> &str {
    if namespace.is_empty() { "Cluster scope" } else { namespace }
}

pub(crate) fn heading(title: &str, summary: Markup) -> Markup {
    html! { .heading { h1 { (title) } p { (summary) } } }
}

pub(crate) fn notice(text: &str) -> Markup {
    html! { p.notice role="note" { (icon("note")) span { (text) } } }
}

pub(super) fn empty(picture: &str, title: &str, advice: Markup) -> Markup {
    html! { .empty { (icon(picture)) h2 { (title) } p { (advice) } } }
}

/// A large number for each status.
pub(crate) fn tiles(counts: Counts, link: impl Fn(Status) -> Option<String>) -> Markup {
    html! {
        .tiles {
            @for status in Status::ALL {
                a.tile.(status.as_str()).zero[counts.get(status) == 0] href=[link(status)] {
                    span { (icon(status.as_str())) (status.as_str()) }
                    " " strong { (number(counts.get(status))) }
                }
            }
        }
    }
}

pub(super) fn count_headers() -> Markup {
    html! { @for status in Status::ALL { th.number scope="col" { (status.as_str()) } } th.share scope="col" { "Share" } }
}

pub(super) fn count_cells(counts: Counts) -> Markup {
    html! {
        @for status in Status::ALL {
            @let count = counts.get(status);
            td.number.(status.as_str()).zero[count == 0] data-label=(status.as_str()) { (number(count)) }
        }
        td.share { (super::charts::bar(counts, &Status::ALL, counts.total())) }
    }
}

pub(super) fn message(text: &str) -> Markup {
    let (start, rest) = text.split_at(text.floor_char_boundary(LONG_MESSAGE));
    html! {
        @if rest.is_empty() {
            span.message { (text) }
        } @else {
            details.message { summary { span { (start) "… " } } (text) }
        }
    }
}

/// Text to be taken away, with a button that copies it.
pub(super) fn listing(text: &str) -> Markup {
    html! {
        .listing {
            button.scripted.copy type="button" { (icon("copy")) span aria-live="polite" { "Copy" } }
            pre tabindex="0" { code { (text) } }
        }
    }
}

pub(super) fn facts(facts: &[(&str, Markup)]) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if !value.0.is_empty() { div { dt { (name) } dd { (value) } } } } } }
}

pub(super) fn number(count: usize) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 policy`, `2,000 policies`.
pub(super) fn amount(count: usize, noun: &str) -> String {
    match noun.strip_suffix("cy") {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{} {stem}cies", number(count)),
        None => format!("{} {noun}s", number(count)),
    }
}

pub(super) fn when(seconds: i64) -> Markup {
    let distance = jiff::Timestamp::now().as_second().saturating_sub(seconds);
    let length = usize::try_from(distance.unsigned_abs()).unwrap_or(usize::MAX);
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let text = match units.into_iter().find(|(size, _)| length >= *size) {
        None => "just now".into(),
        Some((size, unit)) if distance < 0 => format!("in {}", amount(length / size, unit)),
        Some((size, unit)) => format!("{} ago", amount(length / size, unit)),
    };
    html! { @if seconds > 0 { time datetime=(moment(seconds)) title=(moment(seconds)) { (text) } } }
}

impl Page<'_> {
    /// A page's title, with the links that export it.
    pub(super) fn heading(self, title: &str, summary: Markup) -> Markup {
        html! {
            .titlebar {
                (heading(title, summary))
                .exports role="group" aria-label="Export" {
                    span { (icon("download")) "Export" }
                    @for format in Format::ALL {
                        a href=(self.with("format", format.extension())) { (format.extension().to_uppercase()) }
                    }
                }
            }
        }
    }

    pub(super) fn trail(self, path: &str, name: &str) -> Markup {
        html! { a.trail href=(self.link(path, &[])) { "← " (name) } }
    }

    /// A form that keeps the rest of the address. `fields` are the keys that `more` sets.
    pub(super) fn search_form(self, hint: &str, fields: &[&str], more: Markup) -> Markup {
        let kept = self.query.pairs().filter(|(key, _)| !["q", "page"].contains(key) && !fields.contains(key));
        html! {
            form.filters action=(self.link(self.path, &[])) {
                @for (key, value) in kept { input type="hidden" name=(key) value=(value); }
                label.grow { span { "Search" } input type="search" name="q" value=(self.query.one("q")) placeholder=(hint); }
                (more)
                button type="submit" { "Apply" }
            }
        }
    }

    pub(super) fn nothing_found(self) -> Markup {
        empty(
            "search",
            "Nothing matches",
            html! { a href=(self.link(self.path, &[])) { "Clear the search and the filters" } },
        )
    }

    pub(super) fn pager(self, total: usize) -> Markup {
        let offset = self.offset(total);
        let (page, last) = (offset / ROWS + 1, total.div_ceil(ROWS));
        let step = |name: &str, target: usize| {
            let exists = target != page && (1..=last).contains(&target);
            html! { a.button href=[exists.then(|| self.with("page", &target.to_string()))] { (name) } }
        };
        html! {
            @if last > 1 {
                nav.pager aria-label="Pages" {
                    span { (number(offset + 1)) "–" (number(total.min(offset + ROWS))) " of " (number(total)) }
                    (step("First", 1)) (step("Previous", page - 1)) (step("Next", page + 1)) (step("Last", last))
                }
            }
        }
    }
}
