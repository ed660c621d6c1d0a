//! Replaces the tables in a query with unique keys that the planner can look up.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query,
    TableAlias, TableFactor, TableFunctionArgs, TableVersion, VisitorMut,
};
use delta_error::{Error, Place, Result};
use delta_syntax::{EMBEDDED_QUOTE, TableName, walk_mut};

use super::{VisitControl, break_on_error, into_result};

pub(super) enum Relation {
    Table {
        name: TableName,
        version: Option<Box<TableVersion>>,
    },
    Function {
        name: String,
        arguments: Vec<Expr>,
        /// The named arguments, written `name => value`.
        options: Vec<(String, Expr)>,
    },
    /// A streaming read, written `stream(table or files, option => value, ..)`.
    Stream {
        source: Box<Relation>,
        options: Vec<(String, Expr)>,
    },
    /// A statement used as a table, such as `(SHOW TABLES)`, by its index in `QueryText::embedded`.
    Embedded(usize),
}

pub(super) fn extract(query: &mut Query, default_schema: &str) -> Result<Extractor> {
    let mut extractor =
        Extractor { default_schema: default_schema.to_owned(), ..Extractor::default() };
    into_result(walk_mut(query, &mut extractor))?;
    Ok(extractor)
}

#[derive(Default)]
pub(super) struct Extractor {
    pub relations: Vec<(String, Relation)>,
    /// The WITH clause of each enclosing query.
    scopes: Vec<Scope>,
    /// Maps the key of each table without an alias to the table's schema name, in lower case.
    pub schemas: HashMap<String, String>,
    default_schema: String,
}

struct Scope {
    names: Vec<String>,
    /// How many of the CTEs in `names` are in scope. A CTE sees only earlier ones. The CTEs are the
    /// query's first subqueries, so this grows by one after each subquery is visited.
    visible: usize,
}

impl VisitorMut for Extractor {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> VisitControl {
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        let names = definitions.map(|cte| cte.alias.name.value.to_lowercase()).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(Scope { names, visible: usize::from(is_recursive) });
        VisitControl::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> VisitControl {
        self.scopes.pop();
        if let Some(parent) = self.scopes.last_mut() {
            parent.visible += 1;
        }
        VisitControl::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> VisitControl {
        break_on_error(self.replace(factor))
    }
}

impl Extractor {
    fn replace(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table {
            name,
            alias,
            args,
            version,
            with_hints,
            with_ordinality,
            partitions,
            json_path,
            sample,
            index_hints,
        } = factor
        else {
            return Ok(());
        };
        for (is_given, clause) in [
            (!with_hints.is_empty() || !index_hints.is_empty(), "a table hint"),
            (*with_ordinality, "WITH ORDINALITY"),
            (!partitions.is_empty(), "PARTITION after a table's name"),
            (json_path.is_some(), "a JSON path after a table's name"),
            (sample.is_some(), "TABLESAMPLE"),
        ] {
            if is_given {
                return Err(Error::unsupported(clause));
            }
        }
        let table = TableName::new(name)?;
        let is_embedded = name
            .0
            .first()
            .and_then(|part| part.as_ident())
            .is_some_and(|ident| ident.quote_style == Some(EMBEDDED_QUOTE));
        let is_cte = args.is_none() && self.is_cte(&table);
        if version.is_some() && (args.is_some() || is_embedded || is_cte) {
            return Err(Error::invalid(format!(
                "`{name}` is not a Delta table, so it has no versions"
            ))
            .at(Place::Table(name.to_string())));
        }

        // A user cannot type a name with a NUL character, so no CTE can shadow the key.
        let key = format!("\0{}", self.relations.len());
        let relation = match (args.take(), table.default_alias().parse()) {
            (Some(args), _) => function(name.to_string().to_lowercase(), args)?,
            (None, Ok(position)) if is_embedded => Relation::Embedded(position),
            (None, _) if is_cte => return Ok(()),
            (None, _) => {
                // Record the schema of a table without an alias, so that `schema.t.column`
                // resolves. The target of a DELETE, UPDATE or MERGE counts as one if it has a
                // schema: its name is internal (it starts with NUL), and its alias is the real
                // name.
                if let TableName::Named { schema, name } = &table
                    && (alias.is_none() || (name.starts_with('\0') && schema.is_some()))
                {
                    let schema = schema.as_ref().unwrap_or(&self.default_schema);
                    self.schemas.insert(key.clone(), schema.to_lowercase());
                }
                Relation::Table { name: table.clone(), version: version.take().map(Box::new) }
            }
        };
        let default_alias = Ident::with_quote(
            '`',
            match &relation {
                Relation::Stream { source, .. } if let Relation::Table { name, .. } = &**source => {
                    name.default_alias()
                }
                _ => table.default_alias(),
            },
        );
        *name = ObjectName::from(vec![Ident::with_quote('`', &key)]);
        alias.get_or_insert(TableAlias {
            explicit: true,
            name: default_alias,
            columns: Vec::new(),
            at: None,
        });
        self.relations.push((key, relation));
        Ok(())
    }

    fn is_cte(&self, table: &TableName) -> bool {
        let TableName::Named { schema: None, name } = table else { return false };
        let name = name.to_lowercase();
        self.scopes
            .iter()
            .any(|scope| scope.names.iter().take(scope.visible).any(|known| *known == name))
    }
}

fn function(
    name: String,
    TableFunctionArgs { args, settings }: TableFunctionArgs,
) -> Result<Relation> {
    let mut arguments = Vec::new();
    let mut options = Vec::new();
    for argument in args {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if settings.is_none() => {
                arguments.push(expr)
            }
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), operator: _ } => {
                options.push((name.value, expr))
            }
            other => return Err(Error::unsupported(format!("the argument `{other}`"))),
        }
    }
    if name != "stream" {
        return Ok(Relation::Function { name, arguments, options });
    }
    let table = |parts: Vec<Ident>| {
        Ok::<_, Error>(Relation::Table {
            name: TableName::new(&ObjectName::from(parts))?,
            version: None,
        })
    };
    let source = match <[_; 1]>::try_from(arguments) {
        Ok([Expr::Identifier(name)]) => table(vec![name])?,
        Ok([Expr::CompoundIdentifier(parts)]) => table(parts)?,
        Ok([Expr::Value(value)]) if let Some(path) = value.clone().into_string() => {
            table(vec![Ident::with_quote('\'', path)])?
        }
        Ok([Expr::Function(Function { name, args: FunctionArguments::List(list), .. })]) => {
            function(
                name.to_string().to_lowercase(),
                TableFunctionArgs { args: list.args, settings: None },
            )?
        }
        _ => {
            return Err(Error::invalid(
                "STREAM takes one table, read_files(..) or table_changes('table')",
            ));
        }
    };
    Ok(Relation::Stream { source: Box::new(source), options })
}
