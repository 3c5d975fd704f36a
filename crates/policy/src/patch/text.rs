//! A JSON patch written as YAML text with variables in it.
//!
//! The text is parsed once, with a mark in place of each variable, and values are put into the parsed form. So no
//! text can add an operation, close a quote or lengthen a path. A variable that stands for whole operations has to
//! give them as objects.

use ephor_formats::{go, yaml};
use ephor_json::{Arena, Document, Json};

use super::budget::{Budget, LimitError};
use super::json_patch::{OPERATIONS, PatchError};

/// Surrounds the number of a variable. It is from Unicode's private area, and means nothing to YAML.
const MARK: char = '\u{f8f0}';
const LONGEST_NUMBER: usize = 32;

#[derive(Debug)]
pub(crate) struct PatchText {
    marked: Document,
    /// The same with digits for variables, in which a scalar that was not quoted shows as a number.
    numbered: Document,
}

impl PatchText {
    /// `outline` is the text before, between and after the variables.
    pub(crate) fn parse(outline: &[&str]) -> Result<Self, String> {
        if outline.iter().any(|text| text.contains(MARK)) {
            return Err(format!("the character {} is reserved", MARK.escape_unicode()));
        }
        let pieces = outline.iter().enumerate().map(|(number, text)| match number {
            0 => (*text).to_owned(),
            _ => format!("{MARK}{number}{MARK}{text}"),
        });
        let text: String = pieces.collect();
        let marked = yaml::first_document(&text).map_err(|error| error.to_string())?;
        let numbered = yaml::first_document(&text.replace(MARK, "")).unwrap_or_default();
        let is_variable = |value: Json<'_>| value.as_str().is_some_and(|text| text.starts_with(MARK));
        match marked.root() {
            Json::Array(items) if items.iter().all(|&item| item.as_object().is_some() || is_variable(item)) => {}
            whole if whole.is_null() || is_variable(whole) => {}
            _ => return Err("must be a list of operations".into()),
        }
        Ok(PatchText { marked, numbered })
    }

    /// The operations as written, with marks for their variables.
    fn operations(&self) -> &[Json<'_>] {
        self.marked.root().as_array().unwrap_or_default()
    }

    /// The first operation that is malformed whatever its variables are.
    pub(crate) fn check(&self) -> Result<(), String> {
        self.operations().iter().filter(|operation| operation.as_object().is_some()).try_for_each(|operation| {
            let (op, path) = (operation.text_at(&["op"]), operation.text_at(&["path"]));
            match op {
                "add" | "replace" | "test" if operation.get("value").is_none() => {
                    Err(format!("invalid value: the operation {op} needs one"))
                }
                _ if !OPERATIONS.contains(&op) => Err(format!("unexpected kind: {}", op.replace(MARK, ""))),
                _ if !path.starts_with(['/', MARK]) => Err(format!("path must begin with a forward slash: {op}")),
                _ => Ok(()),
            }
        })
    }

    /// The operations with one value for each variable.
    pub(crate) fn fill<'a>(
        &'a self,
        arena: &'a Arena,
        values: &[Json<'a>],
        budget: &mut Budget,
    ) -> Result<&'a [Json<'a>], PatchError> {
        if values.is_empty() {
            return Ok(self.operations());
        }
        let filled = Filler { arena, values, budget }.value(self.marked.root(), self.numbered.root(), 0)?;
        let operations = filled.as_array().filter(|items| items.iter().all(|item| item.as_object().is_some()));
        operations.ok_or_else(|| {
            let cause = "a variable must give operations as objects; to take them from text, use parse_yaml()";
            PatchError::Inapplicable(cause.into())
        })
    }
}

struct Filler<'a, 'b> {
    arena: &'a Arena,
    values: &'b [Json<'a>],
    budget: &'b mut Budget,
}

impl<'a> Filler<'a, '_> {
    fn value(&mut self, marked: Json<'a>, numbered: Json<'_>, depth: usize) -> Result<Json<'a>, LimitError> {
        Ok(match marked {
            Json::Str(text) if text.contains(MARK) && matches!(numbered, Json::Int(_) | Json::Float(_)) => {
                match self.variable(text.trim_matches(MARK)) {
                    // At these depths a variable stands for whole operations.
                    Some(Json::Str(_)) if depth < 2 => Json::Null,
                    Some(Json::Str(_)) => {
                        let text = self.text(text, false)?;
                        let spelled = text.starts_with(['[', '{']).then(|| Json::parse(self.arena, text).ok());
                        spelled.flatten().unwrap_or_else(|| unquoted(text))
                    }
                    None => unquoted(self.text(text, false)?),
                    Some(typed) => typed,
                }
            }
            Json::Str(text) => Json::Str(self.text(text, false)?),
            Json::Array(items) => {
                let twins =
                    numbered.as_array().unwrap_or_default().iter().copied().chain(std::iter::repeat(Json::Null));
                let items = items.iter().zip(twins).map(|(&item, twin)| self.value(item, twin, depth + 1));
                let items = items.collect::<Result<Vec<_>, _>>()?;
                Json::array(self.arena, items)
            }
            Json::Object(object) => {
                let mut members = Vec::with_capacity(object.len());
                for (key, member) in object.iter() {
                    let member = match (depth, key, member) {
                        (1, "path" | "from", Json::Str(pointer)) => Json::Str(self.text(pointer, true)?),
                        _ => self.value(member, numbered.get(&key.replace(MARK, "")).unwrap_or_default(), depth + 1)?,
                    };
                    members.push((self.text(key, false)?, member));
                }
                Json::object(self.arena, members)
            }
            scalar => scalar,
        })
    }

    /// In a pointer a value stays within its segment, unless it opens the pointer, as an image's `jsonPointer` does.
    fn text(&mut self, marked: &'a str, is_pointer: bool) -> Result<&'a str, LimitError> {
        if !marked.contains(MARK) {
            return Ok(marked);
        }
        let mut text = String::new();
        for (position, piece) in marked.split(MARK).enumerate() {
            let Some(value) = self.variable(piece).filter(|_| position % 2 == 1) else {
                text.push_str(piece);
                continue;
            };
            self.budget.admit(value, 0)?;
            let value = value.as_str().map_or_else(|| go::json(value).to_string(), str::to_owned);
            text.push_str(&if is_pointer && !text.is_empty() { value.replace('/', "~1") } else { value });
        }
        Ok(self.arena.alloc_str(&text))
    }

    fn variable(&self, number: &str) -> Option<Json<'a>> {
        self.values.get(number.parse::<usize>().ok()?.checked_sub(1)?).copied()
    }
}

/// Text outside quotes may spell a number or a bool.
fn unquoted(text: &str) -> Json<'_> {
    let is_word = text.len() <= LONGEST_NUMBER && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    match is_word.then(|| yaml::first_document(text).ok()).flatten().as_ref().map(Document::root) {
        Some(Json::Bool(value)) => Json::Bool(value),
        Some(Json::Int(value)) => Json::Int(value),
        Some(Json::Float(value)) => Json::Float(value),
        _ => Json::Str(text),
    }
}
