//! Resolves window functions, with their named windows and frames.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_spark::{Context, SortKey, Type, Typed, Window};
use delta_syntax::ast::{self, Frame, FrameBound, FrameUnits, Ident};

use super::aggregates::extract;
use crate::pending::Pending;
use crate::resolver::{Resolver, at};
use crate::scope::{Clause, Scope};

const MICROS_PER_DAY: u64 = 86_400_000_000;

/// A window with what it takes from the named windows that it extends.
struct Whole<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [ast::SortKey],
    frame: Option<&'a Frame>,
}

impl<'a> Whole<'a> {
    fn own(ast::Window { base: _, partition_by, order_by, frame }: &'a ast::Window) -> Self {
        Self { partition_by, order_by, frame: frame.as_ref() }
    }
}

fn whole<'a>(window: &'a ast::Window, scope: &Scope<'a>, depth: usize) -> Result<Whole<'a>> {
    let own = Whole::own(window);
    let Some(name) = &window.base else { return Ok(own) };
    let mut definitions = scope.windows.iter().filter(|(own, _)| own.is(&name.value));
    let problem = match (definitions.next(), definitions.next()) {
        (None, _) => {
            let known = scope.windows.iter().map(|(own, _)| own.value.as_str());
            let advice = suggestion(&name.value, known);
            let message = format!("there is no window `{}`{advice}", name.value);
            return Err(
                Error::new(ErrorClass::MissingWindowSpecification, message).at(name.span.place())
            );
        }
        (Some(_), Some(_)) => "is defined twice",
        (Some(_), None) if depth > scope.windows.len() => "is defined by itself",
        (Some((_, definition)), None) => {
            let base = whole(definition, scope, depth + 1)?;
            if !own.partition_by.is_empty() {
                "cannot be extended with PARTITION BY"
            } else if !own.order_by.is_empty() && !base.order_by.is_empty() {
                "already has an ORDER BY"
            } else if base.frame.is_some() && (own.frame.is_some() || !own.order_by.is_empty()) {
                "has a frame, so it cannot be extended"
            } else {
                let order_by = if own.order_by.is_empty() { base.order_by } else { own.order_by };
                return Ok(Whole { order_by, frame: own.frame.or(base.frame), ..base });
            }
        }
    };
    let message = format!("the window `{}` {problem}", name.value);
    Err(Error::new(ErrorClass::InvalidSqlSyntax, message).at(name.span.place()))
}

fn bad_frame(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::DatatypeMismatch, problem)
}

fn is_infinite(bound: &WindowFrameBound) -> bool {
    match bound {
        WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) => {
            offset.try_as_str() == Some(Some("Infinity"))
        }
        WindowFrameBound::CurrentRow => false,
    }
}

/// Returns a key that fails where it is infinite. With an infinite offset it would give a bound of
/// NaN, which DataFusion may sort first.
fn checked_finite(cx: &Context, key: Typed) -> Result<Typed> {
    let message = "an infinite offset from an infinite key is not supported. Write UNBOUNDED";
    let is_infinite = cx.call("=", [cx.call("abs", [key.clone()])?, "Infinity".into()])?;
    cx.case(None, vec![(is_infinite, cx.call("raise_error", [message.into()])?)], Some(key))
}

/// Returns an interval as a number of months or seconds.
fn interval_as_number(cx: &Context, interval: Typed) -> Result<Typed> {
    let (unit, number) = match interval.ty {
        Type::YearMonth(..) => (Type::YEAR_TO_MONTH, Type::BigInt),
        _ => (Type::DAY_TO_SECOND, Type::Decimal(20, 6)),
    };
    cx.cast(cx.cast(interval, &unit)?, &number)
}

impl Resolver<'_> {
    /// Returns `exprs`, and the keys of those among `windows` that they use.
    pub(crate) fn with_named_windows<'e>(
        &self,
        exprs: impl Iterator<Item = &'e ast::Expr>,
        windows: &[&'e (Ident, ast::Window)],
    ) -> Result<Vec<&'e ast::Expr>> {
        let mut exprs: Vec<_> = exprs.collect();
        let mut unused = windows.to_vec();
        let mut names: Vec<&Ident> = Vec::new();
        for expr in exprs.iter().filter(|_| !windows.is_empty()) {
            self.visit_parts(expr, |part| {
                if let ast::ExprKind::Call(call) = &part.kind {
                    names.extend(call.over.iter().flat_map(|window| &window.base));
                }
                true
            })?;
        }
        while let Some(name) = names.pop() {
            for (_, window) in unused.extract_if(.., |(own, _)| own.is(&name.value)) {
                let ast::Window { base, partition_by, order_by, frame: _ } = window;
                names.extend(base);
                exprs.extend(partition_by.iter().chain(order_by.iter().map(|key| &key.expr)));
            }
        }
        Ok(exprs)
    }

    pub(super) fn window_call(&self, call: &ast::Call, scope: &Scope) -> Result<Typed> {
        let name = &call.name.value;
        let Some(pending) = scope.pending.filter(|_| scope.clause != Clause::Having) else {
            let (class, advice) = match scope.clause {
                Clause::Where | Clause::Having => {
                    (ErrorClass::InvalidWhereCondition, "Filter on it with QUALIFY")
                }
                Clause::Filter => (ErrorClass::InvalidAggregateFilter, "Compute it in a subquery"),
                Clause::Values => (ErrorClass::InvalidInlineTable, "Compute it in a subquery"),
                _ => (ErrorClass::UnsupportedExprForOperator, "Compute it in a subquery"),
            };
            let clause = scope.clause.name();
            let message =
                format!("the window function `{name}` cannot stand in {clause}. {advice}");
            return Err(Error::new(class, message));
        };
        let inner = Scope { prefers_aliases: false, variables: None, ..*scope };
        let value = self.plan_call(call, &inner, self.clauses(call, &inner)?)?;
        self.windowed(value, name, &mut pending.borrow_mut())
    }

    /// Hands the window calls in `value` to `pending`, and refers to their columns instead.
    pub(crate) fn windowed(
        &self,
        value: Typed,
        name: &str,
        pending: &mut Pending,
    ) -> Result<Typed> {
        let is_window = |part: &Expr| matches!(part, Expr::WindowFunction(_));
        let column = |call| Expr::Column(pending.window(call, self.fresh(name)));
        Ok(Typed::new(extract(value.expr, is_window, column)?, value.ty))
    }

    fn whole<'a>(&self, window: &'a ast::Window, scope: &Scope<'a>) -> Result<Whole<'a>> {
        match whole(window, scope, 0) {
            // An old view may name a window that does not fit, which has no effect.
            Err(_) if self.options.is_old_view => Ok(Whole::own(window)),
            whole => whole,
        }
    }

    /// Returns `window` with what it takes from the named windows that it extends.
    pub(crate) fn whole_window(&self, window: &ast::Window, scope: &Scope) -> Result<ast::Window> {
        let Whole { partition_by, order_by, frame } = self.whole(window, scope)?;
        Ok(ast::Window {
            base: None,
            partition_by: partition_by.to_vec(),
            order_by: order_by.to_vec(),
            frame: frame.cloned(),
        })
    }

    pub(super) fn window(&self, window: &ast::Window, scope: &Scope) -> Result<Window> {
        let Whole { partition_by, order_by, frame: written } = self.whole(window, scope)?;
        // The keys of a named window cannot use that window.
        let is_other =
            |own: &&(ast::Ident, _)| !window.base.iter().any(|base| base.is(&own.0.value));
        let others: Vec<_> = scope.windows.iter().copied().filter(is_other).collect();
        let scope = &Scope { windows: &others, ..*scope };
        let partition_by = partition_by.iter().map(|key| {
            let value = self.equality_key(self.expr(key, scope)?, "a key of PARTITION BY");
            Ok(value.map_err(at(key.span))?.expr)
        });
        let partition_by = partition_by.collect::<Result<_>>()?;
        let mut keys = self.sort_keys(order_by, scope)?;
        let frame = match written {
            Some(frame) => self.frame(frame, &keys, scope).map_err(at(frame.span))?,
            None => WindowFrame::new((!keys.is_empty()).then_some(false)),
        };
        if let [key] = &mut keys[..] {
            if key.value.ty.is_ansi_interval() && frame.units == WindowFrameUnits::Range {
                key.value = interval_as_number(self.cx, key.value.clone())?;
            } else if key.value.ty.is_integral() && !self.options.is_old_view {
                key.value = self.with_checked_bounds(key, &frame)?;
            } else if [&frame.start_bound, &frame.end_bound].into_iter().any(is_infinite) {
                key.value = checked_finite(self.cx, key.value.clone())?;
            }
        }
        let mut order_by: Vec<SortExpr> = keys.into_iter().map(SortExpr::from).collect();
        frame.regularize_order_bys(&mut order_by)?;
        Ok(Window { partition_by, order_by, frame, has_frame: written.is_some() })
    }

    /// Returns an integer key that fails where a bound of its RANGE frame overflows, as in Spark.
    fn with_checked_bounds(&self, key: &SortKey, frame: &WindowFrame) -> Result<Typed> {
        let mut value = key.value.clone();
        for bound in [&frame.start_bound, &frame.end_bound] {
            let (offset, is_added) = match bound {
                WindowFrameBound::Preceding(ScalarValue::Utf8(Some(by))) => (by, key.is_descending),
                WindowFrameBound::Following(ScalarValue::Utf8(Some(by))) => {
                    (by, !key.is_descending)
                }
                _ => continue,
            };
            let offset = self.cx.cast(offset.as_str().into(), &value.ty)?;
            for operator in if is_added { ["+", "-"] } else { ["-", "+"] } {
                value = self.cx.call(operator, [value, offset.clone()])?;
            }
        }
        Ok(value)
    }

    fn frame(&self, frame: &Frame, keys: &[SortKey], scope: &Scope) -> Result<WindowFrame> {
        let Frame { units, start, end, span: _ } = frame;
        if matches!(start, FrameBound::Following(None))
            || matches!(end, FrameBound::Preceding(None))
        {
            return Err(bad_frame(
                "a frame cannot start at UNBOUNDED FOLLOWING or end at UNBOUNDED PRECEDING",
            ));
        }
        let has_current_row = [start, end].contains(&&FrameBound::CurrentRow);
        let (start_offset, start) = self.bound(start, *units, keys, scope)?;
        let (end_offset, end) = self.bound(end, *units, keys, scope)?;
        if start_offset > end_offset {
            // Spark takes this for a frame without rows. DataFusion has none but past the last row.
            if has_current_row && *units == FrameUnits::Rows {
                let past = || WindowFrameBound::Following(ScalarValue::UInt64(Some(u64::MAX / 4)));
                return Ok(WindowFrame::new_bounds(WindowFrameUnits::Rows, past(), past()));
            }
            return Err(bad_frame("the frame ends before it starts"));
        }
        let units = match units {
            FrameUnits::Rows => WindowFrameUnits::Rows,
            FrameUnits::Range => WindowFrameUnits::Range,
            FrameUnits::Groups => WindowFrameUnits::Groups,
        };
        Ok(WindowFrame::new_bounds(units, start, end))
    }

    /// Resolves one end of a frame. Also returns about how far it lies after the current row.
    fn bound(
        &self,
        bound: &FrameBound,
        units: FrameUnits,
        keys: &[SortKey],
        scope: &Scope,
    ) -> Result<(f64, WindowFrameBound)> {
        let (offset, direction) = match bound {
            FrameBound::CurrentRow => return Ok((0.0, WindowFrameBound::CurrentRow)),
            FrameBound::Preceding(offset) => (offset, -1.0),
            FrameBound::Following(offset) => (offset, 1.0),
        };
        let (size, offset) = match offset {
            None => (f64::INFINITY, ScalarValue::UInt64(None)),
            Some(offset) => {
                let scope = Scope::new(&[], Clause::Other("a frame"), scope.enclosing);
                let by_spark = self.offset(self.expr(offset, &scope)?, units, keys);
                by_spark.or_else(|error| self.old_frame_offset(offset, units, keys).ok_or(error))?
            }
        };
        let distance = size * direction;
        if distance == 0.0 {
            return Ok((0.0, WindowFrameBound::CurrentRow));
        }
        // A negative offset goes the other way.
        let precedes = distance.is_sign_negative();
        let bound =
            if precedes { WindowFrameBound::Preceding } else { WindowFrameBound::Following };
        Ok((distance, bound(offset)))
    }

    /// Returns an offset as a number, and without its sign as DataFusion takes it: a count of rows,
    /// or for RANGE a string that it casts to fit the key.
    fn offset(
        &self,
        offset: Typed,
        units: FrameUnits,
        keys: &[SortKey],
    ) -> Result<(f64, ScalarValue)> {
        let constant = |value: Typed| {
            let value = self.cx.constant(&value)?.filter(|value| !value.is_null());
            value.ok_or_else(|| bad_frame("a frame's offset must be a constant other than NULL"))
        };
        let (amount, unit) = match (units, keys, &offset.ty) {
            (FrameUnits::Rows | FrameUnits::Groups, _, ty)
                if ty.digits().is_some_and(|own| own.1 == 0) =>
            {
                let text = constant(offset)?.to_string();
                let count = text.trim_start_matches('-').parse().unwrap_or(u64::MAX);
                return Ok((text.parse().unwrap_or_default(), ScalarValue::UInt64(Some(count))));
            }
            (FrameUnits::Rows | FrameUnits::Groups, _, ty) => {
                return Err(bad_frame(format!("a frame counts rows with an integer, not {ty}")));
            }
            (FrameUnits::Range, [key], Type::YearMonth(..) | Type::DayTime(..))
                if key.value.ty.is_datetime() =>
            {
                match constant(offset)? {
                    ScalarValue::IntervalYearMonth(Some(months)) => (months.to_string(), " months"),
                    ScalarValue::DurationMicrosecond(Some(micros))
                        if key.value.ty == Type::Date
                            && !self.options.is_old_view
                            && micros.unsigned_abs() % MICROS_PER_DAY > 0 =>
                    {
                        return Err(bad_frame(
                            "a RANGE frame over dates takes whole days. Cast the key to TIMESTAMP",
                        ));
                    }
                    ScalarValue::DurationMicrosecond(Some(micros)) => {
                        return Ok((micros as f64, day_time_offset(micros.unsigned_abs())));
                    }
                    other => return Err(Error::internal(format!("`{other}` is no interval"))),
                }
            }
            (FrameUnits::Range, [key], _) if key.value.ty.is_ansi_interval() => {
                let offset = interval_as_number(self.cx, self.cx.cast(offset, &key.value.ty)?)?;
                (constant(self.cx.cast(offset, &Type::String)?)?.to_string(), "")
            }
            (FrameUnits::Range, [key], ty) if key.value.ty == Type::Date && ty.is_integral() => {
                (constant(offset)?.to_string(), " days")
            }
            (FrameUnits::Range, [key], ty)
                if key.value.ty.is_numeric() && (ty.is_numeric() || ty.is_string()) =>
            {
                let offset = self.cx.cast(self.cx.cast(offset, &key.value.ty)?, &Type::String)?;
                (constant(offset)?.to_string(), "")
            }
            (FrameUnits::Range, [key], ty) => {
                return Err(bad_frame(format!(
                    "a RANGE frame cannot add {ty} to a key of the type {}. A number takes a number, a date days or an INTERVAL, and a timestamp an INTERVAL. To count rows, write ROWS",
                    key.value.ty
                )));
            }
            (FrameUnits::Range, ..) => {
                return Err(bad_frame(
                    "a RANGE frame with an offset needs exactly one ORDER BY key",
                ));
            }
        };
        let text = format!("{}{unit}", amount.trim_start_matches('-'));
        Ok((amount.parse().unwrap_or_default(), ScalarValue::Utf8(Some(text))))
    }
}

/// Writes whole days as such, since adding them keeps the time of day when the clocks change.
fn day_time_offset(micros: u64) -> ScalarValue {
    let text = format!("{} days {} microseconds", micros / MICROS_PER_DAY, micros % MICROS_PER_DAY);
    ScalarValue::Utf8(Some(text))
}
