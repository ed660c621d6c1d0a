//! Finds the SQL functions that a query calls, and opens what their bodies read.

use std::collections::HashSet;

use delta_catalog::{Function, Parameter};
use delta_error::{Error, ErrorClass, Place, Result};
use delta_resolver::{
    CallSite, FunctionParameter, Mentions, OpenTables, Returns, SqlFunction, check_function,
    is_built_in,
};
use delta_spark::{Kind, StructField, Type};
use delta_syntax::ast::{self, Ident, Select};
use delta_syntax::{QueryText, Quotes, parse_data_type, parse_expr, parse_function_body};

use super::{Binder, TABLE_FUNCTIONS};
use crate::state::{CatalogId, FullName, Namespace};

/// Our own scalar functions that Spark lacks.
const FREE_NAMES: [&str; 3] = ["array_first", "bar", "regexp_match"];

/// A stored function's catalog, and its schema and name in lower case.
pub(super) type FunctionKey = (CatalogId, String, String);

/// The SQL function that a name refers to.
#[derive(Clone)]
pub(crate) struct FoundFunction {
    /// Its full name, unless it is temporary.
    pub full: Option<FullName>,
    /// Its own name, in lower case.
    pub name: String,
    pub definition: Function,
}

/// A function's definition as syntax trees.
pub(crate) struct ParsedFunction {
    pub parameters: Vec<FunctionParameter>,
    pub returns: Returns,
    pub body: QueryText,
}

impl FoundFunction {
    /// Returns the parts of the name that SHOW FUNCTIONS gives it.
    pub(crate) fn parts(&self) -> Vec<String> {
        parts_of(self.full.as_ref(), &self.name)
    }
}

fn parts_of(full: Option<&FullName>, name: &str) -> Vec<String> {
    let qualifier = full.into_iter().flat_map(|full| [full.catalog.name(), &full.name.schema]);
    qualifier.chain([name]).map(str::to_lowercase).collect()
}

impl ParsedFunction {
    pub(super) fn of(function: &Function) -> Result<Self> {
        let type_of = |text: &str| Type::from_syntax(&parse_data_type(text)?);
        let parameters = function.parameters.iter().map(|own| {
            let default = own.default.as_ref().map(|text| parse_expr(text, Quotes::StoredNames));
            let ty = type_of(&own.data_type)?;
            Ok(FunctionParameter { name: own.name.clone(), ty, default: default.transpose()? })
        });
        let column = |own: &Parameter| {
            Ok(StructField { name: own.name.clone(), ty: type_of(&own.data_type)? })
        };
        let returns = match &function.returns {
            delta_catalog::Returns::Value(text) => Returns::Value(Some(type_of(text)?)),
            delta_catalog::Returns::Table(columns) => {
                Returns::Table(Some(columns.iter().map(column).collect::<Result<_>>()?))
            }
        };
        let body = parse_function_body(&function.body, matches!(returns, Returns::Table(_)))?;
        Ok(Self { parameters: parameters.collect::<Result<_>>()?, returns, body })
    }

    /// Returns a query that selects the defaults of the parameters.
    pub(crate) fn defaults(&self) -> ast::Query {
        let defaults = self.parameters.iter().filter_map(|own| own.default.clone());
        Select { items: defaults.map(Into::into).collect(), ..Select::default() }.into()
    }
}

/// What checking a new function has found out.
pub(crate) struct CheckedFunction {
    pub returns: Returns,
    pub is_random: bool,
    pub reads_data: bool,
}

impl Binder<'_> {
    /// Returns whether a call of `name` at `site` can be of a built-in function.
    pub(crate) fn is_built_in(&self, name: &Ident, site: CallSite) -> bool {
        match site {
            CallSite::Expression => is_built_in(&self.context.spark(), name),
            CallSite::From => {
                let name = name.value.to_lowercase();
                TABLE_FUNCTIONS.contains(&name.as_str())
                    || delta_spark::built_in_kind(&name) == Some(Kind::Generator)
            }
        }
    }

    /// Like [`Self::is_built_in`], without the functions that Spark lacks. A SQL function comes before
    /// those, since its author could not know of them.
    pub(crate) fn is_reserved(&self, name: &Ident, site: CallSite) -> bool {
        let lower = name.value.to_lowercase();
        let is_datafusions = delta_spark::built_in_kind(&lower).is_none()
            && self.context.spark().kind_of(&lower).is_ok();
        self.is_built_in(name, site) && !is_datafusions && !FREE_NAMES.contains(&lower.as_str())
    }

    /// Returns the temporary function that `name` stands for, whether or not it is in scope.
    pub(crate) fn temporary_function(&self, name: &str) -> Option<FoundFunction> {
        let name = name.to_lowercase();
        let own = name.strip_prefix("system.session.").unwrap_or(&name);
        let definition = self.context.session.temporary_functions.get(own)?.clone();
        Some(FoundFunction { full: None, name: own.to_owned(), definition })
    }

    /// Returns the stored function that `name`, with its dots, stands for in `namespace`.
    pub(crate) async fn stored_function(
        &mut self,
        namespace: &Namespace,
        name: &str,
    ) -> Result<Option<FoundFunction>> {
        let name = name.to_lowercase();
        let mut parts = name.rsplitn(3, '.');
        let name = parts.next().unwrap_or_default();
        let schema = parts.next().unwrap_or(&namespace.schema);
        let catalog = parts.next().map(|catalog| namespace.catalog.beside(catalog));
        let catalog = catalog.unwrap_or_else(|| namespace.catalog.clone());
        let key = (catalog, schema.to_lowercase(), name.to_owned());
        if let Some(known) = self.functions.get(&key) {
            return Ok(known.clone());
        }
        let mut found = None;
        if let Some(catalog) = self.context.catalogs().find(&key.0).await?
            && let Some(schema) = catalog.find_schema(schema).await?
        {
            let name = delta_catalog::Name { schema, name: name.to_owned() };
            found = catalog.get_function(&name).await?.map(|definition| FoundFunction {
                name: name.name.clone(),
                full: Some(FullName { catalog, name }),
                definition,
            });
        }
        self.functions.insert(key, found.clone());
        Ok(found)
    }

    /// Returns the SQL function that a call means in `namespace`. The name of one of Spark's
    /// functions costs no request to the catalog.
    pub(super) async fn called_function(
        &mut self,
        namespace: &Namespace,
        sees_temporary: bool,
        (name, site): (&Ident, CallSite),
    ) -> Result<Option<FoundFunction>> {
        let temporary = self.temporary_function(&name.value);
        if sees_temporary && temporary.is_some() {
            return Ok(temporary);
        }
        if self.is_reserved(name, site) {
            return Ok(None);
        }
        let stored = self.stored_function(namespace, &name.value).await?;
        if stored.is_none() && temporary.is_some() {
            let message = format!(
                "a stored view or function cannot call the temporary function `{}`",
                name.value
            );
            let error = Error::new(ErrorClass::InvalidTempObjReference, message);
            return Err(error.at(name.span.place()));
        }
        Ok(stored)
    }

    /// Returns the names of the SQL functions that a call needs no schema for, as far as the catalog
    /// can be read.
    pub(crate) async fn function_names(&self) -> Vec<String> {
        let stored = async {
            let (catalog, schema) = self.schema(None).await?;
            catalog.functions(&schema).await
        };
        let temporary = self.context.session.temporary_functions.keys().cloned();
        stored.await.unwrap_or_default().into_iter().chain(temporary).collect()
    }

    /// Returns the namespace of a function's body.
    pub(super) fn namespace_of_function(&self, function: &FoundFunction) -> Namespace {
        let Function { default_catalog, default_schema, .. } = &function.definition;
        self.context.session.namespace().of_stored(
            function.full.as_ref(),
            default_catalog.as_deref(),
            default_schema,
        )
    }

    /// Adds the SQL functions that `query` calls to `tables`. Their definitions, and the values of the
    /// variables that the query may read, become part of the statement's inputs.
    pub(super) async fn open_functions(
        &mut self,
        query: &ast::Query,
        tables: &mut OpenTables<'_>,
    ) -> Result<()> {
        let Mentions { calls, names, has_subquery: _ } = Mentions::of(query)?;
        let variables = self.context.session.declared.values();
        let read: HashSet<_> =
            names.iter().filter_map(|name| Some(variables.find(name)?.0)).collect();
        for (name, value) in variables.all() {
            // A flow's fingerprint has its text, which does not show what IDENTIFIER stood for.
            if self.flow.is_some() || read.contains(name.as_str()) {
                self.inputs.add_value(name, value)?;
            }
        }
        let namespace = self.namespace();
        let sees_temporary = self.views.sees_temporary_views();
        for (name, site) in calls {
            if tables.function(name, site).is_some() {
                continue;
            }
            let found = self.called_function(&namespace, sees_temporary, (name, site)).await?;
            let Some(found) = found else {
                if !self.is_built_in(name, site) {
                    tables.suggest_functions(self.function_names().await);
                }
                continue;
            };
            let is_outermost = self.views.namespace().is_none();
            let function = self.open_function(&found).await.map_err(|error| {
                let advice = format!("This is in the function `{}`", found.parts().join("."));
                if is_outermost { error.with_advice(&advice) } else { error }.at(name.span.place())
            })?;
            tables.insert_function(name, site, function);
        }
        Ok(())
    }

    async fn open_function(&mut self, found: &FoundFunction) -> Result<SqlFunction> {
        let Function { parameters, returns, body, .. } = &found.definition;
        self.inputs.add_text(&serde_json::json!([parameters, returns, body]).to_string());
        let parsed = ParsedFunction::of(&found.definition)?;
        let namespace = self.namespace_of_function(found);
        self.open_body(found.full.as_ref(), &found.name, namespace, parsed).await
    }

    /// Opens the tables and functions that a function's text names in `namespace`.
    async fn open_body(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        namespace: Namespace,
        parsed: ParsedFunction,
    ) -> Result<SqlFunction> {
        self.enter_function(full, name, namespace)?;
        let tables = async {
            let mut tables = self.open_sources(&parsed.body).await?.into_owned();
            Box::pin(self.open_functions(&parsed.defaults(), &mut tables)).await?;
            Ok::<_, Error>(tables)
        };
        let tables = tables.await;
        self.views.leave();
        let tables = tables?;
        let ParsedFunction { parameters, returns, body } = parsed;
        Ok(SqlFunction {
            name: parts_of(full, name),
            is_temporary: full.is_none(),
            parameters,
            returns,
            has_subquery: Mentions::of(&body.query)?.has_subquery || tables.calls_subquery(),
            body: *body.query,
            tables,
        })
    }

    fn checked(&self, function: &SqlFunction) -> Result<CheckedFunction> {
        let cx = self.context.spark().after_id(self.last_id);
        let (returns, is_random) = check_function(&cx, function, &self.options())?;
        Ok(CheckedFunction { returns, is_random, reads_data: function.tables.reads_data() })
    }

    /// Validates a new function as its statement wrote it. `full` is `None` for a temporary one.
    pub(crate) async fn check_function(
        &mut self,
        full: Option<&FullName>,
        name: &str,
        parsed: ParsedFunction,
    ) -> Result<CheckedFunction> {
        self.opened.clear();
        let function = self.open_body(full, name, self.namespace(), parsed).await?;
        self.checked(&function)
    }

    /// Fails unless the text to be stored reads the tables that [`Self::check_function`] opened.
    pub(crate) async fn check_stored_function(&mut self, function: &FoundFunction) -> Result<()> {
        let opened = std::mem::take(&mut self.opened);
        let stored = self.open_function(function).await.and_then(|own| self.checked(&own));
        let catalog = function.full.as_ref().map(|full| &full.catalog);
        if let Some(catalog) = catalog.filter(|own| own.id.origin.is_some())
            && (stored.is_err() || opened != self.opened)
        {
            return Err(Error::invalid(format!(
                "a function in the attached catalog {0} finds its tables there, so this body would not \
                 mean the same. USE CATALOG {0} first, or store the function in the warehouse",
                catalog.name()
            )));
        }
        stored.map(drop).map_err(|error| error.at(Place::Unknown))
    }
}
