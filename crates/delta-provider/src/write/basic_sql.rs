//! Compiles the subset of Spark SQL that means the same in DataFusion. A write uses this compiler
//! unless it is given a full Spark compiler.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{DFSchema, ScalarValue, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::context::ExecutionProps;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions::math::expr_fn::nanvl;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, Volatility, binary_expr, create_udf, ident, lit,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Ident, UnaryOperator, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::SqlCompiler;
use super::columns::position_in;

/// The longest SQL text, in bytes. This bounds the recursion over chains of operators.
const MAX_TEXT: usize = 4096;

/// The default [`SqlCompiler`], which accepts only literals and simple predicates.
#[derive(Debug)]
pub(super) struct BasicSql;

fn unsupported() -> DataFusionError {
    plan_datafusion_err!(
        "it needs Spark's meaning of SQL. Give the write a compiler with DeltaWrite::with_compiler"
    )
}

impl SqlCompiler for BasicSql {
    fn compile(
        &self,
        sql: &str,
        columns: &SchemaRef,
        result: &DataType,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        // This parser treats backslash escapes and double quotes differently from Spark.
        if sql.len() > MAX_TEXT || sql.contains(['\\', '"']) {
            return Err(unsupported());
        }
        let mut parser =
            Parser::new(&GenericDialect).try_with_sql(sql).map_err(|_| unsupported())?;
        let parsed = parser.parse_expr().ok().filter(|_| parser.peek_token() == Token::EOF);
        let condition = |parsed: &ast::Expr| {
            Columns(columns).condition(parsed).filter(|_| *result == DataType::Boolean)
        };
        let condition = parsed
            .and_then(|parsed| constant(&parsed, result).or_else(|| condition(&parsed)))
            .ok_or_else(unsupported)?;
        create_physical_expr(
            &condition,
            &DFSchema::try_from(Arc::clone(columns))?,
            &ExecutionProps::new(),
            &Default::default(),
        )
    }
}

/// Returns the default of each column that has one, by column name, for DataFusion's INSERT. A
/// default that is not a literal becomes an expression that fails when it is evaluated.
pub(crate) fn column_defaults(table: &delta_log::Schema) -> HashMap<String, Expr> {
    let defaults = table.fields().iter().filter_map(|field| {
        let sql = field.default_expression()?;
        let name = field.name().to_owned();
        let data_type = field.data_type().to_arrow("UTC");
        let refusal = format!("the default of `{name}` is ({sql}), which needs Spark's meaning of SQL. Give the column a value");
        let value = super::rules::constant(&BasicSql, sql, &data_type).map(lit).unwrap_or_else(|_| {
            let refuse = Arc::new(move |_: &[ColumnarValue]| Err(plan_datafusion_err!("{refusal}")));
            create_udf("default", Vec::new(), data_type, Volatility::Volatile, refuse).call(Vec::new())
        });
        Some((name, value))
    });
    defaults.collect()
}

/// Translates predicates over a schema. Each method returns `None` for unsupported SQL.
struct Columns<'a>(&'a SchemaRef);

impl Columns<'_> {
    fn condition(&self, sql: &ast::Expr) -> Option<Expr> {
        let negate = |condition: Expr, negated: bool| if negated { !condition } else { condition };
        Some(match sql {
            ast::Expr::Nested(inner) => self.condition(inner)?,
            ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => !self.condition(expr)?,
            ast::Expr::IsNull(value) => self.column(value)?.0.is_null(),
            ast::Expr::IsNotNull(value) => self.column(value)?.0.is_not_null(),
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                self.condition(left)?.and(self.condition(right)?)
            }
            ast::Expr::BinaryOp { left, op: BinaryOperator::Or, right } => {
                self.condition(left)?.or(self.condition(right)?)
            }
            ast::Expr::BinaryOp { left, op, right } => {
                self.compare(left, comparison(op)?, right)?
            }
            ast::Expr::Between { expr, negated, low, high } => negate(
                self.compare(expr, Operator::GtEq, low)?.and(self.compare(
                    expr,
                    Operator::LtEq,
                    high,
                )?),
                *negated,
            ),
            ast::Expr::InList { expr, list, negated } => {
                let tests: Option<Vec<_>> =
                    list.iter().map(|item| self.compare(expr, Operator::Eq, item)).collect();
                negate(tests?.into_iter().reduce(Expr::or)?, *negated)
            }
            _ => self.column(sql).filter(|(_, data_type)| *data_type == DataType::Boolean)?.0,
        })
    }

    /// Translates a comparison, if both sides have the same type without a cast that could change a
    /// value.
    fn compare(&self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Option<Expr> {
        let (left, right) = match (self.column(left), self.column(right)) {
            (Some(left), Some(right)) if left.1 == right.1 => {
                (comparable(left)?, comparable(right)?)
            }
            (Some(left), None) => (comparable(left.clone())?, constant(right, &left.1)?),
            (None, Some(right)) => (constant(left, &right.1)?, comparable(right)?),
            _ => return None,
        };
        Some(binary_expr(left, operator, right))
    }

    fn column(&self, sql: &ast::Expr) -> Option<(Expr, DataType)> {
        let path: &[Ident] = match sql {
            ast::Expr::Nested(inner) => return self.column(inner),
            ast::Expr::Identifier(name) => std::slice::from_ref(name),
            ast::Expr::CompoundIdentifier(path) => path,
            _ => return None,
        };
        let mut field = self.0.field(position_in(self.0.fields(), &path.first()?.value)?);
        let mut value = ident(field.name());
        for name in &path[1..] {
            let DataType::Struct(fields) = field.data_type() else { return None };
            field = &fields[position_in(fields, &name.value)?];
            value = value.field(field.name().as_str());
        }
        // CHAR(n), which compares with padding, and VARIANT are unsupported. They are the only
        // types whose fields have metadata.
        field.metadata().is_empty().then(|| (value, field.data_type().clone()))
    }
}

fn comparison(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}

/// Normalizes a value so that it compares as in Spark, where -0.0 equals 0.0 and every NaN is
/// greater than all numbers. Returns `None` for nested types.
fn comparable((value, data_type): (Expr, DataType)) -> Option<Expr> {
    match data_type {
        DataType::Float64 => Some(nanvl(value + lit(0_f64), lit(f64::NAN))),
        DataType::Float32 => Some(nanvl(value + lit(0_f32), lit(f32::NAN))),
        _ => (!data_type.is_nested()).then_some(value),
    }
}

/// Translates a literal to `data_type`. Returns `None` if the conversion could differ from Spark's.
fn constant(sql: &ast::Expr, data_type: &DataType) -> Option<Expr> {
    let (sign, value) = match sql {
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr }
            if let ast::Expr::Value(value) = &**expr =>
        {
            ("-", &value.value)
        }
        ast::Expr::Value(value) => ("", &value.value),
        _ => return None,
    };
    let text = match (value, data_type) {
        (Value::Number(digits, false), _)
            if digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') =>
        {
            let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let is_exact = match data_type {
                DataType::Decimal128(_, scale) => places <= usize::from(scale.unsigned_abs()),
                DataType::Float64 => true,
                DataType::Float32 => places == 0 && digits.len() < 8,
                _ => data_type.is_integer() && places == 0,
            };
            let is_zero = digits.bytes().all(|byte| byte == b'0' || byte == b'.');
            is_exact.then(|| format!("{}{digits}", if is_zero { "" } else { sign }))?
        }
        (Value::SingleQuotedString(text), _)
            if sign.is_empty() && data_type.is_string() && !text.contains('\'') =>
        {
            text.clone()
        }
        (Value::SingleQuotedString(text), DataType::Date32)
            if sign.is_empty() && text.len() == 10 =>
        {
            text.clone()
        }
        (Value::Boolean(value), DataType::Boolean) if sign.is_empty() => value.to_string(),
        _ => return None,
    };
    ScalarValue::try_from_string(text, data_type).ok().filter(|value| !value.is_null()).map(lit)
}
