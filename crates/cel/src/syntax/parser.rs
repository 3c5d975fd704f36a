//! A recursive-descent parser. It bounds its own recursion and the height of the tree, which bounds every later walk.

use super::lexer::{Class, Token, tokens};
use super::{Expr, Item, Kind, Literal, Parsed, Span, issue};
use crate::limits;

const RESERVED: [&str; 17] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "namespace",
    "package",
    "return",
    "var",
    "void",
    "while",
];

/// Symbol, function name and binding strength.
const BINARY: [(&str, &str, u8); 14] = [
    ("||", "_||_", 1),
    ("&&", "_&&_", 2),
    ("==", "_==_", 3),
    ("!=", "_!=_", 3),
    ("<", "_<_", 3),
    ("<=", "_<=_", 3),
    (">", "_>_", 3),
    (">=", "_>=_", 3),
    ("in", "@in", 3),
    ("+", "_+_", 4),
    ("-", "_-_", 4),
    ("*", "_*_", 5),
    ("/", "_/_", 5),
    ("%", "_%_", 5),
];

/// Boxed, which keeps the frames of the recursion small.
type Tree<'s> = Parsed<Box<Expr<'s>>>;

pub(crate) fn parse(source: &str) -> Tree<'_> {
    let (size, limit) = (source.chars().count(), limits::SOURCE_LENGTH);
    if size > limit {
        return issue(0, format_args!("expression code point size exceeds limit: size: {size}, limit {limit}"));
    }
    let mut tokens = tokens(source)?;
    tokens.reverse();
    let mut parser = Parser { tokens, consumed: 0, length: source.len() as u32, depth: 0 };
    let tree = parser.expression()?;
    if parser.tokens.is_empty() { Ok(tree) } else { parser.unexpected("<EOF>") }
}

struct Parser<'s> {
    /// The next token is the last.
    tokens: Vec<Token<'s>>,
    /// Where the latest token ended.
    consumed: u32,
    length: u32,
    depth: usize,
}

impl<'s> Parser<'s> {
    fn expression(&mut self) -> Tree<'s> {
        if self.depth > limits::NESTING {
            return self.too_deep(limits::NESTING);
        }
        self.depth += 1;
        let mut tree = self.binary(1)?;
        if self.sees("?") {
            tree = self.conditional(*tree)?;
        }
        self.depth -= 1;
        Ok(tree)
    }

    fn conditional(&mut self, condition: Expr<'s>) -> Tree<'s> {
        let (start, at) = (condition.span.start, self.position());
        self.expect("?")?;
        let mut args = vec![condition];
        args.push(*self.binary(1)?);
        self.expect(":")?;
        args.push(*self.expression()?);
        self.operator("_?_:_", args, start, at)
    }

    fn binary(&mut self, weakest: u8) -> Tree<'s> {
        let start = self.position();
        let mut left = self.unary()?;
        while let Some(&(symbol, name, strength)) = BINARY.iter().find(|op| op.2 >= weakest && self.sees(op.0)) {
            let (at, mut args) = (self.position(), vec![*left]);
            // A run of `&&` or of `||` is one node, however long it is.
            while (args.len() == 1 || strength <= 2) && self.eat(symbol) {
                args.push(*self.binary(strength + 1)?);
            }
            left = self.operator(name, args, start, at)?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Tree<'s> {
        let start = self.position();
        let (symbol, name) = if self.sees("!") { ("!", "!_") } else { ("-", "-_") };
        let mut odd = false;
        while !self.sees_negative_number() && self.eat(symbol) {
            odd = !odd;
        }
        let operand_start = self.position();
        let mut tree = self.primary()?;
        while self.sees(".") || self.sees("[") {
            tree = if self.sees(".") { self.member(tree, operand_start) } else { self.index(*tree, operand_start) }?;
        }
        if odd { self.operator(name, vec![*tree], start, start) } else { Ok(tree) }
    }

    fn member(&mut self, operand: Box<Expr<'s>>, start: u32) -> Tree<'s> {
        let dot = self.position();
        self.expect(".")?;
        let optional = self.eat("?");
        let field = self.field()?;
        if !optional && self.sees("(") {
            return self.call(field, vec![*operand], start);
        }
        self.node(Kind::Select { operand, field, optional }, start, dot)
    }

    fn index(&mut self, operand: Expr<'s>, start: u32) -> Tree<'s> {
        let at = self.position();
        self.expect("[")?;
        let name = if self.eat("?") { "_[?_]" } else { "_[_]" };
        let index = self.expression()?;
        self.expect("]")?;
        self.operator(name, vec![operand, *index], start, at)
    }

    fn call(&mut self, name: &'s str, mut args: Vec<Expr<'s>>, start: u32) -> Tree<'s> {
        let (at, member) = (self.position(), !args.is_empty());
        self.expect("(")?;
        let mut more = !self.sees(")");
        while more {
            args.push(*self.expression()?);
            more = self.eat(",");
        }
        self.expect(")")?;
        self.node(Kind::Call { name, member, args }, start, at)
    }

    fn primary(&mut self) -> Tree<'s> {
        let start = self.position();
        if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")").map(|()| inner)
        } else if self.eat("[") {
            self.list(start)
        } else if self.sees("{") {
            self.map(None, start)
        } else if self.eat(".") || self.tokens.last().is_some_and(|token| token.class == Class::Name) {
            self.named(start)
        } else {
            self.literal(start)
        }
    }

    /// A variable, a global call, or a literal with a type name.
    fn named(&mut self, start: u32) -> Tree<'s> {
        if let Some(type_name) = self.type_name() {
            return self.map(Some(type_name), start);
        }
        let Some(Token { text: name, .. }) = self.take(|token| token.class == Class::Name) else {
            return self.unexpected("IDENTIFIER");
        };
        if RESERVED.contains(&name) {
            return issue(start, format_args!("reserved identifier: {name}"));
        }
        if self.sees("(") { self.call(name, Vec::new(), start) } else { self.node(Kind::Name(name), start, start) }
    }

    /// Takes a dotted name if a brace follows it.
    fn type_name(&mut self) -> Option<String> {
        let fits = |&(index, token): &(usize, &Token)| match index % 2 {
            0 => token.class == Class::Name,
            _ => token.text == ".",
        };
        let count = self.tokens.iter().rev().enumerate().take_while(fits).count();
        let first = self.tokens.len() - count;
        let braced = count % 2 == 1 && self.tokens.get(first.checked_sub(1)?)?.text == "{";
        braced.then(|| self.tokens.drain(first..).rev().map(|token| token.text).collect())
    }

    fn list(&mut self, start: u32) -> Tree<'s> {
        let mut items = Vec::new();
        while !self.sees("]") {
            let optional = self.eat("?");
            items.push(Item { value: *self.expression()?, optional });
            if !self.eat(",") {
                break;
            }
        }
        self.expect("]")?;
        self.node(Kind::List(items), start, start)
    }

    fn map(&mut self, type_name: Option<String>, start: u32) -> Tree<'s> {
        let (at, mut entries) = (self.position(), Vec::new());
        self.expect("{")?;
        while !self.sees("}") {
            let optional = self.eat("?");
            let key = if type_name.is_some() { self.field_key() } else { self.expression() }?;
            self.expect(":")?;
            let value = self.expression()?;
            entries.push((*key, Item { value: *value, optional }));
            if !self.eat(",") {
                break;
            }
        }
        self.expect("}")?;
        self.node(Kind::Map { type_name, entries }, start, at)
    }

    fn field_key(&mut self) -> Tree<'s> {
        let start = self.position();
        let name = self.field()?;
        self.node(Kind::Literal(Literal::Str(name.into())), start, start)
    }

    fn field(&mut self) -> Parsed<&'s str> {
        match self.take(|token| matches!(token.class, Class::Name | Class::QuotedName)) {
            Some(token) => Ok(token.text.trim_matches('`')),
            None => self.unexpected("IDENTIFIER"),
        }
    }

    fn literal(&mut self, start: u32) -> Tree<'s> {
        let negative = self.sees_negative_number() && self.eat("-");
        let literal = match self.take(|token| matches!(token.class, Class::Literal(_) | Class::Number)) {
            Some(Token { class: Class::Literal(literal), .. }) => literal,
            Some(token) => match number(token.text, negative) {
                Ok(literal) => literal,
                Err(kind) => return issue(start, format_args!("invalid {kind} literal")),
            },
            None => {
                return self.unexpected(
                    "{'[', '{', '(', '.', '-', '!', 'true', 'false', 'null', NUM_FLOAT, NUM_INT, NUM_UINT, STRING, \
                     BYTES, IDENTIFIER}",
                );
            }
        };
        self.node(Kind::Literal(literal), start, start)
    }

    fn operator(&self, name: &'s str, args: Vec<Expr<'s>>, start: u32, at: u32) -> Tree<'s> {
        self.node(Kind::Call { name, member: false, args }, start, at)
    }

    fn node(&self, kind: Kind<'s>, start: u32, at: u32) -> Tree<'s> {
        let below = match &kind {
            Kind::Literal(_) | Kind::Name(_) => None,
            Kind::Select { operand, .. } => Some(operand.height),
            Kind::Call { args, .. } => args.iter().map(|arg| arg.height).max(),
            Kind::List(items) => items.iter().map(|item| item.value.height).max(),
            Kind::Map { entries, .. } => entries.iter().map(|(key, item)| key.height.max(item.value.height)).max(),
        };
        let height = below.map_or(0, |below| below + 1);
        if height > limits::TREE_HEIGHT {
            return self.too_deep(limits::TREE_HEIGHT.into());
        }
        Ok(Box::new(Expr { kind, span: Span { start, end: self.consumed }, at, height }))
    }

    fn position(&self) -> u32 {
        self.tokens.last().map_or(self.length, |token| token.span.start)
    }

    fn sees(&self, symbol: &str) -> bool {
        self.tokens.last().is_some_and(|token| token.text == symbol)
    }

    fn sees_negative_number(&self) -> bool {
        matches!(self.tokens.as_slice(), [.., number, sign] if sign.text == "-" && number.class == Class::Number)
    }

    fn take(&mut self, wanted: impl FnOnce(&mut Token<'s>) -> bool) -> Option<Token<'s>> {
        self.tokens.pop_if(wanted).inspect(|token| self.consumed = token.span.end)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.take(|token| token.text == symbol).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { self.unexpected(&format!("'{symbol}'")) }
    }

    fn unexpected<T>(&self, expected: &str) -> Parsed<T> {
        let found = self.tokens.last().map_or("<EOF>", |token| token.text);
        issue(self.position(), format_args!("Syntax error: mismatched input '{found}' expecting {expected}"))
    }

    fn too_deep(&self, limit: usize) -> Tree<'s> {
        issue(self.position(), format_args!("expression recursion limit exceeded: {limit}"))
    }
}

/// The value of a number, or the type whose range it is outside.
fn number(text: &str, negative: bool) -> Result<Literal, &'static str> {
    let sign = if negative { -1 } else { 1 };
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |hex| (hex, 16));
    if radix == 10 && text.contains(['.', 'e', 'E']) {
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or("double")?;
        return Ok(Literal::Double(f64::from(sign) * value));
    }
    let whole = |digits| i128::from_str_radix(digits, radix).ok().map(|value| i128::from(sign) * value);
    match digits.strip_suffix(['u', 'U']) {
        Some(digits) => whole(digits).and_then(|value| value.try_into().ok()).map(Literal::Uint).ok_or("uint"),
        None => whole(digits).and_then(|value| value.try_into().ok()).map(Literal::Int).ok_or("int"),
    }
}
