//! Queries: WITH, set operations, and the clauses that order and limit rows.

use std::collections::HashSet;

use delta_error::{Error, ErrorClass, Result};

use super::Parser;
use super::lookahead::SET_OPERATORS;
use crate::ast::{
    Body, Cte, Expr, Organization, Query, Select, SetKind, SetOperator, SortKey, With,
};

impl Parser<'_> {
    #[recursive::recursive]
    pub(crate) fn query(&mut self) -> Result<Query> {
        let start = self.start();
        let with = self.with_clause()?;
        self.query_after(with, start)
    }

    /// Parses a query in parentheses.
    pub(super) fn subquery(&mut self) -> Result<Box<Query>> {
        self.parenthesized(Self::query).map(Box::new)
    }

    /// Parses the rest of a query that began at the byte offset `start`.
    pub(crate) fn query_after(&mut self, with: Option<With>, start: usize) -> Result<Query> {
        let body = self.body()?;
        let organization = self.organization()?;
        if self.is(0, "FETCH") {
            return Err(self.unsupported("FETCH").with_advice("Use LIMIT"));
        }
        if self.is(0, "FOR") {
            return Err(self.unsupported("a FOR clause"));
        }
        Ok(match body {
            Body::Nested(query) if with.is_none() && organization == Organization::default() => {
                *query
            }
            body => Query { with, body, organization, span: self.since(start) },
        })
    }

    /// Parses a WITH clause, if one is next.
    pub(crate) fn with_clause(&mut self) -> Result<Option<With>> {
        if !self.accept("WITH") {
            return Ok(None);
        }
        let is_recursive = !self.is_any(1, &["AS", "("]) && self.accept("RECURSIVE");
        let ctes = self.list(|parser| parser.cte(is_recursive))?;
        let mut names = HashSet::new();
        if let Some(Cte { name, .. }) =
            ctes.iter().find(|cte| !names.insert(cte.name.value.to_lowercase()))
        {
            let message = format!("WITH defines `{}` twice. Rename one of them", name.value);
            return Err(Error::new(ErrorClass::DuplicatedCteNames, message).at(name.span.place()));
        }
        Ok(Some(With { is_recursive, ctes }))
    }

    fn cte(&mut self, is_recursive: bool) -> Result<Cte> {
        let name = self.alias_name()?;
        let has_columns = self.is(0, "(") && !self.holds_query(0);
        let columns = if has_columns { self.bracketed(Self::renamed_column)? } else { Vec::new() };
        if self.is(0, "MAX") && !is_recursive {
            return Err(Error::invalid("MAX RECURSION LEVEL needs WITH RECURSIVE").at(self.place()));
        }
        let max_level =
            self.clause("MAX RECURSION LEVEL", |parser| parser.number_as("a whole number"))?;
        if !self.is(0, "(") {
            self.expect("AS")?;
        }
        Ok(Cte { name, columns, max_level, query: self.parenthesized(Self::query)? })
    }

    /// Parses set operations and pipes. INTERSECT binds most tightly, and a pipe takes all that is
    /// before it.
    fn body(&mut self) -> Result<Body> {
        let mut body = self.query_primary()?;
        loop {
            if self.is(0, "|>") {
                body = Body::Pipe(Box::new(body), self.pipe_steps()?);
            } else if let Some(operator) = self.set_operator()? {
                let mut right = self.query_primary()?;
                while operator.kind != SetKind::Intersect
                    && self.is(0, "INTERSECT")
                    && let Some(inner) = self.set_operator()?
                {
                    right =
                        Body::SetOperation(Box::new(right), inner, Box::new(self.query_primary()?));
                }
                body = Body::SetOperation(Box::new(body), operator, Box::new(right));
            } else {
                return Ok(body);
            }
        }
    }

    pub(super) fn set_operator(&mut self) -> Result<Option<SetOperator>> {
        let start = self.start();
        let kind = match self.accept_any(&SET_OPERATORS) {
            Some("UNION") => SetKind::Union,
            Some("INTERSECT") => SetKind::Intersect,
            Some(_) => SetKind::Except,
            None => return Ok(None),
        };
        self.count_join()?;
        let is_all = self.accept_any(&["ALL", "DISTINCT"]) == Some("ALL");
        let is_by_name = self.accept("BY NAME");
        Ok(Some(SetOperator { kind, is_all, is_by_name, span: self.since(start) }))
    }

    pub(super) fn query_primary(&mut self) -> Result<Body> {
        if self.is(0, "FROM") {
            self.query_with_from_first()
        } else if self.is(0, "SELECT") {
            Ok(Body::Select(Box::new(self.select()?)))
        } else if self.is(0, "(") {
            Ok(Body::Nested(self.subquery()?))
        } else if self.is(0, "VALUES") {
            Ok(Body::Relation(Box::new(self.inline_table()?)))
        } else if self.accept("TABLE") {
            Ok(Body::Select(Box::new(Select::all_of(self.table()?))))
        } else if self.is_any(0, &["INSERT", "UPDATE", "DELETE", "MERGE"]) {
            Err(self.unsupported("a statement other than SELECT or VALUES inside of a query"))
        } else {
            Err(self.expected(&["a query"]))
        }
    }

    pub(super) fn organization(&mut self) -> Result<Organization> {
        let start = self.start();
        let order_by = self.list_after("ORDER BY", Self::sort_key)?;
        let cluster_by = self.list_after("CLUSTER BY", Self::expr)?;
        let distribute_by = self.list_after("DISTRIBUTE BY", Self::expr)?;
        let mut sort_by = self.list_after("SORT BY", Self::sort_key)?;
        let is_given = [
            !order_by.is_empty(),
            !cluster_by.is_empty(),
            !distribute_by.is_empty() || !sort_by.is_empty(),
        ];
        if is_given.into_iter().filter(|is_given| *is_given).count() > 1 {
            let error =
                Error::unsupported("this combination of ORDER, SORT, CLUSTER and DISTRIBUTE BY");
            let error = error.with_advice("Only DISTRIBUTE BY and SORT BY go together");
            return Err(error.at(self.since(start).place()));
        }
        let ascending = |expr| SortKey { expr, is_descending: false, nulls_first: None };
        sort_by.extend(cluster_by.into_iter().map(ascending));
        let windows = self.named_windows()?;
        // OFFSET before LIMIT is an extension.
        let mut offset = self.offset()?;
        let limit = if self.accept("LIMIT ALL") { None } else { self.clause("LIMIT", Self::expr)? };
        if offset.is_none() {
            offset = self.offset()?;
        }
        Ok(Organization { order_by, sort_by, distribute_by, windows, limit, offset })
    }

    fn offset(&mut self) -> Result<Option<Expr>> {
        self.clause("OFFSET", |parser| {
            let count = parser.expr()?;
            parser.accept_any(&["ROWS", "ROW"]);
            Ok(count)
        })
    }
}
