//! Pipe syntax: the operators after `|>`.

use delta_error::{Error, ErrorClass, Result};

use super::Parser;
use crate::ast::{Organization, PipeOperator, PipeStep};

impl Parser<'_> {
    /// Parses each `|>` that is next, with its operator.
    pub(super) fn pipe_steps(&mut self) -> Result<Vec<PipeStep>> {
        let mut steps = Vec::new();
        while self.accept("|>") {
            let start = self.start();
            let operator = self.pipe_operator()?;
            let is_unpivot = matches!(operator, PipeOperator::Unpivot(_));
            steps.push(PipeStep { operator, span: self.since(start) });
            if is_unpivot && (self.accept("AS") || self.is_table_alias(0)) {
                let alias = self.alias_name()?;
                steps.push(PipeStep { span: alias.span, operator: PipeOperator::As(alias) });
            }
        }
        Ok(steps)
    }

    fn pipe_operator(&mut self) -> Result<PipeOperator> {
        if let Some(join) = self.join()? {
            return Ok(PipeOperator::Join(Box::new(join)));
        }
        if let Some(operator) = self.set_operator()? {
            return Ok(PipeOperator::SetOperation(operator, Box::new(self.query_primary()?)));
        }
        self.count_join()?;
        if self.is(0, "SELECT") {
            let mut select = self.select_clause()?;
            select.windows = self.named_windows()?;
            return Ok(PipeOperator::Select(Box::new(select)));
        }
        if let Some(sample) = self.sample()? {
            return Ok(PipeOperator::Sample(sample));
        }
        let words = ["EXTEND", "SET", "DROP", "AS", "WHERE", "PIVOT", "UNPIVOT", "AGGREGATE"];
        Ok(match self.accept_any(&words) {
            Some("EXTEND") => PipeOperator::Extend(self.list(Self::select_item)?),
            Some("SET") => PipeOperator::Set(self.list(|parser| {
                let name = parser.ident()?;
                parser.expect("=")?;
                Ok((name, parser.expr()?))
            })?),
            Some("DROP") => PipeOperator::Drop(self.list(Self::ident)?),
            Some("AS") => PipeOperator::As(self.alias_name()?),
            Some("WHERE") => {
                let condition = self.expr()?;
                if self.is(0, "WINDOW") {
                    let message = "`|> WHERE` cannot have a WINDOW clause. Compute the value with `|> SELECT` first";
                    return Err(Error::new(ErrorClass::NotAllowedInPipeOperatorWhere, message)
                        .at(self.place()));
                }
                PipeOperator::Where(condition)
            }
            Some("PIVOT") => {
                let pivot = self.pivot()?;
                if self.is(0, "UNPIVOT") {
                    let message = "UNPIVOT cannot follow PIVOT in one step. Write |> before it";
                    return Err(Error::new(ErrorClass::NotAllowedInFrom, message).at(self.place()));
                }
                PipeOperator::Pivot(Box::new(pivot))
            }
            Some("UNPIVOT") => PipeOperator::Unpivot(Box::new(self.unpivot()?)),
            Some(_) => self.pipe_aggregate()?,
            None => PipeOperator::Organize(Box::new(self.pipe_organization()?)),
        })
    }

    fn pipe_aggregate(&mut self) -> Result<PipeOperator> {
        let items = if self.is_at("GROUP BY") { Vec::new() } else { self.list(Self::select_item)? };
        let keys = self.list_after("GROUP BY", |parser| {
            parser.refuse_grouping_sets()?;
            if parser.is(0, "ALL") && !parser.is_any(1, &[".", "("]) {
                return Err(parser
                    .unsupported("GROUP BY ALL in `|> AGGREGATE`")
                    .with_advice("List the keys"));
            }
            parser.item()
        })?;
        self.refuse_grouping_sets()?;
        Ok(PipeOperator::Aggregate { items, keys })
    }

    fn refuse_grouping_sets(&self) -> Result<()> {
        let forms = ["ROLLUP (", "CUBE (", "GROUPING SETS", "WITH ROLLUP", "WITH CUBE"];
        if forms.iter().any(|words| self.is_at(words)) {
            return Err(self.unsupported("ROLLUP, CUBE or GROUPING SETS in `|> AGGREGATE`"));
        }
        Ok(())
    }

    fn pipe_organization(&mut self) -> Result<Organization> {
        let start = self.start();
        let first = self.at;
        let organization = self.organization()?;
        if self.at == first {
            return Err(self.expected(&["a pipe operator"]));
        }
        let Organization { order_by, sort_by, distribute_by, windows, limit, offset } =
            &organization;
        if !windows.is_empty() {
            let error = Error::unsupported("a WINDOW clause in this pipe operator");
            return Err(error.at(self.since(start).place()));
        }
        let is_ordered = !(order_by.is_empty() && sort_by.is_empty() && distribute_by.is_empty());
        if is_ordered && (limit.is_some() || offset.is_some()) {
            let message =
                "a pipe operator either orders or limits rows. Put `|>` between the clauses";
            return Err(self.error_since(
                start,
                ErrorClass::MultipleQueryResultClausesWithPipeOperators,
                message,
            ));
        }
        Ok(organization)
    }
}
