//! GROUP BY.

use delta_error::{Error, Result};

use super::Parser;
use crate::ast::{Expr, Grouping};

impl Parser<'_> {
    /// Parses what follows GROUP BY.
    pub(super) fn group_by(&mut self) -> Result<Vec<Grouping>> {
        let elements = self.list(|parser| match parser.grouping_analytics()? {
            Some(analytics) => Ok(analytics),
            None if parser.accept("( )") => Ok(Grouping::Set(Vec::new())),
            None => parser.expr().map(Grouping::Key),
        })?;
        let place = self.place();
        let Some(modifier) = self.accept_any(&["WITH ROLLUP", "WITH CUBE", "GROUPING SETS"]) else {
            return Ok(elements);
        };
        let keys = elements.into_iter().map(|element| match element {
            Grouping::Key(key) => Ok(key),
            _ => Err(Error::syntax(format!("only plain keys can stand before {modifier}"))
                .at(place.clone())),
        });
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let singly = |keys: Vec<Expr>| keys.into_iter().map(|key| vec![key]).collect();
        Ok(vec![match modifier {
            "WITH ROLLUP" => Grouping::Rollup(singly(keys)),
            "WITH CUBE" => Grouping::Cube(singly(keys)),
            _ => Grouping::KeysAndSets(keys, self.grouping_sets()?),
        }])
    }

    /// Parses ROLLUP, CUBE or GROUPING SETS, if one is next.
    fn grouping_analytics(&mut self) -> Result<Option<Grouping>> {
        if self.accept("GROUPING SETS") {
            return Ok(Some(Grouping::Sets(self.grouping_sets()?)));
        }
        let Some(word) = self.is(1, "(").then(|| self.accept_any(&["ROLLUP", "CUBE"])).flatten()
        else {
            return Ok(None);
        };
        let sets = self.bracketed(|parser| {
            if parser.is_at("( )") {
                return Err(
                    Error::invalid(format!("{word} cannot have an empty set")).at(parser.place())
                );
            }
            parser.grouping_set()
        })?;
        Ok(Some(if word == "ROLLUP" { Grouping::Rollup(sets) } else { Grouping::Cube(sets) }))
    }

    fn grouping_sets(&mut self) -> Result<Vec<Grouping>> {
        self.bracketed(|parser| match parser.grouping_analytics()? {
            Some(analytics) => Ok(analytics),
            None => parser.grouping_set().map(Grouping::Set),
        })
    }

    /// Parses a key, or any number of keys in parentheses.
    fn grouping_set(&mut self) -> Result<Vec<Expr>> {
        if self.is_any(self.after(0), &[",", ")"]) && !self.holds_query(0) && self.accept("(") {
            self.list_until(")", Self::expr)
        } else {
            Ok(vec![self.expr()?])
        }
    }
}
