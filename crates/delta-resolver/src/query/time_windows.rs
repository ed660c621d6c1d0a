//! Resolves `window(..)` and `session_window(..)`, which put rows into spans of time.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Clauses, Type, Typed, Window};
use delta_syntax::ast::{self, ExprKind, Grouping, Select};

use crate::pending::{Expansion, Pending};
use crate::resolver::{Resolver, at};
use crate::rows::{Attribute, Rows, Visibility, filter};
use crate::scope::{Clause, Enclosing, Scope};

fn keys_of(element: &Grouping) -> Vec<&ast::Expr> {
    match element {
        Grouping::Key(key) => vec![key],
        Grouping::Set(keys) => keys.iter().collect(),
        Grouping::Rollup(parts) | Grouping::Cube(parts) => parts.iter().flatten().collect(),
        Grouping::Sets(elements) => elements.iter().flat_map(keys_of).collect(),
        Grouping::KeysAndSets(keys, elements) => {
            keys.iter().chain(elements.iter().flat_map(keys_of)).collect()
        }
    }
}

impl Resolver<'_> {
    /// If `select` has a time window, adds it to `input` as a column of the function's name. A row
    /// is repeated for each window that it is in.
    pub(super) fn with_time_window(
        &self,
        select: &Select,
        mut input: Rows,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let keys = select.group_by.iter().flat_map(keys_of);
        let mut calls = Vec::new();
        for expr in keys.chain(select.items.iter().map(|item| &item.expr)) {
            self.visit_parts(expr, |part| {
                if let ExprKind::Call(call) = &part.kind
                    && (call.name.is("window") || call.name.is("session_window"))
                {
                    calls.push((part, call));
                }
                true
            })?;
        }
        let Some(&(first, call)) = calls.first() else { return Ok(input) };
        let scope = Scope::new(&input.attributes, Clause::GroupBy, enclosing);
        let identity = self.identity(first, &scope);
        if let Some((other, _)) = calls.iter().find(|own| self.identity(own.0, &scope) != identity)
        {
            let message = "a query can have only one time window. Compute the other in a subquery";
            return Err(Error::new(ErrorClass::UnsupportedFeature, message).at(other.span.place()));
        }

        let mut pending = Pending::default();
        let name = call.name.value.to_lowercase();
        let column = self.fresh(&name);
        let value =
            self.plan_call(call, &scope, self.clauses(call, &scope)?).map_err(at(first.span))?;
        let ty = match value.ty {
            Type::Array(window) => {
                pending.generate(column.clone(), value.expr, Expansion::Inner);
                *window
            }
            window => {
                pending.define(column.clone(), value.expr);
                window
            }
        };
        let mut window = Attribute::new(&name, column, ty);
        let plan = pending.expand(input.plan)?;
        let start = self.cx.field_at(window.value(), 0)?;
        let end = self.cx.field_at(window.value(), 1)?;
        let is_valid = start.expr.lt(end.expr);
        let mut plan = filter(pending.provide(plan, [&is_valid])?, is_valid)?;
        window.visibility = Visibility::TimeWindow;
        if name == "session_window" && !select.group_by.is_empty() {
            let columns = [&input.attributes[..], std::slice::from_ref(&window)].concat();
            let scope = Scope { columns: &columns, ..scope };
            let keys = self.groups(&select.group_by, &select.items, &scope)?.keys.into_iter();
            let others = keys.filter(|key| !key.input.expr.column_refs().contains(&window.column));
            let others = others.map(|key| Ok(self.cx.collation_key(key.input)?.expr));
            let session =
                self.session(window.value(), others.collect::<Result<_>>()?, &mut pending)?;
            window.column = self.fresh(&name);
            pending.define(window.column.clone(), session.expr);
            plan = pending.provide(plan, [&window.value().expr])?;
        }
        input.attributes.push(window);
        Ok(Rows { plan, attributes: input.attributes })
    }

    /// Returns the span that a row's `window` forms with all that overlap or touch it, among the
    /// rows with the same `keys`.
    fn session(&self, window: Typed, keys: Vec<Expr>, pending: &mut Pending) -> Result<Typed> {
        let start = self.cx.field_at(window.clone(), 0)?;
        let end = self.cx.field_at(window, 1)?;
        let mut over = |name, value: &Typed, partition_by, frame: Option<WindowFrame>| {
            let order_by = frame.iter().map(|_| start.expr.clone().sort(true, true)).collect();
            let frame = frame.unwrap_or_else(|| WindowFrame::new(None));
            let window = Some(Window { partition_by, order_by, frame, has_frame: true });
            let clauses = Clauses { window, ..Clauses::default() };
            self.windowed(
                self.cx.plan_call(name, vec![value.clone().into()], &clauses)?,
                name,
                pending,
            )
        };
        let earlier = WindowFrame::new_bounds(
            WindowFrameUnits::Rows,
            WindowFrameBound::Preceding(ScalarValue::UInt64(None)),
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(1))),
        );
        let reach = over("max", &end, keys.clone(), Some(earlier))?;
        let is_new = self.cx.call(">", [start.clone(), reach])?;
        let number = over("count_if", &is_new, keys.clone(), Some(WindowFrame::new(Some(false))))?;
        let session = [keys, vec![number.expr]].concat();
        let first = over("min", &start, session.clone(), None)?;
        let last = over("max", &end, session, None)?;
        self.cx.structure(vec![("start".to_owned(), first), ("end".to_owned(), last)])
    }
}
