//! The HTML export. It is sent in pieces, so the tags around the rows are written by hand.

use maud::{DOCTYPE, PreEscaped, html};
use serde_json::Value;

use super::{Sheet, moment, plain};
use crate::index::Status;
use crate::pages::{STYLE, parts, sprite};

pub(super) const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
pub(super) const TAIL: &str = "</tbody></table></div></main></body></html>\n";
/// They would crowd out the message.
const LEFT_OUT: [&str; 4] = ["apiVersion", "category", "time", "properties"];

pub(super) fn head(sheet: &Sheet) -> String {
    let head = html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            title { (sheet.title) }
            style { (PreEscaped(STYLE)) }
        }
        (PreEscaped("<body><main class=\"export\">"))
        (sprite())
        (parts::heading(&sheet.title, html! { "Exported by Ephor at " (moment(jiff::Timestamp::now().as_second())) }))
        @for note in &sheet.notes { (parts::notice(note)) }
        @if let Some(counts) = sheet.counts { (parts::tiles(counts, |_| None)) }
        (PreEscaped("<div class=\"card flush\"><table>"))
        thead { tr { @for column in &sheet.columns { @if !LEFT_OUT.contains(column) { th scope="col" { (column) } } } } }
        (PreEscaped("<tbody>"))
    };
    head.into_string()
}

pub(super) fn rows(columns: &[&str], rows: &[Vec<Value>]) -> String {
    let rows = html! {
        @for row in rows {
            tr {
                @for (column, cell) in columns.iter().zip(row).filter(|(column, _)| !LEFT_OUT.contains(column)) {
                    @let status = cell.as_str().and_then(Status::parse).filter(|_| *column == "status");
                    td data-label=(column) {
                        @if let Some(status) = status { (parts::status(status)) } @else { (plain(cell)) }
                    }
                }
            }
        }
    };
    rows.into_string()
}
