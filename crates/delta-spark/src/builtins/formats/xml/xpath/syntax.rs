//! Parses XPath 1.0.

use delta_error::{Error, Result};

use super::super::document::{NodeKind, is_name_part, is_name_start, is_space};
use super::{functions, invalid};

/// The most operands that an expression has, which also bounds how deeply it nests.
const MAX_OPERANDS: usize = 200;

/// The binary operators, from those that bind least. A longer one precedes its own start.
const OPERATORS: [&[&str]; 6] =
    [&["or"], &["and"], &["=", "!="], &["<=", "<", ">=", ">"], &["+", "-"], &["*", "div", "mod"]];

pub(super) enum Expr {
    Number(f64),
    Text(String),
    Root,
    /// The node in focus.
    Current,
    Negate(Box<Expr>),
    Binary(&'static str, Box<[Expr; 2]>),
    Call(String, Vec<Expr>),
    /// Nodes and the predicates that they must pass.
    Filter(Box<Expr>, Vec<Expr>),
    Path(Box<Expr>, Vec<Step>),
}

pub(super) struct Step {
    pub axis: Axis,
    /// The kind and the name that a node must have, where they matter.
    pub kind: Option<NodeKind>,
    pub name: Option<String>,
    pub predicates: Vec<Expr>,
}

impl Step {
    fn any_node(axis: Axis) -> Self {
        Self { axis, kind: None, name: None, predicates: Vec::new() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Axis {
    Ancestor,
    AncestorOrSelf,
    Attribute,
    Child,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

pub(super) fn parse(path: &str) -> Result<Expr> {
    let mut parser = Parser { rest: path, operands: 0 };
    let expr = parser.binary(0)?;
    if parser.ahead().is_empty() { Ok(expr) } else { Err(parser.unexpected()) }
}

struct Parser<'a> {
    rest: &'a str,
    operands: usize,
}

impl<'a> Parser<'a> {
    fn ahead(&self) -> &'a str {
        self.rest.trim_start_matches(is_space)
    }

    fn unexpected(&self) -> Error {
        match self.ahead() {
            "" => invalid("it ends too early"),
            rest => invalid(format!("`{rest:.30}` is unexpected")),
        }
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let is_whole = !symbol.starts_with(is_name_start) || self.name().0 == symbol;
        let rest = self.ahead().strip_prefix(symbol).filter(|_| is_whole);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Returns the name ahead, which is empty if there is none, and the text after it.
    fn name(&self) -> (&'a str, &'a str) {
        let ahead = self.ahead();
        let length = ahead.find(|next| !is_name_part(next)).unwrap_or(ahead.len());
        let (name, rest) =
            ahead.split_at(if ahead.starts_with(is_name_start) { length } else { 0 });
        (name, rest.trim_start_matches(is_space))
    }

    #[recursive::recursive]
    fn binary(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expr::Binary(operator, Box::new([left, self.binary(level + 1)?]));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        self.operands += 1;
        if self.operands > MAX_OPERANDS {
            return Err(Error::unsupported("an XPath expression of more than 200 operands"));
        }
        if self.eat("-") {
            return Ok(Expr::Negate(Box::new(self.unary()?)));
        }
        let left = self.path()?;
        Ok(if self.eat("|") { Expr::Binary("|", Box::new([left, self.unary()?])) } else { left })
    }

    fn path(&mut self) -> Result<Expr> {
        let mut steps = Vec::new();
        let start = if self.ahead().starts_with('/') {
            let after = self.ahead()[1..].trim_start_matches(is_space);
            if !after.starts_with(|next| is_name_start(next) || "/.@*".contains(next)) {
                self.rest = after;
            }
            Expr::Root
        } else if let Some(primary) = self.primary()? {
            let predicates = self.predicates()?;
            if predicates.is_empty() {
                primary
            } else {
                Expr::Filter(Box::new(primary), predicates)
            }
        } else {
            steps.push(self.step()?);
            Expr::Current
        };
        loop {
            if self.eat("//") {
                steps.push(Step::any_node(Axis::DescendantOrSelf));
            } else if !self.eat("/") {
                break;
            }
            steps.push(self.step()?);
        }
        Ok(if steps.is_empty() { start } else { Expr::Path(Box::new(start), steps) })
    }

    fn primary(&mut self) -> Result<Option<Expr>> {
        if let Some(text) = self.literal() {
            return Ok(Some(Expr::Text(text)));
        }
        if self.eat("(") {
            let inner = self.binary(0)?;
            return self.expect(")").map(|()| Some(inner));
        }
        let ahead = self.ahead();
        let rest = ahead.trim_start_matches(|next: char| next.is_ascii_digit() || next == '.');
        if let Ok(number) = ahead[..ahead.len() - rest.len()].parse() {
            self.rest = rest;
            return Ok(Some(Expr::Number(number)));
        }
        let (name, rest) = self.name();
        let is_node_test = matches!(name, "node" | "text" | "comment" | "processing-instruction");
        let Some(rest) = rest.strip_prefix('(').filter(|_| !is_node_test) else { return Ok(None) };
        self.rest = rest;
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.binary(0)?);
        }
        functions::check(name, arguments.len())?;
        Ok(Some(Expr::Call(name.to_owned(), arguments)))
    }

    fn literal(&mut self) -> Option<String> {
        let quoted = |quote| self.ahead().strip_prefix(quote)?.split_once(quote);
        let (text, rest) = quoted('"').or_else(|| quoted('\''))?;
        self.rest = rest;
        Some(text.to_owned())
    }

    fn predicates(&mut self) -> Result<Vec<Expr>> {
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.binary(0)?);
            self.expect("]")?;
        }
        Ok(predicates)
    }

    fn step(&mut self) -> Result<Step> {
        if self.eat("..") {
            return Ok(Step::any_node(Axis::Parent));
        }
        if self.eat(".") {
            return Ok(Step::any_node(Axis::Itself));
        }
        let axis = self.axis()?;
        let usual = if axis == Axis::Attribute { NodeKind::Attribute } else { NodeKind::Element };
        let (kind, name) = if self.eat("*") { (Some(usual), None) } else { self.node_test(usual)? };
        Ok(Step { axis, kind, name, predicates: self.predicates()? })
    }

    fn axis(&mut self) -> Result<Axis> {
        let (name, rest) = self.name();
        let Some(rest) = rest.strip_prefix("::") else {
            return Ok(if self.eat("@") { Axis::Attribute } else { Axis::Child });
        };
        self.rest = rest;
        Ok(match name {
            "ancestor" => Axis::Ancestor,
            "ancestor-or-self" => Axis::AncestorOrSelf,
            "attribute" => Axis::Attribute,
            "child" => Axis::Child,
            "descendant" => Axis::Descendant,
            "descendant-or-self" => Axis::DescendantOrSelf,
            "following" => Axis::Following,
            "following-sibling" => Axis::FollowingSibling,
            "parent" => Axis::Parent,
            "preceding" => Axis::Preceding,
            "preceding-sibling" => Axis::PrecedingSibling,
            "self" => Axis::Itself,
            _ => return Err(Error::unsupported(format!("the XPath axis `{name}`"))),
        })
    }

    fn node_test(&mut self, usual: NodeKind) -> Result<(Option<NodeKind>, Option<String>)> {
        let (name, rest) = self.name();
        if name.is_empty() {
            return Err(self.unexpected());
        }
        if rest.starts_with(':') {
            return Err(Error::unsupported(format!("the prefix `{name}:` in an XPath expression"))
                .with_advice("Write the name without it"));
        }
        self.rest = rest;
        if !self.eat("(") {
            return Ok((Some(usual), Some(name.to_owned())));
        }
        let test = match name {
            "node" => (None, None),
            "text" => (Some(NodeKind::Text), None),
            "comment" => (Some(NodeKind::Comment), None),
            "processing-instruction" => (Some(NodeKind::Instruction), self.literal()),
            _ => return Err(invalid(format!("`{name}()` is not a step"))),
        };
        self.expect(")").map(|()| test)
    }
}
