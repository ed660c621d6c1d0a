//! The built-in functions. Operators are functions too, under their symbols.

pub(crate) mod aggregates;
mod collations;
pub(crate) mod collections;
pub(crate) mod datetime;
pub(crate) mod formats;
pub(crate) mod math;
pub(crate) mod misc;
pub(crate) mod old_forms;
pub(crate) mod operators;
pub(crate) mod strings;

use std::sync::LazyLock;

use datafusion::execution::SessionState;
use datafusion::logical_expr::ScalarUDF;
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_syntax::ast::Span;

use crate::expression::{Context, KernelCall, Typed};
use crate::registry::{self, Argument, Clauses, Family, Function, Kind, Registry};

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| Registry::new(families()));

/// Returns all families of built-in functions, in the order of the reference.
pub fn families() -> impl Iterator<Item = &'static Family> {
    let groups = [
        operators::FAMILIES,
        math::FAMILIES,
        strings::FAMILIES,
        collations::FAMILIES,
        datetime::FAMILIES,
        collections::FAMILIES,
        formats::FAMILIES,
        misc::FAMILIES,
        aggregates::FAMILIES,
    ];
    groups.into_iter().flatten()
}

/// Returns the built-in function with the lower-case name `name`.
pub fn function(name: &str) -> Option<&'static Function> {
    REGISTRY.functions.get(name).map(|(function, _)| *function)
}

/// Returns the kind of the built-in function with the lower-case name `name`.
pub fn built_in_kind(name: &str) -> Option<Kind> {
    REGISTRY.functions.get(name).map(|(_, kind)| *kind)
}

/// Returns the names of all functions that SQL can call in a session, sorted.
pub fn function_names(state: &SessionState) -> Vec<&str> {
    let mut names: Vec<_> = registry::foreign_names(state).collect();
    names.extend(REGISTRY.functions.keys().copied());
    names.sort_unstable();
    names.dedup();
    names
}

impl KernelCall {
    /// Rebuilds the function that this describes, or returns `None` if its kernel is unknown.
    pub fn function(&self) -> Option<ScalarUDF> {
        REGISTRY
            .kernels
            .get(self.name.as_str())
            .map(|kernel| kernel.function(self.clone(), Span::default()))
    }
}

impl Context<'_> {
    /// Returns the kind of the function with the lower-case name `name`.
    ///
    /// # Errors
    /// If there is no such function.
    pub fn kind_of(&self, name: &str) -> Result<Kind> {
        built_in_kind(name).or_else(|| registry::foreign_kind(self.state(), name)).ok_or_else(
            || {
                let advice = suggestion(name, function_names(self.state()));
                let message = format!("there is no function `{name}`{advice}");
                Error::new(ErrorClass::UnresolvedRoutine, message)
            },
        )
    }

    /// Plans a call of the function with the lower-case name `name`.
    ///
    /// # Errors
    /// If there is no such function, or it does not take these arguments and clauses.
    pub fn plan_call(
        &self,
        name: &str,
        arguments: Vec<Argument<'_>>,
        clauses: &Clauses,
    ) -> Result<Typed> {
        registry::check_clauses(name, self.kind_of(name)?, clauses)?;
        let own = function(name).filter(|_| !registry::is_foreign_form(name, &arguments));
        let result = match own {
            function if collations::is_needed(&arguments) => {
                collations::plan(self, function, name, arguments, clauses)
            }
            Some(function) => function.plan(self, name, arguments, clauses),
            None => registry::plan_foreign(self, name, arguments, clauses),
        }?;
        collations::finish(self, name, clauses, result)
    }

    /// Plans a call with positional arguments and no clauses.
    ///
    /// # Errors
    /// As [`Self::plan_call`].
    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Typed>) -> Result<Typed> {
        let arguments = arguments.into_iter().map(Argument::from).collect();
        self.plan_call(name, arguments, &Clauses::default())
    }
}
