//! Matches a query's columns to the names that earlier formats of views and pipelines have stored.
//!
//! There an expression without an alias is named after its SQL text, printed in a normal form.

use delta_catalog::ViewColumn;
use delta_error::{Error, ErrorClass, Result};
use delta_log::same_name;
use delta_resolver::{Naming, Options};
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
        let mut query = self.resolve(&text.query, &tables, &self.options())?;
        let flow = self.flow.as_ref().filter(|flow| !flow.is_from_scratch);
        let Some(table) = flow.and_then(|flow| flow.existing.clone()) else { return Ok(query) };
        let is_new = |name: &str| table.schema().index_of(name).is_none();
        for is_format_1 in [false, true] {
            if !query.columns().iter().any(|column| is_new(&column.name)) {
                break;
            }
            let naming = Naming::Text { source: source.to_owned(), is_format_1 };
            let options = Options { naming, ..self.options() };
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
}
