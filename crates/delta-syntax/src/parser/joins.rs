//! A FROM clause as a whole: joins and lateral views.

use delta_error::{ErrorClass, Result};

use super::Parser;
use crate::ast::{Join, JoinCriteria, JoinKind, LateralView, Relation, RelationKind};

const JOINS: [(&str, JoinKind); 15] = [
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
    ("SEMI JOIN", JoinKind::LeftSemi),
    ("LEFT SEMI JOIN", JoinKind::LeftSemi),
    ("ANTI JOIN", JoinKind::LeftAnti),
    ("LEFT ANTI JOIN", JoinKind::LeftAnti),
    ("RIGHT SEMI JOIN", JoinKind::RightSemi),
    ("RIGHT ANTI JOIN", JoinKind::RightAnti),
];

impl Parser<'_> {
    /// Parses what follows FROM.
    pub(super) fn relations(&mut self) -> Result<Relation> {
        let start = self.start();
        let (_, first) = self.maybe_lateral()?;
        self.extended(first, start)
    }

    /// Parses the joins and other clauses that follow `left`, which began at the byte offset `start`.
    /// As in Spark, a comma binds as tightly as JOIN.
    pub(super) fn extended(&mut self, mut left: Relation, start: usize) -> Result<Relation> {
        loop {
            left = if self.is_old_view && self.accept(",") {
                self.old_comma_join(left)?
            } else if self.accept(",") {
                self.count_join()?;
                let (is_lateral, right) = self.maybe_lateral()?;
                let join =
                    Join { kind: JoinKind::Inner, is_lateral, right, criteria: JoinCriteria::None };
                self.relation(RelationKind::Join(Box::new(left), Box::new(join)), start)
            } else if let Some(join) = self.join()? {
                self.relation(RelationKind::Join(Box::new(left), Box::new(join)), start)
            } else if self.is_at("LATERAL VIEW") {
                self.lateral_view(Some(left))?
            } else if let Some(pivot) = self.clause("PIVOT", Self::pivot)? {
                let pivoted =
                    self.relation(RelationKind::Pivot(Box::new(left), Box::new(pivot)), start);
                self.aliased(pivoted, start)?
            } else if let Some(unpivot) = self.clause("UNPIVOT", Self::unpivot)? {
                let kind = RelationKind::Unpivot(Box::new(left), Box::new(unpivot));
                self.aliased(self.relation(kind, start), start)?
            } else {
                return Ok(left);
            };
        }
    }

    /// Parses a relation, and returns whether LATERAL stood before it.
    pub(super) fn maybe_lateral(&mut self) -> Result<(bool, Relation)> {
        let is_lateral = (self.is(1, "(") || self.is_table_alias(1)) && self.accept("LATERAL");
        Ok((is_lateral, self.relation_primary()?))
    }

    /// Parses a join without its left side, if one is next.
    pub(super) fn join(&mut self) -> Result<Option<Join>> {
        let start = self.start();
        let is_natural = self.accept("NATURAL");
        let is_cross = self.is(0, "CROSS");
        let Some(kind) = self.choose(&JOINS) else {
            let sides = ["INNER", "CROSS", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"];
            if self.accept_any(&sides).is_none() && !is_natural {
                return Ok(None);
            }
            self.accept("OUTER");
            return Err(self.expected(&["JOIN"]));
        };
        self.count_join()?;
        let (is_lateral, right) = self.maybe_lateral()?;
        if is_natural && (is_cross || is_lateral) {
            let message = "a NATURAL join can be neither CROSS nor LATERAL";
            return Err(self.error_since(start, ErrorClass::IncompatibleJoinTypes, message));
        }
        if is_lateral && !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            let message =
                "this kind of join is not supported with LATERAL. Use an INNER, CROSS or LEFT join";
            return Err(self.error_since(start, ErrorClass::InvalidLateralJoinType, message));
        }
        let criteria = if is_natural {
            JoinCriteria::Natural
        } else if self.accept("ON") {
            JoinCriteria::On(self.expr()?)
        } else if self.accept("USING") {
            JoinCriteria::Using(self.bracketed(if self.is_old_view {
                Self::old_join_key
            } else {
                Self::ident
            })?)
        } else {
            JoinCriteria::None
        };
        Ok(Some(Join { kind, is_lateral, right, criteria }))
    }

    pub(super) fn lateral_view(&mut self, input: Option<Relation>) -> Result<Relation> {
        let start = input.as_ref().map_or(self.start(), |input| input.span.start);
        self.expect("LATERAL VIEW")?;
        self.count_join()?;
        let is_outer = !self.is(1, "(") && self.accept("OUTER");
        let generator = self.joined_ident()?;
        let arguments = self.arguments()?;
        let has_name = !self.is(0, "AS") && self.is_table_alias(0);
        let name = has_name.then(|| self.ident()).transpose()?;
        let has_columns = self.accept("AS") || self.is_table_alias(0);
        let columns = if has_columns { self.list(Self::ident)? } else { Vec::new() };
        let view = LateralView { is_outer, generator, arguments, name, columns };
        Ok(self.relation(RelationKind::LateralView(input.map(Box::new), Box::new(view)), start))
    }
}
