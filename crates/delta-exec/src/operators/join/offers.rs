//! Follows the key of a join down its probe side, to the scans that the key's values come from.
//!
//! A scan may drop the rows whose value the build side lacks, or only some of them. That is safe if
//! the operators in between then change only rows with such a value, which the join drops anyway.
//! Columns are followed by their index, since names can repeat.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use super::Plan;
use super::runtime_filter::{self, Purpose, RuntimeFilter};
use super::spec::Spec;
use crate::exprs::widens;

/// Only the offers of the nearest joins are followed, so that a long chain is planned in linear time.
const MAX_OFFERS: usize = 16;

/// The filters that scans have taken from one join.
pub(super) type Takers = Rc<RefCell<Vec<RuntimeFilter>>>;

/// A join's offer to filter a column of some operator's output.
#[derive(Clone)]
pub(super) struct Offer {
    column: usize,
    /// The number of the join's key, and its type, to which the column can be cast without loss.
    key: usize,
    key_type: DataType,
    /// Whether nothing is computed from the rows between here and the join.
    is_direct: bool,
    takers: Takers,
}

impl Offer {
    /// Moves the offer to the column of `input` that `value` reads, if it does no more than that.
    fn follow(&self, value: &PhysicalExprRef, input: &Schema) -> Option<Self> {
        Some(Self { column: source_of(value, input)?, ..self.clone() })
    }

    /// Creates a filter for rows of this `schema`, which passes all of them until the join sets it.
    fn filter(&self, schema: &SchemaRef, purpose: Purpose) -> RuntimeFilter {
        let field = schema.field(self.column);
        let column = Arc::new(Column::new(field.name(), self.column)) as PhysicalExprRef;
        let filter = Arc::new(DynamicFilterPhysicalExpr::new(vec![Arc::clone(&column)], lit(true)));
        let value = if *field.data_type() == self.key_type {
            column
        } else {
            Arc::new(CastExpr::new(column, self.key_type.clone(), None))
        };
        RuntimeFilter { key: self.key, value, schema: Arc::clone(schema), purpose, filter }
    }
}

fn source_of(value: &PhysicalExprRef, input: &Schema) -> Option<usize> {
    let Some(cast) = value.downcast_ref::<CastExpr>() else {
        return value.downcast_ref::<Column>().map(Column::index);
    };
    let column = source_of(cast.expr(), input)?;
    widens(&cast.expr().data_type(input).ok()?, cast.cast_type()).then_some(column)
}

/// Adds the offers of a join to those for its probe side.
pub(super) fn add_keys(spec: &Spec, takers: &Takers, offers: &mut Vec<Offer>) {
    if spec.keeps_probe_rows() {
        return;
    }
    offers.extend(spec.keys.iter().enumerate().filter_map(|(number, key)| {
        let key_type = key.probe.data_type(&spec.probe).ok().filter(runtime_filter::supports)?;
        let column = source_of(&key.probe, &spec.probe)?;
        (key.build.data_type(&spec.build).ok()? == key_type).then(|| Offer {
            column,
            key: number,
            key_type,
            is_direct: true,
            takers: Rc::clone(takers),
        })
    }));
    offers.drain(..offers.len().saturating_sub(MAX_OFFERS));
}

/// Returns the offers for the build side and for the probe side of a join.
pub(super) fn through_join(spec: &Spec, offers: Vec<Offer>) -> [Vec<Offer>; 2] {
    let mut sides = [Vec::new(), Vec::new()];
    let schemas = [&spec.build, &spec.probe];
    let keeps = [spec.keeps_build_rows(), spec.keeps_probe_rows()];
    let computes = spec.filter.is_some()
        || spec.keys.iter().any(|key| !(key.build.is::<Column>() && key.probe.is::<Column>()));
    for offer in offers {
        let source = &spec.columns[offer.column];
        let (own, other) = if source.side == JoinSide::Left { (0, 1) } else { (1, 0) };
        if source.side == JoinSide::None || spec.kind == JoinType::Full || keeps[other] {
            continue;
        }
        let below = Offer {
            column: source.index,
            is_direct: offer.is_direct && !computes,
            ..offer.clone()
        };
        // Filtering the other side of an outer, anti or mark join turns matched rows into unmatched
        // ones. They are dropped above, but an expression on the way there could fail for them.
        if !keeps[own] || offer.is_direct {
            let equal = spec.keys.iter().map(|key| [&key.build, &key.probe]).filter(|values| {
                values[own].downcast_ref::<Column>().is_some_and(|at| at.index() == source.index)
            });
            sides[other].extend(
                equal.filter_map(|values| below.follow(values[other], schemas[other])).take(1),
            );
        }
        sides[own].push(below);
    }
    sides
}

/// Returns the offers for each input of an operator that is not a join.
pub(super) fn through(node: &Plan, offers: Vec<Offer>) -> Vec<Offer> {
    if offers.is_empty() || node.fetch().is_some() {
        return Vec::new();
    }
    if node.is::<UnionExec>() || node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>()
    {
        return offers;
    }
    let input = node.children()[0].schema();
    let follow = |value: &dyn Fn(usize) -> Option<PhysicalExprRef>, is_direct: bool| {
        let moved = offers.iter().filter_map(|offer| offer.follow(&value(offer.column)?, &input));
        moved.map(|offer| Offer { is_direct: offer.is_direct && is_direct, ..offer }).collect()
    };
    let column = |index: usize| Some(Arc::new(Column::new("", index)) as PhysicalExprRef);
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        let values = || projection.expr().iter().map(|own| &own.expr);
        if values().any(is_volatile) {
            return Vec::new();
        }
        let is_direct = values().all(|value| source_of(value, &input).is_some());
        follow(&|index| values().nth(index).cloned(), is_direct)
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        let positions = filter.projection().as_ref();
        follow(&|index| column(positions.map_or(index, |all| all[index])), false)
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let keys = if groups.has_grouping_set() { &[] } else { groups.expr() };
        follow(&|index| keys.get(index).map(|(key, _)| Arc::clone(key)), true)
    } else if let Some(windows) = windows_of(node) {
        let divides = |index: usize, window: &Arc<dyn WindowExpr>| {
            let keys = window.partition_by().iter().filter_map(|key| key.downcast_ref::<Column>());
            keys.map(Column::index).any(|key| key == index)
        };
        follow(
            &|index| column(index).filter(|_| windows.iter().all(|own| divides(index, own))),
            true,
        )
    } else if node.is::<SortExec>() {
        follow(&column, false)
    } else {
        Vec::new()
    }
}

/// Deals with an operator that combines the rows of a group, given the `offers` for its input.
///
/// A scan may drop only a part of a group, whose result is then wrong. The join drops that result,
/// but an expression on the way could fail for it, by dividing by a sum for example. So for such
/// offers this returns conditions that drop the rest of the group.
pub(super) fn for_whole_groups(node: &Plan, offers: &mut [Offer]) -> Vec<PhysicalExprRef> {
    let reads_rows = |own: &AggregateExec| own.mode().input_mode() == AggregateInputMode::Raw;
    if !node.downcast_ref().is_some_and(reads_rows) && windows_of(node).is_none() {
        return Vec::new();
    }
    let schema = node.children()[0].schema();
    let mut conditions = Vec::new();
    for offer in offers {
        if !std::mem::take(&mut offer.is_direct) {
            let filter = offer.filter(&schema, Purpose::WholeGroups);
            conditions.push(Arc::clone(&filter.filter) as _);
            offer.takers.borrow_mut().push(filter);
        }
    }
    conditions
}

fn windows_of(node: &Plan) -> Option<&[Arc<dyn WindowExpr>]> {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    bounded.or_else(|| node.downcast_ref().map(WindowAggExec::window_expr))
}

/// Gives the offers to a leaf of the plan, if it is a scan that takes filters.
pub(super) fn to_scan(node: Plan, offers: Vec<Offer>, options: &ConfigOptions) -> Result<Plan> {
    let Some(scan) = node.downcast_ref::<DataSourceExec>().filter(|_| node.fetch().is_none())
    else {
        return Ok(node);
    };
    let schema = node.schema();
    let mut source = Arc::clone(scan.data_source());
    let purpose = if source.is::<FileScanConfig>() { Purpose::Statistics } else { Purpose::Scan };
    // The nearest join is first, since the plan has it there for dropping the most rows.
    for offer in offers.into_iter().rev() {
        let filter = offer.filter(&schema, purpose);
        let taken = source.try_pushdown_filters(vec![Arc::clone(&filter.filter) as _], options)?;
        if let Some(filtered) = taken.updated_node {
            source = filtered;
            offer.takers.borrow_mut().push(filter);
        }
    }
    if Arc::ptr_eq(&source, scan.data_source()) {
        return Ok(node);
    }
    Ok(Arc::new(scan.clone().with_data_source(source)))
}
