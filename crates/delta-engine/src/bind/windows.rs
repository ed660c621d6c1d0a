//! Inlines named windows. DataFusion ignores the name in `OVER (w ..)`, and supports `OVER w` only
//! in the select list.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, Query, Select, SetExpr, VisitorMut,
    WindowSpec, WindowType,
};
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_syntax::walk_mut;

use super::{VisitControl, break_on_error, into_result};

pub(super) fn inline_named(query: &mut Query) -> Result<()> {
    into_result(walk_mut(query, &mut Windows(Vec::new())))
}

/// A visitor with the WINDOW clauses of the enclosing queries and SELECTs, innermost last.
struct Windows(Vec<Vec<NamedWindowDefinition>>);

impl Windows {
    /// Returns the full definition of the window `name`. `used` holds the windows that are being
    /// resolved already, to detect cycles.
    fn named(&self, name: &Ident, used: &[&Ident]) -> Result<WindowSpec> {
        let invalid = |problem| {
            Error::invalid(format!("the window `{}` {problem}", name.value)).about(&name.value)
        };
        let is_it = |other: &Ident| same_name(&other.value, &name.value);
        let clause = self.0.iter().rfind(|clause| clause.iter().any(|own| is_it(&own.0)));
        let mut found = clause.into_iter().flatten().filter(|own| is_it(&own.0));
        let definition = found.next().ok_or_else(|| {
            let message =
                format!("the window `{}` is not defined. Add WINDOW name AS (..)", name.value);
            Error::new(ErrorClass::MissingWindowSpecification, message).about(&name.value)
        })?;
        if found.next().is_some() {
            return Err(invalid("is defined twice"));
        }
        if used.iter().any(|other| is_it(other)) {
            return Err(invalid("is defined in terms of itself"));
        }
        let used = [used, &[name]].concat();
        match &definition.1 {
            NamedWindowExpr::NamedWindow(other) => self.named(other, &used),
            NamedWindowExpr::WindowSpec(window) => self.whole(window, &used),
        }
    }

    /// Returns `window` merged with the named window that it extends, if any.
    fn whole(&self, window: &WindowSpec, used: &[&Ident]) -> Result<WindowSpec> {
        let WindowSpec { window_name: Some(name), partition_by, order_by, window_frame } = window
        else {
            return Ok(window.clone());
        };
        let mut base = self.named(name, used)?;
        let overrides = !partition_by.is_empty()
            || (!order_by.is_empty() && !base.order_by.is_empty())
            || (window_frame.is_some() && base.window_frame.is_some());
        if overrides {
            return Err(Error::invalid(format!(
                "a window can only add to `{}` an ORDER BY or a frame that it lacks. Write the window in full",
                name.value
            )));
        }
        base.order_by.extend(order_by.iter().cloned());
        base.window_frame = base.window_frame.or_else(|| window_frame.clone());
        Ok(base)
    }
}

impl VisitorMut for Windows {
    type Break = Error;

    /// Brings the SELECT's windows into scope for the whole query, because ORDER BY can use them.
    fn pre_visit_query(&mut self, query: &mut Query) -> VisitControl {
        self.0.push(match query.body.as_mut() {
            SetExpr::Select(select) => std::mem::take(&mut select.named_window),
            _ => Vec::new(),
        });
        VisitControl::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> VisitControl {
        self.0.pop();
        VisitControl::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> VisitControl {
        self.0.push(std::mem::take(&mut select.named_window));
        VisitControl::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> VisitControl {
        self.0.pop();
        VisitControl::Continue(())
    }

    /// Inlines a call's window after visiting its children, so that a window which refers to itself
    /// is not expanded forever.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> VisitControl {
        let Expr::Function(function) = expr else { return VisitControl::Continue(()) };
        let whole = match &function.over {
            Some(WindowType::NamedWindow(name)) => self.named(name, &[]),
            Some(WindowType::WindowSpec(window)) if window.window_name.is_some() => {
                self.whole(window, &[])
            }
            _ => return VisitControl::Continue(()),
        };
        break_on_error(whole.map(|window| function.over = Some(WindowType::WindowSpec(window))))
    }
}
