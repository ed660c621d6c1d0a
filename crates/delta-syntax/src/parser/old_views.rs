//! The grammar of views in older catalog formats, where Spark gives a text another meaning or
//! reserves it.

use delta_error::Result;

use super::Parser;
use super::calls::call_of;
use crate::ast::{
    Alias, Expr, ExprKind, Ident, Item, Join, JoinCriteria, JoinKind, Literal, Query, Relation,
    RelationKind,
};
use crate::lexer::TokenKind;

/// The units of an interval that Spark lacks.
const UNITS: [&str; 4] = ["CENTURY", "DECADE", "NANOSECOND", "NANOSECONDS"];

/// The types whose names may go on after the first word, or that have no other literals.
const TYPES: [&str; 6] = ["CHAR", "DEC", "DECIMAL", "DOUBLE", "NUMERIC", "VARCHAR"];

fn joined(left: Relation, join: Join) -> Relation {
    let span = left.span.to(join.right.span);
    Relation { kind: RelationKind::Join(Box::new(left), Box::new(join)), span }
}

/// Returns whether the right side of `join` may read the relations before it.
fn may_read_left(join: &Join) -> bool {
    let source = match &join.right.kind {
        RelationKind::Aliased(source, _) => source,
        _ => &join.right,
    };
    join.is_lateral || matches!(&source.kind, RelationKind::Function(name, _) if name.is("unnest"))
}

impl Parser<'_> {
    /// Parses what follows a comma after `left`. Here `a, b JOIN c` is `a, (b JOIN c)`.
    pub(super) fn old_comma_join(&mut self, left: Relation) -> Result<Relation> {
        self.count_join()?;
        let (is_lateral, right) = self.maybe_lateral()?;
        let comma = Join { kind: JoinKind::Inner, is_lateral, right, criteria: JoinCriteria::None };
        let joins = std::iter::from_fn(|| self.join().transpose()).collect::<Result<Vec<_>>>()?;
        if may_read_left(&comma) || joins.iter().any(may_read_left) {
            return Ok(joins.into_iter().fold(joined(left, comma), joined));
        }
        Ok(joined(left, Join { right: joins.into_iter().fold(comma.right, joined), ..comma }))
    }

    /// Parses a name in USING, whose qualifier has no effect.
    pub(super) fn old_join_key(&mut self) -> Result<Ident> {
        while self.is(1, ".") {
            self.skip(2);
        }
        self.ident()
    }

    /// Accepts the EXCEPT of `* EXCEPT a`, which has no brackets.
    pub(super) fn accept_old_except(&mut self) -> bool {
        let starts_query = self.is_any(1, &["(", "ALL", "DISTINCT", "FROM", "SELECT", "VALUES"]);
        self.is_old_view && !starts_query && self.accept("EXCEPT")
    }

    /// Parses a row of VALUES. Here `((1, 2))` has one struct, and ROW may stand before the bracket.
    pub(super) fn old_row(&mut self) -> Result<Expr> {
        self.skip(usize::from(self.is_at("ROW (")));
        let has_one_value = self.is(0, "(") && self.is(1, "(") && self.is(self.after(1), ")");
        let expr = self.expr()?;
        if !has_one_value {
            return Ok(expr);
        }
        Ok(Expr { span: expr.span, kind: ExprKind::Row(vec![Item { expr, alias: None }]) })
    }

    /// Parses an operand that only an old view can have, if one is next.
    pub(super) fn old_operand(&mut self) -> Result<Option<ExprKind>> {
        if !self.is_old_view {
            return Ok(None);
        }
        let is_amount = self.is_text(1) || self.is_kind(1, TokenKind::Number);
        if self.is(0, "INTERVAL") && is_amount && self.is_any(2, &UNITS) {
            self.skip(1);
            let amount = if self.is_text(0) { self.text()? } else { self.number_as("a number")? };
            let text = format!("{amount} {}", self.name()?);
            return Ok(Some(ExprKind::Literal(Literal::IntervalText(text))));
        }
        // Spark would take the string in `CHAR(2) 'x'` for an alias.
        let text =
            if self.is(1, "(") { self.after(1) } else { 1 + usize::from(self.is(1, "PRECISION")) };
        if self.is_any(0, &TYPES) && self.is_kind(text, TokenKind::Text) {
            let data_type = self.data_type()?;
            return Ok(Some(Expr::text(&self.text()?).cast(data_type).kind));
        }
        if self.is(0, "ARRAY") && self.is(2, "SELECT") && self.holds_query(1) {
            let name = Ident { value: "collect_list".to_owned(), span: self.ident()?.span };
            let alias = Alias { name: Ident::new("array"), columns: vec![Ident::new("element")] };
            let rows = RelationKind::Aliased(Box::new((*self.subquery()?).into()), alias);
            let list = Expr::from(call_of(name, [Expr::column("element")]));
            let query = Query::from(Relation::from(rows).select([list]));
            return Ok(Some(ExprKind::Subquery(Box::new(query))));
        }
        Ok(None)
    }
}
