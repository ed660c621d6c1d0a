//! Computes the strings of IDENTIFIER and EXECUTE IMMEDIATE while a statement is parsed. All later
//! steps see the statement that really runs, and so do the checks of what kind it is.

use delta_error::{Error, ErrorClass, Place, Result};
use delta_resolver::{Constant, Options, ParameterValue, Parameters, resolve_constant};
use delta_syntax::ast::{Expr, ExprKind, Item};
use delta_syntax::{
    Constants, ExecuteImmediate, Markers, Parsed, Statement, VariableAssignment, VariableChange,
};

use super::statement::StatementContext;

/// A statement that is ready to run.
pub(crate) struct Runnable<'a> {
    pub parsed: Parsed,
    /// The user's text that the statement's spans point into. It is empty after EXECUTE IMMEDIATE.
    pub text: &'a str,
    /// Whether the same text may stand for another statement at another time.
    pub depends_on_time: bool,
}

impl Constants for StatementContext {
    fn text(&self, expr: &Expr) -> Result<String> {
        let classes = [ErrorClass::NotAConstantString; 2];
        let is_marker = matches!(expr.kind, ExprKind::Parameter(_));
        let what = if is_marker { "this parameter" } else { "the argument of IDENTIFIER" };
        match self.constant_text(expr, what, classes) {
            Err(error) if error.class() == ErrorClass::UnresolvedColumn => {
                Err(error.with_advice("IDENTIFIER takes a constant string"))
            }
            text => Ok(text?.0),
        }
    }

    fn literal(&self, expr: &Expr) -> Result<String> {
        let class = ErrorClass::UnsupportedExprForParameter;
        self.constant(expr, "a parameter", class)?.0.to_sql(&self.spark())
    }
}

impl StatementContext {
    /// Parses `sql`. If it is EXECUTE IMMEDIATE, returns the statement that it runs, and takes on
    /// that statement's parameters.
    pub(crate) fn runnable<'a>(&mut self, sql: &'a str) -> Result<Runnable<'a>> {
        let parsed = self.session.parse(sql, self)?;
        match parsed.statement {
            Statement::ExecuteImmediate(execute) => {
                self.immediate(*execute).map_err(|error| self.session.locate(error, sql))
            }
            _ => Ok(Runnable { parsed, text: sql, depends_on_time: false }),
        }
    }

    fn immediate(&mut self, execute: ExecuteImmediate) -> Result<Runnable<'static>> {
        let ExecuteImmediate { text, into, using } = execute;
        let classes = [
            ErrorClass::InvalidExprTypeForQueryExecuteImmediate,
            ErrorClass::NullQueryStringExecuteImmediate,
        ];
        let (sql, depends_on_time) =
            self.constant_text(&text, "the statement of EXECUTE IMMEDIATE", classes)?;
        self.set_parameters(self.parameters_of(&using)?);
        let mut parsed = self.session.parse(&sql, self).map_err(|error| {
            error.with_advice("This is in the statement of EXECUTE IMMEDIATE").at(Place::Unknown)
        })?;
        check_markers(&parsed.markers, &using)?;
        parsed.statement = match parsed.statement {
            Statement::ExecuteImmediate(_) => {
                let message = "EXECUTE IMMEDIATE cannot run another EXECUTE IMMEDIATE";
                return Err(Error::new(ErrorClass::NestedExecuteImmediate, message));
            }
            // The user confirms an ERASE before it runs, and by then the text could be another.
            Statement::Erase { .. } if depends_on_time => {
                return Err(Error::invalid(
                    "the text of an ERASE cannot depend on the current time. Pass the time with USING",
                ));
            }
            statement if into.is_empty() => statement,
            Statement::Query(query) => {
                Statement::Variable(VariableChange::Set(vec![VariableAssignment::Row(into, query)]))
            }
            _ => {
                let message = "INTO needs a query, and the statement is none";
                return Err(Error::new(ErrorClass::InvalidStatementForExecuteInto, message));
            }
        };
        Ok(Runnable { parsed, text: "", depends_on_time })
    }

    /// Computes the values after USING. Each can be taken by its position or by its name.
    fn parameters_of(&self, using: &[Item]) -> Result<Parameters> {
        let mut parameters = Parameters::default();
        for item in using {
            let class = ErrorClass::UnsupportedExprForParameter;
            let Constant { value, ty } = self.constant(&item.expr, "a value after USING", class)?.0;
            let value = ParameterValue { value, ty: Some(ty) };
            if let Some(name) = name_of(item) {
                let earlier = parameters.named.insert(name.to_owned(), value.clone());
                if earlier.is_some_and(|earlier| earlier != value) {
                    let class = ErrorClass::ExecImmediateDuplicateArgumentAliases;
                    let error = Error::new(class, format!("`{name}` is given twice"));
                    return Err(error.at(item.expr.span.place()));
                }
            }
            parameters.positional.push(value);
        }
        Ok(parameters)
    }

    /// Computes `expr`, and returns whether it depends on the time too. `what` names it in the error
    /// of the class `class` that says that it is no constant.
    fn constant(&self, expr: &Expr, what: &str, class: ErrorClass) -> Result<(Constant, bool)> {
        let options = Options {
            parameters: self.parameters.clone(),
            variables: self.session.declared.values().clone(),
            ..Options::default()
        };
        let value = resolve_constant(&self.spark(), expr, &options).map_err(|error| {
            if error.class() != ErrorClass::UnresolvedRoutine {
                return error;
            }
            error.with_advice("Only built-in functions can stand here. Use a variable for others")
        })?;
        value.ok_or_else(|| {
            let message = format!(
                "{what} must be a constant, without a subquery or a random function. Compute it \
                 with SET VAR first"
            );
            Error::new(class, message).at(expr.span.place())
        })
    }

    /// Like [`Self::constant`], for a string. The classes are those for another type and for NULL.
    fn constant_text(
        &self,
        expr: &Expr,
        what: &str,
        [of_type, of_null]: [ErrorClass; 2],
    ) -> Result<(String, bool)> {
        let (Constant { value, ty }, depends_on_time) = self.constant(expr, what, of_type)?;
        let error = match value.try_as_str() {
            Some(Some(text)) if ty.is_string() => return Ok((text.to_owned(), depends_on_time)),
            _ if value.is_null() => Error::new(of_null, format!("{what} is NULL")),
            _ => Error::new(of_type, format!("{what} must be a string, and is {ty}")),
        };
        Err(error.at(expr.span.place()))
    }
}

/// Returns the name of a value after USING: its alias, or the name of the variable that it is.
fn name_of(Item { expr, alias }: &Item) -> Option<&str> {
    match (alias, &expr.kind) {
        (Some(alias), _) => Some(&alias.value),
        (None, ExprKind::Name(parts)) => parts.last().map(|name| name.value.as_str()),
        (None, _) => None,
    }
}

fn check_markers(Markers { positional, named }: &Markers, using: &[Item]) -> Result<()> {
    if !named.is_empty() && *positional > 0 {
        let message = "the statement has both `?` and `:name` markers. Use one kind";
        return Err(Error::new(ErrorClass::InvalidQueryMixedQueryParameters, message));
    }
    if *positional > using.len() {
        let message = format!("`?` number {} has no value. Add one after USING", using.len() + 1);
        return Err(Error::new(ErrorClass::UnboundSqlParameter, message));
    }
    if let Some(unnamed) = using.iter().find(|item| !named.is_empty() && name_of(item).is_none()) {
        let message = "the statement has `:name` markers, so this value needs a name after AS";
        let error = Error::new(ErrorClass::AllParametersMustBeNamed, message);
        return Err(error.at(unnamed.expr.span.place()));
    }
    match named.iter().find(|name| !using.iter().any(|item| name_of(item) == Some(name))) {
        Some(name) => {
            let message = format!("`:{name}` has no value. Add one with USING .. AS {name}");
            Err(Error::new(ErrorClass::UnboundSqlParameter, message))
        }
        None => Ok(()),
    }
}
