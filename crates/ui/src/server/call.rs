//! A request and its answer, as routes see them.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Serialize;
use url::form_urlencoded;

use crate::index::Scope;

pub(crate) const HTML: &str = "text/html; charset=utf-8";
const PIECE: usize = 256 << 10;

pub(crate) struct Call {
    /// GET for a HEAD too.
    pub(crate) method: Method,
    /// Without the sub-path, and still percent-encoded.
    pub(crate) path: String,
    pub(crate) query: Query,
    pub(crate) body: Bytes,
    pub(crate) scope: Scope,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Query(Vec<(String, String)>);

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Whole(Vec<u8>),
    /// Each piece is made when the client has taken the last.
    Stream(Box<dyn Iterator<Item = Vec<u8>> + Send>),
}

impl Query {
    pub(crate) fn parse(text: &str) -> Self {
        Query(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    /// The values that are not empty. A form sends an empty one for each field that is not filled in.
    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs().filter(move |(key, _)| *key == name).map(|(_, value)| value)
    }

    /// The first value, or `""`.
    pub(crate) fn one(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (&**key, &**value))
    }
}

impl Reply {
    pub(crate) fn new(content_type: &'static str, body: Body) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]);
        Reply { status: StatusCode::OK, headers, body }
    }

    pub(crate) fn text(status: StatusCode, text: impl Into<String>) -> Self {
        Reply { status, ..Self::new("text/plain; charset=utf-8", Body::Whole(text.into().into())) }
    }

    pub(crate) fn html(page: maud::Markup) -> Self {
        Self::new(HTML, Body::Whole(page.into_string().into()))
    }

    pub(crate) fn json(value: &impl Serialize) -> Self {
        match serde_json::to_vec(value) {
            Ok(text) => Self::new("application/json", Body::Whole(text)),
            Err(error) => Self::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }

    pub(crate) fn stream(content_type: &'static str, pieces: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Self {
        Self::new(content_type, Body::Stream(Box::new(pieces)))
    }

    /// A short answer is sent whole, and so needs no turn among the downloads.
    pub(crate) fn in_pieces(content_type: &'static str, parts: impl Iterator<Item = String> + Send + 'static) -> Self {
        let mut parts = parts.fuse();
        let pieces = std::iter::from_fn(move || {
            let mut piece = parts.next()?;
            while let Some(part) = (piece.len() < PIECE).then(|| parts.next()).flatten() {
                piece += &part;
            }
            Some(piece.into_bytes())
        });
        let mut pieces = pieces.peekable();
        let first = pieces.next().unwrap_or_default();
        match pieces.peek() {
            None => Self::new(content_type, Body::Whole(first)),
            Some(_) => Self::stream(content_type, [first].into_iter().chain(pieces)),
        }
    }

    pub(crate) fn with_header(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }
}
