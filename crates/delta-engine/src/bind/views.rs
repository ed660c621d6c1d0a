//! Expands views into the plans of their queries.

use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use delta_catalog::{DEFAULT_CATALOG, View};
use delta_error::{Error, ErrorClass, Place, Result};
use delta_resolver::{Naming, Options, Table, TableColumn};
use delta_spark::{StructField, Type, Typed};
use delta_syntax::{self, Constants, QueryText, Quotes, Statement};

use super::{Binder, BoundQuery, stored_names};
use crate::state::{FullName, Namespace, settings};

const MAX_VIEW_DEPTH: usize = 32;

/// The limit on view references per statement. Views that each refer to the next one twice would
/// otherwise take exponential time.
const MAX_EXPANSIONS: usize = 500;

#[derive(Default)]
pub(super) struct Expansion {
    /// The views and SQL functions that enclose the query being bound, innermost last.
    enclosing: Vec<Enclosing>,
    count: usize,
}

struct Enclosing {
    /// The view's name, qualified unless the view is temporary.
    name: String,
    namespace: Namespace,
    is_temporary: bool,
}

impl Expansion {
    pub(super) fn namespace(&self) -> Option<&Namespace> {
        self.enclosing.last().map(|view| &view.namespace)
    }

    /// Returns whether temporary views are in scope. They are not inside a stored view, which
    /// outlives the session.
    pub(super) fn sees_temporary_views(&self) -> bool {
        self.enclosing.last().is_none_or(|view| view.is_temporary)
    }

    /// Notes that the innermost view or function has been bound.
    pub(super) fn leave(&mut self) {
        self.enclosing.pop();
    }
}

fn parse(text: &str, quotes: Quotes, constants: Option<&dyn Constants>) -> Result<QueryText> {
    match delta_syntax::parse_in_session(text, quotes, constants)?.statement {
        Statement::Query(query) => Ok(query),
        _ => Err(Error::invalid("its text is not a query")),
    }
}

impl Binder<'_> {
    /// Validates a new view by binding both its `query` and the text that will be stored. Returns
    /// the view's columns. `full` is `None` for a temporary view.
    pub(crate) async fn check_view(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        query: &QueryText,
        view: &View,
    ) -> Result<Vec<StructField>> {
        // Bind both forms. Only `query` can reveal a double-quoted string that is also a column's
        // name, and the stored text decides the column names.
        self.opened.clear();
        self.enter_view(full, name, self.context.session.namespace())?;
        self.query(query).await?;
        let opened = std::mem::take(&mut self.opened);
        self.views = Expansion::default();
        self.enter_view(full, name, self.namespace_of(full, view))?;
        let text = parse(&view.query, Quotes::StoredNames, None);
        let stored = async { self.query(&text?).await }.await;
        self.views = Expansion::default();
        if let Some(catalog) = full.map(|full| &full.catalog).filter(|own| own.id.origin.is_some())
            && (stored.is_err() || opened != self.opened)
        {
            return Err(Error::invalid(format!(
                "a view in the attached catalog {0} finds its tables there, so this query would not mean the same. \
                 USE CATALOG {0} first, or store the view in the warehouse",
                catalog.name()
            )));
        }
        Ok(stored.map_err(|error| error.at(Place::Unknown))?.columns().to_vec())
    }

    /// Returns the namespace of a view's query. `full` is `None` for a temporary view.
    pub(super) fn namespace_of(&self, full: Option<&FullName>, view: &View) -> Namespace {
        self.context.session.namespace().of_stored(
            full,
            view.default_catalog.as_deref(),
            &view.default_schema,
        )
    }

    /// Notes that the queries to come are those of a view. `full` is `None` for a temporary view.
    fn enter_view(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        namespace: Namespace,
    ) -> Result<()> {
        self.enter(full, name, namespace, false)
    }

    /// Like [`Self::enter_view`], for the body of a SQL function.
    pub(super) fn enter_function(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        namespace: Namespace,
    ) -> Result<()> {
        self.enter(full, name, namespace, true)
    }

    fn enter(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        namespace: Namespace,
        is_function: bool,
    ) -> Result<()> {
        let name = match full {
            Some(full) if full.catalog.name() == DEFAULT_CATALOG => full.name.to_string(),
            Some(full) => full.to_string(),
            None => name.to_owned(),
        };
        let name = name.to_lowercase() + if is_function { "()" } else { "" };
        let Expansion { enclosing, count } = &mut self.views;
        *count += 1;
        if enclosing.iter().any(|view| view.name == name) {
            let names: Vec<_> = enclosing.iter().map(|view| view.name.as_str()).collect();
            if is_function {
                let chain = names.join(" uses ");
                let message = format!("a function cannot call itself: {chain} uses {name}");
                return Err(Error::new(ErrorClass::CyclicFunctionReference, message));
            }
            return Err(Error::new(
                ErrorClass::RecursiveView,
                format!("a view cannot read itself: {} reads {name}", names.join(" reads ")),
            ));
        }
        if enclosing.len() == MAX_VIEW_DEPTH || *count > MAX_EXPANSIONS {
            return Err(Error::new(
                ErrorClass::ExceedStatementLimit,
                format!(
                    "a statement can use {} {MAX_EXPANSIONS} times, nested {MAX_VIEW_DEPTH} deep. Store some of them as tables",
                    if is_function { "views and SQL functions" } else { "views" }
                ),
            ));
        }
        enclosing.push(Enclosing { name, namespace, is_temporary: full.is_none() });
        Ok(())
    }

    pub(super) async fn view(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        view: &View,
    ) -> Result<Table> {
        let depth = self.views.enclosing.len();
        let table = async {
            self.enter_view(full, name, self.namespace_of(full, view))?;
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
            let quotes = settings::double_quotes(&self.context.session);
            let text = parse(&view.query, quotes, Some(self.context))?;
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
            parse(&view.query, Quotes::StoredNames, None)?
        };
        let tables = self.open_sources(&text).await?;
        let options = Options { naming, is_old_view: has_text_names, ..self.options() };
        let query = self.resolve(&text.query, &tables, &options)?;
        let positions = stored_names::positions(&view.columns, &query, has_text_names)?;
        let table = chosen(query, &positions, view)?;
        if view.keeps_types() { self.with_stored_types(table, view) } else { Ok(table) }
    }

    /// Casts the columns of a view to the types that they had when it was created.
    fn with_stored_types(&mut self, mut table: Table, view: &View) -> Result<Table> {
        let cx = self.context.spark().after_id(self.last_id);
        let mut values = Vec::new();
        let all = table.plan.schema().columns().into_iter().zip(&mut table.columns);
        for ((value, column), stored) in all.zip(&view.columns) {
            let mut value = Typed::new(Expr::Column(value), column.ty.clone());
            if let Some(text) = &stored.data_type {
                column.ty = Type::from_syntax(&delta_syntax::parse_data_type(text)?)?;
                value = cx.cast(value, &column.ty)?;
            }
            values.push(value.expr.alias(format!("{}#{}", column.name, cx.next_id())));
        }
        self.last_id = cx.next_id();
        table.plan = LogicalPlanBuilder::from(table.plan).project(values)?.build()?;
        Ok(table)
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
