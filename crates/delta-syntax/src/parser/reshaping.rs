//! PIVOT, UNPIVOT and TABLESAMPLE.

use delta_error::{Error, ErrorClass, Result};

use super::Parser;
use crate::ast::{Expr, ExprKind, Pivot, Sample, SampleSize, Unpivot};

/// How far outside of 0 to 1 a sample's fraction may be from rounding, as in Spark.
const FRACTION_TOLERANCE: f64 = 1e-6;

impl Parser<'_> {
    /// Parses what follows PIVOT.
    pub(super) fn pivot(&mut self) -> Result<Pivot> {
        self.count_join()?;
        self.parenthesized(|parser| {
            let aggregates = parser.list(Self::item)?;
            parser.expect("FOR")?;
            let columns = parser.one_or_bracketed(Self::column)?;
            parser.expect("IN")?;
            Ok(Pivot { aggregates, columns, values: parser.bracketed(Self::item)? })
        })
    }

    /// Parses what follows UNPIVOT, up to its alias.
    pub(super) fn unpivot(&mut self) -> Result<Unpivot> {
        self.count_join()?;
        let includes_nulls =
            self.accept_any(&["INCLUDE NULLS", "EXCLUDE NULLS"]) == Some("INCLUDE NULLS");
        self.parenthesized(|parser| {
            let values = parser.one_or_bracketed(Self::ident)?;
            parser.expect("FOR")?;
            let name = parser.ident()?;
            parser.expect("IN")?;
            let columns = parser.bracketed(|parser| {
                Ok((parser.one_or_bracketed(Self::column)?, parser.column_alias()?))
            })?;
            Ok(Unpivot { includes_nulls, values, name, columns })
        })
    }

    fn one_or_bracketed<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.is(0, "(") { self.bracketed(item) } else { Ok(vec![item(self)?]) }
    }

    fn column(&mut self) -> Result<Expr> {
        let start = self.start();
        let name = self.idents()?;
        Ok(self.node(ExprKind::Name(name), start))
    }

    /// Parses a TABLESAMPLE clause, if one is next.
    pub(super) fn sample(&mut self) -> Result<Option<Sample>> {
        if !self.accept("TABLESAMPLE (") {
            return Ok(None);
        }
        let size = self.sample_size()?;
        self.expect(")")?;
        let seed = self.clause("REPEATABLE (", |parser| {
            let seed = parser.number_as("a whole number")?;
            parser.expect(")").map(|()| seed)
        })?;
        Ok(Some(Sample { size, seed }))
    }

    fn sample_size(&mut self) -> Result<SampleSize> {
        let start = self.start();
        let fraction = if self.is(2, "OUT") && self.accept("BUCKET") {
            let part: u32 = self.number_as("a whole number")?;
            self.expect("OUT OF")?;
            let whole: u32 = self.number_as("a whole number")?;
            if self.is(0, "ON") {
                return Err(self.unsupported("ON in TABLESAMPLE"));
            }
            f64::from(part) / f64::from(whole)
        } else if self.is(1 + usize::from(self.is(0, "-")), "PERCENT") {
            let percent: f64 = self.number_as("a number")?;
            self.skip(1);
            percent / 100.0
        } else {
            let count = self.expr()?;
            if self.is(0, ")") {
                let error = Error::unsupported("a sample's size in bytes").at(count.span.place());
                return Err(error.with_advice("Write n PERCENT or n ROWS"));
            }
            self.expect("ROWS")?;
            return Ok(SampleSize::Rows(Box::new(count)));
        };
        if !(-FRACTION_TOLERANCE..=1.0 + FRACTION_TOLERANCE).contains(&fraction) {
            let message = "a sample must be from 0 to 100 percent of the rows";
            return Err(self.error_since(start, ErrorClass::InvalidStatement, message));
        }
        Ok(SampleSize::Fraction(fraction.clamp(0.0, 1.0)))
    }
}
