//! Lays an expression out in short lines.

use super::{Expr, Op, call};

const WIDTH: usize = 100;
const ATOM: u8 = 7;
const KEYWORDS: [&str; 4] = ["true", "false", "null", "in"];
/// What CEL reserves, or Kyverno declares, and so no loop may use.
const TAKEN: &str = "as break const continue else false for function if import in let loop namespace null package \
    return true var void while generator http image json object request resource variables yaml type list map string";

impl Expr {
    pub(crate) fn print(&self) -> String {
        self.clone().named(&mut Vec::new()).lay_out(0, 0)
    }

    /// Where the items of a literal may differ in type, all must be `dyn`.
    pub(crate) fn homogeneous(self) -> Expr {
        self.rewrite(&|part| {
            let Expr::Node(op @ (Op::List | Op::Map), mut children) = part else { return part };
            let stride = if op == Op::Map { 2 } else { 1 };
            let types: Vec<_> = children.iter().skip(stride - 1).step_by(stride).map(Expr::static_type).collect();
            if types.len() > 1 && types.iter().any(|own| own.is_none() || Some(own) != types.first()) {
                for child in children.iter_mut().skip(stride - 1).step_by(stride) {
                    if child.static_type().is_none_or(|own| own != "dyn") {
                        *child = call("dyn", [child.clone()]);
                    }
                }
            }
            Expr::Node(op, children)
        })
    }

    /// A name for the type that the checker will find, if it is evident.
    fn static_type(&self) -> Option<String> {
        Some(match self {
            Expr::Bool(_) => "bool".into(),
            Expr::Number(number) => if number.fract() == 0.0 { "int" } else { "double" }.into(),
            Expr::Str(_) | Expr::Node(Op::Call("string"), _) => "string".into(),
            // `orValue` is left open: it gives `dyn` in Kyverno 1.19, and its argument's type in 1.17.
            Expr::Node(Op::Call("dyn"), _) => "dyn".into(),
            Expr::Node(Op::Record(kind, _), _) => kind.clone(),
            Expr::Node(Op::Plus, parts) if parts.iter().any(|part| part.as_str().is_some()) => "string".into(),
            Expr::Node(op @ (Op::List | Op::Map), parts) => format!("{op:?} of {}", parts.last()?.static_type()?),
            _ => return None,
        })
    }

    /// Gives loop variables their final names. `outer` has those of the enclosing loops.
    fn named(self, outer: &mut Vec<(String, String)>) -> Expr {
        match self {
            Expr::Name(own) => {
                Expr::Name(outer.iter().rfind(|known| known.0 == own).map_or(own.clone(), |known| known.1.clone()))
            }
            Expr::Node(Op::Loop(word, variables), parts) => {
                let (depth, mut parts) = (outer.len(), parts.into_iter());
                let mut named: Vec<_> = parts.next().map(|range| range.named(outer)).into_iter().collect();
                for variable in variables {
                    let hint = variable.split('#').next().filter(|hint| is_identifier(hint));
                    let hint = hint.filter(|hint| !TAKEN.split(' ').any(|taken| taken == *hint)).unwrap_or("item");
                    let is_free = |name: &String| outer.iter().all(|known| known.1 != *name);
                    let mut candidates = [hint.to_owned()].into_iter().chain((2..).map(|n| format!("{hint}{n}")));
                    let chosen = candidates.find(is_free).unwrap_or_default();
                    outer.push((variable, chosen));
                }
                named.extend(parts.map(|part| part.named(outer)));
                Expr::Node(Op::Loop(word, outer.drain(depth..).map(|known| known.1).collect()), named)
            }
            Expr::Node(op, parts) => Expr::Node(op, parts.into_iter().map(|part| part.named(outer)).collect()),
            leaf => leaf,
        }
    }

    fn precedence(&self) -> u8 {
        match self {
            Expr::Written(_) | Expr::Node(Op::Choose, _) => 1,
            // The same for both, so that one inside the other gets brackets.
            Expr::Node(Op::Or | Op::And, _) => 3,
            Expr::Node(Op::Compare(_), _) => 4,
            Expr::Node(Op::Plus, _) => 5,
            Expr::Node(Op::Not, _) => 6,
            _ => ATOM,
        }
    }

    /// `taken` columns of the first line are used, and further lines start at `indent`.
    fn lay_out(&self, indent: usize, taken: usize) -> String {
        let flat = self.write(None);
        if taken + flat.len() <= WIDTH { flat } else { self.write(Some((indent, taken))) }
    }

    /// Without a position, all is on one line.
    fn write(&self, position: Option<(usize, usize)>) -> String {
        let (op, parts) = match self {
            Expr::Null => return "null".into(),
            Expr::Bool(value) => return value.to_string(),
            Expr::Number(value) => return value.to_string(),
            Expr::Str(value) => return quoted(value),
            Expr::Name(source) | Expr::Written(source) => return source.clone(),
            Expr::Node(op, parts) => (op, parts),
        };
        let (indent, taken) = position.unwrap_or_default();
        let inner = indent + 2;
        let gap = |flat: &str, indent: usize| position.map_or(flat.to_owned(), |_| format!("\n{:indent$}", ""));
        let operand = |part: &Expr, above: u8, indent: usize, taken: usize| {
            let bracket = usize::from(part.precedence() <= above);
            let text = position.map_or_else(|| part.write(None), |_| part.lay_out(indent + bracket, taken + bracket));
            if bracket == 1 { format!("({text})") } else { text }
        };
        let head = |above| parts.first().map(|part| operand(part, above, indent, taken)).unwrap_or_default();
        let lines = |parts: &[Expr]| parts.iter().map(|part| operand(part, 0, inner, inner)).collect::<Vec<_>>();
        let inline = |parts: &[Expr]| parts.iter().map(|part| part.write(None)).collect::<Vec<_>>().join(", ");
        let commas = |items: Vec<String>| items.join(&format!(",{}", gap(" ", inner)));
        let block = |items: Vec<String>| match items.is_empty() {
            true => String::new(),
            false => format!("{}{}{}", gap("", inner), commas(items), gap("", indent)),
        };
        let member = |key: String, value: &Expr| format!("{key}: {}", operand(value, 0, inner, inner + key.len() + 2));
        let rest = parts.get(1..).unwrap_or_default();
        match op {
            Op::Select | Op::MaybeSelect => {
                let mark = if *op == Op::Select { "" } else { "?" };
                match rest {
                    [Expr::Str(field)] if is_identifier(field) => format!("{}.{mark}{field}", head(ATOM - 1)),
                    key => format!("{}[{mark}{}]", head(ATOM - 1), inline(key)),
                }
            }
            Op::Method(method) => format!("{}.{method}({})", head(ATOM - 1), inline(rest)),
            Op::Call(function @ ("dyn" | "size" | "string" | "has")) => format!("{function}({})", head(0)),
            Op::Call(function) => format!("{function}({})", block(lines(parts))),
            Op::Loop(word, variables) => {
                format!(
                    "{}.{word}({},{}{})",
                    head(ATOM - 1),
                    variables.join(", "),
                    gap(" ", inner),
                    commas(lines(rest))
                )
            }
            Op::Not => format!("!{}", head(ATOM - 1)),
            Op::And | Op::Or | Op::Plus => {
                let sign = if *op == Op::And {
                    " &&"
                } else if *op == Op::Or {
                    " ||"
                } else {
                    " +"
                };
                let others = rest.iter().map(|part| operand(part, self.precedence(), indent, indent));
                let all: Vec<_> = [head(self.precedence())].into_iter().chain(others).collect();
                all.join(&format!("{sign}{}", gap(" ", indent)))
            }
            Op::Compare(sign) => {
                let right: String = rest.iter().map(|part| operand(part, 4, inner, inner)).collect();
                let space = if right.len() > 12 { gap(" ", inner) } else { " ".into() };
                format!("{} {sign}{space}{right}", head(4))
            }
            Op::Choose => {
                let arm = |(part, (sign, above))| {
                    format!("{}{sign} {}", gap(" ", inner), operand(part, above, inner + 2, inner + 2))
                };
                head(1) + &rest.iter().zip([('?', 1), (':', 0)]).map(arm).collect::<String>()
            }
            Op::List => format!("[{}]", block(lines(parts))),
            Op::Map => {
                let members = parts.as_chunks::<2>().0.iter().map(|[key, value]| member(key.write(None), value));
                format!("{{{}}}", block(members.collect()))
            }
            Op::Record(kind, fields) => {
                let members = fields.iter().zip(parts).map(|(field, value)| member(field.clone(), value));
                format!("{kind}{{{}}}", block(members.collect()))
            }
        }
    }
}

pub(crate) fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !KEYWORDS.contains(&text)
}

fn quoted(text: &str) -> String {
    if text.contains('\\') && !text.ends_with('\\') && !text.contains(|c: char| c == '\'' || c.is_control()) {
        return format!("r'{text}'");
    }
    let escape = |c: char| match c {
        '\\' | '\'' => format!("\\{c}"),
        '\n' => "\\n".into(),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}
