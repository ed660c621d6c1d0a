//! Evaluates an XPath expression on a document.

use std::cell::Cell;

use delta_error::{Error, Result};

use super::super::document::{Document, NodeKind, is_space};
use super::syntax::{Axis, Expr, Step};
use super::{functions, invalid};

/// The most nodes that one evaluation visits, since nested predicates take exponential time.
const MAX_VISITS: usize = 100_000_000;

pub(super) enum Value {
    /// The indices of nodes, in document order.
    Nodes(Vec<usize>),
    Boolean(bool),
    Number(f64),
    Text(String),
}

impl Value {
    pub(super) fn nodes(self) -> Result<Vec<usize>> {
        if let Self::Nodes(nodes) = self { Ok(nodes) } else { Err(invalid("nodes are needed")) }
    }

    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Nodes(nodes) => !nodes.is_empty(),
            Self::Boolean(value) => *value,
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Text(text) => !text.is_empty(),
        }
    }

    pub(super) fn number(&self, document: &Document) -> f64 {
        match self {
            Self::Boolean(value) => u8::from(*value).into(),
            Self::Number(number) => *number,
            _ => parse_number(&self.string(document)),
        }
    }

    pub(super) fn string(&self, document: &Document) -> String {
        match self {
            Self::Nodes(nodes) => {
                nodes.first().map_or_else(String::new, |at| text_of(document, *at))
            }
            Self::Boolean(value) => value.to_string(),
            // Adding zero drops the sign of a negative zero.
            Self::Number(number) => (number + 0.0).to_string().replace("inf", "Infinity"),
            Self::Text(text) => text.clone(),
        }
    }
}

pub(super) fn parse_number(text: &str) -> f64 {
    let text = text.trim_matches(is_space);
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b'-');
    text.parse().ok().filter(|_| is_plain).unwrap_or(f64::NAN)
}

/// Returns a node's own value, or all the text inside of an element.
pub(super) fn text_of(document: &Document, index: usize) -> String {
    let node = &document.nodes[index];
    let inside =
        document.nodes[index + 1..node.end].iter().filter(|own| own.kind == NodeKind::Text);
    [node].into_iter().chain(inside).map(|own| own.value.as_str()).collect()
}

/// The node that an expression is evaluated for, and its place among those of its step.
#[derive(Clone, Copy)]
pub(super) struct Focus<'a> {
    pub document: &'a Document,
    pub node: usize,
    pub position: usize,
    pub size: usize,
    visits: &'a Cell<usize>,
}

impl Focus<'_> {
    pub(super) fn evaluate_root(document: &Document, expr: &Expr) -> Result<Value> {
        Focus { document, node: 0, position: 1, size: 1, visits: &Cell::new(0) }.evaluate(expr)
    }

    #[recursive::recursive]
    fn evaluate(self, expr: &Expr) -> Result<Value> {
        Ok(match expr {
            Expr::Number(number) => Value::Number(*number),
            Expr::Text(text) => Value::Text(text.clone()),
            Expr::Root => Value::Nodes(vec![0]),
            Expr::Current => Value::Nodes(vec![self.node]),
            Expr::Negate(inner) => Value::Number(-self.evaluate(inner)?.number(self.document)),
            Expr::Binary(operator, operands) => self.binary(operator, operands)?,
            Expr::Call(name, arguments) => {
                let arguments = arguments.iter().map(|argument| self.evaluate(argument));
                functions::call(self, name, arguments.collect::<Result<_>>()?)?
            }
            Expr::Filter(inner, predicates) => {
                Value::Nodes(self.filter(self.evaluate(inner)?.nodes()?, predicates)?)
            }
            Expr::Path(start, steps) => {
                let start = self.evaluate(start)?.nodes()?;
                Value::Nodes(steps.iter().try_fold(start, |nodes, step| self.step(&nodes, step))?)
            }
        })
    }

    fn visit(self, count: usize) -> Result<()> {
        self.visits.update(|visits| visits.saturating_add(count));
        if self.visits.get() > MAX_VISITS {
            return Err(Error::unsupported(
                "an XPath expression that visits over 100 million nodes",
            ));
        }
        Ok(())
    }

    fn binary(self, operator: &str, [left, right]: &[Expr; 2]) -> Result<Value> {
        let left = self.evaluate(left)?;
        if matches!((operator, left.is_true()), ("or", true) | ("and", false)) {
            return Ok(Value::Boolean(left.is_true()));
        }
        let right = self.evaluate(right)?;
        let number = |value: &Value| value.number(self.document);
        Ok(match operator {
            "or" | "and" => Value::Boolean(right.is_true()),
            "|" => Value::Nodes(in_order([left.nodes()?, right.nodes()?].concat())),
            "+" => Value::Number(number(&left) + number(&right)),
            "-" => Value::Number(number(&left) - number(&right)),
            "*" => Value::Number(number(&left) * number(&right)),
            "div" => Value::Number(number(&left) / number(&right)),
            "mod" => Value::Number(number(&left) % number(&right)),
            _ => {
                let has_boolean =
                    [&left, &right].iter().any(|own| matches!(own, Value::Boolean(_)));
                let [left, right] = [left, right].map(|value| self.atoms(value, has_boolean));
                self.visit(left.len().saturating_mul(right.len()))?;
                let holds = |left| right.iter().any(|right| self.compare(operator, left, right));
                Value::Boolean(left.iter().any(holds))
            }
        })
    }

    /// Returns the values that a comparison tries for an operand.
    fn atoms(self, value: Value, has_boolean: bool) -> Vec<Value> {
        match value {
            Value::Nodes(nodes) if has_boolean => vec![Value::Boolean(!nodes.is_empty())],
            Value::Nodes(nodes) => {
                nodes.into_iter().map(|node| Value::Text(text_of(self.document, node))).collect()
            }
            single => vec![single],
        }
    }

    fn compare(self, operator: &str, left: &Value, right: &Value) -> bool {
        let number = |value: &Value| value.number(self.document);
        let is_equal = || match (left, right) {
            (Value::Boolean(_), _) | (_, Value::Boolean(_)) => left.is_true() == right.is_true(),
            (Value::Text(left), Value::Text(right)) => left == right,
            _ => number(left) == number(right),
        };
        match operator {
            "=" => is_equal(),
            "!=" => !is_equal(),
            "<" => number(left) < number(right),
            "<=" => number(left) <= number(right),
            ">" => number(left) > number(right),
            _ => number(left) >= number(right),
        }
    }

    fn step(self, from: &[usize], step: &Step) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for node in from {
            let mut nodes = self.axis(*node, step.axis);
            self.visit(nodes.len() + 1)?;
            nodes.retain(|index| {
                let node = &self.document.nodes[*index];
                step.kind.is_none_or(|kind| kind == node.kind)
                    && step.name.as_ref().is_none_or(|name| name == node.local_name())
            });
            found.extend(self.filter(nodes, &step.predicates)?);
            if found.len() > 2 * self.document.nodes.len() {
                found = in_order(found);
            }
        }
        Ok(in_order(found))
    }

    /// Returns the nodes on an axis, the nearest first.
    fn axis(self, from: usize, axis: Axis) -> Vec<usize> {
        let document = self.document;
        let node = &document.nodes[from];
        let is_content = |index: &usize| document.is_content(*index);
        let upward =
            std::iter::successors(Some(from), |at| (*at > 0).then(|| document.nodes[*at].parent));
        let siblings = || document.children(node.parent).filter(|_| from > 0 && is_content(&from));
        let descendants = (from + 1..node.end).filter(is_content);
        match axis {
            Axis::Itself => vec![from],
            Axis::Parent => upward.skip(1).take(1).collect(),
            Axis::Ancestor => upward.skip(1).collect(),
            Axis::AncestorOrSelf => upward.collect(),
            Axis::Attribute => document.attributes(from).collect(),
            Axis::Child => document.children(from).collect(),
            Axis::Descendant => descendants.collect(),
            Axis::DescendantOrSelf => [from].into_iter().chain(descendants).collect(),
            Axis::Following => (node.end..document.nodes.len()).filter(is_content).collect(),
            Axis::Preceding => (0..from)
                .rev()
                .filter(is_content)
                .filter(|at| document.nodes[*at].end <= from)
                .collect(),
            Axis::FollowingSibling => siblings().filter(|at| *at > from).collect(),
            Axis::PrecedingSibling => {
                let mut before: Vec<_> = siblings().take_while(|at| *at < from).collect();
                before.reverse();
                before
            }
        }
    }

    fn filter(self, mut nodes: Vec<usize>, predicates: &[Expr]) -> Result<Vec<usize>> {
        for predicate in predicates {
            let size = nodes.len();
            for (position, node) in (1..).zip(std::mem::take(&mut nodes)) {
                let is_kept = match (Self { node, position, size, ..self }).evaluate(predicate)? {
                    Value::Number(wanted) => wanted == position as f64,
                    other => other.is_true(),
                };
                nodes.extend(is_kept.then_some(node));
            }
        }
        Ok(nodes)
    }
}

fn in_order(mut nodes: Vec<usize>) -> Vec<usize> {
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}
