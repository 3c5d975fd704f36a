//! `sortBy`, `direction`, `page` and `offset`, and the answer `{count, items}`.

use serde_json::Value;

use super::Refusal;
use super::question::parsed;
use crate::index::{Hit, Report};
use crate::server::{Call, Reply};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key<'a> {
    Text(&'a str),
    Number(i64),
}

/// The names that `sortBy` takes for it: Policy Reporter's column, and the answer's field.
pub(super) type Column<T> = (&'static [&'static str], fn(&T) -> Key<'_>);

/// In the default order.
pub(super) const OF_RESULTS: &[Column<Hit>] = &[
    (&["resource_namespace", "namespace"], |hit| Key::Text(&hit.resource().namespace)),
    (&["resource_name", "name"], |hit| Key::Text(&hit.resource().name)),
    (&["resource_uid", "uid"], |hit| Key::Text(&hit.resource().uid)),
    (&["policy"], |hit| Key::Text(&hit.facet().policy)),
    (&["rule"], |hit| Key::Text(&hit.facet().rule)),
    (&["message"], |hit| Key::Text(&hit.finding().message)),
    (&["resource_kind", "kind"], |hit| Key::Text(&hit.resource().kind)),
    (&["resource_api_version", "apiVersion"], |hit| Key::Text(&hit.resource().api_version)),
    (&["result", "status"], |hit| Key::Text(hit.facet().status.as_str())),
    (&["severity"], |hit| Key::Text(hit.facet().severity.as_str())),
    (&["category"], |hit| Key::Text(&hit.facet().category)),
    (&["source"], |hit| Key::Text(&hit.facet().source)),
    (&["created", "timestamp"], |hit| Key::Number(hit.timestamp())),
];

pub(super) const OF_REPORTS: &[Column<Report>] = &[
    (&["namespace"], |report| Key::Text(&report.namespace)),
    (&["name"], |report| Key::Text(&report.name)),
    (&["source"], |report| Key::Text(&report.source)),
    (&["created"], |report| Key::Number(report.created)),
];

/// `offset` is the size of a page, as in Policy Reporter. Without both it and `page`, the answer has every row.
pub(super) fn page<Row: Send + 'static, T>(
    call: &Call,
    mut rows: Vec<Row>,
    columns: &[Column<T>],
    sorted_as: fn(&Row) -> &T,
    render: fn(&Row) -> Value,
) -> Result<Reply, Refusal> {
    let known: Vec<_> = columns.iter().flat_map(|(names, _)| *names).copied().collect();
    let column = |name: &str| columns.iter().find(|(names, _)| names.contains(&name));
    let chosen = parsed(call, "sortBy", &format!("one of {}", known.join(", ")), column)?;
    let is_descending = call.query.one("direction").eq_ignore_ascii_case("desc");
    let order = |one: &Row, other: &Row| {
        let mut orders =
            chosen.iter().copied().chain(columns).map(|(_, key)| key(sorted_as(one)).cmp(&key(sorted_as(other))));
        let order = orders.find(|order| order.is_ne()).unwrap_or(std::cmp::Ordering::Equal);
        if is_descending { order.reverse() } else { order }
    };
    let number = |name| {
        let numbers = parsed(call, name, "a whole number", |text| text.parse::<usize>().ok());
        numbers.map(|numbers| numbers.first().copied().unwrap_or(0))
    };
    let (count, page, size) = (rows.len(), number("page")?, number("offset")?);
    let (start, end) =
        if page == 0 || size == 0 { (0, count) } else { ((page - 1).saturating_mul(size), page.saturating_mul(size)) };
    if end < count {
        rows.select_nth_unstable_by(end, order);
        rows.truncate(end);
    }
    rows.sort_unstable_by(order);
    let items = rows.into_iter().skip(start).map(move |row| render(&row));
    Ok(array(format!(r#"{{"count":{count},"items":["#), items, "]}"))
}

/// An array that is never in memory as a whole.
pub(super) fn array(before: String, items: impl Iterator<Item = Value> + Send + 'static, after: &str) -> Reply {
    let items = items.enumerate().map(|(place, item)| format!("{}{item}", if place == 0 { "" } else { "," }));
    Reply::in_pieces("application/json", [before].into_iter().chain(items).chain([after.to_owned()]))
}
