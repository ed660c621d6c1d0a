//! Compiles a physical expression to a [`Test`]. An unsupported expression becomes a test that
//! never skips.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, RecordBatchOptions};
use arrow::compute::{cast, sort};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr,
    IsNullExpr, LikeExpr, Literal, NotExpr, TryCastExpr,
};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use delta_log::Leaf;

use super::evaluate::without_negative_zero;
use super::{Op, Skipping, Term, Test};
use crate::column_path::{ExprRef, column_path};

/// The test that always says "may match".
const UNKNOWN: Test = Test::All(Vec::new());
/// The test that always says "cannot match".
const NEVER: Test = Test::Any(Vec::new());

pub(super) fn compile<'a>(
    conjuncts: impl IntoIterator<Item = &'a ExprRef>,
    table: &delta_log::Schema,
    schema: &SchemaRef,
) -> Option<Skipping> {
    let mut compiler = Compiler { table, schema, leaves: Vec::new(), paths: Vec::new() };
    let test = all(conjuncts.into_iter().map(|conjunct| compiler.may_be(conjunct, true)).collect());
    let mut implications = Vec::new();
    for (column, path) in compiler.paths.clone().iter().enumerate() {
        for (form, partitions) in super::generated::partitions_from(path, table) {
            let partitions = partitions
                .into_iter()
                .map(|name| compiler.generated_partition(name))
                .collect::<Option<_>>();
            implications.extend(partitions.map(|partitions| super::generated::Implication {
                column,
                form,
                partitions,
            }));
        }
    }
    (!is_unknown(&test)).then_some(Skipping {
        test,
        implications,
        leaves: compiler.leaves,
        paths: compiler.paths,
    })
}

fn is_unknown(test: &Test) -> bool {
    matches!(test, Test::All(parts) if parts.is_empty())
}

fn all(mut parts: Vec<Test>) -> Test {
    parts.retain(|part| !is_unknown(part));
    Test::All(parts)
}

fn any(parts: Vec<Test>) -> Test {
    if parts.iter().any(is_unknown) { UNKNOWN } else { Test::Any(parts) }
}

struct Compiler<'a> {
    table: &'a delta_log::Schema,
    schema: &'a SchemaRef,
    leaves: Vec<Leaf>,
    paths: Vec<Vec<String>>,
}

impl Compiler<'_> {
    /// Builds a test of whether `expr` may evaluate to `truth` for some row. NULL counts as neither
    /// TRUE nor FALSE.
    fn may_be(&mut self, expr: &ExprRef, truth: bool) -> Test {
        let known = self.leaves.len();
        let test = self.try_may_be(expr, truth).unwrap_or(UNKNOWN);
        if is_unknown(&test) {
            // Forget the columns that the discarded test added, so that their statistics are not
            // parsed.
            self.leaves.truncate(known);
            self.paths.truncate(known);
        }
        test
    }

    fn try_may_be(&mut self, expr: &ExprRef, truth: bool) -> Option<Test> {
        if let Some(dynamic) = expr.downcast_ref::<DynamicFilterPhysicalExpr>() {
            return Some(self.may_be(&dynamic.current().ok()?, truth));
        }
        if let Some(not) = expr.downcast_ref::<NotExpr>() {
            return Some(self.may_be(not.arg(), !truth));
        }
        let binary = expr.downcast_ref::<BinaryExpr>();
        if let Some(binary) = binary.filter(|binary| binary.op().is_logic_operator()) {
            let sides = vec![self.may_be(binary.left(), truth), self.may_be(binary.right(), truth)];
            return Some(if (*binary.op() == Operator::And) == truth {
                all(sides)
            } else {
                any(sides)
            });
        }
        if let Some(value) = constant(expr) {
            return Some(if value == ScalarValue::Boolean(Some(truth)) { UNKNOWN } else { NEVER });
        }
        if let Some(test) = self.on_partitions(expr, truth) {
            return Some(test);
        }
        if let Some(keys) = expr.downcast_ref::<delta_exec::KeyFilter>().filter(|_| truth) {
            return Some(self.may_be(keys.summary(), true));
        }
        if let Some(binary) = binary {
            return match (constant(binary.right()), *binary.op()) {
                (Some(value), op) => self.comparison(binary.left(), op, value, truth),
                (None, op) => {
                    self.comparison(binary.right(), op.swap()?, constant(binary.left())?, truth)
                }
            };
        }
        if let Some(list) = expr.downcast_ref::<InListExpr>() {
            let values = list.list().iter().map(constant).collect::<Option<Vec<_>>>()?;
            return self.membership(list.expr(), values, truth != list.negated());
        }
        if let Some(is_null) = expr.downcast_ref::<IsNullExpr>() {
            return self.null_test(is_null.arg(), !truth);
        }
        if let Some(is_not_null) = expr.downcast_ref::<IsNotNullExpr>() {
            return self.null_test(is_not_null.arg(), truth);
        }
        // A partitioned hash join pushes a CASE with one filter for each of its partitions.
        if let Some(case) = expr.downcast_ref::<CaseExpr>() {
            let results =
                case.when_then_expr().iter().map(|(_, result)| result).chain(case.else_expr());
            return Some(any(results.map(|result| self.may_be(result, truth)).collect()));
        }
        if let Some((text, prefix)) = required_prefix(expr, truth) {
            return Some(Test::StartsWith { column: self.term(text)?.column, prefix });
        }
        self.compare(expr, Op::Equal, vec![ScalarValue::Boolean(Some(truth))])
    }

    /// Builds a test that evaluates `expr` directly, if it reads only partition columns.
    fn on_partitions(&mut self, expr: &ExprRef, truth: bool) -> Option<Test> {
        let mut names: Vec<_> =
            collect_columns(expr).iter().map(|column| column.name().to_owned()).collect();
        names.sort_unstable();
        let is_partition =
            |name: &String| self.table.leaf(&[name]).is_some_and(|leaf| leaf.is_partition());
        if names.is_empty() || !names.iter().all(is_partition) || is_volatile(expr) {
            return None;
        }
        let fields = names.iter().map(|name| self.schema.field_with_name(name).ok().cloned());
        let schema = Arc::new(Schema::new(fields.collect::<Option<Vec<_>>>()?));
        let predicate = reassign_expr_columns(Arc::clone(expr), &schema).ok()?;
        let predicate = if truth { predicate } else { Arc::new(NotExpr::new(predicate)) };
        let columns =
            names.into_iter().map(|name| self.column(vec![name])).collect::<Option<_>>()?;
        Some(Test::Partition { predicate, columns, schema })
    }

    fn comparison(
        &mut self,
        expr: &ExprRef,
        op: Operator,
        value: ScalarValue,
        truth: bool,
    ) -> Option<Test> {
        let op = match if truth { op } else { op.negate()? } {
            Operator::IsNotDistinctFrom => {
                return match value {
                    ScalarValue::Boolean(Some(truth)) => Some(self.may_be(expr, truth)),
                    _ if value.is_null() => self.null_test(expr, false),
                    _ => self.compare(expr, Op::Equal, vec![value]),
                };
            }
            Operator::IsDistinctFrom if value.is_null() => return self.null_test(expr, true),
            Operator::IsDistinctFrom => {
                return Some(any(vec![
                    self.null_test(expr, false)?,
                    self.compare(expr, Op::NotEqual, vec![value])?,
                ]));
            }
            Operator::Eq => Op::Equal,
            Operator::NotEq => Op::NotEqual,
            Operator::Lt => Op::Less,
            Operator::LtEq => Op::LessOrEqual,
            Operator::Gt => Op::Greater,
            Operator::GtEq => Op::GreaterOrEqual,
            _ => return None,
        };
        self.compare(expr, op, vec![value])
    }

    fn membership(
        &mut self,
        expr: &ExprRef,
        values: Vec<ScalarValue>,
        is_in: bool,
    ) -> Option<Test> {
        if is_in {
            return self.compare(expr, Op::Equal, values);
        }
        let differs = values.into_iter().map(|value| self.compare(expr, Op::NotEqual, vec![value]));
        differs.collect::<Option<_>>().map(all)
    }

    fn compare(&mut self, expr: &ExprRef, op: Op, mut values: Vec<ScalarValue>) -> Option<Test> {
        let term = self.term(expr)?;
        values.retain(|value| !value.is_null());
        if values.is_empty() {
            return Some(NEVER);
        }
        let is_nan = |value: &ScalarValue| match value {
            ScalarValue::Float32(Some(number)) => number.is_nan(),
            ScalarValue::Float64(Some(number)) => number.is_nan(),
            _ => false,
        };
        let is_float = self.leaves[term.column].data_type().to_arrow("UTC").is_floating();
        // A maximum in the statistics may leave out NaN, which is greater than every number. So a
        // comparison with NaN, or `>`, `>=` or `<>` on floats, can skip only data that is all NULL.
        if values.iter().any(is_nan)
            || (is_float && matches!(op, Op::Greater | Op::GreaterOrEqual | Op::NotEqual))
        {
            return Some(Test::IsNull { column: term.column, negated: true });
        }
        let values = cast(&ScalarValue::iter_to_array(values).ok()?, term.casts.last()?).ok()?;
        let values = sort(&without_negative_zero(values), None).ok()?;
        (values.null_count() == 0).then_some(Test::Compare { term, op, values })
    }

    fn null_test(&mut self, expr: &ExprRef, negated: bool) -> Option<Test> {
        Some(Test::IsNull { column: self.column(column_path(expr, self.schema)?)?, negated })
    }

    /// Parses `expr` as a column inside order-preserving casts. The term's first cast is to the
    /// column's type in the query, whose time zone may differ from that of the statistics.
    fn term(&mut self, expr: &ExprRef) -> Option<Term> {
        let data_type = expr.data_type(self.schema).ok()?;
        let data_type = if data_type.is_string() { DataType::Utf8View } else { data_type };
        if let Some(path) = column_path(expr, self.schema) {
            return Some(Term { column: self.column(path)?, casts: vec![data_type] });
        }
        let mut term = self.term(cast_operand(expr)?)?;
        keeps_order(term.casts.last()?, &data_type).then(|| {
            term.casts.push(data_type);
            term
        })
    }

    fn column(&mut self, path: Vec<String>) -> Option<usize> {
        if let Some(index) = self.paths.iter().position(|known| *known == path) {
            return Some(index);
        }
        let column = self.schema.field_with_name(path.first()?).ok()?;
        Some(self.push(in_zone_of(self.table.leaf(&path)?, column), path))
    }

    /// Registers a generated partition column and returns its position. Timestamp values without a
    /// zone are read as NULL: the writer's zone is unknown, so they imply no bounds.
    fn generated_partition(&mut self, name: String) -> Option<usize> {
        let leaf = self.table.leaf(&[&name])?.without_local_times();
        let known = self.leaves.iter().position(|known| *known == leaf);
        Some(known.unwrap_or_else(|| self.push(leaf, vec![name])))
    }

    fn push(&mut self, leaf: Leaf, path: Vec<String>) -> usize {
        self.leaves.push(leaf);
        self.paths.push(path);
        self.paths.len() - 1
    }
}

/// Returns the operand if `expr` is a cast, or the function by which SQL casts a timestamp to DATE.
fn cast_operand(expr: &ExprRef) -> Option<&ExprRef> {
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        return call.args().first().filter(|_| call.name() == "date_of_timestamp");
    }
    let strict = expr.downcast_ref::<CastExpr>().map(CastExpr::expr);
    strict.or_else(|| expr.downcast_ref::<TryCastExpr>().map(TryCastExpr::expr))
}

fn keeps_order(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Timestamp(_, from), DataType::Timestamp(_, to)) => {
            from.is_some() == to.is_some()
        }
        // In a region, clocks are sometimes set back across midnight, so a later instant can have
        // an earlier date.
        (DataType::Timestamp(_, zone), DataType::Date32) => {
            zone.as_deref().is_none_or(|zone| zone == "UTC" || zone.starts_with(['+', '-']))
        }
        (DataType::Date32, DataType::Timestamp(..)) => true,
        _ => from == to || (from.is_numeric() && to.is_numeric()),
    }
}

/// Evaluates an expression that reads no column, such as a finished scalar subquery.
fn constant(expr: &ExprRef) -> Option<ScalarValue> {
    if let Some(literal) = expr.downcast_ref::<Literal>() {
        return Some(literal.value().clone());
    }
    if !collect_columns(expr).is_empty() || is_volatile(expr) {
        return None;
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch =
        RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row).ok()?;
    ScalarValue::try_from_array(&expr.evaluate(&batch).ok()?.into_array(1).ok()?, 0).ok()
}

/// For LIKE or `starts_with`, returns the string operand and the prefix that it must have for
/// `expr` to evaluate to `truth`.
fn required_prefix(expr: &ExprRef, truth: bool) -> Option<(&ExprRef, String)> {
    let text_of = |expr| Some(constant(expr)?.try_as_str()??.to_owned());
    if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        let (true, "starts_with", [text, prefix]) = (truth, call.name(), call.args()) else {
            return None;
        };
        return Some((text, text_of(prefix)?));
    }
    let like = expr
        .downcast_ref::<LikeExpr>()
        .filter(|like| !like.case_insensitive() && like.negated() != truth)?;
    let pattern = text_of(like.pattern())?;
    let mut characters = pattern.chars();
    let mut prefix = String::new();
    while let Some(character) = characters.next() {
        match character {
            '%' | '_' => break,
            '\\' => prefix.extend(characters.next()),
            _ => prefix.push(character),
        }
    }
    Some((like.expr(), prefix))
}

/// Makes `leaf` interpret timestamp partition values that have no zone in the time zone of
/// `column`.
pub(crate) fn in_zone_of(leaf: Leaf, column: &Field) -> Leaf {
    match column.data_type() {
        DataType::Timestamp(_, Some(zone)) => leaf.in_time_zone(zone),
        _ => leaf,
    }
}
