//! The tables that a query reads, which the caller opens before it is resolved.

mod functions;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use delta_error::{Result, suggestion};
use delta_spark::{Kind, StructField, Type};
use delta_syntax::TableName;
use delta_syntax::ast::{self, RelationKind, Visitor};

pub use functions::{CallSite, FunctionParameter, Mentions, Returns, SqlFunction};

/// The table functions that the resolver plans itself, beside the generators.
pub const TABLE_FUNCTIONS: [&str; 2] = ["generate_series", "range"];

/// A resolved query.
#[derive(Debug, Clone)]
pub struct Resolved {
    /// The plan. Its columns have the names of `columns`, but for those that repeat.
    pub plan: LogicalPlan,
    /// The result's columns, which correspond to the plan's by position.
    pub columns: Vec<StructField>,
    /// For each column, whether its name was made up, as those of `a + 1` and of VALUES are.
    pub is_unnamed: Vec<bool>,
}

/// A table, view or other source of rows that has been opened.
#[derive(Debug, Clone)]
pub struct Table {
    /// The plan that reads it.
    pub plan: LogicalPlan,
    /// Its columns, which correspond to the plan's by position.
    pub columns: Vec<TableColumn>,
    /// Its full name, such as catalog, schema and table, any end of which qualifies its columns. If
    /// this is empty, the name in the query does.
    pub qualifier: Vec<String>,
}

/// A column of an open table.
#[derive(Debug, Clone)]
pub struct TableColumn {
    /// Its name.
    pub name: String,
    /// Its type, which may say more than the plan's.
    pub ty: Type,
    /// Whether `*` leaves it out, as it does `_metadata`.
    pub is_hidden: bool,
}

impl Table {
    /// Creates a table with the names and types of the plan's columns.
    ///
    /// # Errors
    /// If a column has a type that Spark lacks.
    pub fn new(plan: LogicalPlan) -> Result<Self> {
        let columns = plan.schema().fields().iter().map(|field| {
            let ty = Type::from_arrow(field.data_type())
                .map_err(|error| error.with_advice(&format!("This is in `{}`", field.name())))?;
            Ok(TableColumn { name: field.name().clone(), ty, is_hidden: false })
        });
        Ok(Self { columns: columns.collect::<Result<_>>()?, plan, qualifier: Vec::new() })
    }
}

impl From<Resolved> for Table {
    fn from(Resolved { plan, columns, is_unnamed: _ }: Resolved) -> Self {
        let column = |StructField { name, ty }| TableColumn { name, ty, is_hidden: false };
        Self { plan, columns: columns.into_iter().map(column).collect(), qualifier: Vec::new() }
    }
}

/// The table that each of a query's [`sources`] stands for, and the SQL functions that it calls.
#[derive(Debug, Default)]
pub struct OpenTables<'q> {
    /// By where they start. A relation is not known by its address, since the resolver copies parts
    /// of a query, and not by its text alone, since the same name may be a CTE elsewhere.
    tables: HashMap<usize, Vec<(Cow<'q, ast::Relation>, Table)>>,
    /// By the name in the call, in lower case.
    functions: HashMap<(String, CallSite), Arc<SqlFunction>>,
    /// The SQL functions to suggest for a name that no function has.
    other_functions: Vec<String>,
}

impl<'q> OpenTables<'q> {
    /// Records the table of one of the query's [`sources`].
    pub fn insert(&mut self, source: &'q ast::Relation, table: Table) {
        self.tables.entry(source.span.start).or_default().push((Cow::Borrowed(source), table));
    }

    /// Records the function that the calls of `name` at `site` mean.
    pub fn insert_function(&mut self, name: &ast::Ident, site: CallSite, function: SqlFunction) {
        self.functions.insert((name.value.to_lowercase(), site), Arc::new(function));
    }

    /// Returns the SQL function that the calls of `name` at `site` mean.
    pub fn function(&self, name: &ast::Ident, site: CallSite) -> Option<&SqlFunction> {
        if self.functions.is_empty() || !functions::is_written(name) {
            return None;
        }
        self.functions.get(&(name.value.to_lowercase(), site)).map(Arc::as_ref)
    }

    /// Records the names of SQL functions, to suggest one for a call that means no function.
    pub fn suggest_functions(&mut self, names: Vec<String>) {
        self.other_functions = names;
    }

    /// Returns a sentence that suggests a SQL function with a name like `name`.
    pub(crate) fn similar_function(&self, name: &ast::Ident) -> Option<String> {
        let advice = suggestion(&name.value, self.other_functions.iter().map(String::as_str));
        Some(advice).filter(|advice| !advice.is_empty())
    }

    /// Returns whether one of the functions has a subquery.
    pub fn calls_subquery(&self) -> bool {
        self.functions.values().any(|function| function.has_subquery)
    }

    /// Returns whether there is a table, also among those of the functions.
    pub fn reads_data(&self) -> bool {
        !self.tables.is_empty() || self.functions.values().any(|own| own.tables.reads_data())
    }

    /// Returns the same tables and functions, for a copy of the query.
    pub fn into_owned(self) -> OpenTables<'static> {
        let owned =
            |(source, table): (Cow<ast::Relation>, _)| (Cow::Owned(source.into_owned()), table);
        let tables = self.tables.into_iter();
        let tables = tables.map(|(start, all)| (start, all.into_iter().map(owned).collect()));
        OpenTables {
            tables: tables.collect(),
            functions: self.functions,
            other_functions: self.other_functions,
        }
    }

    pub(crate) fn get(&self, source: &ast::Relation) -> Option<&Table> {
        let candidates = self.tables.get(&source.span.start)?;
        let same = candidates.iter().find(|(own, _)| std::ptr::eq(&**own, source));
        same.or_else(|| candidates.iter().find(|(own, _)| **own == *source)).map(|(_, table)| table)
    }
}

/// Returns the relations of `query` that have to be opened: tables that are not CTEs, streams,
/// embedded statements, and table functions other than generators and [`TABLE_FUNCTIONS`].
///
/// # Errors
/// Does not fail.
pub fn sources(query: &ast::Query) -> Result<Vec<&ast::Relation>> {
    let mut finder = Finder::default();
    finder.query(query)?;
    Ok(finder.sources)
}

pub(crate) fn is_generator(name: &ast::Ident) -> bool {
    delta_spark::built_in_kind(&name.value.to_lowercase()) == Some(Kind::Generator)
}

/// Returns the name, in lower case, under which a table could be a CTE.
pub(crate) fn cte_name(table: &TableName) -> Option<String> {
    match table {
        TableName::Named { schema: None, name, .. } => Some(name.to_lowercase()),
        TableName::Named { schema: Some(_), .. } | TableName::Path { .. } => None,
    }
}

#[derive(Default)]
struct Finder<'q> {
    sources: Vec<&'q ast::Relation>,
    /// How many CTEs of each name are in scope.
    ctes: HashMap<String, usize>,
}

impl<'q> Visitor<'q> for Finder<'q> {
    fn query(&mut self, query: &'q ast::Query) -> Result<()> {
        let ast::Query { with, body, organization, span: _ } = query;
        let is_recursive = with.as_ref().is_some_and(|with| with.is_recursive);
        let ctes = with.iter().flat_map(|with| &with.ctes);
        for cte in ctes.clone() {
            if !is_recursive {
                self.query(&cte.query)?;
            }
            *self.ctes.entry(cte.name.value.to_lowercase()).or_default() += 1;
            if is_recursive {
                self.query(&cte.query)?;
            }
        }
        ast::walk_body(self, body)?;
        ast::walk_organization(self, organization)?;
        for cte in ctes {
            self.ctes.entry(cte.name.value.to_lowercase()).and_modify(|count| *count -= 1);
        }
        Ok(())
    }

    fn relation(&mut self, relation: &'q ast::Relation) -> Result<()> {
        let is_source = match &relation.kind {
            RelationKind::Table(name, _) => {
                cte_name(name).and_then(|name| self.ctes.get(&name)).is_none_or(|count| *count == 0)
            }
            RelationKind::Function(name, _) => {
                !is_generator(name) && !TABLE_FUNCTIONS.iter().any(|own| name.is(own))
            }
            RelationKind::Stream(..) | RelationKind::Embedded(_) | RelationKind::Given(_) => true,
            _ => false,
        };
        if is_source {
            self.sources.push(relation);
            // The arguments of a SQL function are resolved with the query, subqueries and all.
            if !matches!(relation.kind, RelationKind::Function(..)) {
                return Ok(());
            }
        }
        ast::walk_relation(self, relation)
    }
}
