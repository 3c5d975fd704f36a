//! Text and documents with `{{ }}` tokens.

use ephor_jmespath::Template;
use ephor_json::Json;

use super::{Scope, Value};
use crate::cel::{self, Expr, TRUE, and, text};
use crate::data::{Field, Kind};
use crate::{Result, refuse};

/// Stands on both sides of a token's number. It is a name in JMESPath, and a plain scalar in YAML.
const MARK: &str = "__ephor__";
/// Before a mark in a string, says that the token's value is meant and not its text.
const TYPED: &str = "__ephor_typed";

/// A text whose tokens are replaced by marks, so that it can be parsed before their values are known.
pub(crate) struct Marked {
    pub(crate) source: String,
    values: Vec<Value>,
}

impl Marked {
    /// `settle` says what a missing key in a token means.
    pub(super) fn new(scope: &Scope, written: &str, settle: fn(Value) -> Value) -> Result<Self> {
        if written.contains("__ephor_") {
            return refuse("the text `__ephor_` is reserved");
        }
        let (mut source, mut values, mut rest) = (String::new(), Vec::new(), written);
        for token in Template::tokens(written) {
            let (before, after) = rest.split_at(token.as_ptr().addr() - rest.as_ptr().addr());
            let query = token.get(2..token.len() - 2).unwrap_or_default();
            source.extend([before, MARK, &values.len().to_string(), MARK]);
            values.push(settle(scope.query(query.strip_prefix('-').unwrap_or(query), None, true)?));
            rest = after.split_at(token.len()).1;
        }
        Ok(Marked { source: source + rest, values })
    }

    pub(crate) fn valid(&self) -> Expr {
        and(self.values.iter().map(|value| value.valid.clone()))
    }

    /// The source as JMESPath: a token between backticks is a JSON value.
    pub(super) fn query(&self) -> String {
        self.marks()
            .fold(self.source.clone(), |query, mark| query.replace(&format!("`{mark}`"), &format!("'{TYPED}{mark}'")))
    }

    /// The source as YAML: a token that is a whole plain scalar keeps its type.
    pub(crate) fn yaml(&self) -> String {
        self.marks().fold(self.source.clone(), |yaml, mark| match yaml.split_once(&mark) {
            Some((before, after)) if before.ends_with(": ") || before.ends_with("- ") => {
                format!("{before}{TYPED}{mark}{after}")
            }
            _ => yaml,
        })
    }

    fn marks(&self) -> impl Iterator<Item = String> {
        (0..self.values.len()).map(|index| format!("{MARK}{index}{MARK}"))
    }

    /// A string of the parsed source.
    pub(crate) fn literal(&self, part: &str) -> Result<Value> {
        match part.strip_prefix(TYPED) {
            Some(rest) => self.value(rest),
            None => self.text(&part.replace(TYPED, "")),
        }
    }

    /// A part of the source: a token's own value if that is all, else a string.
    pub(crate) fn value(&self, part: &str) -> Result<Value> {
        let whole =
            part.strip_prefix(MARK).and_then(|rest| self.values.get(rest.strip_suffix(MARK)?.parse::<usize>().ok()?));
        whole.map_or_else(|| self.text(part), |value| Ok(Value { valid: TRUE, ..value.clone() }))
    }

    pub(crate) fn text(&self, part: &str) -> Result<Value> {
        self.joined(part, |value| value.text_or("null"))
    }

    fn joined(&self, part: &str, write: impl Fn(&Value) -> Result<Expr>) -> Result<Value> {
        let (mut pieces, mut fields) = (Vec::new(), Vec::new());
        for (index, piece) in part.split(MARK).enumerate() {
            match piece.parse().ok().and_then(|number: usize| self.values.get(number)).filter(|_| index % 2 == 1) {
                Some(value) => {
                    pieces.push(write(value)?);
                    fields.push(&value.field);
                }
                None => pieces.push(text(piece)),
            }
        }
        pieces.retain(|piece| piece.as_str() != Some(""));
        let joined = if pieces.is_empty() { text("") } else { cel::join(pieces) };
        Ok(match (joined.as_str(), fields.as_slice()) {
            (Some(known), _) => Value::word(known),
            (_, [only]) if only.kind() == Kind::Text => Value::sure(joined, (*only).clone()),
            // Wildcards in the text around the tokens can be seen in the expression.
            _ if fields.iter().all(|field| field.is_word()) => Value::sure(joined, Field::word("")),
            _ => Value::sure(joined, Field::of(Kind::Text)),
        })
    }
}

impl Scope {
    pub(crate) fn marked(&self, written: &str) -> Result<Marked> {
        unescaped(Marked::new(self, written, Value::strict)?)
    }

    pub(crate) fn template(&self, written: &str) -> Result<Value> {
        let marked = self.marked(written)?;
        Ok(Value { valid: marked.valid(), ..marked.value(&marked.source)? })
    }

    pub(crate) fn document(&self, written: Json<'_>) -> Result<Value> {
        document(written, &|written| self.template(written))
    }

    /// A string that never raises an error. A message is no verdict, so one that cannot be translated stays as it is.
    pub(crate) fn message(&self, written: &str) -> Expr {
        let write = |value: &Value| match value.kind() {
            Kind::List => {
                let (variable, item) = value.item();
                Ok(cel::map(value.as_list().get, &variable, TRUE, item.as_text()?).method("join", [text(", ")]))
            }
            _ => value.text_or(""),
        };
        let marked = Marked::new(self, written.trim(), Value::forgiven).and_then(unescaped);
        marked.and_then(|marked| marked.joined(&marked.source, write)).map(|value| value.get).unwrap_or_else(|cause| {
            self.survey().note(format!("a message keeps its variables as plain text: {}", cause.reason));
            text(written.trim())
        })
    }
}

fn unescaped(marked: Marked) -> Result<Marked> {
    if marked.source.replace(r"\$(", "").contains("$(") {
        return refuse("`$( )` references have no translation");
    }
    Ok(Marked { source: marked.source.replace(r"\$(", "$(").replace(r"\{{", "{{"), ..marked })
}

/// JSON whose keys and strings are given by `string`.
pub(crate) fn document(written: Json<'_>, string: &dyn Fn(&str) -> Result<Value>) -> Result<Value> {
    Ok(match written {
        Json::Null => Value::null(),
        Json::Bool(value) => Value::of(Kind::Bool, Expr::Bool(value)),
        Json::Int(value) if value.unsigned_abs() > 1 << 53 => {
            return refuse(format!("{value} is too large for CEL's JSON"));
        }
        Json::Int(value) => Value::of(Kind::Number, Expr::Number(value as f64)),
        Json::Float(value) => Value::of(Kind::Number, Expr::Number(value)),
        Json::Str(written) => string(written)?,
        Json::Array(items) => Value::tuple(items.iter().map(|&item| document(item, string)).collect::<Result<_>>()?),
        Json::Object(members) => {
            let member = |(key, value)| Ok((string(key)?.get, document(value, string)?));
            Value::record(members.iter().map(member).collect::<Result<_>>()?)
        }
    })
}
