//! What is around every page.

use std::sync::LazyLock;

use http::StatusCode;
use http::header::{REFRESH, RETRY_AFTER};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{ICON, SCRIPT, STYLE, parts};
use crate::App;
use crate::index::Scope;
use crate::server::Reply;
use crate::watch::Topic;

static ASSETS_DIGEST: LazyLock<u64> =
    LazyLock::new(|| xxhash_rust::xxh3::xxh3_64([STYLE, SCRIPT, ICON].concat().as_bytes()));

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    None,
    Overview,
    Results,
    Policies,
    Namespaces,
    Enforce,
    Exceptions,
    Blocked,
}

const MENU: [(Section, &str, &str); 7] = [
    (Section::Overview, "/", "Overview"),
    (Section::Results, "/results", "Results"),
    (Section::Policies, "/policies", "Policies"),
    (Section::Namespaces, "/namespaces", "Namespaces"),
    (Section::Enforce, "/enforce", "Ready to enforce"),
    (Section::Exceptions, "/exceptions", "Exceptions"),
    (Section::Blocked, "/blocked", "Blocked"),
];

pub(super) fn frame(base: &str, section: Section, title: &str, caveats: &[String], content: Markup) -> Markup {
    let asset = |name| format!("{base}/assets/{name}?{:x}", *ASSETS_DIGEST);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Ephor" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("style.css"));
                script src=(asset("page.js")) {}
            }
            body {
                (sprite())
                a.leap href="#content" { "Skip to the content" }
                header.top {
                    a.brand href={ (base) "/" } { img src=(asset("icon.svg")) alt="" width="24" height="24"; "Ephor" }
                    nav aria-label="Main" {
                        @for (its, path, name) in MENU {
                            a href={ (base) (path) } aria-current=[(its == section).then_some("page")] { (name) }
                        }
                    }
                    form.find action={ (base) "/results" } role="search" {
                        (parts::icon("search"))
                        input id="find" type="search" name="q" placeholder="Search  /" aria-label="Search all results";
                    }
                    button.scripted.plain id="theme" type="button" aria-label="Switch between light and dark" {
                        (parts::icon("theme"))
                    }
                }
                main id="content" tabindex="-1" {
                    @for caveat in caveats { (parts::notice(caveat)) }
                    (content)
                }
            }
        }
    }
}

/// The icons and the patterns that pages refer to.
pub(crate) fn sprite() -> Markup {
    PreEscaped(include_str!("../../assets/sprite.svg").into())
}

/// Why what is shown may not be the whole truth.
pub(crate) fn caveats(app: &App, scope: &Scope) -> Vec<String> {
    let failure = |(topic, resource, message)| {
        let effect = match topic {
            Topic::Reports => "Results may be out of date",
            Topic::Definitions => "Policies and exceptions may be missing",
            Topic::Owners => "Pods may not be grouped under their owners",
            Topic::Namespaces => "Namespaces without results may be missing",
            Topic::Events => "Blocked requests may be missing",
        };
        format!("{effect}: failed to watch {resource}: {message}")
    };
    let mut caveats: Vec<String> = app.health.failures().into_iter().map(failure).collect();
    if let Scope::Only(places) = scope {
        caveats.push(match places.iter().filter(|name| !name.is_empty()).count() {
            0 => "Kubernetes lets you list policy reports in no namespace, so none is shown.".into(),
            count => {
                format!("You see {}: where Kubernetes lets you list policy reports.", parts::amount(count, "namespace"))
            }
        });
    }
    caveats
}

/// Stands in for every page until the first lists are complete.
pub(crate) fn loading(app: &App, awaited: &[&str]) -> Reply {
    let explanation = html! {
        "Nothing is shown until every report has been read, because a part of them would look like compliance. "
        "This page reloads by itself." br; "Waiting for " (awaited.join(", ")) "."
    };
    let content = html! { h1.unseen { "Loading" } .card { (parts::empty("clock", "Reading the cluster’s reports", explanation)) } };
    let page = frame(&app.config.base_path, Section::None, "Loading", &caveats(app, &Scope::Everything), content);
    let reply = Reply { status: StatusCode::SERVICE_UNAVAILABLE, ..Reply::html(page) };
    reply.with_header(REFRESH, "2").with_header(RETRY_AFTER, "2")
}
