//! Matches a query's columns to the names that earlier formats of views and pipelines have stored.
//!
//! There an expression without an alias is named after its SQL text, printed in a normal form.

use delta_catalog::ViewColumn;
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_resolver::{Naming, OpenTables, Options};
use delta_sources::stored::is_from_format_1;
use delta_spark::has_old_regex;
use delta_syntax::{QueryText, code};

use super::{Binder, BoundQuery};

/// Returns an expression's text, without what its printed form may differ in.
fn normalized(text: &str) -> String {
    let tokens = code(text).into_iter().map(|token| {
        if token.text.starts_with('\'') {
            token.text.to_owned()
        } else {
            token.content().to_lowercase()
        }
    });
    tokens.collect::<String>().replace("!=", "<>").replace("==", "=")
}

/// Returns the position in `query` of each of a view's `columns`. With `has_text_names`, the view
/// is in an earlier format.
pub(super) fn positions(
    columns: &[ViewColumn],
    query: &BoundQuery,
    has_text_names: bool,
) -> Result<Vec<usize>> {
    let mut available: Vec<_> = query.columns().iter().map(|own| &*own.name).enumerate().collect();
    let mut positions = vec![None; columns.len()];
    let mut assign = |is_match: &dyn Fn(usize, &str, &str) -> bool| {
        for (position, column) in positions.iter_mut().zip(columns).filter(|own| own.0.is_none()) {
            let found = available.iter().position(|(at, name)| is_match(*at, name, &column.source));
            *position = found.map(|found| available.remove(found).0);
        }
    };
    assign(&|_, name, stored| same_name(name, stored));
    let is_unnamed = |at: usize| query.0.is_unnamed[at];
    if has_text_names {
        assign(&|at, name, stored| is_unnamed(at) && normalized(name) == normalized(stored));
        // A repeated name has a number, as `a:1` in a subquery and `a_1` in a union.
        let is_repeated =
            |name| query.columns().iter().filter(|own| same_name(&own.name, name)).count() > 1;
        assign(&|at, name, stored| {
            stored.rsplit_once([':', '_']).is_some_and(|(own, number)| {
                same_name(name, own)
                    && number.parse::<u32>().is_ok()
                    && is_repeated(query.columns()[at].name.as_str())
            })
        });
        // Parentheses leave no node, so `(s).a` is now called `a`.
        assign(&|_, name, stored| {
            stored.starts_with('(')
                && stored.rsplit_once('.').is_some_and(|own| same_name(name, own.1))
        });
        // The field of a struct that is called like a table was stored as `t.s[a]`.
        assign(&|_, name, stored| {
            let field = stored.strip_suffix(']').and_then(|own| own.rsplit_once('['));
            field.is_some_and(|own| same_name(name, own.1))
        });
    }
    // An expression's name can change with types and the time zone. Those that are left are in the
    // same order as their stored names. If a column of a table is gone too, one name finds no column.
    assign(&|at, _, _| is_unnamed(at));
    let gone = positions.iter().zip(columns).find(|(position, _)| position.is_none());
    if let Some((_, column)) = gone {
        return Err(Error::new(
            ErrorClass::IncompatibleViewSchemaChange,
            format!("its query no longer has the column `{}`", column.source),
        ));
    }
    Ok(positions.into_iter().flatten().collect())
}

impl Binder<'_> {
    /// Plans a query of a pipeline, which was parsed from `source`. A column keeps the name after
    /// its SQL text if the flow's table has that name, and lacks the one that Spark gives.
    ///
    /// # Errors
    /// As [`Self::query`].
    pub async fn query_of_flow(&mut self, text: &QueryText, source: &str) -> Result<BoundQuery> {
        let tables = self.open_sources(text).await?;
        let (mut query, options) = self.by_either_rules(text, source, &tables)?;
        let flow = self.flow.as_ref().filter(|flow| !flow.is_from_scratch);
        let Some(table) = flow.and_then(|flow| flow.existing.clone()) else { return Ok(query) };
        let is_new = |name: &str| table.schema().index_of(name).is_none();
        for is_format_1 in [false, true] {
            if !query.columns().iter().any(|column| is_new(&column.name)) {
                break;
            }
            let naming = Naming::Text { source: source.to_owned(), is_format_1 };
            let options = Options { naming, ..options.clone() };
            let Ok(earlier) = self.resolve(&text.query, &tables, &options) else { continue };
            let earlier = earlier.0.columns.iter().zip(earlier.0.is_unnamed.iter().copied());
            for (column, (earlier, is_unnamed)) in query.0.columns.iter_mut().zip(earlier) {
                let text = normalized(&earlier.name);
                let mut stored = table.schema().fields().iter().map(|field| field.name());
                if is_new(&column.name)
                    && (is_unnamed || column.name != earlier.name)
                    && let Some(stored) = stored.find(|stored| normalized(stored) == text)
                {
                    stored.clone_into(&mut column.name);
                }
            }
        }
        Ok(query)
    }

    /// Resolves a pipeline's query by Spark's rules. If those refuse it and version 0.1.0 made the
    /// flow's table, it keeps running by that version's.
    fn by_either_rules(
        &mut self,
        text: &QueryText,
        source: &str,
        tables: &OpenTables,
    ) -> Result<(BoundQuery, Options)> {
        let options = self.options();
        let by_spark = self.resolve(&text.query, tables, &options);
        // No table can store an interval, but a difference of dates was a number.
        let intervals = |query: &BoundQuery| {
            query.columns().iter().filter(|own| own.ty.is_ansi_interval()).count()
        };
        let problem = match &by_spark {
            Err(error) => Some(error.to_string()),
            Ok(_) if has_old_regex(source) => Some(
                r"a regular expression has no class such as [:digit:], and no \u{..}".to_owned(),
            ),
            Ok(query) => (intervals(query) > 0).then(|| "a column is an interval".to_owned()),
        };
        let old = Options { is_old_view: true, ..self.options() };
        if let Some(problem) = problem
            && self
                .flow
                .as_ref()
                .is_some_and(|flow| flow.existing.as_ref().is_some_and(is_from_format_1))
            && let Ok(query) = self.resolve(&text.query, tables, &old)
            && intervals(&query) == 0
        {
            let notice =
                format!("The query runs by the rules of version 0.1.0. By Spark's, {problem}");
            self.context.notices.add(notice);
            return Ok((query, old));
        }
        Ok((by_spark?, options))
    }
}
