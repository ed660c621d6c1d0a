//! Looks up a name: among lambda parameters, columns, aliases, the enclosing queries, a SQL
//! function's parameters, and last among the session's variables.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Result};
use delta_spark::Typed;
use delta_syntax::ast::{self, ExprKind, Ident, Visitor};

use super::unresolved::unresolved_in;
use crate::options::Naming;
use crate::printer;
use crate::resolver::{Resolver, at};
use crate::rows::Attribute;
use crate::scope::{Clause, Scope};

/// The functions that may be called without parentheses, unless a column has their name.
const WITHOUT_PARENTHESES: [&str; 6] =
    ["current_date", "current_time", "current_timestamp", "current_user", "session_user", "user"];

/// Hive's name for `grouping_id()`.
const GROUPING_ID: &str = "grouping__id";

/// An attribute that the start of a name refers to, and the struct fields that follow.
type Found<'a, 'n> = (&'a Attribute, &'n [Ident]);

pub(super) fn written(parts: &[Ident]) -> String {
    parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// Returns the [identity](printer::identity) of a column, or of a field inside of it.
pub(crate) fn column_identity(column: &Column, fields: &[Ident]) -> String {
    format!("{:?}{}", column.flat_name(), field_identities(fields))
}

fn field_identities(fields: &[Ident]) -> String {
    let fields: Vec<_> =
        fields.iter().map(|own| format!(".{:?}", own.value.to_lowercase())).collect();
    fields.concat()
}

/// Returns the names in `expr`, apart from those in subqueries and the parameters of its lambdas.
///
/// # Errors
/// Does not fail.
pub fn free_names(expr: &ast::Expr) -> Result<Vec<&[Ident]>> {
    #[derive(Default)]
    struct Finder<'a> {
        names: Vec<&'a [Ident]>,
        parameters: Vec<&'a Ident>,
    }

    impl<'a> Visitor<'a> for Finder<'a> {
        fn query(&mut self, _: &'a ast::Query) -> Result<()> {
            Ok(())
        }

        fn expr(&mut self, expr: &'a ast::Expr) -> Result<()> {
            let count = self.parameters.len();
            let is_bound = |name: &Ident| self.parameters.iter().any(|own| own.is(&name.value));
            match &expr.kind {
                ExprKind::Name(parts) if !parts.first().is_some_and(is_bound) => {
                    self.names.push(parts);
                }
                ExprKind::Lambda(parameters, _) => self.parameters.extend(parameters),
                _ => {}
            }
            ast::walk_expr(self, expr)?;
            self.parameters.truncate(count);
            Ok(())
        }
    }

    let mut finder = Finder::default();
    finder.expr(expr)?;
    Ok(finder.names)
}

impl Resolver<'_> {
    /// Finds the attribute that `parts` starts with. A longer qualifier wins over a shorter one.
    pub(crate) fn find<'a, 'n>(
        &self,
        parts: &'n [Ident],
        attributes: &'a [Attribute],
    ) -> Result<Option<Found<'a, 'n>>> {
        let has_text_names = matches!(self.options.naming, Naming::Text { .. });
        let is_named = |own: &Attribute, name: &Ident| {
            name.is(&own.name)
                || (has_text_names
                    && self.is_old_name(&name.value, own, attributes)
                    && !attributes.iter().any(|other| name.is(&other.name)))
        };
        let mut found: Vec<_> = (0..parts.len())
            .flat_map(|at| attributes.iter().map(move |own| (own, at)))
            .filter(|(own, at)| is_named(own, &parts[*at]) && own.has_qualifier(&parts[..*at]))
            .collect();
        let rank = |(own, at): &(&Attribute, usize)| (own.visibility, std::cmp::Reverse(*at));
        let Some(best) = found.iter().map(rank).min() else { return Ok(None) };
        found.retain(|candidate| rank(candidate) == best);
        let (first, at) = found[0];
        let is_ambiguous = found.iter().any(|(own, _)| own.column != first.column);
        let is_in_one_table = found.iter().all(|(own, _)| own.qualifier == first.qualifier);
        // An old view looks further, in the select list and the enclosing queries.
        if is_ambiguous && !is_in_one_table && self.options.is_old_view {
            return Ok(None);
        }
        if is_ambiguous && !(is_in_one_table && self.options.naming.is_format_1()) {
            let name = written(&parts[..=at]);
            let advice = if is_in_one_table {
                "Give the columns aliases of their own".to_owned()
            } else {
                let table =
                    |own: &Attribute| Some(format!("`{}.{}`", own.qualifier.last()?, own.name));
                let choices: Vec<_> = found.iter().filter_map(|(own, _)| table(own)).collect();
                format!("Write {}", choices.join(" or "))
            };
            return Err(Error::new(
                ErrorClass::AmbiguousReference,
                format!("`{name}` is ambiguous, since several columns have that name. {advice}"),
            ));
        }
        Ok(Some((first, &parts[at + 1..])))
    }

    pub(super) fn name(&self, parts: &[Ident], scope: &Scope) -> Result<Typed> {
        let is_table_first = self.options.naming.is_format_1()
            && matches!(self.find(parts, scope.columns), Ok(Some((_, rest))) if rest.len() + 1 < parts.len());
        if let Some(variable) = variable(parts, scope).filter(|_| !is_table_first) {
            return self.fields(variable.clone(), &parts[1..]);
        }
        let function = match parts {
            [name] => WITHOUT_PARENTHESES.iter().chain(&[GROUPING_ID]).find(|own| name.is(own)),
            _ => None,
        };
        // In the select list, such a function comes before the alias of an earlier item.
        let hides_aliases = function.is_some()
            && matches!(scope.clause, Clause::Select | Clause::AggregateArgument);
        let local = Scope { aliases: if hides_aliases { &[] } else { scope.aliases }, ..*scope };
        if let Some(value) = self.local_name(parts, &local, false)? {
            return Ok(value);
        }
        if let Some(item) = self.selected_as(parts, scope) {
            let value = self.key_of_item(item, scope)?;
            return self.fields(value, &parts[1..]);
        }
        match function {
            Some(_) if let Some(value) = self.argument(parts)? => return Ok(value),
            Some(&GROUPING_ID) => return self.grouping_id(&[], scope),
            Some(function) => return self.cx.call(function, []),
            None => {}
        }
        let outer_scopes = std::iter::successors(scope.enclosing.outer, |own| own.enclosing.outer);
        for outer in outer_scopes {
            if variable(parts, outer).is_some() {
                return Err(Error::new(
                    ErrorClass::UnsupportedSubqueryExpressionCategory,
                    "a subquery that reads a lambda's parameter is not supported",
                ));
            }
            if let Some(value) = self.local_name(parts, outer, true)? {
                return Ok(value);
            }
        }
        if let Some(value) = self.argument(parts)? {
            return Ok(value);
        }
        if let Some(value) = self.session_variable(parts)? {
            return Ok(value);
        }
        let others =
            self.parameter_names().chain(self.options.variables.all().keys().map(|own| &**own));
        self.hexadecimal(parts).unwrap_or_else(|| Err(unresolved_in(parts, scope, others)))
    }

    /// Resolves the extension `0x1F`, which is binary unless a column has that name.
    fn hexadecimal(&self, parts: &[Ident]) -> Option<Result<Typed>> {
        let [name] = parts else { return None };
        let digits = name.value.strip_prefix("0x")?.chars();
        let digits = digits.map(|own| u8::try_from(own.to_digit(16)?).ok());
        let digits = digits.collect::<Option<Vec<_>>>()?;
        let byte = |pair: &[u8]| pair.iter().fold(0, |high, low| high * 16 + low);
        let bytes = digits.rchunks(2).rev().map(byte).collect();
        self.made_up_names.borrow_mut().insert(name.value.clone());
        Some(self.cx.parse_literal(&ast::Literal::Binary(bytes)))
    }

    /// Returns the function that a name calls without parentheses.
    pub(crate) fn implied_call(&self, parts: &[Ident], scope: &Scope) -> Option<&'static str> {
        let [name] = parts else { return None };
        let function = WITHOUT_PARENTHESES.into_iter().find(|own| name.is(own))?;
        let is_free = |known| matches!(self.find(parts, known), Ok(None));
        (is_free(scope.columns) && is_free(scope.aliases)).then_some(function)
    }

    /// Resolves a select item that a key of GROUP BY refers to by its alias.
    fn key_of_item(&self, item: &ast::Expr, scope: &Scope) -> Result<Typed> {
        self.expr(item, &Scope { selected: &[], ..*scope }).map_err(|error| {
            let position = scope.selected.iter().position(|own| std::ptr::eq(&own.expr, item));
            let earlier = &scope.selected[..position.unwrap_or_default()];
            self.explain_alias(error, item, earlier, ("GROUP BY", ErrorClass::UnsupportedFeature))
        })
    }

    /// Returns the select item that a name in GROUP BY starts with, unless that is a column.
    pub(crate) fn selected_as<'a>(
        &self,
        parts: &[Ident],
        scope: &Scope<'a>,
    ) -> Option<&'a ast::Expr> {
        let name = parts.first().filter(|_| !scope.selected.is_empty())?;
        self.find(parts, scope.columns).ok()?.is_none().then_some(())?;
        let item = scope.selected.iter().find(|item| match (&item.aliases[..], &item.expr.kind) {
            ([alias], _) => alias.is(&name.value),
            (_, ExprKind::Name(own)) if own.len() == 1 => false,
            _ => name.is(&self.column_name(&item.expr, scope)),
        });
        item.map(|item| &item.expr)
    }

    /// Resolves a name among the columns and aliases of `scope`. If the kind that comes first has
    /// the name but cannot be used, the other kind is tried.
    fn local_name(&self, parts: &[Ident], scope: &Scope, is_outer: bool) -> Result<Option<Typed>> {
        let finish = |value: Typed, fields: &[Ident]| {
            self.fields(if is_outer { self.outer_reference(value) } else { value }, fields)
        };
        let column = || {
            let Some((attribute, fields)) = self.find(parts, scope.columns)? else {
                return Ok(None);
            };
            let (value, fields) = self.grouped(attribute, fields, scope)?;
            finish(value, fields).map(Some)
        };
        let alias = || {
            let Some((attribute, fields)) = self.find(parts, scope.aliases)? else {
                return Ok(None);
            };
            if matches!(scope.clause, Clause::AggregateArgument | Clause::Filter) {
                return Err(Error::unsupported(format!(
                    "the alias `{}` inside of an aggregate",
                    attribute.name
                ))
                .with_advice("Repeat its expression"));
            }
            finish(attribute.value(), fields).map(Some)
        };
        let (first, second): (&dyn Fn() -> Result<_>, &dyn Fn() -> Result<_>) =
            if scope.prefers_aliases { (&alias, &column) } else { (&column, &alias) };
        match first() {
            Ok(None) => second(),
            // In the select list itself, a column always hides an alias.
            Err(error) if scope.clause != Clause::Select => {
                second().ok().flatten().map(Some).ok_or(error)
            }
            found => found,
        }
    }

    /// Returns the value of a column, or in a query that aggregates, the key that holds it or one
    /// of its fields. Also returns the fields that remain to be read from that.
    pub(super) fn grouped<'n>(
        &self,
        attribute: &Attribute,
        fields: &'n [Ident],
        scope: &Scope,
    ) -> Result<(Typed, &'n [Ident])> {
        let Some(groups) = scope.groups else { return Ok((attribute.value(), fields)) };
        let key = (0..=fields.len()).rev().find_map(|count| {
            let key = groups.key(&column_identity(&attribute.column, &fields[..count]))?;
            Some((key, &fields[count..]))
        });
        key.ok_or_else(|| {
            let class = match (scope.clause, &groups.keys[..], &groups.sets) {
                (Clause::Having | Clause::OrderBy, ..) => ErrorClass::UnresolvedColumn,
                (_, [], _) if groups.is_all => ErrorClass::UnresolvedAllInGroupBy,
                (_, [], None) => ErrorClass::MissingGroupBy,
                _ => ErrorClass::MissingAggregation,
            };
            let name = &attribute.name;
            Error::new(
                class,
                format!(
                    "`{name}` must be in GROUP BY or inside of an aggregate, such as any_value({name})"
                ),
            )
        })
    }

    pub(super) fn fields(&self, value: Typed, fields: &[Ident]) -> Result<Typed> {
        fields.iter().try_fold(value, |value, field| {
            self.cx.field(value, &field.value).map_err(at(field.span))
        })
    }

    /// Turns a column of an enclosing query into a reference to it.
    pub(crate) fn outer_reference(&self, value: Typed) -> Typed {
        let Expr::Column(column) = value.expr else { return value };
        let field = Field::new(&column.name, self.cx.arrow(&value.ty), true);
        Typed::new(Expr::OuterReferenceColumn(Arc::new(field), column), value.ty)
    }

    /// Resolves `"text"`, which is a string unless it could be mistaken for a column.
    pub(super) fn quoted_text(&self, text: &str, scope: &Scope) -> Result<Typed> {
        let scopes = std::iter::successors(Some(scope), |own| own.enclosing.outer);
        let attributes = scopes.flat_map(|own| own.columns.iter().chain(own.aliases));
        let aliases = scope.selected.iter().flat_map(|item| &item.aliases).map(|own| &own.value);
        let lambdas = std::iter::successors(scope.variables, |own| own.parent);
        let variables = lambdas.flat_map(|own| own.names).map(|own| &own.value);
        let names = attributes.map(|own| &own.name).chain(aliases).chain(variables);
        delta_syntax::check_text(text, names.map(String::as_str).chain(self.parameter_names()))?;
        Ok(text.into())
    }

    /// Returns the [identity](printer::identity) of an expression in `scope`.
    pub(crate) fn identity(&self, expr: &ast::Expr, scope: &Scope) -> String {
        if let Some(window) = self.time_window_of(expr, scope) {
            return column_identity(&window.column, &[]);
        }
        if let ExprKind::Call(call) = &expr.kind
            && self.options.is_old_view
            && call.name.is("explode")
        {
            let call = ast::Call { name: Ident::new("unnest"), ..(**call).clone() };
            return self.identity(&call.into(), scope);
        }
        printer::identity(expr, &|parts| {
            let mut layers = [scope.columns, scope.aliases];
            if scope.prefers_aliases {
                layers.reverse();
            }
            let found = layers.into_iter().find_map(|layer| self.find(parts, layer).ok()?);
            match (variable(parts, scope), found) {
                (Some(variable), _) => format!("{} {:?}", variable.expr, written(parts)),
                (None, Some((attribute, fields))) => column_identity(&attribute.column, fields),
                (None, None) if let Some(item) = self.selected_as(parts, scope) => {
                    self.identity(item, &Scope { selected: &[], ..*scope })
                        + &field_identities(&parts[1..])
                }
                (None, None) => format!("name {:?}", written(parts).to_lowercase()),
            }
        })
    }
}

/// Returns the lambda parameter that a name starts with.
fn variable<'a>(parts: &[Ident], scope: &Scope<'a>) -> Option<&'a Typed> {
    let lambdas = std::iter::successors(scope.variables, |variables| variables.parent);
    let mut all = lambdas.flat_map(|lambda| lambda.names.iter().zip(lambda.values));
    all.find(|(name, _)| parts.first().is_some_and(|first| first.is(&name.value))).map(|own| own.1)
}
