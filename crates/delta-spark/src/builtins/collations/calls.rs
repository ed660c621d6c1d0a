//! Plans a call that has an argument with a collation.

use delta_error::{Error, Result};

use super::keys::{KEY, check_supported, ranked, unranked};
use super::maps::{checked, collated_entries, for_lookup};
use super::precedence::align;
use super::search::{IGNORING_CASE, TRIM};
use super::sets::SET_OPERATION;
use super::treatment::{Treatment, treatment};
use crate::builtins::strings::trim_arguments;
use crate::expression::{Context, Kernel, KernelCall, Typed};
use crate::registry::{Argument, ArgumentValue, Clauses, Function, Lambda};
use crate::types::{Collation, Type};

/// The functions that give a map new keys, which must differ.
const MAP_BUILDERS: [&str; 6] =
    ["map", "map_concat", "map_from_arrays", "map_from_entries", "str_to_map", "transform_keys"];

fn refusal(name: &str) -> Error {
    Error::unsupported(format!("`{name}` of a string with a collation"))
        .with_advice("Cast it to STRING to compute with its bytes")
}

/// Returns whether a call must be planned by [`plan`].
pub(crate) fn is_needed(arguments: &[Argument]) -> bool {
    arguments
        .iter()
        .any(|own| matches!(&own.value, ArgumentValue::Value(own) if own.ty.has_collation()))
}

/// Completes a planned call with any arguments, whose clauses or lambdas may have a collation.
pub(crate) fn finish(cx: &Context, name: &str, clauses: &Clauses, result: Typed) -> Result<Typed> {
    // These return a value of WITHIN GROUP, for which the resolver has put its key.
    let returns_key = matches!(name, "mode" | "percentile_disc")
        && clauses
            .within_group
            .iter()
            .any(|key| KernelCall::matching(&key.value.expr, &KEY).is_some());
    if returns_key {
        return Err(refusal(name));
    }
    if MAP_BUILDERS.contains(&name) { checked(cx, result) } else { Ok(result) }
}

/// A call while its collations are dealt with.
struct Planner<'a> {
    cx: &'a Context<'a>,
    function: &'a Function,
    name: &'a str,
    arguments: Vec<Argument<'a>>,
    clauses: &'a Clauses,
}

/// Plans a call of `function`, which is `None` if it is not built in.
pub(crate) fn plan<'a>(
    cx: &'a Context<'a>,
    function: Option<&'a Function>,
    name: &'a str,
    arguments: Vec<Argument<'a>>,
    clauses: &'a Clauses,
) -> Result<Typed> {
    let function = function.ok_or_else(|| refusal(name))?;
    let treatment = treatment(function).ok_or_else(|| refusal(name))?;
    let mut call = Planner { cx, function, name, arguments, clauses };
    if name == "map_zip_with" && call.values().iter().any(|own| collated_entries(&own.ty).is_some())
    {
        return Err(Error::unsupported("`map_zip_with` of maps whose keys have a collation"));
    }
    let takes_distinct = match treatment {
        Treatment::ComparesRows(0) | Treatment::Chooses | Treatment::Reads => true,
        _ if clauses.is_distinct && function.names[0] == "collect_list" => {
            return cx.call("array_distinct", [call.collected()?]);
        }
        _ if clauses.is_distinct && function.names[0] == "listagg" => {
            return call.distinct_listagg();
        }
        _ => false,
    };
    if clauses.is_distinct && !takes_distinct {
        return Err(refusal(&format!("{name}(DISTINCT ..)")));
    }
    match treatment {
        Treatment::Moves => call.plan(),
        Treatment::Reads => call.plan_plain(),
        Treatment::Joins | Treatment::Keeps => {
            align(&mut call.values())?;
            let ty = call.first_with_strings();
            if !(matches!(treatment, Treatment::Joins)
                && ty.collations() == [Collation::INDETERMINATE])
            {
                check_supported(&ty)?;
            }
            Ok(collated_as(call.plan_plain()?, &ty))
        }
        Treatment::KeepsFirst => {
            let ty = call.values()[0].ty.clone();
            check_supported(&ty)?;
            Ok(collated_as(call.plan_plain()?, &ty))
        }
        Treatment::Compares => {
            cx.use_collation_keys(&mut call.values())?;
            call.plan()
        }
        Treatment::ComparesRows(_) if name == "count" && !clauses.is_distinct => call.plan_plain(),
        Treatment::ComparesRows(first) => {
            call.change(|at, own| if at < first { Ok(own) } else { cx.collation_key(own) })?;
            call.plan()
        }
        Treatment::Chooses => call.choose(),
        Treatment::NullIf => call.null_if(),
        Treatment::Like | Treatment::Regexp => call.match_pattern(treatment),
        Treatment::SetOperation => call.set_operation(),
        Treatment::LooksUp => {
            if let [container, key] = &mut call.values()[..] {
                [**container, **key] = for_lookup(cx, container.clone(), key.clone())?;
            }
            call.plan()
        }
        Treatment::Orders => call.order(),
        Treatment::Removes => call.remove(),
        Treatment::Mode => call.mode(),
        Treatment::Searches(kernel) => call.search(kernel),
    }
}

/// Gives the strings in `value` the collations of those in `model`.
fn collated_as(value: Typed, model: &Type) -> Typed {
    Typed::new(value.expr, value.ty.with_collations(&mut model.collations().into_iter().cycle()))
}

/// Plans the higher-order function `name` over `array`, with a lambda of `arity` parameters.
fn with_lambda(
    cx: &Context,
    name: &str,
    array: Typed,
    arity: usize,
    body: impl Fn(&[Typed]) -> Result<Typed>,
) -> Result<Typed> {
    let value = ArgumentValue::Lambda(Lambda { arity, body: Box::new(body) });
    let arguments = vec![array.into(), Argument { name: None, label: None, value }];
    cx.plan_call(name, arguments, &Clauses::default())
}

impl Planner<'_> {
    fn values(&mut self) -> Vec<&mut Typed> {
        let values = self.arguments.iter_mut().filter_map(|argument| match &mut argument.value {
            ArgumentValue::Value(value) => Some(value),
            ArgumentValue::Lambda(_) => None,
        });
        values.collect()
    }

    fn first_with_strings(&mut self) -> Type {
        let found = self.values().into_iter().find(|value| value.ty.contains(&Type::is_string));
        found.map_or(Type::String, |value| value.ty.clone())
    }

    /// Replaces each argument by what `change` makes of its index and itself.
    fn change(&mut self, change: impl Fn(usize, Typed) -> Result<Typed>) -> Result<()> {
        for (index, value) in self.values().into_iter().enumerate() {
            *value = change(index, std::mem::replace(value, Typed::null()))?;
        }
        Ok(())
    }

    fn strip(&mut self) {
        for value in self.values() {
            value.ty = value.ty.without_collation();
        }
    }

    fn plan(self) -> Result<Typed> {
        self.function.plan(self.cx, self.name, self.arguments, self.clauses)
    }

    /// Plans the call as if no string had a collation.
    fn plan_plain(mut self) -> Result<Typed> {
        self.strip();
        self.plan()
    }

    fn choose(mut self) -> Result<Typed> {
        let cx = self.cx;
        let values = self.values().into_iter().map(|value| value.clone()).collect();
        let (values, ty) = cx.unify(values, &format!("the arguments of `{}`", self.name))?;
        // Of equal arguments, the first is chosen.
        let sign = if self.name == "greatest" { -1 } else { 1 };
        self.change(|index, _| ranked(cx, values[index].clone(), (sign * index as i32).into()))?;
        unranked(cx, self.plan()?, ty)
    }

    fn null_if(self) -> Result<Typed> {
        let Self { cx, function, name, arguments, clauses } = self;
        let [value, other] = function.bind(cx, name, arguments, clauses)?.take()?;
        cx.share([value], |[value]| {
            let is_equal = cx.call("=", [value.clone(), other])?;
            cx.case(None, vec![(is_equal, Typed::null())], Some(value))
        })
    }

    /// Sorts an array or finds its extreme, by structs of each element's key, position and value.
    fn order(self) -> Result<Typed> {
        if self.arguments.iter().any(|own| matches!(own.value, ArgumentValue::Lambda(_))) {
            return self.plan();
        }
        let Self { cx, function, name, arguments, clauses } = self;
        let mut arguments = function.bind(cx, name, arguments, clauses)?.args;
        let ty = arguments[0].ty.clone();
        let Type::Array(element) = &ty else { return Err(refusal(name)) };
        // Of equal elements, the first comes first, and is the least and the greatest.
        let is_descending = match arguments.get(1) {
            Some(is_ascending) => cx.call("not", [is_ascending.clone()])?,
            None => (name == "array_max").into(),
        };
        let rank = |parameters: &[Typed]| {
            let sign = cx.call("if", [is_descending.clone(), (-1).into(), 1.into()])?;
            ranked(cx, parameters[0].clone(), cx.call("*", [sign, parameters[1].clone()])?)
        };
        arguments[0] = with_lambda(cx, "transform", arguments[0].clone(), 2, rank)?;
        let result = cx.call(name, arguments)?;
        if matches!(name, "array_min" | "array_max") {
            return unranked(cx, result, element.as_ref().clone());
        }
        Ok(Typed::new(cx.field(result, "value")?.expr, ty))
    }

    fn remove(mut self) -> Result<Typed> {
        align(&mut self.values())?;
        let Self { cx, function, name, arguments, clauses } = self;
        let [array, unwanted] = function.bind(cx, name, arguments, clauses)?.take()?;
        cx.share([unwanted], |[unwanted]| {
            let differs = |element: &[Typed]| {
                let keys = [&element[0], &unwanted].map(|own| cx.collation_key(own.clone()));
                cx.call("not", [cx.call("<=>", keys.into_iter().collect::<Result<Vec<_>>>()?)?])
            };
            let kept = with_lambda(cx, "filter", array, 1, differs)?;
            cx.case(None, vec![(cx.call("isnotnull", [unwanted])?, kept)], None)
        })
    }

    /// Plans `collect_list` of the first argument, over the rows that this aggregate sees.
    fn collected(&mut self) -> Result<Typed> {
        let Clauses { is_distinct: _, filter, order_by, within_group, ignores_nulls: _, window } =
            self.clauses;
        let clauses = Clauses {
            filter: filter.clone(),
            order_by: [&order_by[..], within_group].concat(),
            window: window.clone(),
            ..Clauses::default()
        };
        let value = self.values()[0].clone();
        self.cx.plan_call("collect_list", vec![value.into()], &clauses)
    }

    fn distinct_listagg(mut self) -> Result<Typed> {
        let cx = self.cx;
        let separator = match &self.values()[..] {
            [value] if value.ty.is_string() => "".into(),
            [value, separator] if value.ty.is_string() && separator.as_literal().is_some() => {
                cx.call("coalesce", [(**separator).clone(), "".into()])?
            }
            _ => return Err(refusal(self.name)),
        };
        let values = cx.call("array_distinct", [self.collected()?])?;
        let has_values = cx.call(">", [cx.call("size", [values.clone()])?, 0.into()])?;
        cx.case(None, vec![(has_values, cx.call("array_join", [values, separator])?)], None)
    }

    /// Finds the most frequent key, and then the first value that has it.
    fn mode(mut self) -> Result<Typed> {
        let cx = self.cx;
        if !self.clauses.within_group.is_empty() || self.values().is_empty() {
            return Err(refusal(self.name));
        }
        let values = self.collected()?;
        self.change(|_, value| cx.collation_key(value))?;
        let key = self.plan()?;
        let position = cx.call("array_position", [cx.collation_key(values.clone())?, key])?;
        cx.call("element_at", [values, cx.cast(position, &Type::Int)?])
    }

    fn match_pattern(mut self, treatment: Treatment) -> Result<Typed> {
        let cx = self.cx;
        let is_replacement = self.name == "regexp_replace";
        let is_positional = self.arguments.iter().all(|argument| argument.name.is_none());
        let mut values = self.values();
        // Spark matches by the text's collation alone, but the result of a replacement is made of all.
        let ty = if values[0].ty.is_string() { values[0].ty.clone() } else { Type::String };
        if is_replacement {
            align(&mut values)?;
        } else if let Some(pattern) = values.get_mut(1).filter(|own| own.ty.is_string()) {
            pattern.ty = ty.clone();
        }
        check_supported(&values[0].ty)?;
        let escape = values.get(2).and_then(|escape| escape.as_literal()?.try_as_str()?);
        let is_like = matches!(treatment, Treatment::Like);
        let escapes_by_letter =
            is_like && escape.is_some_and(|own| own.contains(char::is_alphabetic));
        if (is_replacement && values[0].ty != ty) || escapes_by_letter || !is_positional {
            return Err(refusal(self.name));
        }
        if ty.has_collation() {
            self.change(|index, value| match index {
                0 | 1 if is_like => cx.collation_key(value),
                1 => Ok(cx.kernel(IGNORING_CASE, [cx.cast(value, &Type::String)?], Type::String)),
                _ => Ok(value),
            })?;
        }
        Ok(collated_as(self.plan_plain()?, &ty))
    }

    fn set_operation(mut self) -> Result<Typed> {
        align(&mut self.values())?;
        let ty = self.first_with_strings();
        check_supported(&ty)?;
        if !ty.has_collation() {
            return self.plan();
        }
        let Self { cx, function, name, .. } = self;
        let arrays: Vec<_> = self.values().into_iter().map(|value| value.clone()).collect();
        // The plain call checks the arguments.
        let plain = self.plan_plain()?.ty;
        if plain.collations().len() != ty.collations().len() {
            return Err(refusal(name));
        }
        let ty = plain.with_collations(&mut ty.collations().into_iter());
        let arrays = arrays.into_iter().map(|array| cx.cast(array, &ty));
        let arguments = [Ok(function.names[0].into())].into_iter().chain(arrays);
        Ok(cx.kernel(SET_OPERATION, arguments.collect::<Result<Vec<_>>>()?, ty))
    }

    fn search(mut self, kernel: Kernel) -> Result<Typed> {
        align(&mut self.values())?;
        let ty = self.first_with_strings();
        check_supported(&ty)?;
        if !ty.has_collation() {
            return self.plan();
        }
        self.strip();
        let Self { cx, function, name, arguments, clauses } = self;
        let mut arguments = function.bind(cx, name, arguments, clauses)?.args;
        if arguments.iter().any(|argument| argument.ty == Type::Binary) {
            return Err(refusal(name));
        }
        if kernel.name == TRIM.name {
            arguments = trim_arguments(name, arguments);
        } else if name == "instr" {
            arguments.reverse();
            arguments.push(1.into());
        }
        let result = match function.names[0] {
            "contains" | "startswith" | "endswith" => Type::Boolean,
            "locate" | "instr" => Type::Int,
            "str_to_map" => Type::map(ty.clone(), ty),
            _ => ty,
        };
        Ok(cx.kernel(kernel, arguments, result))
    }
}
