//! CREATE FUNCTION, DROP FUNCTION and REFRESH FUNCTION.

use delta_catalog::{Function, Parameter};
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_resolver::{CallSite, FunctionParameter, Mentions, Returns, written_type};
use delta_spark::{StructField, Type};
use delta_syntax::ast::Ident;
use delta_syntax::{
    CreateFunction, FunctionChange, IfExists, RoutineField, RoutineResult, TableName,
};

use super::transaction::refuse_inside;
use crate::bind::{Binder, CheckedFunction, FoundFunction, ParsedFunction};
use crate::output::Report;
use crate::state::{FullName, SessionData};

pub(super) async fn change(
    binder: &mut Binder<'_>,
    session: &mut SessionData,
    change: FunctionChange,
) -> Result<Report> {
    let message = match change {
        FunctionChange::Create(statement) => create(binder, session, *statement).await?,
        FunctionChange::Drop { name, is_temporary: true, if_exists } => {
            let name = name.concat();
            match session.temporary_functions.remove(&name.to_lowercase()) {
                Some(_) => format!("Dropped temporary function {name}."),
                None if if_exists => {
                    format!("There is no temporary function {name}. Nothing changed.")
                }
                None => {
                    let known = session.temporary_functions.keys().map(String::as_str);
                    let advice = suggestion(&name, known);
                    let message = format!("there is no temporary function `{name}`{advice}");
                    return Err(Error::new(ErrorClass::RoutineNotFound, message).about(name));
                }
            }
        }
        FunctionChange::Drop { name, is_temporary: false, if_exists } => {
            drop_stored(binder, &name, if_exists).await?
        }
        FunctionChange::Refresh(name) => {
            let name = name.join(".");
            if binder.stored_function(&binder.namespace(), &name).await?.is_none() {
                return Err(not_stored(binder, &name));
            }
            format!("The function {name} exists. Each statement reads its newest definition.")
        }
    };
    Ok(Report::new(message))
}

/// Returns whether `name` is that of a built-in function of any kind.
fn is_built_in(binder: &Binder<'_>, name: &str) -> bool {
    let name = Ident::new(name);
    [CallSite::Expression, CallSite::From].into_iter().any(|site| binder.is_built_in(&name, site))
}

/// Returns whether `name` is that of a built-in function which comes before a SQL function.
pub(super) fn is_reserved(binder: &Binder<'_>, name: &str) -> bool {
    let name = Ident::new(name);
    [CallSite::Expression, CallSite::From].into_iter().any(|site| binder.is_reserved(&name, site))
}

fn not_stored(binder: &Binder<'_>, name: &str) -> Error {
    let error = if binder.temporary_function(name).is_some() {
        let message = format!("`{name}` is a temporary function, and this needs a stored one");
        Error::new(ErrorClass::WrongCommandForObjectType, message)
    } else if is_built_in(binder, name) {
        let message = format!("`{name}` is a built-in function, and this needs a stored one");
        Error::new(ErrorClass::WrongCommandForObjectType, message)
    } else {
        let message = format!("there is no function `{name}`. SHOW USER FUNCTIONS lists them");
        Error::new(ErrorClass::UnresolvedRoutine, message)
    };
    error.about(name)
}

/// Returns a function's name in the form that the binder completes.
fn reference(parts: &[String]) -> TableName {
    let mut parts = parts.iter().rev().cloned();
    let name = parts.next().unwrap_or_default();
    let schema = parts.next();
    TableName::Named { catalog: parts.next(), schema, name }
}

async fn drop_stored(binder: &Binder<'_>, parts: &[String], if_exists: bool) -> Result<String> {
    let name = parts.join(".");
    if binder.temporary_function(&name).is_some() {
        return Err(not_stored(binder, &name)
            .with_advice("Use DROP TEMPORARY FUNCTION, or write the stored function's schema"));
    }
    refuse_inside(binder.context, "DROP")?;
    if let Some(FullName { catalog, name: own }) = binder.find_full_name(&reference(parts)).await? {
        let _committing = binder.context.progress().begin_commit()?;
        if catalog.check_writable()?.drop_function(&own).await? {
            return Ok(format!("Dropped function {name}."));
        }
    }
    if if_exists {
        return Ok(format!("There is no function {name}. Nothing changed."));
    }
    Err(not_stored(binder, &name))
}

fn exists(name: &str, if_exists: IfExists) -> Result<String> {
    if if_exists == IfExists::Keep {
        return Ok(format!("The function {name} exists already. Nothing changed."));
    }
    let message = format!("the function `{name}` exists already. Use CREATE OR REPLACE");
    Err(Error::new(ErrorClass::RoutineAlreadyExists, message).about(name))
}

async fn create(
    binder: &mut Binder<'_>,
    session: &mut SessionData,
    statement: CreateFunction,
) -> Result<String> {
    let context = binder.context;
    let written = statement.name.join(".");
    let name = reference(&statement.name).default_alias().to_lowercase();
    let if_exists = statement.if_exists;
    let replaces = if_exists == IfExists::Replace;
    let (full, is_taken) = if statement.is_temporary {
        check_temporary_name(binder, &name)?;
        (None, session.temporary_functions.contains_key(&name))
    } else {
        refuse_inside(context, "a change to the catalog")?;
        let full = binder.full_name(&reference(&statement.name)).await?;
        let is_taken = full.catalog.check_writable()?.get_function(&full.name).await?.is_some();
        (Some(full), is_taken)
    };
    if is_taken && !replaces {
        return exists(&written, if_exists);
    }

    let checked = binder.check_function(full.as_ref(), &name, parsed(&statement)?).await?;
    let definition = definition(statement, checked, session.namespace_to_store(full.as_ref()))?;
    let function = FoundFunction { full, name, definition };
    binder.check_stored_function(&function).await?;

    let verb = if is_taken { "Replaced" } else { "Created" };
    let FoundFunction { full, name, definition } = function;
    let Some(full) = full else {
        session.temporary_functions.insert(name, definition);
        return Ok(format!("{verb} temporary function {written}."));
    };
    let _committing = context.progress().begin_commit()?;
    if !full.catalog.create_function(&full.name, &definition, replaces).await? {
        return exists(&written, if_exists);
    }
    let is_table = matches!(definition.returns, delta_catalog::Returns::Table(_));
    let site = if is_table { CallSite::From } else { CallSite::Expression };
    if binder.is_reserved(&Ident::new(&name), site) {
        context.notices.add(format!(
            "`{name}` alone means the built-in function of that name. Call this one as {}.",
            full.name
        ));
    }
    Ok(format!("{verb} function {written}."))
}

/// Fails if a temporary function of this name would hide one that Spark has too.
fn check_temporary_name(binder: &Binder<'_>, name: &str) -> Result<()> {
    if !is_reserved(binder, name) {
        return Ok(());
    }
    let message = format!("`{name}` is a built-in function. Choose another name");
    Err(Error::new(ErrorClass::RoutineAlreadyExists, message).about(name))
}

/// Returns the definition as the statement wrote it, so that errors point into that text.
fn parsed(statement: &CreateFunction) -> Result<ParsedFunction> {
    let parameters = statement.parameters.iter().map(|own| {
        let default = own.default.as_ref().map(|(value, _)| value.clone());
        let ty = Type::from_syntax(&own.data_type)?;
        Ok(FunctionParameter { name: own.name.value.clone(), ty, default })
    });
    let column = |own: &RoutineField| {
        Ok(StructField { name: own.name.value.clone(), ty: Type::from_syntax(&own.data_type)? })
    };
    let returns = match &statement.returns {
        RoutineResult::Value(ty) => Returns::Value(ty.as_ref().map(Type::from_syntax).transpose()?),
        RoutineResult::Table(None) => Returns::Table(None),
        RoutineResult::Table(Some(columns)) => {
            Returns::Table(Some(columns.iter().map(column).collect::<Result<_>>()?))
        }
    };
    let parameters = parameters.collect::<Result<_>>()?;
    let parsed = ParsedFunction { parameters, returns, body: statement.body.clone() };
    if Mentions::of(&parsed.defaults())?.has_subquery {
        let message = "a parameter's default cannot have a subquery";
        return Err(Error::new(ErrorClass::UserDefinedFunctions, message));
    }
    Ok(parsed)
}

/// Returns the definition to store, with the types that the statement has left to the body.
fn definition(
    statement: CreateFunction,
    checked: CheckedFunction,
    (default_catalog, default_schema): (Option<String>, String),
) -> Result<Function> {
    let CreateFunction {
        name: _,
        if_exists: _,
        is_temporary: _,
        parameters,
        returns,
        comment,
        is_deterministic,
        reads_data,
        body: _,
        text,
    } = statement;
    if checked.reads_data && reads_data == Some(false) {
        let message =
            "the function reads a table, so it needs READS SQL DATA in place of CONTAINS SQL";
        return Err(Error::new(ErrorClass::InvalidSqlFunctionDataAccess, message));
    }
    let declared = |RoutineField { name, data_type, default, comment }| Parameter {
        name: name.value,
        data_type: data_type.to_string(),
        default: default.map(|(_, text)| text),
        comment,
    };
    let returns = match (returns, checked.returns) {
        (RoutineResult::Value(Some(ty)), _) => delta_catalog::Returns::Value(ty.to_string()),
        (RoutineResult::Table(Some(columns)), _) => {
            delta_catalog::Returns::Table(columns.into_iter().map(declared).collect())
        }
        (_, Returns::Value(Some(ty))) => {
            delta_catalog::Returns::Value(written_type(&ty).to_string())
        }
        (_, Returns::Table(Some(columns))) => delta_catalog::Returns::Table(inferred(columns)?),
        _ => return Err(Error::internal("a checked function has no types")),
    };
    Ok(Function {
        parameters: parameters.into_iter().map(declared).collect(),
        returns,
        body: text,
        default_catalog,
        default_schema,
        comment,
        is_deterministic: is_deterministic.unwrap_or(!checked.is_random),
        reads_data: reads_data.unwrap_or(checked.reads_data),
    })
}

fn inferred(columns: Vec<StructField>) -> Result<Vec<Parameter>> {
    let mut names = std::collections::HashSet::new();
    let columns = columns.into_iter().map(|StructField { name, ty }| {
        if !names.insert(name.to_lowercase()) {
            let message =
                format!("the function would have two columns named `{name}`. Rename one with AS");
            return Err(Error::new(ErrorClass::DuplicateRoutineReturnsColumns, message));
        }
        let data_type = written_type(&ty).to_string();
        Ok(Parameter { name, data_type, default: None, comment: None })
    });
    columns.collect()
}
