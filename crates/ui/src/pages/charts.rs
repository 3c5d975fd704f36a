//! Charts as inline SVG. Each status has a pattern of its own, and the numbers stand beside them as text.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::parts::{icon, number};
use crate::index::{Counts, Status};

const MOST_BARS: usize = 8;
/// In percent. One failure among thousands of passes must still show.
const THINNEST: f64 = 0.8;

/// Each status with its start and its length, in percent of `full`.
fn segments(counts: Counts, statuses: &[Status], full: usize) -> Vec<(Status, f64, f64)> {
    let shares = statuses.iter().filter(|status| counts.get(**status) > 0);
    let shares: Vec<_> = shares.map(|it| (*it, (counts.get(*it) as f64 * 100.0 / full as f64).max(THINNEST))).collect();
    let (scale, mut end) = (100.0 / shares.iter().map(|share| share.1).sum::<f64>().max(100.0), 0.0);
    let place = |(status, share): (Status, f64)| {
        end += share * scale;
        (status, (end - share * scale).max(0.0), share * scale)
    };
    shares.into_iter().map(place).collect()
}

fn describe(counts: Counts, statuses: &[Status]) -> String {
    let present = statuses.iter().filter(|status| counts.get(**status) > 0);
    present.map(|status| format!("{} {}", number(counts.get(*status)), status.as_str())).collect::<Vec<_>>().join(", ")
}

pub(super) fn bar(counts: Counts, statuses: &[Status], full: usize) -> Markup {
    html! {
        svg.bar role="img" {
            title { (describe(counts, statuses)) }
            @for (status, start, length) in segments(counts, statuses, full) {
                rect x=(format!("{start:.1}%")) width=(format!("{length:.1}%")) height="100%"
                    fill={ "url(#p-" (status.as_str()) ")" } {}
            }
        }
    }
}

/// A ring around the share of the judged results that pass. The share is rounded down, so 100% means all.
pub(super) fn ring(counts: Counts) -> Markup {
    let (passed, judged) = (counts.get(Status::Pass), counts.total() - counts.get(Status::Skip));
    let share = (passed * 100).checked_div(judged).map_or_else(|| "–".into(), |share| format!("{share}%"));
    html! {
        svg.ring viewBox="0 0 160 160" role="img" {
            title { (describe(counts, &Status::ALL)) }
            @for (status, start, length) in segments(counts, &Status::ALL, counts.total()) {
                @let drawn = if length < 100.0 { length - 0.4 } else { length };
                circle cx="80" cy="80" r="68" pathLength="100" transform="rotate(-90 80 80)"
                    stroke={ "url(#p-" (status.as_str()) ")" } stroke-dasharray=(format!("{drawn:.1} 100"))
                    stroke-dashoffset=(format!("{:.1}", -start)) {}
            }
            text.large x="80" y="82" { (share) }
            text x="80" y="102" { "pass" }
        }
    }
}

/// The keys with the most problems.
pub(super) fn worst<K: Ord>(groups: impl IntoIterator<Item = (K, Counts)>) -> Vec<(K, Counts)> {
    let mut groups: Vec<_> = groups.into_iter().filter(|(_, counts)| counts.problems() > 0).collect();
    groups.sort_by_key(|(_, counts)| Reverse(counts.problems()));
    groups.truncate(MOST_BARS);
    groups
}

/// A card with a bar of problems for each row. `label` gives a row's name and its link.
pub(super) fn problems<K>(title: &str, rows: &[(K, Counts)], label: impl Fn(&K) -> (Markup, String)) -> Markup {
    let full = rows.iter().map(|(_, counts)| counts.problems()).max().unwrap_or_default();
    html! {
        section.card {
            header {
                h2 { (title) }
                .legend aria-hidden="true" {
                    @for status in Status::PROBLEMS {
                        span {
                            svg { rect width="100%" height="100%" fill={ "url(#p-" (status.as_str()) ")" } {} }
                            (status.as_str())
                        }
                    }
                }
            }
            @if full == 0 {
                p.calm { (icon("pass")) "No failure, error or warning." }
            } @else {
                ul.bars {
                    @for (key, counts) in rows {
                        @let (name, link) = label(key);
                        li { a href=(link) {
                            span.name { (name) } (bar(*counts, &Status::PROBLEMS, full))
                            span.number { (number(counts.problems())) }
                        } }
                    }
                }
            }
        }
    }
}
