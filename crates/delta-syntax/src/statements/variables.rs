//! Parses `DECLARE`, `SET VARIABLE`, `DROP TEMPORARY VARIABLE` and `EXECUTE IMMEDIATE`.

use std::collections::HashSet;

use delta_error::{Error, ErrorClass, Result};

use super::head::{embedded, query_text};
use super::{QueryText, Statement};
use crate::ast::{DataType, Expr, Ident, Item, Query, Visitor, walk_expr};
use crate::parser::Parser;

/// A statement on the session's variables. Their names are in lower case, without `session.`.
#[derive(Debug, Clone)]
pub enum VariableChange {
    /// `DECLARE`.
    Declare {
        /// The variables' names.
        names: Vec<Ident>,
        /// Whether `OR REPLACE` was given.
        replaces: bool,
        /// Their type, or `None` for that of the default.
        data_type: Option<DataType>,
        /// A query for their first value, or `None` for NULL.
        default: Option<QueryText>,
    },
    /// `SET VARIABLE`. All of its values are computed before any variable changes.
    Set(Vec<VariableAssignment>),
    /// `DROP TEMPORARY VARIABLE`.
    Drop {
        /// The variable's name.
        name: Ident,
        /// Whether a missing variable is ignored.
        if_exists: bool,
    },
}

/// New values for variables.
#[derive(Debug, Clone)]
pub enum VariableAssignment {
    /// `v = DEFAULT`.
    Default(Ident),
    /// `v = value`, with the statements that the value uses as tables.
    Value(Ident, Expr, Vec<Statement>),
    /// The variables get the columns of the query's only row, or NULL if it has none.
    Row(Vec<Ident>, QueryText),
}

/// An `EXECUTE IMMEDIATE` statement.
#[derive(Debug, Clone)]
pub struct ExecuteImmediate {
    /// The expression that gives the text of the statement to run.
    pub text: Expr,
    /// The variables after `INTO`.
    pub into: Vec<Ident>,
    /// The values after `USING`.
    pub using: Vec<Item>,
}

const VARIABLE: [&str; 2] = ["VARIABLE", "VAR"];

/// Parses a statement on variables, if one is next.
pub(super) fn parse(parser: &mut Parser) -> Result<Option<VariableChange>> {
    if parser.accept("DECLARE") {
        return declare(parser).map(Some);
    }
    if parser.is(0, "SET")
        && parser.is_any(1, &VARIABLE)
        && (parser.is_name(2) || parser.is(2, "("))
    {
        parser.skip(2);
        return set(parser).map(Some);
    }
    let length = 1 + usize::from(parser.is_any(1, &["TEMPORARY", "TEMP"]));
    if parser.is(0, "DROP") && parser.is_any(length, &VARIABLE) {
        parser.skip(length + 1);
        let if_exists = parser.accept("IF EXISTS");
        return Ok(Some(VariableChange::Drop { name: variable_name(parser)?, if_exists }));
    }
    Ok(None)
}

fn variable_name(parser: &mut Parser) -> Result<Ident> {
    let start = parser.start();
    let parts: Vec<_> = parser.path()?.iter().map(|part| part.to_lowercase()).collect();
    let span = parser.since(start);
    let parts: Vec<_> = parts.iter().map(String::as_str).collect();
    match parts[..] {
        [name] | ["session", name] | ["system", "session", name] => {
            Ok(Ident { value: name.to_owned(), span })
        }
        _ => {
            let message = format!(
                "`{}` is not a variable's name. Write v, session.v or system.session.v",
                parts.join(".")
            );
            Err(Error::new(ErrorClass::UnresolvedVariable, message).at(span.place()))
        }
    }
}

fn check_distinct<'a>(names: impl IntoIterator<Item = &'a Ident>, class: ErrorClass) -> Result<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(name.value.to_lowercase())) {
        Some(Ident { value, span }) => {
            Err(Error::new(class, format!("`{value}` is given twice")).at(span.place()))
        }
        None => Ok(()),
    }
}

fn declare(parser: &mut Parser) -> Result<VariableChange> {
    let replaces = parser.accept("OR REPLACE");
    // In `DECLARE var INT` and `DECLARE var DEFAULT 1`, the word is the variable's own name.
    let is_own_name = !parser.is_name(1)
        || parser.is(1, "DEFAULT")
        || (parser.is_simple_type_at(1) && parser.is_end(2));
    if parser.is_any(0, &VARIABLE) && !is_own_name {
        parser.skip(1);
    }
    let names = parser.list(variable_name)?;
    check_distinct(&names, ErrorClass::DuplicateVariableNameInsideDeclare)?;
    if parser.is_end(0) {
        let message = "a variable needs a type or a default, as in DECLARE v INT or DECLARE v = 1";
        return Err(Error::new(ErrorClass::InvalidSqlSyntax, message));
    }
    let has_type = !parser.is_any(0, &["DEFAULT", "="]);
    let data_type = has_type.then(|| parser.data_type()).transpose()?;
    let default = match parser.accept_any(&["DEFAULT", "="]) {
        Some(_) => Some(QueryText::selecting(parser.expr()?, embedded(parser)?)),
        None => None,
    };
    Ok(VariableChange::Declare { names, replaces, data_type, default })
}

fn set(parser: &mut Parser) -> Result<VariableChange> {
    let assignments = if parser.is(0, "(") {
        let names = parser.bracketed(variable_name)?;
        parser.expect("=")?;
        vec![VariableAssignment::Row(names, parser.parenthesized(query_text)?)]
    } else {
        parser.list(|parser| {
            let name = variable_name(parser)?;
            parser.expect("=")?;
            assignment(name, parser.expr()?, embedded(parser)?)
        })?
    };
    let names = assignments.iter().flat_map(|assignment| match assignment {
        VariableAssignment::Default(name) | VariableAssignment::Value(name, ..) => {
            std::slice::from_ref(name)
        }
        VariableAssignment::Row(names, _) => names.as_slice(),
    });
    check_distinct(names, ErrorClass::DuplicateAssignments)?;
    Ok(VariableChange::Set(assignments))
}

fn assignment(name: Ident, value: Expr, embedded: Vec<Statement>) -> Result<VariableAssignment> {
    struct NoDefault;
    impl Visitor<'_> for NoDefault {
        fn query(&mut self, _: &Query) -> Result<()> {
            Ok(())
        }

        fn expr(&mut self, expr: &Expr) -> Result<()> {
            if !expr.is_default_keyword() {
                return walk_expr(self, expr);
            }
            let message = "DEFAULT must be the whole of a variable's new value";
            Err(Error::new(ErrorClass::DefaultPlacementInvalid, message).at(expr.span.place()))
        }
    }

    if value.is_default_keyword() {
        return Ok(VariableAssignment::Default(name));
    }
    NoDefault.expr(&value)?;
    Ok(VariableAssignment::Value(name, value, embedded))
}

/// Parses what follows `EXECUTE`.
pub(super) fn parse_execute(parser: &mut Parser) -> Result<ExecuteImmediate> {
    parser.expect("IMMEDIATE")?;
    let text = parser.expr()?;
    let into = parser.clause("INTO", |parser| parser.list(variable_name))?.unwrap_or_default();
    check_distinct(&into, ErrorClass::DuplicateAssignments)?;
    let using = parser.clause("USING", |parser| {
        let is_bracketed =
            parser.is(0, "(") && parser.is_end(parser.after(0)) && !parser.starts_query();
        if is_bracketed { parser.bracketed(Parser::item) } else { parser.list(Parser::item) }
    })?;
    let using = using.unwrap_or_default();
    let aliases = using.iter().filter_map(|item| item.alias.as_ref());
    check_distinct(aliases, ErrorClass::ExecImmediateDuplicateArgumentAliases)?;
    Ok(ExecuteImmediate { text, into, using })
}
