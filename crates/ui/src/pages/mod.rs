//! The pages. They are rendered on the server, and the address holds all of their state.
//!
//! `maud` escapes every value. The only unescaped text is what is built into the binary.

mod address;
mod blocked;
mod charts;
mod enforce;
mod exceptions;
mod exempt;
mod layout;
mod namespaces;
mod overview;
pub(crate) mod parts;
mod policies;
mod resource;
mod results;
#[cfg(test)]
mod tests;

use http::header::CACHE_CONTROL;
use http::{Method, StatusCode};
use maud::{Markup, html};

use self::layout::Section;
pub(crate) use self::layout::{caveats, loading, sprite};
use crate::App;
use crate::export::{Format, Sheet};
use crate::index::View;
use crate::server::{Body, Call, Query, Reply};

pub(crate) const STYLE: &str = include_str!("../../assets/style.css");
const SCRIPT: &str = include_str!("../../assets/page.js");
const ICON: &str = include_str!("../../assets/icon.svg");

/// One request for a page.
#[derive(Clone, Copy)]
struct Page<'a> {
    app: &'a App,
    view: View<'a>,
    path: &'a str,
    query: &'a Query,
    /// A file is wanted in place of the page.
    format: Option<Format>,
}

pub(crate) fn answer(app: &App, call: &Call) -> Option<Reply> {
    if app.config.disable_pages || call.method != Method::GET {
        return None;
    }
    let index = app.index.read();
    let format = Format::ALL.into_iter().find(|format| format.extension() == call.query.one("format"));
    let page = Page { app, view: index.view(&call.scope), path: &call.path, query: &call.query, format };
    if let Err(problem) = address::check(&call.query) {
        return Some(page.refuse(StatusCode::BAD_REQUEST, "This address is not valid", &problem));
    }
    Some(match page.path {
        "/" => overview::show(page),
        "/results" => results::show(page),
        "/policies" => policies::list(page),
        "/policy" => policies::one(page),
        "/namespaces" => namespaces::list(page),
        "/namespace" => namespaces::one(page),
        "/resource" => resource::show(page),
        "/exempt" => exempt::show(page),
        "/exceptions" => exceptions::show(page),
        "/blocked" => blocked::show(page),
        "/enforce" if call.query.one("policy").is_empty() => enforce::list(page),
        "/enforce" => enforce::one(page),
        _ => page.missing("There is no page at this address."),
    })
}

/// The style sheet, the script and the icon. They hold no data, and the page that waits for the data needs them.
pub(crate) fn asset(path: &str) -> Option<Reply> {
    let (content_type, text) = match path {
        "/assets/style.css" => ("text/css; charset=utf-8", STYLE),
        "/assets/page.js" => ("text/javascript; charset=utf-8", SCRIPT),
        "/assets/icon.svg" => ("image/svg+xml", ICON),
        _ => return None,
    };
    // Links to them carry a digest of their text.
    Some(Reply::new(content_type, Body::Whole(text.into())).with_header(CACHE_CONTROL, "max-age=31536000, immutable"))
}

impl Page<'_> {
    fn render(self, section: Section, title: &str, content: Markup) -> Reply {
        let caveats = caveats(self.app, self.view.scope());
        Reply::html(layout::frame(&self.app.config.base_path, section, title, &caveats, content))
    }

    /// The file, if one is wanted.
    fn export(self, sheet: impl FnOnce() -> Sheet) -> Option<Reply> {
        let (format, mut sheet) = (self.format?, sheet());
        let filters = self.query.pairs().filter(|(key, _)| !["format", "page", "resource"].contains(key));
        let filters: Vec<_> = filters.map(|(key, value)| format!("{key} = {value}")).collect();
        sheet.notes = caveats(self.app, self.view.scope());
        sheet.notes.extend((!filters.is_empty()).then(|| format!("Filtered by {}.", filters.join(", "))));
        Some(sheet.download(format))
    }

    /// The same for what does not exist and for what the person may not see.
    fn missing(self, explanation: &str) -> Reply {
        self.refuse(StatusCode::NOT_FOUND, "Nothing here", explanation)
    }

    fn refuse(self, status: StatusCode, title: &str, explanation: &str) -> Reply {
        let advice = html! { (explanation) " " a href=(self.link("/", &[])) { "Go to the overview" } "." };
        let content = html! { h1.unseen { (title) } .card { (parts::empty("search", title, advice)) } };
        Reply { status, ..self.render(Section::None, title, content) }
    }
}
