//! Resolves the expressions that meant something else in [an old view](crate::Options::is_old_view),
//! or that only such a view may have.

use datafusion::common::ScalarValue;
use delta_error::Result;
use delta_spark::{Argument, Clauses, Type, Typed};
use delta_syntax::ast::{self, Body, ExprKind, FrameUnits, Literal, NumberKind};

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows};
use crate::scope::Scope;

impl Resolver<'_> {
    /// Has the registry plan a call that the query makes.
    pub(super) fn plan_function(
        &self,
        name: &str,
        arguments: Vec<Argument>,
        clauses: &Clauses,
    ) -> Result<Typed> {
        if !self.options.is_old_view {
            return self.cx.plan_call(name, arguments, clauses);
        }
        self.cx.plan_old_call(if name == "explode" { "unnest" } else { name }, arguments, clauses)
    }

    /// Like [`Self::plan_function`], for an operator.
    pub(super) fn plan_operator(
        &self,
        name: &str,
        operands: impl IntoIterator<Item = Typed>,
    ) -> Result<Typed> {
        let operands = operands.into_iter().map(Argument::from).collect();
        self.plan_function(name, operands, &Clauses::default())
    }

    /// Returns whether `call` is one of `json_tuple` that returns a struct.
    pub(super) fn is_old_json_tuple(&self, call: &ast::Call) -> bool {
        self.options.is_old_view && call.name.is("json_tuple")
    }

    /// Resolves `expr` if the query is an old view, and has rules of its own for that.
    pub(super) fn old_expr(&self, expr: &ast::Expr, scope: &Scope) -> Result<Option<Typed>> {
        if !self.options.is_old_view {
            return Ok(None);
        }
        let cx = self.cx;
        let value = match &expr.kind {
            // Any amount may have a fraction.
            ExprKind::Literal(literal @ Literal::IntervalUnits(amounts)) => {
                let parts: Vec<_> =
                    amounts.iter().map(|(amount, unit)| format!("{amount} {unit:?}")).collect();
                cx.parse_literal(literal)
                    .or_else(|_| cx.parse_literal(&Literal::IntervalText(parts.join(" "))))
            }
            // A number beyond the range of DOUBLE is infinite.
            ExprKind::Literal(Literal::Number(text, NumberKind::Double))
                if text.parse().is_ok_and(f64::is_infinite) =>
            {
                cx.cast(text.as_str().into(), &Type::Double)
            }
            ExprKind::Row(items) => {
                let values = self.exprs(items.iter().map(|item| &item.expr), scope)?;
                let fields = values.into_iter().enumerate();
                cx.structure(
                    fields.map(|(at, value)| (format!("c{at}"), value)).collect::<Vec<_>>(),
                )
            }
            ExprKind::Case(case) if case.operand.is_none() => self.old_case(case, scope),
            ExprKind::Cast(value, to) | ExprKind::TryCast(value, to) => {
                let value = self.expr(value, scope)?;
                let to = Type::from_syntax(to)?;
                match cx.old_cast(&value, &to)? {
                    Some(value) => Ok(value),
                    None if matches!(expr.kind, ExprKind::Cast(..)) => cx.cast(value, &to),
                    None => cx.try_cast(value, &to),
                }
            }
            ExprKind::Call(call) if self.is_old_json_tuple(call) => {
                let values = self.exprs(call.arguments.iter().map(|own| &own.value), scope)?;
                let values = values.into_iter().map(|value| cx.cast(value, &Type::String));
                let values = values.collect::<Result<Vec<_>>>()?;
                let has_text = cx.call("isnotnull", values.first().cloned())?;
                let fields = cx.subscript(cx.call("json_tuple", values)?, 0.into())?;
                cx.case(None, vec![(has_text, fields)], None)
            }
            // Its only target is TIMESTAMP.
            ExprKind::Call(call) if call.name.is("spark_cast") => {
                let [seconds, _] = &call.arguments[..] else { return Ok(None) };
                cx.cast(self.expr(&seconds.value, scope)?, &Type::Timestamp)
            }
            _ => return Ok(None),
        };
        value.map(Some)
    }

    /// Resolves a CASE whose conditions may be numbers, and whose results any intervals.
    fn old_case(&self, case: &ast::Case, scope: &Scope) -> Result<Typed> {
        let ast::Case { operand: _, branches, otherwise } = case;
        let tests =
            branches.iter().map(|own| self.cx.cast(self.expr(&own.0, scope)?, &Type::Boolean));
        let tests = tests.collect::<Result<Vec<_>>>()?;
        let results = self.exprs(branches.iter().map(|own| &own.1).chain(otherwise), scope)?;
        let mut results = self.cx.with_one_interval_type(results)?.into_iter();
        let branches = tests.into_iter().zip(results.by_ref()).collect();
        self.cx.case(None, branches, results.next())
    }

    /// In an old view, returns a frame's offset that is text or a calendar interval as DataFusion
    /// takes it, with a positive number for its size.
    pub(super) fn old_frame_offset(
        &self,
        offset: &Typed,
        units: FrameUnits,
    ) -> Result<Option<(f64, ScalarValue)>> {
        if !self.options.is_old_view || !matches!(offset.ty, Type::String | Type::CalendarInterval)
        {
            return Ok(None);
        }
        let text = self.cx.constant(&self.cx.cast(offset.clone(), &Type::String)?)?;
        let Some(Some(text)) = text.as_ref().and_then(ScalarValue::try_as_str) else {
            return Ok(None);
        };
        Ok(if units == FrameUnits::Range {
            Some((1.0, ScalarValue::Utf8(Some(text.to_owned()))))
        } else {
            text.parse().ok().map(|count| (count as f64, ScalarValue::UInt64(Some(count))))
        })
    }

    /// Returns the values of `rows`, the result of `first`, that a recursion starts with. In an old
    /// view an INT is a BIGINT there, unless it is a column or a cast.
    pub(crate) fn first_level(&self, first: &Body, rows: &Rows) -> Result<Vec<Typed>> {
        let is_declared = |at: usize| {
            let Body::Select(select) = first else { return false };
            select.items.get(at).is_none_or(|item| {
                matches!(item.expr.kind, ExprKind::Name(_) | ExprKind::Star(_) | ExprKind::Cast(..))
            })
        };
        let values = rows.attributes.iter().map(Attribute::value).enumerate().map(|(at, value)| {
            if self.options.is_old_view && value.ty == Type::Int && !is_declared(at) {
                self.cx.cast(value, &Type::BigInt)
            } else {
                Ok(value)
            }
        });
        values.collect()
    }
}
