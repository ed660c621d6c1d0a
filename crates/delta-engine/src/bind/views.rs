//! Expands views into the plans of their queries.

use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use delta_catalog::View;
use delta_error::{Error, ErrorClass, Place, Result};
use delta_resolver::{Naming, Options, Table, TableColumn};
use delta_syntax::{self, QueryText, Quotes, Statement};

use super::{Binder, BoundQuery, stored_names};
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
}

impl Expansion {
    pub(super) fn default_schema(&self) -> Option<&str> {
        self.enclosing.last().map(|view| view.default_schema.as_str())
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
        let default_schema = &self.context.session.schema;
        // Bind both forms. Only `query` can reveal a double-quoted string that is also a column's
        // name, and the stored `text` decides the column names.
        self.enter_view(schema, name, default_schema)?;
        self.query(&query).await?;
        self.views = Expansion::default();
        self.enter_view(schema, name, default_schema)?;
        let stored = async { self.query(&parse(text, Quotes::StoredNames)?).await };
        Ok(stored.await.map_err(|error| error.at(Place::Unknown))?.names())
    }

    /// Notes that the queries to come are those of a view. `schema` is `None` for a temporary view.
    fn enter_view(&mut self, schema: Option<&str>, name: &str, default_schema: &str) -> Result<()> {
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
        });
        Ok(())
    }

    pub(super) async fn view(
        &mut self,
        schema: Option<&str>,
        name: &str,
        view: &View,
    ) -> Result<Table> {
        let depth = self.views.enclosing.len();
        let table = async {
            self.enter_view(schema, name, &view.default_schema)?;
            self.expand(view).await
        };
        let table = table.await;
        self.views.enclosing.truncate(depth);
        table.map_err(|error| {
            if depth == 0 {
                error
                    .with_advice(&format!("This is in the view `{name}`"))
                    .at(Place::Table(name.to_owned()))
            } else {
                error
            }
        })
    }

    async fn expand(&mut self, view: &View) -> Result<Table> {
        self.inputs.add_text(&view.query);
        view.columns.iter().for_each(|column| self.inputs.add_text(&column.name));
        // A view defined by a pipeline stores no column list, and has its query's current columns.
        if view.columns.is_empty() {
            let text = parse(&view.query, settings::double_quotes(&self.context.session))?;
            return Ok(self.query_of_flow(&text, &view.query).await?.0.into());
        }
        let has_text_names = view.format < View::FORMAT;
        let naming = if has_text_names {
            Naming::Text { source: view.query.clone(), is_format_1: view.format < 2 }
        } else {
            Naming::Spark
        };
        let text = if has_text_names {
            delta_syntax::parse_old_view(&view.query)?
        } else {
            parse(&view.query, Quotes::StoredNames)?
        };
        let tables = self.open_sources(&text).await?;
        let options = Options { naming, is_old_view: has_text_names, ..self.options() };
        let query = self.resolve(&text.query, &tables, &options)?;
        let positions = stored_names::positions(&view.columns, &query, has_text_names)?;
        chosen(query, &positions, view)
    }
}

/// Returns the columns of `query` at `positions`, under the names of the view's columns.
fn chosen(query: BoundQuery, positions: &[usize], view: &View) -> Result<Table> {
    let columns = positions.iter().zip(&view.columns).map(|(at, column)| TableColumn {
        name: column.name.clone(),
        ty: query.columns()[*at].ty.clone(),
        is_hidden: false,
    });
    let columns = columns.collect();
    let all = query.plan().schema().columns();
    let plan = if positions.iter().copied().eq(0..all.len()) {
        query.0.plan
    } else {
        let values = positions.iter().map(|at| Expr::Column(all[*at].clone()));
        LogicalPlanBuilder::from(query.0.plan).project(values)?.build()?
    };
    Ok(Table { plan, columns, qualifier: Vec::new() })
}
