//! Plans calls in SQL that version 0.1.0 has stored. That version took DataFusion's forms of a
//! function beside Spark's, and converted arguments more freely.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr, cast};
use delta_error::Result;
use regex::{Captures, Regex};

use crate::expression::{Context, Typed};
use crate::registry::{self, Argument, ArgumentValue, Clauses, Window};
use crate::types::Type;

/// The functions whose second argument is a regular expression.
const WITH_REGEX: [&str; 8] = [
    "regexp_count",
    "regexp_extract",
    "regexp_instr",
    "regexp_like",
    "regexp_match",
    "regexp_replace",
    "rlike",
    "split",
];

/// The names that stood for Spark's function, while DataFusion's has another meaning.
const NOT_DATAFUSIONS: &str = "array_append array_contains array_position array_prepend \
    array_remove array_repeat array_sort cardinality ceil concat concat_ws date_part date_trunc \
    element_at floor left length ln log log10 log2 ltrim regexp_replace right rtrim substring";

const POSIX_CLASSES: &str =
    "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";

/// Returns whether `text` has a class such as `[:digit:]`. Version 0.1.0 took those in a regular
/// expression, and Spark's rules refuse them only once a row is matched.
pub fn has_posix_class(text: &str) -> bool {
    text.contains(":]") && java_regex(text) != text
}

/// Writes the classes such as `[:digit:]`, and the escape `\u{..}`, as Java does.
fn java_regex(pattern: &str) -> String {
    let pattern = with_hex_escapes(pattern);
    let pattern = pattern.replace("[:word:]", r"\w").replace("[:^word:]", r"\W");
    POSIX_CLASSES.split(' ').fold(pattern, |pattern, class| {
        let name = class.to_lowercase();
        let pattern = pattern.replace(&format!("[:{name}:]"), &format!(r"\p{{{class}}}"));
        pattern.replace(&format!("[:^{name}:]"), &format!(r"\P{{{class}}}"))
    })
}

fn with_hex_escapes(pattern: &str) -> String {
    let parts: Vec<_> = pattern.split(r"\\").map(|part| part.replace(r"\u{", r"\x{")).collect();
    parts.join(r"\\")
}

/// Writes `${1}` in a replacement as `$1`, and escapes a `$` that starts no group.
fn java_replacement(replacement: &str) -> String {
    static TOKEN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\\(?s:.)|\$\{(\d+)\}(\d?)|\$[\d{]?").ok());
    let Some(token) = &*TOKEN else { return replacement.to_owned() };
    let rewritten =
        token.replace_all(replacement, |found: &Captures| match (found.get(1), &found[0]) {
            // A digit after the number is escaped, so that it does not continue it.
            (Some(group), _) if found[2].is_empty() => format!("${}", group.as_str()),
            (Some(group), _) => format!(r"${}\{}", group.as_str(), &found[2]),
            (None, "$") => r"\$".to_owned(),
            (None, other) => other.to_owned(),
        });
    rewritten.into_owned()
}

/// Removes the backslashes that escape nothing from a pattern of LIKE.
fn like_pattern(pattern: &str) -> String {
    let mut plain = String::new();
    let mut rest = pattern.chars();
    while let Some(first) = rest.next() {
        let character = if first == '\\' { rest.next().unwrap_or(first) } else { first };
        if first == '\\' && matches!(character, '%' | '_' | '\\') {
            plain.push(first);
        }
        plain.push(character);
    }
    plain
}

/// Lets a date pattern read numbers without their leading zero, and short names for long ones.
fn lenient_date_pattern(pattern: &str) -> String {
    let characters: Vec<_> = pattern.chars().collect();
    let runs: Vec<String> = characters.chunk_by(char::eq).map(String::from_iter).collect();
    let is_field = |at: usize| runs.get(at).is_some_and(|run| run.starts_with(char::is_alphabetic));
    let mut is_quoted = false;
    let relaxed = runs.iter().enumerate().map(|(at, run)| {
        is_quoted ^= run.starts_with('\'') && run.len() % 2 == 1;
        match run.as_str() {
            _ if is_quoted || is_field(at.wrapping_sub(1)) || is_field(at + 1) => run,
            "MM" | "dd" | "HH" | "hh" | "mm" | "ss" => &run[..1],
            "MMMM" => "[MMMM][MMM]",
            run => run,
        }
    });
    relaxed.collect()
}

fn is_chrono_format(value: &Typed) -> bool {
    value.as_literal().and_then(|own| own.try_as_str()?).is_some_and(|text| text.contains('%'))
}

fn is_interval(ty: &Type) -> bool {
    ty.is_ansi_interval() || *ty == Type::CalendarInterval
}

fn is_fraction(ty: &Type) -> bool {
    ty.is_numeric() && !ty.is_integral()
}

fn may_hold_number(ty: &Type) -> bool {
    matches!(ty, Type::Boolean | Type::String)
}

fn comparison(name: &str) -> Option<Operator> {
    Some(match name {
        "=" => Operator::Eq,
        "!=" => Operator::NotEq,
        "<=>" => Operator::IsNotDistinctFrom,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => return None,
    })
}

/// Leaves out the clauses that had no effect on the function `name`.
fn effective_clauses(name: &str, clauses: &Clauses) -> Clauses {
    let Clauses { is_distinct, filter, order_by, within_group, ignores_nulls, window } = clauses;
    let picks_row = matches!(
        name,
        "any_value"
            | "first"
            | "first_value"
            | "lag"
            | "last"
            | "last_value"
            | "lead"
            | "nth_value"
    );
    Clauses {
        is_distinct: *is_distinct,
        filter: filter.clone(),
        order_by: if name == "collect_set" { Vec::new() } else { order_by.clone() },
        within_group: within_group.clone(),
        ignores_nulls: ignores_nulls.filter(|_| picks_row),
        window: window.clone().map(|window| Window { has_frame: false, ..window }),
    }
}

impl Context<'_> {
    /// Like [`Self::plan_call`], for a call that version 0.1.0 has stored.
    ///
    /// # Errors
    /// If neither version takes the call.
    pub fn plan_old_call(
        &self,
        name: &str,
        arguments: Vec<Argument<'_>>,
        clauses: &Clauses,
    ) -> Result<Typed> {
        let values = arguments.iter().map(|argument| match &argument.value {
            ArgumentValue::Value(value) if argument.name.is_none() => Some(value.clone()),
            _ => None,
        });
        let Some(mut values) = values.collect::<Option<Vec<_>>>() else {
            return self.plan_call(name, arguments, clauses);
        };
        self.upgrade_arguments(name, &mut values)?;
        let clauses = &effective_clauses(name, clauses);
        let listed = |values: Vec<Typed>| values.into_iter().map(Argument::from).collect();
        let own = |values| self.plan_call(name, listed(values), clauses);
        let foreign = |values| registry::plan_foreign(self, name, listed(values), clauses);
        let error = match name {
            // Its fields are called `1`, `2` and so on.
            "arrays_zip" => return foreign(values),
            "collect_set" if values.iter().any(|value| matches!(value.ty, Type::Map(..))) => {
                let clauses = Clauses { is_distinct: true, ..effective_clauses(name, clauses) };
                return self.plan_call("collect_list", listed(values), &clauses);
            }
            "+" | "-" if let Some(time) = self.time_on_the_clock(name, &values)? => {
                return Ok(time);
            }
            "to_time" if values.get(1).is_some_and(is_chrono_format) => return foreign(values),
            _ => match own(values.clone()) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            },
        };
        let values = self.with_one_interval_type(values)?;
        if let Some(value) = self.old_operation(name, &values)? {
            return Ok(value);
        }
        let is_foreign = registry::foreign_kind(self.state(), name).is_some()
            && !NOT_DATAFUSIONS.split_whitespace().any(|own| own == name);
        let cast_from = |first: usize, test: fn(&Type) -> bool, to: &Type| {
            let values = values.iter().cloned().enumerate().map(|(at, value)| {
                if at >= first && test(&value.ty) { self.cast(value, to) } else { Ok(value) }
            });
            own(values.collect::<Result<_>>()?)
        };
        let integer = values.iter().map(|value| &value.ty).find(|ty| ty.is_integral());
        let integer = integer.unwrap_or(&Type::BigInt);
        own(values.clone())
            .or_else(|error| if is_foreign { foreign(values.clone()) } else { Err(error) })
            .or_else(|_| cast_from(1, is_fraction, integer))
            .or_else(|_| cast_from(0, is_fraction, integer))
            .or_else(|_| cast_from(1, may_hold_number, &Type::BigInt))
            .or_else(|_| cast_from(0, may_hold_number, &Type::BigInt))
            .or_else(|_| cast_from(0, |ty| *ty == Type::Timestamp, &Type::Double))
            .or_else(|_| cast_from(0, |ty| matches!(ty, Type::Array(_)), &Type::String))
            .or(Err(error))
    }

    /// Rewrites the arguments that meant something else than they do in Spark.
    fn upgrade_arguments(&self, name: &str, values: &mut Vec<Typed>) -> Result<()> {
        let upgrade = match (name, &values[..]) {
            ("unix_timestamp", [seconds]) if seconds.ty.is_numeric() => {
                values[0] = self.cast(seconds.clone(), &Type::Timestamp)?;
                return Ok(());
            }
            // A map is hashed like the list of its entries.
            ("xxhash64", _) => {
                for value in values.iter_mut().filter(|value| matches!(value.ty, Type::Map(..))) {
                    *value = self.call("map_entries", [value.clone()])?;
                }
                return Ok(());
            }
            ("typeof", [_, _, ..]) => {
                values.truncate(1);
                return Ok(());
            }
            ("like" | "ilike", [_, _]) => like_pattern,
            ("like" | "ilike", [_, _, escape]) if *escape == Typed::from("\\") => like_pattern,
            ("to_date" | "to_timestamp" | "unix_timestamp", [_, _]) => lenient_date_pattern,
            (_, [_, _, ..]) if WITH_REGEX.contains(&name) => java_regex,
            _ => return Ok(()),
        };
        self.upgrade_text(&mut values[1], upgrade)?;
        if let ("regexp_replace", Some(replacement)) = (name, values.get_mut(2)) {
            self.upgrade_text(replacement, java_replacement)?;
        }
        // The third argument is where to start, as it is if a fourth follows.
        if name == "regexp_instr" && values.len() == 3 {
            values.push(1.into());
        }
        Ok(())
    }

    fn upgrade_text(&self, value: &mut Typed, upgrade: fn(&str) -> String) -> Result<()> {
        if let Some(constant) = self.constant(value)?
            && let Some(Some(text)) = constant.try_as_str()
        {
            *value = upgrade(text).into();
        }
        Ok(())
    }

    /// Plans a TIME plus or minus an interval, which goes on past midnight.
    fn time_on_the_clock(&self, name: &str, values: &[Typed]) -> Result<Option<Typed>> {
        let (time, interval) = match values {
            [interval, time] if name == "+" && is_interval(&interval.ty) => (time, interval),
            [time, interval] if is_interval(&interval.ty) => (time, interval),
            _ => return Ok(None),
        };
        if !matches!(time.ty, Type::Time(_)) {
            return Ok(None);
        }
        let day = Typed::literal(ScalarValue::Date32(Some(0)), Type::Date);
        let Some(start) = self.old_operation("+", &[day, time.clone()])? else { return Ok(None) };
        self.cast(self.call(name, [start, interval.clone()])?, &time.ty).map(Some)
    }

    /// Plans the operators and casts that Spark has for no values of these types.
    fn old_operation(&self, name: &str, values: &[Typed]) -> Result<Option<Typed>> {
        let is_time = |value: &Typed| matches!(value.ty, Type::Time(_));
        let (date, time) = match (name, values) {
            ("+" | "-", [date, time]) if date.ty == Type::Date && is_time(time) => (date, time),
            ("+", [time, date]) if date.ty == Type::Date && is_time(time) => (date, time),
            ("nvl" | "ifnull", [_, _]) => {
                let texts = values.iter().map(|value| self.cast(value.clone(), &Type::String));
                return self.call(name, texts.collect::<Result<Vec<_>>>()?).map(Some);
            }
            ("timestamp_seconds", [value]) if matches!(value.ty, Type::Date | Type::Timestamp) => {
                return self.cast(value.clone(), &Type::Timestamp).map(Some);
            }
            ("positive", [value]) => return Ok(Some(value.clone())),
            ("to_variant_object", [value]) => {
                return self.cast(value.clone(), &Type::Variant).map(Some);
            }
            (_, [left, right])
                if let Some(operator) = comparison(name)
                    && left.ty == right.ty
                    && left.ty != Type::Variant =>
            {
                let test = binary_expr(left.expr.clone(), operator, right.expr.clone());
                return Ok(Some(Typed::new(test, Type::Boolean)));
            }
            _ => return Ok(None),
        };
        let midnight = Typed::literal(ScalarValue::Time64Nanosecond(Some(0)), time.ty.clone());
        let elapsed = self.call("-", [time.clone(), midnight])?;
        self.call(name, [self.cast(date.clone(), &Type::TimestampNtz)?, elapsed]).map(Some)
    }

    /// If `values` have intervals of several kinds, makes calendar intervals of them, which was
    /// the only kind of version 0.1.0.
    ///
    /// # Errors
    /// If a constant among them cannot be computed.
    pub fn with_one_interval_type(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let types = values.iter().map(|value| &value.ty).filter(|ty| is_interval(ty));
        if crate::types::common_type(types).is_some() {
            return Ok(values);
        }
        values.into_iter().map(|value| self.as_calendar_interval(value)).collect()
    }

    fn as_calendar_interval(&self, value: Typed) -> Result<Typed> {
        let value = registry::as_calendar_interval(self, value)?;
        let to = Type::CalendarInterval;
        Ok(if value.ty.is_ansi_interval() {
            Typed::new(cast(value.expr, self.arrow(&to)), to)
        } else {
            value
        })
    }

    /// Plans the casts to and from intervals that version 0.1.0 had and Spark lacks. Any other
    /// cast gives `None`.
    ///
    /// # Errors
    /// If `value` is a constant that cannot be computed.
    pub fn old_cast(&self, value: &Typed, to: &Type) -> Result<Option<Typed>> {
        Ok(match (&value.ty, to) {
            (Type::YearMonth(..) | Type::DayTime(..), Type::CalendarInterval) => {
                Some(self.as_calendar_interval(value.clone())?)
            }
            (Type::DayTime(..), Type::Double) => {
                let micros = cast(value.expr.clone(), DataType::Int64);
                Some(self.cast(Typed::new(micros, Type::BigInt), to)?)
            }
            _ => None,
        })
    }
}
