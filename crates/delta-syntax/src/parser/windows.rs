//! Windows, their frames, and sort keys.

use std::collections::HashSet;

use delta_error::{Error, ErrorClass, Result};

use super::Parser;
use crate::ast::{Frame, FrameBound, FrameUnits, Ident, SortKey, Window};

const FRAME_UNITS: [(&str, FrameUnits); 3] =
    [("ROWS", FrameUnits::Rows), ("RANGE", FrameUnits::Range), ("GROUPS", FrameUnits::Groups)];

impl Parser<'_> {
    pub(super) fn sort_key(&mut self) -> Result<SortKey> {
        let expr = self.expr()?;
        let is_descending = self.accept_any(&["ASC", "DESC"]) == Some("DESC");
        let nulls = self.clause("NULLS", |parser| parser.expect_any(&["FIRST", "LAST"]))?;
        Ok(SortKey { expr, is_descending, nulls_first: nulls.map(|side| side == "FIRST") })
    }

    /// Parses a WINDOW clause, if one is next.
    pub(super) fn named_windows(&mut self) -> Result<Vec<(Ident, Window)>> {
        let mut names = HashSet::new();
        self.list_after("WINDOW", |parser| {
            let name = parser.ident()?;
            if !names.insert(name.value.clone()) {
                let message = format!("the window `{}` is defined twice", name.value);
                return Err(Error::new(ErrorClass::InvalidSqlSyntax, message).at(name.span.place()));
            }
            parser.expect("AS")?;
            Ok((name, parser.window()?))
        })
    }

    /// Parses the name of a window, or its definition in parentheses.
    pub(super) fn window(&mut self) -> Result<Window> {
        let mut window =
            Window { base: None, partition_by: Vec::new(), order_by: Vec::new(), frame: None };
        if !self.accept("(") {
            window.base = Some(self.ident()?);
            return Ok(window);
        }
        let starts_frame = self.is_any(0, &FRAME_UNITS.map(|(word, _)| word)) && !self.is(1, ")");
        if self.is_name(0) && !self.is(1, "BY") && !starts_frame {
            window.base = Some(self.ident()?);
        }
        if self.accept_any(&["PARTITION BY", "DISTRIBUTE BY", "CLUSTER BY"]).is_some() {
            window.partition_by = self.list(Self::expr)?;
        }
        if self.accept_any(&["ORDER BY", "SORT BY"]).is_some() {
            window.order_by = self.list(Self::sort_key)?;
        }
        window.frame = self.frame()?;
        self.expect(")").map(|()| window)
    }

    fn frame(&mut self) -> Result<Option<Frame>> {
        let offset = self.start();
        let Some(units) = self.choose(&FRAME_UNITS) else { return Ok(None) };
        let has_end = self.accept("BETWEEN");
        let start = self.frame_bound()?;
        let end = if has_end {
            self.expect("AND")?;
            self.frame_bound()?
        } else {
            FrameBound::CurrentRow
        };
        Ok(Some(Frame { units, start, end, span: self.since(offset) }))
    }

    fn frame_bound(&mut self) -> Result<FrameBound> {
        if self.accept("CURRENT ROW") {
            return Ok(FrameBound::CurrentRow);
        }
        let offset = (!self.accept("UNBOUNDED")).then(|| self.expr()).transpose()?;
        Ok(match self.expect_any(&["PRECEDING", "FOLLOWING"])? {
            "PRECEDING" => FrameBound::Preceding(offset),
            _ => FrameBound::Following(offset),
        })
    }
}
