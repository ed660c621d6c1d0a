//! Parses `CREATE FUNCTION`, `DROP FUNCTION` and `REFRESH FUNCTION`.

use delta_error::{Error, ErrorClass, Result};

use super::head::{embedded, query_text};
use super::{IfExists, QueryText};
use crate::ast::{Body, DataType, Expr, ExprKind, Ident, Organization, Query, Select};
use crate::parser::Parser;
use crate::quotes::Quotes;

/// A statement on a SQL function. A function's name has one to three parts.
#[derive(Debug, Clone)]
pub enum FunctionChange {
    /// `CREATE FUNCTION`.
    Create(Box<CreateFunction>),
    /// `DROP FUNCTION`.
    Drop {
        /// The function's name.
        name: Vec<String>,
        /// Whether `TEMPORARY` was given.
        is_temporary: bool,
        /// Whether a missing function is ignored.
        if_exists: bool,
    },
    /// `REFRESH FUNCTION`.
    Refresh(Vec<String>),
}

/// A `CREATE FUNCTION` statement.
#[derive(Debug, Clone)]
pub struct CreateFunction {
    /// The function's name.
    pub name: Vec<String>,
    /// What to do if the name is taken.
    pub if_exists: IfExists,
    /// Whether `TEMPORARY` was given.
    pub is_temporary: bool,
    /// The parameters, in order.
    pub parameters: Vec<RoutineField>,
    /// What follows `RETURNS`.
    pub returns: RoutineResult,
    /// The text of the `COMMENT` clause.
    pub comment: Option<String>,
    /// `true` for `DETERMINISTIC` and `false` for `NOT DETERMINISTIC`.
    pub is_deterministic: Option<bool>,
    /// `true` for `READS SQL DATA` and `false` for `CONTAINS SQL`.
    pub reads_data: Option<bool>,
    /// The body, as [`parse_function_body`] gives it.
    pub body: QueryText,
    /// The body's SQL text for storing, without double quotes.
    pub text: String,
}

/// What a function is declared to return. `None` leaves the types to its body.
#[derive(Debug, Clone)]
pub enum RoutineResult {
    /// One value.
    Value(Option<DataType>),
    /// Rows with these columns.
    Table(Option<Vec<RoutineField>>),
}

/// A parameter of a function, or a column of its result.
#[derive(Debug, Clone)]
pub struct RoutineField {
    /// Its name.
    pub name: Ident,
    /// Its type.
    pub data_type: DataType,
    /// Its default, as a tree and as SQL text for storing.
    pub default: Option<(Expr, String)>,
    /// The text of its `COMMENT` clause.
    pub comment: Option<String>,
}

/// The clauses between a function's parameters and its body. Those of one group exclude each other.
const CHARACTERISTICS: [&[&str]; 7] = [
    &["CALLED ON NULL INPUT", "RETURNS NULL ON NULL INPUT"],
    &["RETURNS"],
    &["LANGUAGE"],
    &["DETERMINISTIC", "NOT DETERMINISTIC"],
    &["COMMENT"],
    &["CONTAINS SQL", "READS SQL DATA", "NO SQL", "MODIFIES SQL DATA"],
    &["SQL SECURITY INVOKER", "SQL SECURITY DEFINER"],
];

/// Parses a statement on a function, if one is next.
pub(super) fn parse(parser: &mut Parser) -> Result<Option<FunctionChange>> {
    let after_verb = if parser.is_at("CREATE OR REPLACE") { 3 } else { 1 };
    let is_temporary = parser.is_any(after_verb, &["TEMPORARY", "TEMP"]);
    let length = after_verb + usize::from(is_temporary) + 1;
    let is_refresh = parser.is_at("REFRESH FUNCTION") && parser.is_name(2);
    let is_create = parser.is(0, "CREATE");
    if !parser.is(length - 1, "FUNCTION") || !(is_create || is_refresh || parser.is(0, "DROP")) {
        return Ok(None);
    }
    parser.skip(length);
    Ok(Some(if is_create {
        FunctionChange::Create(Box::new(create(parser, after_verb == 3, is_temporary)?))
    } else if is_refresh {
        FunctionChange::Refresh(function_name(parser, false)?)
    } else {
        let if_exists = parser.accept("IF EXISTS");
        FunctionChange::Drop { name: function_name(parser, is_temporary)?, is_temporary, if_exists }
    }))
}

fn function_name(parser: &mut Parser, is_temporary: bool) -> Result<Vec<String>> {
    let start = parser.start();
    let name = parser.path()?;
    let (class, message) = if is_temporary && name.len() > 1 {
        (ErrorClass::InvalidSqlSyntax, "a temporary function has no schema")
    } else if name.len() > 3 {
        (ErrorClass::IdentifierTooManyNameParts, "write f, schema.f or catalog.schema.f")
    } else if name.iter().any(|part| part.is_empty() || part.contains('.')) {
        (ErrorClass::InvalidIdentifier, "no part of a function's name can be empty or have a dot")
    } else {
        return Ok(name);
    };
    Err(Error::new(class, message).at(parser.since(start).place()))
}

fn other_language(parser: &Parser, what: &str) -> Error {
    parser.unsupported(what).with_advice("Write the function in SQL, after RETURN")
}

fn create(parser: &mut Parser, replaces: bool, is_temporary: bool) -> Result<CreateFunction> {
    let if_exists = IfExists::parse(parser, replaces)
        .map_err(|error| Error::new(ErrorClass::InvalidSqlSyntax, error))?;
    let name = function_name(parser, is_temporary)?;
    if parser.is(0, "AS") {
        return Err(other_language(parser, "a function that is a class of the JVM"));
    }
    let parameters = if parser.accept("( )") { Vec::new() } else { parser.bracketed(field)? };
    check_parameters(&parameters)?;

    let mut returns = RoutineResult::Value(None);
    let (mut comment, mut is_deterministic, mut reads_data) = (None, None, None);
    let mut seen = [false; CHARACTERISTICS.len()];
    while let Some((group, words)) = (CHARACTERISTICS.iter().enumerate())
        .find_map(|(group, choices)| Some((group, parser.accept_any(choices)?)))
    {
        if std::mem::replace(&mut seen[group], true) {
            return Err(parser.given_twice(&CHARACTERISTICS[group].join(" or ")));
        }
        match words {
            "RETURNS" => returns = result(parser)?,
            "LANGUAGE" if parser.accept("SQL") => {}
            "LANGUAGE" if !parser.is_name(0) => return Err(parser.expected(&["SQL"])),
            "LANGUAGE" => {
                return Err(other_language(parser, &format!("LANGUAGE {}", parser.upper())));
            }
            "DETERMINISTIC" | "NOT DETERMINISTIC" => {
                is_deterministic = Some(words == "DETERMINISTIC");
            }
            "COMMENT" => comment = Some(parser.joined_text()?),
            "CONTAINS SQL" | "READS SQL DATA" => reads_data = Some(words == "READS SQL DATA"),
            // Every function is called on NULL, and no user has rights that another lacks.
            "CALLED ON NULL INPUT" | "SQL SECURITY INVOKER" | "SQL SECURITY DEFINER" => {}
            _ => return Err(Error::unsupported(format!("{words} in CREATE FUNCTION"))),
        }
    }
    if parser.is(0, "AS") {
        return Err(other_language(parser, "a function's body after AS"));
    }
    parser.expect("RETURN")?;
    let is_table = matches!(returns, RoutineResult::Table(_));
    let (body, text) = parser.with_text(|parser| body(parser, is_table))?;
    Ok(CreateFunction {
        name,
        if_exists,
        is_temporary,
        parameters,
        returns,
        comment,
        is_deterministic,
        reads_data,
        body,
        text,
    })
}

fn invalid(message: String, name: &Ident) -> Error {
    Error::new(ErrorClass::UserDefinedFunctions, message).at(name.span.place())
}

/// Parses `name type [DEFAULT value] [COMMENT 'text']`.
fn field(parser: &mut Parser) -> Result<RoutineField> {
    let name = parser.ident()?;
    let mut field =
        RoutineField { name, data_type: parser.data_type()?, default: None, comment: None };
    while let Some(words) = parser.accept_any(&["DEFAULT", "COMMENT", "NOT NULL"]) {
        let is_repeated = match words {
            "DEFAULT" => field.default.replace(parser.with_text(Parser::expr)?).is_some(),
            "COMMENT" => field.comment.replace(parser.joined_text()?).is_some(),
            _ => {
                let message = format!("`{}` of a function cannot be NOT NULL", field.name.value);
                return Err(invalid(message, &field.name));
            }
        };
        if is_repeated {
            return Err(parser.given_twice(words));
        }
    }
    Ok(field)
}

fn check_distinct(fields: &[RoutineField], class: ErrorClass) -> Result<()> {
    let mut names = std::collections::HashSet::new();
    match fields.iter().find(|field| !names.insert(field.name.value.to_lowercase())) {
        Some(RoutineField { name, .. }) => {
            Err(Error::new(class, format!("`{}` is given twice", name.value)).at(name.span.place()))
        }
        None => Ok(()),
    }
}

fn check_parameters(parameters: &[RoutineField]) -> Result<()> {
    check_distinct(parameters, ErrorClass::DuplicateRoutineParameterNames)?;
    let mut from_first_default = parameters.iter().skip_while(|own| own.default.is_none());
    match from_first_default.find(|own| own.default.is_none()) {
        Some(RoutineField { name, .. }) => Err(invalid(
            format!("`{}` follows a parameter with a DEFAULT, so it needs one too", name.value),
            name,
        )),
        None => Ok(()),
    }
}

/// Parses what follows `RETURNS`.
fn result(parser: &mut Parser) -> Result<RoutineResult> {
    if !parser.accept("TABLE") {
        return Ok(RoutineResult::Value(Some(parser.data_type()?)));
    }
    if !parser.is(0, "(") {
        return Ok(RoutineResult::Table(None));
    }
    let columns = parser.bracketed(field)?;
    check_distinct(&columns, ErrorClass::DuplicateRoutineReturnsColumns)?;
    if let Some(RoutineField { name, .. }) = columns.iter().find(|own| own.default.is_some()) {
        return Err(invalid(format!("the column `{}` cannot have a DEFAULT", name.value), name));
    }
    Ok(RoutineResult::Table(Some(columns)))
}

/// Parses the stored body of a function. That of a scalar function becomes a SELECT of one
/// expression, without other clauses.
///
/// # Errors
/// If `sql` is no such body, or exceeds a size limit.
pub fn parse_function_body(sql: &str, is_table: bool) -> Result<QueryText> {
    Parser::parse_all(sql, Quotes::StoredNames, |parser| body(parser, is_table))
}

fn body(parser: &mut Parser, is_table: bool) -> Result<QueryText> {
    if is_table && !parser.starts_query() {
        let message = "the body of a function that RETURNS TABLE must be a query";
        return Err(Error::new(ErrorClass::UserDefinedFunctions, message).at(parser.place()));
    }
    if is_table {
        return query_text(parser);
    }
    let start = parser.start();
    // `(SELECT 1) + 2` is an expression, and `(SELECT 1) UNION ..` a query.
    let continuations = ["UNION", "INTERSECT", "EXCEPT", "MINUS", "ORDER", "LIMIT", "|>"];
    let is_query = parser.starts_query()
        && (!parser.is(0, "(") || parser.is_any(parser.after(0), &continuations));
    let value = if is_query {
        Expr { kind: ExprKind::Subquery(Box::new(parser.query()?)), span: parser.since(start) }
    } else {
        parser.expr()?
    };
    let value = match &value.kind {
        ExprKind::Subquery(query) if let Some([only]) = bare_values(query).as_deref() => {
            only.clone()
        }
        _ => value,
    };
    Ok(QueryText::selecting(value, embedded(parser)?))
}

/// Returns the items of a query that is a SELECT without FROM or any other clause.
fn bare_values(query: &Query) -> Option<Vec<Expr>> {
    let Query { with: None, body: Body::Select(select), organization, span: _ } = query else {
        return None;
    };
    let bare = Select { items: select.items.clone(), ..Select::default() };
    let is_bare = **select == bare && *organization == Organization::default();
    is_bare.then(|| bare.items.into_iter().map(|item| item.expr).collect())
}
