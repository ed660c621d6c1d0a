//! Expands views into the plans of their queries.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use delta_catalog::View;
use delta_error::{Error, ErrorClass, Place, Result};
use delta_log::same_name;
use delta_syntax::{self, QueryText, Quotes, Statement};

use super::output_names::Naming;
use super::{Binder, BoundQuery};
use crate::state::settings;

const MAX_VIEW_DEPTH: usize = 32;

/// The limit on view references per statement. Views that each refer to the next one twice would
/// otherwise take exponential time.
const MAX_EXPANSIONS: usize = 500;

#[derive(Default)]
pub(super) struct Expansion {
    /// The views that enclose the query being bound, innermost last.
    enclosing: Vec<Enclosing>,
    count: usize,
}

struct Enclosing {
    /// The view's name, qualified with its schema unless the view is temporary.
    name: String,
    default_schema: String,
    is_temporary: bool,
    naming: Naming,
}

impl Expansion {
    pub(super) fn default_schema(&self) -> Option<&str> {
        self.enclosing.last().map(|view| view.default_schema.as_str())
    }

    pub(super) fn naming(&self) -> Naming {
        self.enclosing.last().map_or(Naming::Spark, |view| view.naming)
    }

    /// Returns whether temporary views are in scope. They are not inside a stored view, which
    /// outlives the session.
    pub(super) fn sees_temporary_views(&self) -> bool {
        self.enclosing.last().is_none_or(|view| view.is_temporary)
    }
}

fn parse(text: &str, quotes: Quotes) -> Result<QueryText> {
    match delta_syntax::parse_with(text, quotes)?.statement {
        Statement::Query(query) => Ok(query),
        _ => Err(Error::invalid("its text is not a query")),
    }
}

impl Binder<'_> {
    /// Validates a new view by binding both its `query` and the `text` that will be stored. Returns
    /// the view's column names.
    pub(crate) async fn check_view(
        &mut self,
        schema: Option<&str>,
        name: &str,
        query: QueryText,
        text: &str,
    ) -> Result<Vec<String>> {
        let context = self.context;
        let mut names = Vec::new();
        // Bind both forms. Only `query` can reveal a double-quoted string that is also a column's
        // name, and the stored `text`, bound last, decides the column names.
        for query in [query, parse(text, Quotes::StoredNames)?] {
            self.views = Expansion::default();
            let bound = self
                .view_query(schema, name, &context.session.schema, query, Naming::Spark)
                .await?;
            delta_spark::analyze(bound.plan, context.time_zone())?;
            names = bound.names;
        }
        Ok(names)
    }

    /// Binds the query of a view. `schema` is `None` for a temporary view.
    async fn view_query(
        &mut self,
        schema: Option<&str>,
        name: &str,
        default_schema: &str,
        query: QueryText,
        naming: Naming,
    ) -> Result<BoundQuery> {
        let name = schema
            .map_or_else(|| name.to_owned(), |schema| format!("{schema}.{name}"))
            .to_lowercase();
        let Expansion { enclosing, count } = &mut self.views;
        *count += 1;
        if enclosing.iter().any(|view| view.name == name) {
            let names: Vec<_> = enclosing.iter().map(|view| view.name.as_str()).collect();
            return Err(Error::new(
                ErrorClass::RecursiveView,
                format!("a view cannot read itself: {} reads {name}", names.join(" reads ")),
            ));
        }
        if enclosing.len() == MAX_VIEW_DEPTH || *count > MAX_EXPANSIONS {
            return Err(Error::new(
                ErrorClass::ExceedStatementLimit,
                format!(
                    "a statement can use views {MAX_EXPANSIONS} times, nested {MAX_VIEW_DEPTH} deep. Store some of them as tables"
                ),
            ));
        }
        enclosing.push(Enclosing {
            name,
            default_schema: default_schema.to_owned(),
            is_temporary: schema.is_none(),
            naming,
        });
        let bound = self.untyped_query(query, false).await;
        self.views.enclosing.pop();
        bound
    }

    pub(super) async fn view(
        &mut self,
        schema: Option<&str>,
        name: &str,
        view: &View,
    ) -> Result<LogicalPlan> {
        let is_outermost = self.views.enclosing.is_empty();
        let plan = async {
            self.inputs.add_text(&view.query);
            view.columns.iter().for_each(|column| self.inputs.add_text(&column.name));
            // A view defined by a pipeline stores no column list, and has its query's current
            // columns.
            let is_of_pipeline = view.columns.is_empty();
            let quotes = if is_of_pipeline {
                settings::double_quotes(&self.context.session)
            } else {
                Quotes::StoredNames
            };
            let query = parse(&view.query, quotes)?;
            let naming = if view.has_spark_names { Naming::Spark } else { Naming::Format1 };
            let BoundQuery { plan, names } =
                self.view_query(schema, name, &view.default_schema, query, naming).await?;
            if is_of_pipeline {
                return Ok(plan);
            }
            let mut available: Vec<_> = names.iter().zip(plan.schema().columns()).collect();
            let columns = view.columns.iter().map(|column| {
                let position =
                    available.iter().position(|(name, _)| same_name(name, &column.source));
                let gone = || {
                    Error::new(
                        ErrorClass::IncompatibleViewSchemaChange,
                        format!("its query no longer has the column `{}`", column.source),
                    )
                };
                Ok(Expr::Column(available.remove(position.ok_or_else(gone)?).1))
            });
            let columns = columns.collect::<Result<Vec<_>>>()?;
            // Rename in two steps, because a new name may equal that of another column of the
            // query.
            let numbered = |index: usize| format!("\0{index}");
            let chosen = columns
                .into_iter()
                .enumerate()
                .map(|(index, column)| column.alias(numbered(index)));
            let named = view.columns.iter().enumerate().map(|(index, column)| {
                datafusion::logical_expr::ident(numbered(index)).alias(&column.name)
            });
            Ok(LogicalPlanBuilder::from(plan).project(chosen)?.project(named)?.build()?)
        };
        plan.await.map_err(|error: Error| {
            if is_outermost {
                error.with_advice(&format!("This is in the view `{name}`")).at(Place::Unknown)
            } else {
                error
            }
        })
    }
}
