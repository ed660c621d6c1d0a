//! Computes the rows of an AUTO CDC target from all events of their keys.

use arrow::datatypes::{Field, Schema};
use delta_sources::stored::SEQUENCE;
use delta_syntax::ast::{
    Call, Expr, Frame, FrameBound, FrameUnits, Relation, Select, SelectItem, SortKey, Span, Test,
    Window,
};

use super::{Cdc, GONE, IS_DELETE, columns, comparable};
use crate::error::Result;

/// Returns `SELECT *, added FROM rows`.
fn extended(rows: Relation, added: impl IntoIterator<Item = SelectItem>) -> Select {
    rows.select([Expr::star(None).into()].into_iter().chain(added))
}

/// Keeps the first row in each partition of `window`.
pub(super) fn first_of_each(select: Select, window: &Window) -> Relation {
    let is_first = Expr::from(window.call("row_number", [])).equals(Expr::whole(1));
    Select { qualify: Some(is_first), ..select }.into()
}

/// Returns `window` with a frame from its first row to `end`. That counts rows, because the default
/// frame cannot order by a struct.
fn until(end: FrameBound, window: Window) -> Window {
    let start = FrameBound::Preceding(None);
    let frame = Frame { units: FrameUnits::Rows, start, end, span: Span::default() };
    Window { frame: Some(frame), ..window }
}

/// Counts the rows so far in `window` whose column `flag` is true.
fn running_count(flag: &str, window: Window) -> Expr {
    let value = Expr::call("nullif", [Expr::column(flag), Expr::boolean(false)]);
    until(FrameBound::CurrentRow, window).call("count", [value]).into()
}

impl Cdc {
    /// Returns a window over the rows with the same keys and the same values of `others`.
    fn window(&self, others: &[&str], order_by: Vec<SortKey>) -> Window {
        let partition_by = [columns(&self.keys), columns(others)].concat();
        Window { base: None, partition_by, order_by, frame: None }
    }

    fn in_order(&self, others: &[&str]) -> Window {
        self.window(others, vec![Expr::column(SEQUENCE).sorted(false)])
    }

    /// Computes target rows from the events `chosen`, which have the columns `events`. The extra
    /// column [`GONE`] is true for rows that must be absent from the target.
    pub(super) fn rows(
        &self,
        chosen: Relation,
        events: &Schema,
        is_change_feed: bool,
    ) -> Result<Relation> {
        let values = self.values(events)?;
        // Among a key's events with the same sequence value, a delete wins, and otherwise the
        // greatest values, regardless of arrival order. In a change feed the insert wins instead,
        // because a commit that deletes and inserts a key has replaced the row.
        let mut ties = vec![Expr::column(IS_DELETE).sorted(!is_change_feed)];
        ties.extend(values.iter().map(|field| comparable(None, field).sorted(true)));
        let mut rows = first_of_each(Select::all_of(chosen), &self.window(&[SEQUENCE], ties));
        if self.ignores_nulls {
            rows = self.filled(rows, &values);
        }
        if self.keeps_history {
            return Ok(self.periods(rows, &values));
        }
        let newest_first = self.window(&[], vec![Expr::column(SEQUENCE).sorted(true)]);
        Ok(first_of_each(extended(rows, [Expr::column(IS_DELETE).named(GONE)]), &newest_first))
    }

    /// Replaces each NULL in `values` by the last other value since the key's last delete.
    fn filled(&self, events: Relation, values: &[&Field]) -> Relation {
        let lives =
            extended(events, [running_count(IS_DELETE, self.in_order(&[])).named("__life")]);
        let life = until(FrameBound::CurrentRow, self.in_order(&["__life", IS_DELETE]));
        let filled = values.iter().map(|field| {
            let last = life.call("last_value", [Expr::column(field.name())]);
            Expr::from(Call { ignores_nulls: Some(true), ..last }).named(field.name())
        });
        let kept = [columns(&self.keys), columns([SEQUENCE, IS_DELETE])].concat();
        Relation::from(lives).select(kept.into_iter().map(SelectItem::from).chain(filled)).into()
    }

    /// Computes the periods of SCD type 2, each of which is one row of history. An event that starts
    /// no period now may have started one in an earlier run, so it yields a [`GONE`] row that deletes
    /// that period.
    fn periods(&self, events: Relation, values: &[&Field]) -> Relation {
        let in_order = self.in_order(&[]);
        let previous = |value| Expr::from(in_order.call("lag", [value]));
        let is_delete = || Expr::column(IS_DELETE);
        let changes = values.iter().filter(|field| self.tracked.has(field.name())).map(|field| {
            previous(comparable(None, field)).same_as(comparable(None, field)).negated()
        });
        let follows_no_row = previous(is_delete()).is(Test::False).negated();
        let starts = Expr::any([is_delete(), follows_no_row].into_iter().chain(changes));
        let next = Expr::from(in_order.call("lead", [Expr::column(SEQUENCE)]));
        let marked = extended(events, [next.named("__next"), starts.named("__starts")]);
        let numbered = [running_count("__starts", in_order.clone()).named("__period")];
        let numbered = extended(marked.into(), numbered);

        let period = until(FrameBound::Following(None), self.in_order(&["__period"]));
        let last = |name: &str| Expr::from(period.call("last_value", [Expr::column(name)]));
        let mut items: Vec<_> = columns(&self.keys).into_iter().map(SelectItem::from).collect();
        items.extend(values.iter().map(|field| last(field.name()).named(field.name())));
        items.extend([
            Expr::column(SEQUENCE).named("__START_AT"),
            last("__next").named("__END_AT"),
            is_delete().or(Expr::column("__starts").negated()).named(GONE),
        ]);
        Relation::from(numbered).select(items).into()
    }
}
