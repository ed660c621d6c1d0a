//! Prints the window of a call in a column's name, always in full and with its frame.

use delta_spark::Type;
use delta_syntax::ast::{Expr, Frame, FrameBound, FrameUnits, SortKey, Window};

use super::joined;
use super::names::{Printer, can_repeat};
use crate::scope::Scope;

/// The functions whose frame counts the rows up to the current one.
const RANKING: [&str; 5] = ["dense_rank", "ntile", "percent_rank", "rank", "row_number"];

fn negated(offset: &str) -> String {
    offset
        .parse::<i32>()
        .map_or_else(|_| format!("(- {offset})"), |by| (-i64::from(by)).to_string())
}

impl Printer<'_> {
    pub(super) fn sort_keys(&self, keys: &[SortKey]) -> String {
        joined(keys.iter().map(|SortKey { expr, is_descending, nulls_first }| {
            let direction = if *is_descending { "DESC" } else { "ASC" };
            let nulls = if nulls_first.unwrap_or(!is_descending) { "FIRST" } else { "LAST" };
            format!("{} {direction} NULLS {nulls}", self.expr(expr))
        }))
    }

    /// Prints the window of a call of `function`, whose printed arguments are `arguments`.
    pub(super) fn window(&self, function: &str, arguments: &[String], window: &Window) -> String {
        let whole = self.resolver.whole_window(window, self.scope).ok();
        let Window { base, partition_by, order_by, frame } = whole.as_ref().unwrap_or(window);
        // A named window may name itself among its keys.
        let scope = Scope { windows: &[], ..*self.scope };
        let printer = Printer { scope: &scope, ..*self };
        let mut parts: Vec<_> = base.iter().map(|name| name.value.clone()).collect();
        if !partition_by.is_empty() {
            parts.push(format!("PARTITION BY {}", printer.list(partition_by)));
        }
        if !order_by.is_empty() {
            parts.push(format!("ORDER BY {}", printer.sort_keys(order_by)));
        }
        parts.push(match (frame, arguments) {
            (Some(frame), _) => printer.frame(frame, order_by),
            (None, [_, offset, _])
                if matches!(function, "lag" | "lead") && can_repeat(offset, 2) =>
            {
                let offset = if function == "lag" { negated(offset) } else { offset.clone() };
                format!("ROWS BETWEEN {offset} FOLLOWING AND {offset} FOLLOWING")
            }
            _ if RANKING.contains(&function) => {
                "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned()
            }
            _ if order_by.is_empty() => {
                "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING".to_owned()
            }
            _ => "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned(),
        });
        parts.join(" ")
    }

    fn frame(&self, Frame { units, start, end, span: _ }: &Frame, keys: &[SortKey]) -> String {
        let key = keys.first().and_then(|key| self.type_of(&key.expr)).filter(Type::is_numeric);
        // Spark shows an offset that it has to cast to the key's type as a negative one.
        let is_cast = |offset: &Expr| {
            *units == FrameUnits::Range && key.is_some() && key != self.type_of(offset)
        };
        let bound = |bound: &FrameBound| match bound {
            FrameBound::Preceding(None) => "UNBOUNDED PRECEDING".to_owned(),
            FrameBound::Preceding(Some(by)) if is_cast(by) => {
                format!("(- {}) FOLLOWING", self.expr(by))
            }
            FrameBound::Preceding(Some(by)) => format!("{} PRECEDING", self.expr(by)),
            FrameBound::CurrentRow => "CURRENT ROW".to_owned(),
            FrameBound::Following(Some(by)) => format!("{} FOLLOWING", self.expr(by)),
            FrameBound::Following(None) => "UNBOUNDED FOLLOWING".to_owned(),
        };
        let units = format!("{units:?}").to_uppercase();
        format!("{units} BETWEEN {} AND {}", bound(start), bound(end))
    }
}
