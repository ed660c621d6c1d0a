//! Flattens a tree of joins into its inputs and the conditions between them.
//!
//! The columns of all inputs are numbered consecutively, and every expression here uses those
//! numbers. An expression that can fail needs all inputs that were joined below it, so in no order
//! does it see a row that it did not see before.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::{collect_columns, split_conjunction};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::projection::ProjectionExec;

use super::join::Join;
use crate::exprs::widens;
use crate::physical::guards::can_fail;
use crate::physical::{Plan, has_lambda};

/// How many joins one graph has at most. Those further down form graphs of their own.
const MAX_JOINS: usize = 23;

/// A set of inputs, with one bit for each.
pub(super) type Set = u32;

#[derive(Default)]
pub(super) struct Graph {
    pub inputs: Vec<Input>,
    /// Each column's field, and the input that it belongs to.
    pub columns: Vec<(FieldRef, usize)>,
    /// Groups of equal values, each of which reads one input.
    pub classes: Vec<Vec<Operand>>,
    /// The other conditions of inner joins, lowest join first.
    pub conditions: Vec<Condition>,
    pub output: Vec<usize>,
    joins: usize,
}

pub(super) struct Input {
    pub plan: Plan,
    pub first_column: usize,
    pub attachment: Option<Attachment>,
}

/// How the right side of a left, semi or anti join is joined. That can happen at any point at which
/// the inputs that it `needs` are joined.
pub(super) struct Attachment {
    pub kind: JoinType,
    pub needs: Set,
    /// The input's own key is the second of each pair.
    pub keys: Vec<(PhysicalExprRef, PhysicalExprRef)>,
    pub filter: Option<PhysicalExprRef>,
}

pub(super) struct Operand {
    pub expr: PhysicalExprRef,
    pub needs: Set,
}

pub(super) enum Condition {
    /// An equality that is a key of a join that has one operand on each side.
    Equal(Operand, Operand),
    Other(Operand),
}

/// A subtree: its inputs, and the numbers of its output columns.
struct Part {
    inputs: Set,
    columns: Vec<usize>,
}

impl Graph {
    /// Returns the graph of `node`, if that is a join that can be moved.
    pub(super) fn of(node: &Plan) -> Result<Option<Self>> {
        if !Join::of(node).is_some_and(|join| is_movable(&join)) {
            return Ok(None);
        }
        let mut graph = Self::default();
        graph.output = graph.add(node)?.columns;
        Ok(Some(graph))
    }

    pub(super) fn all(&self) -> Set {
        (1 << self.inputs.len()) - 1
    }

    /// Returns the attachment of the only input of `set`.
    pub(super) fn lone_attachment(&self, set: Set) -> Option<&Attachment> {
        let input = self.inputs.get(set.trailing_zeros() as usize)?;
        input.attachment.as_ref().filter(|_| set.is_power_of_two())
    }

    /// Whether the inputs of `set` can be joined without any other.
    pub(super) fn is_closed(&self, set: Set) -> bool {
        let mut attachments = members(set).filter_map(|own| self.inputs[own].attachment.as_ref());
        set.is_power_of_two() || attachments.all(|attachment| contains(set, attachment.needs))
    }

    #[recursive::recursive]
    fn add(&mut self, node: &Plan) -> Result<Part> {
        let mut below = node;
        let mut picks = Vec::new();
        while let Some(projection) = below.downcast_ref::<ProjectionExec>()
            && let Some(picked) = picked_columns(projection)
        {
            picks.push(picked);
            below = projection.input();
        }
        let Some(join) = Join::of(below).filter(|join| self.joins < MAX_JOINS && is_movable(join))
        else {
            return Ok(self.add_input(node));
        };
        self.joins += 1;
        let mut part = self.add_join(&join)?;
        for picked in picks.into_iter().rev() {
            part.columns = picked.into_iter().map(|index| part.columns[index]).collect();
        }
        Ok(part)
    }

    fn add_input(&mut self, node: &Plan) -> Part {
        let index = self.inputs.len();
        let first_column = self.columns.len();
        self.columns.extend(node.schema().fields().iter().map(|field| (Arc::clone(field), index)));
        self.inputs.push(Input { plan: Arc::clone(node), first_column, attachment: None });
        Part { inputs: 1 << index, columns: (first_column..self.columns.len()).collect() }
    }

    fn add_join(&mut self, join: &Join) -> Result<Part> {
        let is_inner = join.kind == JoinType::Inner;
        let keeps_right =
            matches!(join.kind, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
        let left = if keeps_right { self.add_input(&join.left) } else { self.add(&join.left)? };
        let right = if is_inner || keeps_right {
            self.add(&join.right)?
        } else {
            self.add_input(&join.right)
        };
        let inputs = left.inputs | right.inputs;
        let keys = join.on.iter().map(|(on_left, on_right)| {
            Ok((self.operand(on_left, &left)?, self.operand(on_right, &right)?))
        });
        let mut keys = keys.collect::<Result<Vec<_>>>()?;
        let mut terms = Vec::new();
        if let Some(filter) = &join.filter {
            let columns = filter.column_indices().iter().map(|column| {
                (if column.side == JoinSide::Left { &left } else { &right }).columns[column.index]
            });
            let both = Part { inputs, columns: columns.collect() };
            for term in split_conjunction(filter.expression()) {
                terms.push(self.operand(term, &both)?);
            }
        }
        let mut columns = [&left.columns[..], &right.columns[..]].concat();
        if is_inner {
            keys.into_iter().for_each(|(left, right)| self.equate(left, right));
            let needs =
                |term: &Operand| if term.needs.is_power_of_two() { inputs } else { term.needs };
            let terms = terms.into_iter().map(|term| Operand { needs: needs(&term), ..term });
            self.conditions.extend(terms.map(Condition::Other));
            return Ok(Part { inputs, columns });
        }
        let (kept, own, kind) = if keeps_right {
            keys.iter_mut().for_each(|(left, right)| std::mem::swap(left, right));
            (right, left, join.kind.swap())
        } else {
            (left, right, join.kind)
        };
        let operands = keys.iter().map(|(key, _)| key).chain(&terms);
        let needs = operands.fold(0, |all, operand| all | operand.needs) & kept.inputs;
        self.inputs[own.inputs.trailing_zeros() as usize].attachment = Some(Attachment {
            kind,
            needs: if needs == 0 { kept.inputs } else { needs },
            keys: keys.into_iter().map(|(kept, own)| (kept.expr, own.expr)).collect(),
            filter: conjunction_opt(terms.into_iter().map(|t| t.expr)),
        });
        if kind != JoinType::Left {
            columns = kept.columns;
        }
        Ok(Part { inputs, columns })
    }

    /// Renumbers the columns of an expression on the output of `part`.
    fn operand(&self, expr: &PhysicalExprRef, part: &Part) -> Result<Operand> {
        let expr = renumbered(expr, |index| {
            let column = *part.columns.get(index)?;
            Some(Column::new(self.columns[column].0.name(), column))
        })?;
        let read = columns_in(&expr).fold(0, |all, column| all | 1 << self.columns[column].1);
        let needs = if read == 0 || self.can_fail(&expr)? { part.inputs } else { read };
        Ok(Operand { expr, needs })
    }

    fn can_fail(&self, expr: &PhysicalExprRef) -> Result<bool> {
        let without_widening = Arc::clone(expr).transform_up(|part| {
            let operand = part.downcast_ref::<CastExpr>().and_then(|cast| {
                let (field, _) = &self.columns[cast.expr().downcast_ref::<Column>()?.index()];
                widens(field.data_type(), cast.cast_type()).then(|| Arc::clone(cast.expr()))
            });
            Ok(operand.map_or(Transformed::no(part), Transformed::yes))
        });
        Ok(can_fail(&without_widening?.data))
    }

    fn equate(&mut self, left: Operand, right: Operand) {
        // The columns of an attached input have their final values only after its own join.
        let is_plain = |operand: &Operand| {
            operand.needs.is_power_of_two() && self.lone_attachment(operand.needs).is_none()
        };
        if !is_plain(&left) || !is_plain(&right) {
            return self.conditions.push(Condition::Equal(left, right));
        }
        let mut united = Vec::new();
        for operand in [left, right] {
            match self.classes.iter().position(|class| class.contains(&operand)) {
                Some(index) => united.extend(self.classes.remove(index)),
                None if united.contains(&operand) => {}
                None => united.push(operand),
            }
        }
        self.classes.push(united);
    }
}

impl PartialEq for Operand {
    fn eq(&self, other: &Self) -> bool {
        self.needs == other.needs && self.expr.eq(&other.expr)
    }
}

impl Condition {
    pub(super) fn needs(&self) -> Set {
        match self {
            Self::Equal(left, right) => left.needs | right.needs,
            Self::Other(term) => term.needs,
        }
    }

    /// If this is a key of the join of `left` and `right`, returns its operands for those sides.
    pub(super) fn as_key(&self, left: Set, right: Set) -> Option<(&Operand, &Operand)> {
        let Self::Equal(first, second) = self else { return None };
        [(first, second), (second, first)]
            .into_iter()
            .find(|(first, second)| contains(left, first.needs) && contains(right, second.needs))
    }
}

fn is_movable(join: &Join) -> bool {
    let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
    let mut exprs = keys.chain(join.filter.as_ref().map(|filter| filter.expression()));
    !matches!(join.kind, JoinType::Full | JoinType::LeftMark | JoinType::RightMark)
        && join.null_equality == NullEquality::NullEqualsNothing
        && !exprs.any(|expr| is_volatile(expr) || has_lambda(expr))
}

fn picked_columns(projection: &ProjectionExec) -> Option<Vec<usize>> {
    projection.expr().iter().map(|column| column.expr.downcast_ref().map(Column::index)).collect()
}

pub(super) fn contains(set: Set, part: Set) -> bool {
    set & part == part
}

pub(super) fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

pub(super) fn columns_in(expr: &PhysicalExprRef) -> impl Iterator<Item = usize> + use<> {
    collect_columns(expr).into_iter().map(|column| column.index())
}

/// Replaces each column of `expr` with the one that `column` returns for its index.
pub(super) fn renumbered(
    expr: &PhysicalExprRef,
    column: impl Fn(usize) -> Option<Column>,
) -> Result<PhysicalExprRef> {
    let replace = |part: PhysicalExprRef| {
        let Some(old) = part.downcast_ref::<Column>() else { return Ok(Transformed::no(part)) };
        let new = column(old.index())
            .ok_or_else(|| internal_datafusion_err!("a reordered join has lost `{old}`"))?;
        Ok(Transformed::yes(Arc::new(new) as PhysicalExprRef))
    };
    Arc::clone(expr).transform_up(replace).data()
}
