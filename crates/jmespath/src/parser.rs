//! A precedence parser that accepts what go-jmespath accepts, and words its errors the same.

use ephor_json::{Arena, Json};

use crate::ast::{Kind, Node, Pair, Span};
use crate::lexer::{self, Hole, Token};
use crate::{SyntaxError, functions};

pub(crate) const MAX_QUERY_BYTES: usize = 256 << 10;
const MAX_HEIGHT: usize = 256;
/// Parsing takes more stack for a level than evaluation does.
const MAX_OPEN_LEVELS: usize = 64;
/// A token that binds less tightly than this ends a projection.
const PROJECTION_STOP: u8 = 10;

type Parsed<'q> = Result<Node<'q>, SyntaxError>;

pub(crate) fn parse<'q>(arena: &'q Arena, source: &'q str, holes: &[Hole<'q>]) -> Parsed<'q> {
    if source.len() > MAX_QUERY_BYTES {
        return Err(SyntaxError::new(format!("the query exceeds the limit of {MAX_QUERY_BYTES} bytes"), 0));
    }
    let tokens = lexer::tokenize(arena, source, holes)?;
    let mut parser = Parser { arena, tokens: &tokens, length: source.len(), end: 0, levels: 0 };
    let root = parser.expression(0)?;
    match parser.peek(0) {
        Token::End => Ok(root),
        extra => Err(parser.error(format!("Unexpected token at the end of the expression: {}", extra.name()))),
    }
}

fn power(token: Token) -> u8 {
    match token {
        Token::Pipe => 1,
        Token::Or => 2,
        Token::And => 3,
        Token::Compare(_) => 5,
        Token::Flatten => 9,
        Token::Star => 20,
        Token::Filter => 21,
        Token::Dot => 40,
        Token::Not => 45,
        Token::OpenBrace => 50,
        Token::OpenBracket => 55,
        Token::OpenParen => 60,
        _ => 0,
    }
}

struct Parser<'t, 'q> {
    arena: &'q Arena,
    /// Those that are not yet consumed.
    tokens: &'t [(Token<'q>, Span)],
    length: usize,
    /// Where the last consumed token ends.
    end: usize,
    levels: usize,
}

impl<'q> Parser<'_, 'q> {
    fn peek(&self, ahead: usize) -> Token<'q> {
        self.tokens.get(ahead).map_or(Token::End, |next| next.0)
    }

    fn offset(&self) -> usize {
        self.tokens.first().map_or(self.length, |next| next.1.start)
    }

    fn next(&mut self) -> Token<'q> {
        let Some(((token, span), rest)) = self.tokens.split_first() else { return Token::End };
        (self.tokens, self.end) = (rest, span.end);
        *token
    }

    fn eat(&mut self, token: Token) -> bool {
        self.peek(0) == token && self.next() == token
    }

    fn expect(&mut self, token: Token) -> Result<(), SyntaxError> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token.name())) }
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        self.error(format!("Expected {wanted}, received: {}", self.peek(0).name()))
    }

    fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError::new(message, self.offset())
    }

    fn too_deep(&self, limit: usize) -> SyntaxError {
        self.error(format!("the query exceeds the limit of {limit} levels"))
    }

    /// A node that reaches from `start` to the last consumed token.
    fn node(&self, start: usize, kind: Kind<'q>) -> Parsed<'q> {
        let height = 1 + kind.children().iter().map(|child| child.height).max().unwrap_or(0);
        if height > MAX_HEIGHT {
            return Err(self.too_deep(MAX_HEIGHT));
        }
        Ok(Node { kind, span: Span { start, end: self.end.max(start) }, height })
    }

    fn pair(&self, kind: impl FnOnce(Pair<'q>) -> Kind<'q>, left: Node<'q>, right: Node<'q>) -> Parsed<'q> {
        self.node(left.span.start, kind(self.arena.alloc([left, right])))
    }

    fn identity(at: usize) -> Node<'q> {
        Node { kind: Kind::Identity, span: Span { start: at, end: at }, height: 1 }
    }

    fn expression(&mut self, floor: u8) -> Parsed<'q> {
        self.levels += 1;
        if self.levels > MAX_OPEN_LEVELS {
            return Err(self.too_deep(MAX_OPEN_LEVELS));
        }
        let mut left = self.prefix()?;
        while floor < power(self.peek(0)) {
            left = self.infix(left)?;
        }
        self.levels -= 1;
        Ok(left)
    }

    fn prefix(&mut self) -> Parsed<'q> {
        let start = self.offset();
        if matches!(
            (self.peek(0), self.peek(1), self.peek(2)),
            (Token::Filter | Token::Flatten, ..)
                | (Token::OpenBracket, Token::Number(_) | Token::Colon, _)
                | (Token::OpenBracket, Token::Star, Token::CloseBracket)
        ) {
            return self.infix(Self::identity(start));
        }
        let kind = match self.next() {
            Token::QuotedName(_) if self.peek(0) == Token::OpenParen => {
                return Err(SyntaxError::new("Can't have quoted identifier as function Name.", start));
            }
            Token::Name(name) | Token::QuotedName(name) => Kind::Field(name),
            Token::RawString(text) => Kind::Literal(Json::Str(text)),
            Token::Literal(value) => Kind::Literal(value),
            Token::Current => Kind::Current,
            Token::Reference => Kind::Reference(self.arena.alloc(self.expression(0)?)),
            Token::Not => Kind::Not(self.arena.alloc(self.expression(power(Token::Not))?)),
            Token::Star => return self.project(Kind::ValueProjection, Self::identity(start), Token::Star),
            Token::OpenBrace => return self.hash(start),
            Token::OpenBracket => return self.list(start),
            Token::OpenParen => {
                return self.expression(0).and_then(|inner| self.expect(Token::CloseParen).map(|()| inner));
            }
            Token::End => return Err(self.error("Incomplete expression")),
            other => return Err(SyntaxError::new(format!("Invalid token: {}", other.name()), start)),
        };
        self.node(start, kind)
    }

    fn infix(&mut self, left: Node<'q>) -> Parsed<'q> {
        let adjacent = left.span.end == self.end;
        let token = self.next();
        match token {
            Token::Dot if self.eat(Token::Star) => self.project(Kind::ValueProjection, left, token),
            Token::Dot => self.after_dot(power(token)).and_then(|right| self.pair(Kind::Subexpression, left, right)),
            Token::Pipe => self.binary(Kind::Pipe, left, token),
            Token::Or => self.binary(Kind::Or, left, token),
            Token::And => self.binary(Kind::And, left, token),
            Token::Compare(comparison) => self.binary(|pair| Kind::Compare(comparison, pair), left, token),
            Token::OpenParen => self.call(left, adjacent),
            Token::Filter => self.filter(left),
            Token::Flatten => {
                let flat = self.node(left.span.start, Kind::Flatten(self.arena.alloc(left)))?;
                self.project(Kind::Projection, flat, token)
            }
            Token::OpenBracket => self.brackets(left),
            other => Err(self.error(format!("Unexpected token: {}", other.name()))),
        }
    }

    fn binary(&mut self, kind: impl FnOnce(Pair<'q>) -> Kind<'q>, left: Node<'q>, operator: Token) -> Parsed<'q> {
        let right = self.expression(power(operator))?;
        self.pair(kind, left, right)
    }

    fn project(&mut self, kind: fn(Pair<'q>) -> Kind<'q>, source: Node<'q>, operator: Token) -> Parsed<'q> {
        let body = self.projection_body(power(operator))?;
        self.pair(kind, source, body)
    }

    fn projection_body(&mut self, floor: u8) -> Parsed<'q> {
        match self.peek(0) {
            token if power(token) < PROJECTION_STOP => Ok(Self::identity(self.end)),
            Token::OpenBracket | Token::Filter => self.expression(floor),
            _ if self.eat(Token::Dot) => self.after_dot(floor),
            _ => Err(self.error("Error")),
        }
    }

    fn after_dot(&mut self, floor: u8) -> Parsed<'q> {
        let start = self.offset();
        match self.peek(0) {
            Token::Name(_) | Token::QuotedName(_) | Token::Star => self.expression(floor),
            _ if self.eat(Token::OpenBracket) => self.list(start),
            _ if self.eat(Token::OpenBrace) => self.hash(start),
            _ => Err(self.error("Expected identifier, lbracket, or lbrace")),
        }
    }

    fn filter(&mut self, source: Node<'q>) -> Parsed<'q> {
        let condition = self.expression(0)?;
        self.expect(Token::CloseBracket)?;
        let body = self.projection_body(power(Token::Filter))?;
        self.node(source.span.start, Kind::Filter(self.arena.alloc([source, body, condition])))
    }

    /// What follows the `[` after a value: an index, a slice or `*`.
    fn brackets(&mut self, source: Node<'q>) -> Parsed<'q> {
        let start = self.offset();
        let kind = match (self.peek(0), self.peek(1)) {
            (Token::Colon, _) | (Token::Number(_), Token::Colon) => Kind::Slice(self.arena.alloc(self.slice()?)),
            (Token::Number(digits), _) => Kind::Index(self.number(digits)?),
            _ => {
                self.expect(Token::Star)?;
                self.expect(Token::CloseBracket)?;
                return self.project(Kind::Projection, source, Token::Star);
            }
        };
        let selector = self.node(start, kind)?;
        self.expect(Token::CloseBracket)?;
        let indexed = self.pair(Kind::Indexed, source, selector)?;
        if matches!(kind, Kind::Index(_)) { Ok(indexed) } else { self.project(Kind::Projection, indexed, Token::Star) }
    }

    fn number(&mut self, digits: &str) -> Result<i64, SyntaxError> {
        let number = digits.parse().map_err(|_| self.error(format!("Invalid number: {digits}")))?;
        self.next();
        Ok(number)
    }

    fn slice(&mut self) -> Result<[Option<i64>; 3], SyntaxError> {
        let mut parts = [None; 3];
        for part in &mut parts {
            while let Token::Number(digits) = self.peek(0) {
                *part = Some(self.number(digits)?);
            }
            if self.peek(0) != Token::CloseBracket && !self.eat(Token::Colon) {
                return Err(self.expected("tColon or tNumber"));
            }
        }
        Ok(parts)
    }

    fn call(&mut self, callee: Node<'q>, adjacent: bool) -> Parsed<'q> {
        let name = match callee.kind {
            // A name in parentheses could come from a value, as in `({{ x }})(y)`.
            Kind::Field(name) if adjacent => name,
            _ => return Err(SyntaxError::new("Expected a function name", callee.span.start)),
        };
        let mut arguments = Vec::new();
        // Kyverno does not insist on the commas.
        while !self.eat(Token::CloseParen) {
            arguments.push(self.expression(0)?);
            self.eat(Token::Comma);
        }
        let function = functions::find(name).ok_or_else(|| &*self.arena.alloc(name));
        self.node(callee.span.start, Kind::Call(function, self.arena.alloc_slice_copy(&arguments)))
    }

    fn list(&mut self, start: usize) -> Parsed<'q> {
        let mut items = vec![self.expression(0)?];
        while !self.eat(Token::CloseBracket) {
            self.expect(Token::Comma)?;
            items.push(self.expression(0)?);
        }
        self.node(start, Kind::List(self.arena.alloc_slice_copy(&items)))
    }

    fn hash(&mut self, start: usize) -> Parsed<'q> {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        while keys.is_empty() || self.eat(Token::Comma) || !self.eat(Token::CloseBrace) {
            let (Token::Name(key) | Token::QuotedName(key)) = self.peek(0) else {
                return Err(self.error("Expected tQuotedIdentifier or tUnquotedIdentifier"));
            };
            self.next();
            self.expect(Token::Colon)?;
            keys.push(key);
            values.push(self.expression(0)?);
        }
        self.node(start, Kind::Hash(self.arena.alloc_slice_copy(&keys), self.arena.alloc_slice_copy(&values)))
    }
}
