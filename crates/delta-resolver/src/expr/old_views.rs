//! Resolves the expressions that meant something else in [an old view](crate::Options::is_old_view),
//! or that only such a view may have.

use datafusion::common::ScalarValue;
use delta_error::Result;
use delta_spark::{Argument, Clauses, Kind, SortKey, Type, Typed};
use delta_syntax::ast::{
    self, Body, ExprKind, FrameUnits, Ident, IntervalUnit, Literal, NumberKind, SelectItem,
};

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows, Visibility};
use crate::scope::{Clause, Scope};

fn interval_text(amounts: &[(String, IntervalUnit)]) -> String {
    let parts: Vec<_> = amounts.iter().map(|(amount, unit)| format!("{amount} {unit:?}")).collect();
    parts.join(" ")
}

/// Returns whether `expr` is `ARRAY(SELECT ..)` or `ARRAY((SELECT ..))`.
fn is_array_of_query(expr: &ast::Expr) -> bool {
    // The parser makes a subquery of the first, whose aggregate stands where the word ARRAY does.
    let is_at_start = |item: &SelectItem| match &item.expr.kind {
        ExprKind::Call(call) => call.name.span.start == expr.span.start,
        _ => false,
    };
    match &expr.kind {
        ExprKind::Subquery(query) if let Body::Select(select) = &query.body => {
            select.items.iter().any(is_at_start)
        }
        ExprKind::Call(call) if let [only] = &call.arguments[..] => {
            call.name.is("array") && matches!(only.value.kind, ExprKind::Subquery(_))
        }
        _ => false,
    }
}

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

    /// Returns the kind of the function with the lower-case name `name`.
    pub(super) fn function_kind(&self, name: &str) -> Result<Kind> {
        match name {
            _ if !self.options.is_old_view => self.cx.kind_of(name),
            // It returns a struct.
            "json_tuple" => Ok(Kind::Scalar),
            _ => self.cx.old_kind_of(name),
        }
    }

    /// Brings the values that must have one type to the one that only an old view gives them.
    pub(crate) fn with_old_common_type(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        if self.options.is_old_view { self.cx.with_old_common_type(values) } else { Ok(values) }
    }

    /// Resolves `expr` if the query is an old view, and has rules of its own for that.
    pub(super) fn old_expr(&self, expr: &ast::Expr, scope: &Scope) -> Result<Option<Typed>> {
        if !self.options.is_old_view {
            return Ok(None);
        }
        let cx = self.cx;
        let value = match &expr.kind {
            // Any amount may have a fraction.
            ExprKind::Literal(literal @ Literal::IntervalUnits(amounts)) => cx
                .parse_literal(literal)
                .or_else(|_| cx.parse_literal(&Literal::IntervalText(interval_text(amounts)))),
            ExprKind::Literal(literal @ Literal::IntervalText(text)) => cx
                .parse_literal(literal)
                .or_else(|error| cx.old_literal(text, Type::CalendarInterval).ok_or(error)),
            ExprKind::Literal(literal @ Literal::Typed(ty, text)) => cx
                .parse_literal(literal)
                .or_else(|error| cx.old_literal(text, Type::from_syntax(ty)?).ok_or(error)),
            // The only subquery that a constraint could have is `ARRAY(SELECT ..)`, which was empty.
            _ if scope.clause == Clause::Row && is_array_of_query(expr) => cx.call("array", []),
            // A number beyond the range of DOUBLE is infinite.
            ExprKind::Literal(Literal::Number(text, NumberKind::Double))
                if text.parse().is_ok_and(f64::is_infinite) =>
            {
                cx.cast(text.as_str().into(), &Type::Double)
            }
            // Without backticks these are functions, even where a column has their name.
            ExprKind::Name(parts)
                if let [name] = &parts[..]
                    && !name.is_quoted()
                    && ["current_date", "current_time", "current_timestamp"]
                        .iter()
                        .any(|own| name.is(own)) =>
            {
                cx.call(&name.value.to_lowercase(), [])
            }
            ExprKind::Row(items) => {
                let values = self.exprs(items.iter().map(|item| &item.expr), scope)?;
                let fields = values.into_iter().enumerate();
                cx.structure(
                    fields.map(|(at, value)| (format!("c{at}"), value)).collect::<Vec<_>>(),
                )
            }
            ExprKind::Case(case) => self.old_case(case, scope),
            ExprKind::Cast(value, to) | ExprKind::TryCast(value, to) => {
                let or_null = matches!(expr.kind, ExprKind::TryCast(..));
                cx.old_cast(self.expr(value, scope)?, &Type::from_syntax(to)?, or_null)
            }
            ExprKind::Call(call) if call.name.is("json_tuple") => {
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

    /// Returns whether `name`, which is not its own, refers to `column` among `columns`.
    pub(super) fn is_old_name(
        &self,
        name: &str,
        column: &Attribute,
        columns: &[Attribute],
    ) -> bool {
        // The second column `a` is `a:1` in a subquery, and `a_1` in a union.
        if let Some((own, number)) = name.rsplit_once([':', '_'])
            && let Ok(number @ 1..) = number.parse()
            && own == column.name
        {
            let mut namesakes = columns
                .iter()
                .filter(|other| other.name == own && other.qualifier == column.qualifier);
            return namesakes.nth(number).is_some_and(|found| std::ptr::eq(found, column));
        }
        // These are DataFusion's names for an array's elements and a struct's fields.
        let is_unnested = (name.starts_with("UNNEST(") && column.name == "col")
            || name.rsplit_once('.').is_some_and(|(_, field)| field == column.name);
        // A name after an expression's text may differ in spaces, case and the spelling of operators.
        let plain = |name: &str| {
            name.to_lowercase()
                .replace(char::is_whitespace, "")
                .replace("!=", "<>")
                .replace("==", "=")
        };
        let is_made_up = self.made_up_names.borrow().contains(&column.name);
        let is_text =
            is_made_up || name.contains(['(', '+', '-', '*', '/', '=', '<', '>', '|', '%']);
        (is_made_up && is_unnested) || (is_text && plain(name) == plain(&column.name))
    }

    /// Resolves a CASE whose conditions may be numbers, and whose operand may be a map.
    fn old_case(&self, case: &ast::Case, scope: &Scope) -> Result<Typed> {
        let ast::Case { operand, branches, otherwise } = case;
        let mut operand = operand.as_ref().map(|own| self.expr(own, scope)).transpose()?;
        let compared = operand.take_if(|own| !own.ty.is_orderable());
        let tests = branches.iter().map(|(when, _)| {
            let when = self.expr(when, scope)?;
            match (&operand, &compared) {
                (Some(operand), _) => Ok(self.padded_for(operand, when)),
                (_, Some(compared)) => self.plan_operator("=", [compared.clone(), when]),
                (None, None) => self.cx.cast(when, &Type::Boolean),
            }
        });
        let tests = tests.collect::<Result<Vec<_>>>()?;
        let results = self.exprs(branches.iter().map(|own| &own.1).chain(otherwise), scope)?;
        let mut results = self.cx.with_old_common_type(results)?.into_iter();
        let branches = tests.into_iter().zip(results.by_ref()).collect();
        self.cx.case(operand, branches, results.next())
    }

    /// In an old view, returns a frame's offset that Spark refuses as DataFusion takes it, with a
    /// positive number for its size. DataFusion goes by the offset's text.
    pub(super) fn old_frame_offset(
        &self,
        offset: &ast::Expr,
        units: FrameUnits,
        keys: &[SortKey],
    ) -> Option<(f64, ScalarValue)> {
        let text = match &offset.kind {
            _ if !self.options.is_old_view => return None,
            ExprKind::Literal(
                Literal::Text(text) | Literal::IntervalText(text) | Literal::Number(text, _),
            ) => text.clone(),
            ExprKind::Literal(Literal::IntervalUnits(amounts)) => interval_text(amounts),
            _ => return None,
        };
        if units == FrameUnits::Range {
            let is_time = keys.iter().all(|key| key.value.ty.is_datetime());
            let unit = if is_time && text.parse::<f64>().is_ok() { " months" } else { "" };
            return Some((1.0, ScalarValue::Utf8(Some(text + unit))));
        }
        text.parse().ok().map(|count| (count as f64, ScalarValue::UInt64(Some(count))))
    }

    /// Returns the aliases of a select item that have an effect. In an old view, that of
    /// `unnest(struct)` has none.
    pub(crate) fn effective_aliases<'a>(&self, item: &'a SelectItem, scope: &Scope) -> &'a [Ident] {
        let is_struct = |argument: &ast::Argument| {
            let value = self.expr(&argument.value, &Scope { pending: None, ..*scope });
            value.is_ok_and(|value| matches!(value.ty, Type::Struct(_)))
        };
        match &item.expr.kind {
            ExprKind::Call(call)
                if self.options.is_old_view
                    && (call.name.is("unnest") || call.name.is("explode"))
                    && call.arguments.first().is_some_and(is_struct) =>
            {
                &[]
            }
            _ => &item.aliases,
        }
    }

    /// Returns the columns of a SELECT DISTINCT that rename a column of its input, under the input's
    /// names. An old view may sort by any expression over those.
    pub(crate) fn renamed_inputs<'a>(
        &self,
        outputs: impl Iterator<Item = (&'a SelectItem, &'a Attribute)>,
        inputs: &[Attribute],
    ) -> Vec<Attribute> {
        let renamed = outputs.filter_map(|(item, output)| {
            let ExprKind::Name(parts) = &item.expr.kind else { return None };
            let Ok(Some((input, []))) = self.find(parts, inputs) else { return None };
            let column = output.column.clone();
            Some(Attribute { column, visibility: Visibility::Hidden, ..input.clone() })
        });
        renamed.collect()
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
