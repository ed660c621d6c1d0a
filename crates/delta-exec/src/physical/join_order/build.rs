//! Builds the operators of a tree of joins.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::{PhysicalExprRef, conjunction_opt};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{Condition, Graph, Operand, Set, columns_in, contains, members, renumbered};
use super::join::{Join, Size};
use super::search::Tree;
use super::sizes::Sizes;
use crate::estimates::row_width;
use crate::physical::{Plan, guarded_condition};

type Key = (PhysicalExprRef, PhysicalExprRef);

/// Returns the joins of `tree`, with the graph's output under the names of `schema`.
pub(super) fn plan(
    graph: &Graph,
    sizes: &Sizes,
    tree: &Tree,
    schema: &Schema,
    options: &ConfigOptions,
) -> Result<Plan> {
    let all = Builder { graph, sizes, options }.part(tree)?;
    if all.inputs != graph.all() {
        return internal_err!("a reordered join has lost an input");
    }
    if all.columns == graph.output && *all.plan.schema() == *schema {
        return Ok(all.plan);
    }
    let columns = graph.output.iter().zip(schema.fields()).map(|(column, field)| {
        Ok((all.local(&(Arc::new(Column::new(field.name(), *column)) as _))?, field.name().clone()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(ProjectionExec::try_new_with_schema_metadata(columns, all.plan, schema)?))
}

/// The join of some inputs.
struct Part {
    plan: Plan,
    inputs: Set,
    /// The graph's number for each column of `plan`.
    columns: Vec<usize>,
    positions: HashMap<usize, usize>,
}

impl Part {
    fn new(plan: Plan, inputs: Set, columns: Vec<usize>) -> Self {
        let positions = columns.iter().enumerate().map(|(index, own)| (*own, index)).collect();
        Self { plan, inputs, columns, positions }
    }

    /// Rewrites an expression on the graph's columns to one on those of `plan`.
    fn local(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        let schema = self.plan.schema();
        renumbered(expr, |column| {
            self.positions
                .get(&column)
                .map(|index| Column::new(schema.field(*index).name(), *index))
        })
    }
}

struct Builder<'a> {
    graph: &'a Graph,
    sizes: &'a Sizes<'a>,
    options: &'a ConfigOptions,
}

impl Builder<'_> {
    fn part(&self, tree: &Tree) -> Result<Part> {
        match tree {
            Tree::Input(index) => {
                let input = &self.graph.inputs[*index];
                let end = input.first_column + input.plan.schema().fields().len();
                Ok(Part::new(
                    Arc::clone(&input.plan),
                    1 << index,
                    (input.first_column..end).collect(),
                ))
            }
            Tree::Join(sides) => {
                let [left, right] = sides.as_ref();
                self.join(&self.narrowed(self.part(left)?)?, &self.narrowed(self.part(right)?)?)
            }
        }
    }

    fn join(&self, left: &Part, right: &Part) -> Result<Part> {
        let inputs = left.inputs | right.inputs;
        let conditions = self.graph.conditions.iter().filter(|condition| {
            let is_known = |set| contains(set, condition.needs());
            is_known(inputs) && !is_known(left.inputs) && !is_known(right.inputs)
        });
        let attached = [left, right].map(|side| self.graph.lone_attachment(side.inputs));
        let (kind, keys, filter) = match attached {
            [_, Some(own)] => (own.kind, own.keys.clone(), own.filter.clone()),
            [Some(own), None] => {
                let keys = own.keys.iter().map(|(kept, own)| (Arc::clone(own), Arc::clone(kept)));
                (own.kind.swap(), keys.collect(), own.filter.clone())
            }
            [None, None] => {
                let mut keys = self.class_keys(left.inputs, right.inputs);
                let mut terms = Vec::new();
                for condition in conditions {
                    match condition.as_key(left.inputs, right.inputs) {
                        Some(key) => keys.push(exprs_of(key)),
                        None => terms.push(as_expr(condition)),
                    }
                }
                return self.operator(left, right, JoinType::Inner, &keys, conjunction_opt(terms));
            }
        };
        let mut part = self.operator(left, right, kind, &keys, filter)?;
        if let Some(condition) = conjunction_opt(conditions.map(as_expr)) {
            part.plan = Arc::new(FilterExec::try_new(part.local(&condition)?, part.plan)?);
        }
        Ok(part)
    }

    fn operator(
        &self,
        left: &Part,
        right: &Part,
        kind: JoinType,
        keys: &[Key],
        filter: Option<PhysicalExprRef>,
    ) -> Result<Part> {
        let on = keys.iter().map(|key| Ok((left.local(&key.0)?, right.local(&key.1)?)));
        let join = Join {
            on: on.collect::<Result<_>>()?,
            filter: filter.map(|filter| join_filter(&filter, left, right)).transpose()?,
            kind,
            ..Join::inner(Arc::clone(&left.plan), Arc::clone(&right.plan))
        };
        let build = Size { width: row_width(&left.plan.schema()), ..self.sizes.of(left.inputs) };
        let columns = match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns.clone(),
            JoinType::RightSemi | JoinType::RightAnti => right.columns.clone(),
            _ => [&left.columns[..], &right.columns[..]].concat(),
        };
        Ok(Part::new(join.into_plan(build, self.options)?, left.inputs | right.inputs, columns))
    }

    /// Returns the keys that make all values of each class equal.
    fn class_keys(&self, left: Set, right: Set) -> Vec<Key> {
        let mut keys = Vec::new();
        for class in &self.graph.classes {
            let [left, right] = [left, right].map(|side| self.representatives(class, side));
            if let (Some(first_left), Some((first_right, others))) =
                (left.first(), right.split_first())
            {
                keys.extend(left.iter().map(|own| exprs_of((own, first_right))));
                keys.extend(others.iter().map(|own| exprs_of((first_left, own))));
            }
        }
        keys
    }

    /// Returns the values of `class` that stand for all those in `set`. Values of one input are not
    /// yet known to be equal. Otherwise one will do: that of the largest input, whose scan gains the
    /// most from a join's runtime filter.
    fn representatives<'c>(&self, class: &'c [Operand], set: Set) -> Vec<&'c Operand> {
        let own: Vec<_> = class.iter().filter(|member| contains(set, member.needs)).collect();
        if own.windows(2).all(|pair| pair[0].needs == pair[1].needs) {
            return own;
        }
        let rows = |member: &&Operand| self.sizes.of(member.needs).rows as u64;
        own.into_iter().max_by_key(rows).into_iter().collect()
    }

    /// Drops the columns of a join that nothing above it reads.
    fn narrowed(&self, part: Part) -> Result<Part> {
        if part.inputs.is_power_of_two() {
            return Ok(part);
        }
        let graph = self.graph;
        let mut exprs = Vec::new();
        for class in &graph.classes {
            if class.iter().any(|member| !contains(part.inputs, member.needs)) {
                let own = self.representatives(class, part.inputs);
                exprs.extend(own.into_iter().map(|member| Arc::clone(&member.expr)));
            }
        }
        let pending = graph.conditions.iter().filter(|own| !contains(part.inputs, own.needs()));
        exprs.extend(pending.map(as_expr));
        let others = members(graph.all() & !part.inputs);
        for attachment in others.filter_map(|input| graph.inputs[input].attachment.as_ref()) {
            exprs.extend(attachment.keys.iter().map(|(kept, _)| Arc::clone(kept)));
            exprs.extend(attachment.filter.clone());
        }
        let read: BTreeSet<_> =
            exprs.iter().flat_map(columns_in).chain(graph.output.iter().copied()).collect();
        let kept: Vec<_> = part.columns.iter().copied().filter(|own| read.contains(own)).collect();
        if kept.len() == part.columns.len() {
            return Ok(part);
        }
        let schema = part.plan.schema();
        let columns = kept.iter().map(|column| {
            let index = part.positions[column];
            let name = schema.field(index).name();
            (Arc::new(Column::new(name, index)) as PhysicalExprRef, name.clone())
        });
        let plan = ProjectionExec::try_new(columns, Arc::clone(&part.plan))?;
        Ok(Part::new(Arc::new(plan), part.inputs, kept))
    }
}

fn exprs_of((left, right): (&Operand, &Operand)) -> Key {
    (Arc::clone(&left.expr), Arc::clone(&right.expr))
}

fn as_expr(condition: &Condition) -> PhysicalExprRef {
    match condition {
        Condition::Equal(left, right) => {
            let (left, right) = exprs_of((left, right));
            Arc::new(BinaryExpr::new(left, Operator::Eq, right))
        }
        Condition::Other(term) => Arc::clone(&term.expr),
    }
}

fn join_filter(condition: &PhysicalExprRef, left: &Part, right: &Part) -> Result<JoinFilter> {
    let read: BTreeSet<_> = columns_in(condition).collect();
    let mut columns = HashMap::new();
    let mut fields = Vec::new();
    let mut indices = Vec::new();
    for (part, side) in [(left, JoinSide::Left), (right, JoinSide::Right)] {
        let schema = part.plan.schema();
        for (index, column) in part.columns.iter().enumerate().filter(|(_, c)| read.contains(c)) {
            columns.insert(*column, Column::new(schema.field(index).name(), fields.len()));
            fields.push(Arc::clone(&schema.fields()[index]));
            indices.push(ColumnIndex { index, side });
        }
    }
    // The conditions of several joins may have come together, and the earlier guard the later.
    let condition = guarded_condition(&renumbered(condition, |own| columns.get(&own).cloned())?)?;
    Ok(JoinFilter::new(condition, indices, Arc::new(Schema::new(fields))))
}
