//! Matches a call's arguments to a function's signatures, and applies Spark's implicit casts.
//!
//! A signature reads `name(parameter, ..) [-> TYPE]`, and a parameter `name KINDS [= default][...]`.
//!
//! - KINDS is one or several of these, joined by `|`: a type such as `INT` or `ARRAY<STRING>`;
//!   `ANY`, `NUMERIC`, `INTEGRAL`, `DECIMAL`, `TIME`, `YEAR_MONTH`, `DAY_TIME`, `ARRAY`, `MAP` or
//!   `STRUCT`, for any type of that kind; or `FUNCTION`, for a lambda.
//! - A default is NULL, `true`, `false`, a number or a string without quotes in it.
//! - With `...`, the last parameter stands for any number of arguments, or none.
//!
//! The first signature that takes the arguments as they are is chosen, or else the first to which
//! they can be cast.

use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result, counted, suggestion};

use super::Function;
use super::aggregation::Clauses;
use super::call::{Argument, ArgumentValue, Call, Lambda};
use crate::expression::{Context, Typed};
use crate::types::{Type, can_store_assign};

/// Where a parameter of a call gets its value.
#[derive(Debug)]
pub enum Slot {
    /// From the argument that was written at this position.
    Argument(usize),
    /// From the signature.
    Default(ScalarValue),
}

impl Function {
    /// Returns the parameters of the first signature that a call fits by the number and the `names`
    /// of its arguments, whatever their types are.
    pub fn slots(&self, names: &[Option<&str>]) -> Option<Vec<Slot>> {
        self.signatures.iter().copied().filter_map(Signature::parse).find_map(|signature| {
            let slots = signature.assign(names)?.into_iter();
            let slots = slots.map(|(parameter, index)| match index {
                Some(index) => Some(Slot::Argument(index)),
                None => parameter.default.as_ref()?.as_literal().cloned().map(Slot::Default),
            });
            slots.collect()
        })
    }
}

struct Signature {
    parameters: Vec<Parameter>,
    is_variadic: bool,
    result: Option<Type>,
}

struct Parameter {
    name: &'static str,
    accepts: Vec<Accept>,
    default: Option<Typed>,
}

enum Accept {
    Any,
    Lambda,
    /// Any type that passes the test. Other values are cast to the given type, if that is possible.
    Kind(fn(&Type) -> bool, Option<Type>),
    Exact(Type),
}

/// Splits `text` at each `separator` that is outside of quotes and brackets.
fn split(text: &'static str, separator: char) -> impl Iterator<Item = &'static str> {
    let mut depth = 0;
    let mut is_quoted = false;
    let parts = text.split(move |next| {
        is_quoted ^= next == '\'';
        if !is_quoted {
            depth += i32::from("<(".contains(next)) - i32::from(">)".contains(next));
        }
        next == separator && depth == 0 && !is_quoted
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

fn parse_type(text: &'static str) -> Option<Type> {
    if let Some(element) = text.strip_prefix("ARRAY<") {
        return parse_type(element.strip_suffix('>')?).map(Type::array);
    }
    if let Some(entry) = text.strip_prefix("MAP<") {
        let mut parts = split(entry.strip_suffix('>')?, ',').map(parse_type);
        return Some(Type::map(parts.next()??, parts.next()??));
    }
    if let Some(digits) = text.strip_prefix("DECIMAL(") {
        let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
        return Some(Type::Decimal(precision.parse().ok()?, scale.trim().parse().ok()?));
    }
    Some(match text {
        "VOID" => Type::Null,
        "BOOLEAN" => Type::Boolean,
        "TINYINT" => Type::TinyInt,
        "SMALLINT" => Type::SmallInt,
        "INT" => Type::Int,
        "BIGINT" => Type::BigInt,
        "FLOAT" => Type::Float,
        "DOUBLE" => Type::Double,
        "STRING" => Type::String,
        "BINARY" => Type::Binary,
        "DATE" => Type::Date,
        "TIME" => Type::Time(6),
        "TIMESTAMP" => Type::Timestamp,
        "TIMESTAMP_NTZ" => Type::TimestampNtz,
        "YEAR_MONTH" => Type::YEAR_TO_MONTH,
        "DAY_TIME" => Type::DAY_TO_SECOND,
        "INTERVAL" => Type::CalendarInterval,
        "VARIANT" => Type::Variant,
        _ => return None,
    })
}

impl Accept {
    fn parse(text: &'static str) -> Option<Self> {
        let kind = |test, default| Self::Kind(test, Some(default));
        Some(match text {
            "ANY" => Self::Any,
            "FUNCTION" => Self::Lambda,
            "NUMERIC" => kind(Type::is_numeric, Type::Double),
            "INTEGRAL" => kind(Type::is_integral, Type::Int),
            "DECIMAL" => kind(|ty| matches!(ty, Type::Decimal(..)), Type::Decimal(38, 18)),
            "TIME" => kind(|ty| matches!(ty, Type::Time(_)), Type::Time(6)),
            "YEAR_MONTH" => kind(|ty| matches!(ty, Type::YearMonth(..)), Type::YEAR_TO_MONTH),
            "DAY_TIME" => kind(|ty| matches!(ty, Type::DayTime(..)), Type::DAY_TO_SECOND),
            "ARRAY" => kind(|ty| matches!(ty, Type::Array(_)), Type::array(Type::Null)),
            "MAP" => kind(|ty| matches!(ty, Type::Map(..)), Type::map(Type::Null, Type::Null)),
            "STRUCT" => Self::Kind(|ty| matches!(ty, Type::Struct(_)), None),
            _ => Self::Exact(parse_type(text)?),
        })
    }

    fn takes(&self, given: &Type) -> bool {
        match self {
            Self::Any | Self::Lambda => true,
            Self::Kind(test, _) => test(given),
            Self::Exact(wanted) => wanted == given,
        }
    }

    /// Returns the type that a value of the type `given` is implicitly cast to.
    fn target(&self, given: &Type) -> Option<&Type> {
        let (Self::Kind(_, Some(to)) | Self::Exact(to)) = self else { return None };
        // An integer of unspecified width is not made from a fraction or a string.
        let is_refused = matches!(self, Self::Kind(..)) && to.is_integral() && *given != Type::Null;
        (!is_refused && casts_implicitly(given, to)).then_some(to)
    }
}

fn casts_implicitly(from: &Type, to: &Type) -> bool {
    (from.is_string() && to.is_atomic()) || can_store_assign(from, to)
}

fn parse_default(text: &'static str) -> Option<Typed> {
    if let Some(quoted) = text.strip_prefix('\'') {
        return quoted.strip_suffix('\'').map(Typed::from);
    }
    let number = || text.parse::<i32>().map(Typed::from).or(text.parse::<f64>().map(Typed::from));
    match text {
        "NULL" => Some(Typed::null()),
        _ => text.parse::<bool>().map(Typed::from).or_else(|_| number()).ok(),
    }
}

impl Signature {
    fn parse(text: &'static str) -> Option<Self> {
        let (call, result) = match text.rsplit_once(") -> ") {
            Some((call, result)) => (call, Some(parse_type(result)?)),
            None => (text.strip_suffix(')')?, None),
        };
        let list = call.split_once('(')?.1;
        let parameters = split(list.trim_end_matches("..."), ',').map(|parameter| {
            let (declaration, default) = match parameter.split_once(" = ") {
                Some((declaration, default)) => (declaration, Some(parse_default(default)?)),
                None => (parameter, None),
            };
            let (name, kinds) = declaration.split_once(' ')?;
            let accepts = split(kinds, '|').map(Accept::parse).collect::<Option<_>>()?;
            Some(Parameter { name, accepts, default })
        });
        let parameters = parameters.collect::<Option<_>>()?;
        Some(Self { parameters, is_variadic: list.ends_with("..."), result })
    }

    /// Returns each parameter with the index of its argument, or `None` for its default. The
    /// whole result is `None` if the number or the names of the arguments do not fit.
    fn assign(&self, names: &[Option<&str>]) -> Option<Vec<(&Parameter, Option<usize>)>> {
        let positional = names.iter().take_while(|name| name.is_none()).count();
        let fixed = self.parameters.len() - usize::from(self.is_variadic);
        let mut slots = Vec::new();
        for (index, parameter) in self.parameters[..fixed].iter().enumerate() {
            let is_named = |own: &Option<&str>| {
                own.is_some_and(|name| name.eq_ignore_ascii_case(parameter.name))
            };
            let argument =
                if index < positional { Some(index) } else { names.iter().position(is_named) };
            if argument.is_none() && parameter.default.is_none() {
                return None;
            }
            slots.push((parameter, argument));
        }
        if self.is_variadic {
            slots.extend((fixed..positional).map(|index| (&self.parameters[fixed], Some(index))));
        }
        let used = slots.iter().filter(|(_, argument)| argument.is_some()).count();
        (used == names.len()).then_some(slots)
    }
}

impl Parameter {
    /// Returns the type that a value of the type `given` has as this parameter.
    fn type_for<'a>(&'a self, given: &'a Type) -> Option<&'a Type> {
        if self.accepts.iter().any(|accept| accept.takes(given)) {
            return Some(given);
        }
        self.accepts.iter().find_map(|accept| accept.target(given))
    }

    fn fits(&self, argument: &Argument, may_cast: bool) -> bool {
        match &argument.value {
            ArgumentValue::Lambda(_) => matches!(self.accepts[..], [Accept::Lambda]),
            ArgumentValue::Value(value) => {
                self.type_for(&value.ty).is_some_and(|ty| may_cast || *ty == value.ty)
            }
        }
    }
}

/// Chooses the signature of `function` that `arguments` fit. Returns the call, and the result's
/// type if the signature gives one.
pub(super) fn bind<'a>(
    function: &Function,
    cx: &'a Context<'a>,
    name: &'a str,
    arguments: Vec<Argument<'a>>,
    clauses: &'a Clauses,
) -> Result<(Call<'a>, Option<Type>)> {
    let parse = |text: &&'static str| {
        Signature::parse(text).ok_or_else(|| Error::internal(format!("`{text}` is no signature")))
    };
    let signatures = function.signatures.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let names: Vec<_> = arguments.iter().map(|argument| argument.name).collect();
    let candidates = signatures.iter().enumerate();
    let candidates: Vec<_> =
        candidates.filter_map(|(index, own)| Some((index, own.assign(&names)?))).collect();
    let first_fit = |may_cast| {
        candidates.iter().find(|(_, slots)| {
            let fits = |(parameter, index): &(&Parameter, Option<usize>)| {
                index.is_none_or(|index| parameter.fits(&arguments[index], may_cast))
            };
            slots.iter().all(fits)
        })
    };
    let Some((signature, slots)) = first_fit(false).or_else(|| first_fit(true)) else {
        let usage = format!("Write {}", function.signatures.join(" or "));
        let error = if candidates.is_empty() {
            wrong_arguments(name, &signatures, &names)
        } else {
            let is_misplaced = |(parameter, index): &(&Parameter, Option<usize>)| {
                index.map(|index| &arguments[index]).is_some_and(|argument| {
                    matches!(argument.value, ArgumentValue::Lambda(_))
                        && !parameter.fits(argument, true)
                })
            };
            wrong_types(
                name,
                &arguments,
                candidates.iter().all(|own| own.1.iter().any(is_misplaced)),
            )
        };
        return Err(error.with_advice(&usage));
    };

    let mut call = Call::new(cx, name, clauses);
    call.signature = *signature;
    call.labels = arguments.iter().map(|argument| argument.label).collect();
    let mut values: Vec<_> = arguments.into_iter().map(|argument| Some(argument.value)).collect();
    for (parameter, index) in slots {
        let default = || parameter.default.clone().map(ArgumentValue::Value);
        match index.and_then(|index| values[index].take()).or_else(default) {
            Some(ArgumentValue::Lambda(lambda)) => call.lambdas.push(lambda),
            Some(ArgumentValue::Value(value))
                if matches!(parameter.accepts[..], [Accept::Lambda]) =>
            {
                call.lambdas.push(Lambda { arity: 0, body: Box::new(move |_| Ok(value.clone())) });
            }
            Some(ArgumentValue::Value(value)) => {
                let to = parameter.type_for(&value.ty).unwrap_or(&value.ty).clone();
                call.args.push(if value.ty == to { value } else { cx.cast(value, &to)? });
            }
            None => {}
        }
    }
    Ok((call, signatures[*signature].result.clone()))
}

/// Returns the error for arguments whose number or `names` fit no signature.
fn wrong_arguments(name: &str, signatures: &[Signature], names: &[Option<&str>]) -> Error {
    let positional = names.iter().take_while(|own| own.is_none()).count();
    let named: Vec<_> = names.iter().flatten().copied().collect();
    let longest = signatures.iter().map(|own| &own.parameters[..]).max_by_key(|own| own.len());
    let longest = longest.unwrap_or_default();
    if named.is_empty() {
        let message = format!("`{name}` does not take {}", counted(names.len() as u64, "argument"));
        return Error::new(ErrorClass::WrongNumArgs, message);
    }
    if positional + named.len() < names.len() {
        let message = format!("an argument of `{name}` has no name, and follows one that has");
        return Error::new(ErrorClass::UnexpectedPositionalArgument, message);
    }
    let known = || signatures.iter().flat_map(|own| &own.parameters).map(|own| own.name);
    let mut filled: Vec<_> = longest.iter().take(positional).map(|own| own.name).collect();
    for given in named {
        if !known().any(|own| own.eq_ignore_ascii_case(given)) {
            let message =
                format!("`{name}` has no parameter `{given}`{}", suggestion(given, known()));
            return Error::new(ErrorClass::UnrecognizedParameterName, message).about(given);
        }
        if filled.iter().any(|own| own.eq_ignore_ascii_case(given)) {
            let message = format!("the parameter `{given}` of `{name}` is given two arguments");
            return Error::new(ErrorClass::DuplicateRoutineParameterAssignment, message)
                .about(given);
        }
        filled.push(given);
    }
    let is_missing = |own: &&Parameter| {
        own.default.is_none() && !filled.iter().any(|given| given.eq_ignore_ascii_case(own.name))
    };
    let message = match longest.iter().find(is_missing) {
        Some(missing) => format!("`{name}` needs an argument for `{}`", missing.name),
        None => format!("`{name}` does not take these arguments together"),
    };
    Error::new(ErrorClass::RequiredParameterNotFound, message)
}

fn wrong_types(name: &str, arguments: &[Argument], misplaces_lambda: bool) -> Error {
    let types = arguments.iter().map(|argument| match &argument.value {
        ArgumentValue::Value(value) => value.ty.to_string(),
        ArgumentValue::Lambda(_) => "lambda".to_owned(),
    });
    let message = format!("`{name}` does not take ({})", types.collect::<Vec<_>>().join(", "));
    let class = if misplaces_lambda {
        ErrorClass::InvalidLambdaFunctionCall
    } else {
        ErrorClass::DatatypeMismatch
    };
    Error::new(class, message)
}
