//! A view as a file: CSV, JSON, or one HTML page that needs nothing else.

mod document;

use http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY};
use http::{HeaderValue, StatusCode};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::App;
use crate::index::{Counts, Filter, Hit, Scope, Selection, Status};
use crate::server::{HTML, Reply};

const ROWS_A_PIECE: usize = 200;
const RESULT_COLUMNS: &[&str] = &[
    "status",
    "severity",
    "namespace",
    "apiVersion",
    "kind",
    "name",
    "source",
    "category",
    "policy",
    "rule",
    "message",
    "time",
    "properties",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Json,
    Html,
}

/// A table whose rows are made as they are sent, after the index has been released.
pub(crate) struct Sheet {
    title: String,
    columns: Vec<&'static str>,
    rows: Box<dyn Iterator<Item = Vec<Value>> + Send>,
    counts: Option<Counts>,
    /// What a reader of the HTML must know: the filters, and what is missing.
    pub(crate) notes: Vec<String>,
}

/// The results that a filter selects, as a page that a browser shows at once.
pub(crate) fn html(app: &App, scope: &Scope, filter: &Filter) -> Reply {
    let mut sheet = Sheet::of_results("Policy results", &app.index.read().view(scope).select(filter));
    sheet.notes = crate::pages::caveats(app, scope);
    sheet.reply(Format::Html)
}

impl Format {
    pub(crate) const ALL: [Format; 3] = [Format::Csv, Format::Json, Format::Html];

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Format::Csv => "csv",
            Format::Json => "json",
            Format::Html => "html",
        }
    }
}

impl Sheet {
    pub(crate) fn new<R>(title: &str, columns: &[&'static str], rows: R) -> Self
    where
        R: IntoIterator<Item = Vec<Value>, IntoIter: Send + 'static>,
    {
        let rows = Box::new(rows.into_iter());
        Sheet { title: title.into(), columns: columns.into(), rows, counts: None, notes: Vec::new() }
    }

    /// Each row ends with a column for each status.
    pub(crate) fn counting(
        title: &str,
        columns: &[&'static str],
        rows: impl Iterator<Item = (Vec<Value>, Counts)>,
    ) -> Self {
        let columns: Vec<_> = columns.iter().copied().chain(Status::ALL.map(Status::as_str)).collect();
        let whole = |(mut row, counts): (Vec<Value>, Counts)| {
            row.extend(Status::ALL.map(|status| json!(counts.get(status))));
            row
        };
        Sheet::new(title, &columns, rows.map(whole).collect::<Vec<_>>())
    }

    pub(crate) fn of_results(title: &str, selection: &Selection<'_>) -> Self {
        Self::of_hits(title, selection.counts(), selection.snapshot())
    }

    pub(crate) fn of_hits(title: &str, counts: Counts, hits: impl Iterator<Item = Hit> + Send + 'static) -> Self {
        Sheet { counts: Some(counts), ..Sheet::new(title, RESULT_COLUMNS, hits.map(|hit| result_row(&hit))) }
    }

    pub(crate) fn download(self, format: Format) -> Reply {
        let words = self.title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = words.collect::<Vec<_>>().join("-").to_lowercase();
        let Ok(disposition) = HeaderValue::try_from(format!("attachment; filename=\"{name}.{}\"", format.extension()))
        else {
            return Reply::text(StatusCode::BAD_REQUEST, "the title makes no file name");
        };
        let mut reply = self.reply(format);
        reply.headers.insert(CONTENT_DISPOSITION, disposition);
        reply
    }

    fn reply(self, format: Format) -> Reply {
        let (content_type, head, tail) = match format {
            Format::Csv => {
                ("text/csv; charset=utf-8", csv_rows(&[self.columns.iter().map(|it| json!(it)).collect()]), "")
            }
            Format::Json => ("application/json", b"[".into(), "\n]\n"),
            Format::Html => (HTML, document::head(&self).into(), document::TAIL),
        };
        let (Sheet { columns, mut rows, .. }, mut is_first) = (self, true);
        let pieces = std::iter::from_fn(move || {
            let rows: Vec<_> = rows.by_ref().take(ROWS_A_PIECE).collect();
            (!rows.is_empty()).then(|| match format {
                Format::Csv => csv_rows(&rows),
                Format::Json => json_rows(&columns, &rows, std::mem::take(&mut is_first)),
                Format::Html => document::rows(&columns, &rows).into(),
            })
        });
        Reply::stream(content_type, [head].into_iter().chain(pieces).chain([tail.into()]))
            .with_header(CONTENT_SECURITY_POLICY, document::POLICY)
    }
}

fn result_row(hit: &Hit) -> Vec<Value> {
    let (facet, resource, finding) = (hit.facet(), hit.resource(), hit.finding());
    let texts = [
        facet.status.as_str(),
        facet.severity.as_str(),
        &resource.namespace,
        &resource.api_version,
        &resource.kind,
        &resource.name,
        &facet.source,
        &facet.category,
        &facet.policy,
        &facet.rule,
        &finding.message,
        &moment(hit.timestamp()),
    ];
    let properties = finding.properties.iter().map(|(key, value)| (&**key, &**value)).collect();
    texts.into_iter().map(Value::from).chain([properties]).collect()
}

/// In RFC 3339, or empty if it is not known.
pub(crate) fn moment(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).ok().filter(|_| seconds > 0).map(|time| time.to_string()).unwrap_or_default()
}

fn plain(cell: &Value) -> String {
    match cell {
        Value::String(text) => text.clone(),
        Value::Object(members) if members.is_empty() => String::new(),
        other => other.to_string(),
    }
}

fn csv_rows(rows: &[Vec<Value>]) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        // A list in memory takes every write, and the rows are of one length.
        let _ = writer.write_record(row.iter().map(plain).map(defused));
    }
    writer.into_inner().unwrap_or_default()
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe stands before it.
fn defused(cell: String) -> String {
    let is_formula = cell.starts_with(['\t', '\r', '\n']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}") } else { cell }
}

fn json_rows(columns: &[&str], rows: &[Vec<Value>], mut is_first: bool) -> Vec<u8> {
    struct Row<'a>(&'a [&'a str], &'a [Value]);
    impl Serialize for Row<'_> {
        fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            out.collect_map(self.0.iter().zip(self.1))
        }
    }
    let mut text = Vec::new();
    for row in rows {
        text.extend(if std::mem::take(&mut is_first) { "\n" } else { ",\n" }.bytes());
        text.extend(serde_json::to_vec(&Row(columns, row)).unwrap_or_default());
    }
    text
}
