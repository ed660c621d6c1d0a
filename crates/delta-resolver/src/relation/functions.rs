//! Resolves table functions, and generators in FROM and LATERAL VIEW.

use datafusion::catalog::TableFunctionArgs;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Clauses, Kind, Type};
use delta_syntax::ast::{self, Alias, Argument, Ident, LateralView};

use crate::pending::Pending;
use crate::resolver::{Resolver, at, reclassed};
use crate::rows::Rows;
use crate::scope::{Clause, Enclosing, Scope};
use crate::tables::{CallSite, Table, is_generator};

pub(super) const ARGUMENTS: Clause = Clause::Other("a table function's arguments");

fn series_column(function: &str) -> &'static str {
    if function == "range" { "id" } else { "value" }
}

impl Resolver<'_> {
    pub(super) fn table_function(
        &self,
        name: &Ident,
        arguments: &[Argument],
        enclosing: Enclosing,
    ) -> Result<Rows> {
        if let Some(function) = self.tables.function(name, CallSite::From) {
            return self.table_call(function, arguments, enclosing);
        }
        if is_generator(name) {
            let rows = self.generated(Rows::single(), name, arguments, false, enclosing)?;
            return Ok(rows.trimmed()?.qualified([name.value.clone()]));
        }
        match self.series(&name.value.to_lowercase(), arguments, enclosing) {
            Err(error) if self.options.is_old_view => {
                self.old_series(name, arguments, enclosing).or(Err(error))
            }
            rows => rows,
        }
    }

    /// Resolves a series of an old view, whose bounds may be NULL or subqueries.
    fn old_series(
        &self,
        name: &Ident,
        arguments: &[Argument],
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let scope = Scope::new(&[], ARGUMENTS, enclosing);
        // A series of dates consists of timestamps.
        let bounds = arguments.iter().map(|Argument { name: _, value }| {
            let is_date = self.expr(value, &scope)?.ty == Type::Date;
            Ok(if is_date {
                value.clone().cast(ast::DataType::TimestampNtz)
            } else {
                value.clone()
            })
        });
        let series = ast::Call::new(name.clone(), bounds.collect::<Result<Vec<_>>>()?);
        let array = Argument { name: None, value: series.into() };
        let rows =
            self.generated(Rows::single(), &Ident::new("unnest"), &[array], false, enclosing)?;
        let column = Ident::new(series_column(&name.value.to_lowercase()));
        self.aliased(rows.trimmed()?, &Alias { name: name.clone(), columns: vec![column] })
    }

    /// Resolves `range` or `generate_series`.
    fn series(&self, name: &str, arguments: &[Argument], enclosing: Enclosing) -> Result<Rows> {
        let scope = Scope::new(&[], ARGUMENTS, enclosing);
        let mut values = Vec::new();
        for Argument { name: parameter, value: argument } in arguments {
            let mut value = self.expr(argument, &scope)?;
            if value.ty.is_numeric() || value.ty.is_string() {
                value = self.cx.cast(value, &Type::BigInt)?;
            }
            let value = self.cx.as_calendar_interval(value)?;
            let class = match self.cx.constant(&value)? {
                _ if parameter.is_some() => ErrorClass::NamedParametersNotSupported,
                None => ErrorClass::NonFoldableArgument,
                Some(constant) if constant.is_null() || value.ty.is_nested() => {
                    ErrorClass::UnexpectedInputType
                }
                Some(constant) => {
                    values.push(lit(constant));
                    continue;
                }
            };
            let message = format!("`{name}` takes constants other than NULL, by position");
            return Err(Error::new(class, message).at(argument.span.place()));
        }
        // A fourth argument is the number of Spark's partitions, which changes no row.
        if !(1..=3 + usize::from(name == "range")).contains(&values.len()) {
            let message =
                format!("write {name}(end), {name}(start, end) or {name}(start, end, step)");
            return Err(Error::new(ErrorClass::WrongNumArgs, message));
        }
        values.truncate(3);
        if values.get(2) == Some(&lit(0_i64)) {
            let message = format!("the step of `{name}` cannot be 0");
            return Err(Error::new(ErrorClass::FailedFunctionCall, message));
        }
        let state = self.cx.state();
        let function = state.table_functions().get(name).ok_or_else(|| Error::unsupported(name))?;
        let provider =
            function.create_table_provider_with_args(TableFunctionArgs::new(&values, state));
        let provider = provider
            .map_err(Error::from)
            .map_err(reclassed(ErrorClass::InvalidStatement, ErrorClass::UnexpectedInputType))?;
        let plan = LogicalPlanBuilder::scan(name, provider_as_source(provider), None)?.build()?;
        let mut table = Table::new(plan)?;
        table.columns.iter_mut().for_each(|own| series_column(name).clone_into(&mut own.name));
        self.table(&table, name)
    }

    /// Applies a generator to each row of `input`. The result has only the generated attributes,
    /// but its plan keeps the input's columns.
    pub(super) fn generated(
        &self,
        input: Rows,
        name: &Ident,
        arguments: &[Argument],
        is_outer: bool,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let call = ast::Call { arguments: arguments.to_vec(), ..ast::Call::new(name.clone(), []) };
        if self.cx.kind_of(&name.value.to_lowercase()).map_err(at(name.span))? != Kind::Generator {
            let message =
                format!("`{}` makes no rows. Use a generator, such as explode", name.value);
            return Err(Error::new(ErrorClass::UnsupportedGenerator, message).at(name.span.place()));
        }
        let scope =
            Scope::new(&input.attributes, Clause::Other("a generator's arguments"), enclosing);
        let array = self.plan_call(&call, &scope, Clauses::default()).map_err(at(name.span))?;
        let mut pending = Pending::default();
        let mut attributes = Vec::new();
        for (name, value) in self.generate(name, array, is_outer, &mut pending)? {
            attributes.push(self.define(&name, value, &mut pending));
        }
        let columns: Vec<_> = attributes.iter().map(|own| own.value().expr).collect();
        let plan = pending.expand(input.plan)?;
        Ok(Rows { plan: pending.provide(plan, &columns)?, attributes })
    }

    pub(super) fn lateral_view(
        &self,
        input: Rows,
        view: &LateralView,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let LateralView { is_outer, generator, arguments, name, columns } = view;
        let kept = input.attributes.clone();
        let rows = self.generated(input, generator, arguments, *is_outer, enclosing)?;
        let alias =
            Alias { name: name.as_ref().unwrap_or(generator).clone(), columns: columns.clone() };
        let rows = self.aliased(rows, &alias).map_err(reclassed(
            ErrorClass::AssignmentArityMismatch,
            ErrorClass::UdtfAliasNumberMismatch,
        ))?;
        Ok(Rows { plan: rows.plan, attributes: [kept, rows.attributes].concat() })
    }
}
