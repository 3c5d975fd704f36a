//! Generation templates: YAML documents whose strings may hold `(( expression ))`.
//!
//! The YAML is parsed first and once, so what a placeholder gives is never read as YAML or as another placeholder.

use ephor_api::cel::{self as api, Interpolation};
use ephor_cel::{Env, Evaluation, Expect, Program};
use ephor_formats::{go, yaml};
use ephor_json::{Arena, Document, Json};

use crate::evaluate::Halt;
use crate::go_type::go_type;

#[derive(Debug)]
pub(super) struct Template(Vec<Node>);

#[derive(Debug)]
enum Node {
    Fixed(Document),
    Mapping(Vec<(Box<str>, Node)>),
    Sequence(Vec<Node>),
    /// A string that is one placeholder, and takes that placeholder's type.
    Whole(Program),
    Text(Vec<Piece>),
}

#[derive(Debug)]
enum Piece {
    Literal(String),
    Placeholder(Program),
}

impl Template {
    pub(super) fn compile(env: &Env, source: &api::Template) -> Result<Self, String> {
        // In a template, unlike a manifest, `yes` and `on` are strings.
        let mut options = yaml::options();
        options.strict_booleans = true;
        let documents: Vec<Document> = serde_saphyr::from_multiple_with_options(&source.value, options)
            .map_err(|error| format!("failed to parse YAML: {error}"))?;
        if documents.is_empty() {
            return Err("template must contain at least one YAML document".into());
        }
        let reader = Reader { env, source };
        let compile = |(document, number): (&Document, usize)| match (reader.node(document.root())?, document.root()) {
            (node @ Node::Whole(_), _) | (node, Json::Object(_)) => Ok(node),
            _ => Err(format!("document {number}: document must be a mapping describing a resource")),
        };
        documents.iter().zip(1..).map(compile).collect::<Result<_, _>>().map(Template)
    }

    pub(super) fn render<'a>(
        &'a self,
        evaluation: &mut Evaluation<'a>,
        arena: &'a Arena,
    ) -> Result<Vec<Json<'a>>, Halt> {
        let render = |(node, number): (&'a Node, usize)| {
            let document = node.render(evaluation, arena).and_then(|value| match value {
                Json::Object(_) => Ok(value),
                _ => Err(Halt::Failed(format!("expected a mapping describing a resource, got {}", go_type(value)))),
            });
            document.map_err(|halt| halt.within(format_args!("document {number}")))
        };
        self.0.iter().zip(1..).map(render).collect()
    }
}

struct Reader<'a> {
    env: &'a Env,
    source: &'a api::Template,
}

impl Reader<'_> {
    fn node(&self, value: Json<'_>) -> Result<Node, String> {
        let open = self.source.interpolate == Interpolation::Cel && has_marker(value);
        Ok(match value {
            Json::Object(members) if open => {
                Node::Mapping(members.iter().map(|(key, value)| self.member(key, value)).collect::<Result<_, _>>()?)
            }
            Json::Array(items) if open => {
                Node::Sequence(items.iter().map(|&item| self.node(item)).collect::<Result<_, _>>()?)
            }
            Json::Str(text) if open => match <[Piece; 1]>::try_from(self.pieces(text)?) {
                Ok([Piece::Placeholder(program)]) => Node::Whole(program),
                Ok(literal) => Node::Text(literal.into()),
                Err(pieces) => Node::Text(pieces),
            },
            _ => Node::Fixed(value.into()),
        })
    }

    fn member(&self, key: &str, value: Json<'_>) -> Result<(Box<str>, Node), String> {
        if key.replace("\\((", "").contains("((") {
            let cause = "placeholders are not supported in mapping keys; give the whole mapping with one placeholder";
            return Err(self.located(key, cause));
        }
        Ok((key.into(), self.node(value)?))
    }

    fn pieces(&self, text: &str) -> Result<Vec<Piece>, String> {
        let literal = |text: String| (!text.is_empty()).then_some(Piece::Literal(text));
        let (mut pieces, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("((") {
            if let Some(before) = before.strip_suffix('\\') {
                pieces.extend(literal(format!("{before}((")));
                rest = after;
                continue;
            }
            let (expression, after) = placeholder(after).map_err(|cause| self.located(text, cause))?;
            let program = self.env.compile(expression, Expect::Any).map_err(|error| {
                self.located(expression, &format!("invalid placeholder expression {}: {error}", go::quoted(expression)))
            })?;
            pieces.extend(literal(before.into()).into_iter().chain([Piece::Placeholder(program)]));
            rest = after;
        }
        pieces.extend(literal(rest.into()));
        Ok(pieces)
    }

    /// The cause, after the line on which `text` first stands. Text that YAML has unescaped or folded is on none.
    fn located(&self, text: &str, cause: &str) -> String {
        let start = text.lines().next().unwrap_or_default();
        match self.source.value.lines().position(|line| line.contains("((") && line.contains(start)) {
            Some(index) => format!("line {}: {cause}", index + 1),
            None => cause.into(),
        }
    }
}

fn has_marker(value: Json<'_>) -> bool {
    match value {
        Json::Str(text) => text.contains("(("),
        Json::Array(items) => items.iter().copied().any(has_marker),
        Json::Object(members) => members.iter().any(|(key, value)| key.contains("((") || has_marker(value)),
        _ => false,
    }
}

/// Splits what follows `((` at the first `))` that is outside parentheses and strings.
fn placeholder(text: &str) -> Result<(&str, &str), &'static str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let ends = |c| {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            _ => {}
        }
        depth < 0
    };
    let (expression, rest) = text.split_once(ends).ok_or("unterminated placeholder: `))` is missing")?;
    let rest = rest.strip_prefix(')').ok_or("unbalanced parentheses in placeholder")?;
    if expression.trim().is_empty() { Err("empty placeholder") } else { Ok((expression.trim(), rest)) }
}

impl Node {
    fn render<'a>(&'a self, evaluation: &mut Evaluation<'a>, arena: &'a Arena) -> Result<Json<'a>, Halt> {
        Ok(match self {
            Node::Fixed(document) => document.root(),
            Node::Whole(program) => value_of(program, evaluation)?,
            Node::Mapping(members) => {
                let render = |(key, node): &'a (Box<str>, Node)| match node.render(evaluation, arena) {
                    Ok(value) => Ok((&**key, value)),
                    Err(halt) => Err(halt.within(format_args!("field {}", go::quoted(key)))),
                };
                Json::object(arena, members.iter().map(render).collect::<Result<Vec<_>, _>>()?)
            }
            Node::Sequence(items) => {
                let render = |(index, node): (usize, &'a Node)| {
                    node.render(evaluation, arena).map_err(|halt| halt.within(format_args!("item {index}")))
                };
                Json::array(arena, items.iter().enumerate().map(render).collect::<Result<Vec<_>, _>>()?)
            }
            Node::Text(pieces) => {
                let text = pieces.iter().map(|piece| piece.render(evaluation)).collect::<Result<String, _>>()?;
                Json::Str(arena.alloc_str(&text))
            }
        })
    }
}

impl Piece {
    fn render<'a>(&'a self, evaluation: &mut Evaluation<'a>) -> Result<String, Halt> {
        match self {
            Piece::Literal(text) => Ok(text.clone()),
            Piece::Placeholder(program) => match value_of(program, evaluation)? {
                other @ (Json::Null | Json::Array(_) | Json::Object(_)) => Err(Halt::Failed(format!(
                    "placeholder {} embedded in a string must evaluate to a scalar, got {}; use a whole-value \
                     placeholder for structured results",
                    go::quoted(program.source()),
                    go_type(other)
                ))),
                scalar => Ok(go::value(scalar).to_string()),
            },
        }
    }
}

fn value_of<'a>(program: &'a Program, evaluation: &mut Evaluation<'a>) -> Result<Json<'a>, Halt> {
    evaluation.json(program).map_err(|stop| {
        Halt::from(stop).within(format_args!("failed to evaluate placeholder {}", go::quoted(program.source())))
    })
}
