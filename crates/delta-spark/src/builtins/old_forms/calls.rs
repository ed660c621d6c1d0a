//! Plans calls and operators.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Operator, binary_expr};
use delta_error::Result;

use super::patterns::{
    arrow_type, date_field, java_date_pattern, java_regex, java_replacement, lenient_date_pattern,
    like_pattern,
};
use crate::expression::{Context, Typed};
use crate::registry::{self, Argument, ArgumentValue, Clauses, Kind, Window};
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

/// The functions that only version 0.1.0 had.
const REMOVED: [&str; 3] = ["java_replacement", "parse_time", "trunc_date"];

/// The substitutions by which `java_replacement` rewrites a replacement for Rust's regex crate. The
/// first group keeps any escaped backslashes, which the last step rewrites.
const RUST_REPLACEMENT: [(&str, &str); 4] = [
    (r"(?<!\\)((?:\\\\)*)\$(\d)", r"$1\${$2}"),
    (r"(?<!\\)((?:\\\\)*)\\\$", r"$1\$\$"),
    (r"(?<!\\)((?:\\\\)*)\\([^\\])", "$1$2"),
    (r"\\\\", r"\\\${none}"),
];

const WEEKDAY: &str = "(?i)^(SU(N|NDAY)?|MO(N|NDAY)?|TU(E|ESDAY)?|WE(D|DNESDAY)?|TH(U|URSDAY)?\
    |FR(I|IDAY)?|SA(T|TURDAY)?)$";

fn is_chrono_format(value: &Typed) -> bool {
    value.as_literal().and_then(|own| own.try_as_str()?).is_some_and(|text| text.contains('%'))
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
    /// Like [`Self::kind_of`], for a call that version 0.1.0 has stored.
    ///
    /// # Errors
    /// If neither version has the function.
    pub fn old_kind_of(&self, name: &str) -> Result<Kind> {
        if REMOVED.contains(&name) { Ok(Kind::Scalar) } else { self.kind_of(name) }
    }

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
        // A set of maps is their list without repeats.
        let is_set_of_maps =
            name == "collect_set" && values.iter().any(|value| matches!(value.ty, Type::Map(..)));
        let mut clauses = effective_clauses(name, clauses);
        clauses.is_distinct |= is_set_of_maps;
        let clauses = &clauses;
        let name = if is_set_of_maps { "collect_list" } else { name };
        let listed = |values: Vec<Typed>| values.into_iter().map(Argument::from).collect();
        let own = |values| self.plan_call(name, listed(values), clauses);
        let foreign = |values| registry::plan_foreign(self, name, listed(values), clauses);
        let error = match name {
            // Its fields are called `1`, `2` and so on.
            "arrays_zip" => return foreign(values),
            "+" | "-" if let Some(time) = self.time_on_the_clock(name, &values)? => {
                return Ok(time);
            }
            "parse_url" => return self.plan_call("try_parse_url", listed(values), clauses),
            "timestamp_seconds" if let [value] = &values[..] => {
                return self.cast(value.clone(), &Type::Timestamp);
            }
            "to_time" if values.get(1).is_some_and(is_chrono_format) => return foreign(values),
            _ => match own(values.clone()) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            },
        };
        // Other functions take a number beside a date for what it is.
        let keeps_numbers = values.iter().any(|value| value.ty == Type::Date)
            && !matches!(name, "greatest" | "least" | "nullif");
        let values = if keeps_numbers { values } else { self.with_old_common_type(values)? };
        if let Some(value) = self.old_operation(name, &values)? {
            return Ok(value);
        }
        let is_foreign = registry::foreign_kind(self.state(), name).is_some()
            && !NOT_DATAFUSIONS.split_whitespace().any(|own| own == name);
        let mut conversions = self.old_conversions(&values);
        own(values.clone())
            .or_else(|error| if is_foreign { foreign(values.clone()) } else { Err(error) })
            .ok()
            .or_else(|| conversions.find_map(|values| own(values).ok()))
            .ok_or(error)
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
            // An unknown day gives NULL.
            ("next_day", [_, day]) => {
                values[1] = self.call("regexp_substr", [day.clone(), WEEKDAY.into()])?;
                return Ok(());
            }
            ("date_part" | "datepart", [_, _]) => {
                return self.upgrade_text(&mut values[0], date_field);
            }
            ("typeof", [_, _, ..]) => {
                values.truncate(1);
                return Ok(());
            }
            ("arrow_cast" | "arrow_try_cast", [_, _]) => arrow_type,
            ("parse_time", [_, _]) => java_date_pattern,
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
            [interval, time] if name == "+" && interval.ty.is_interval() => (time, interval),
            [time, interval] if interval.ty.is_interval() => (time, interval),
            _ => return Ok(None),
        };
        if !matches!(time.ty, Type::Time(_)) {
            return Ok(None);
        }
        let day = Typed::literal(ScalarValue::Date32(Some(0)), Type::Date);
        let Some(start) = self.old_operation("+", &[day, time.clone()])? else { return Ok(None) };
        self.cast(self.call(name, [start, interval.clone()])?, &time.ty).map(Some)
    }

    /// Plans the operators and functions that Spark has for no values of these types.
    fn old_operation(&self, name: &str, values: &[Typed]) -> Result<Option<Typed>> {
        let is_time = |value: &Typed| matches!(value.ty, Type::Time(_));
        let value = match (name, values) {
            ("+" | "-", [date, time]) if date.ty == Type::Date && is_time(time) => {
                let midnight = self.cast(date.clone(), &Type::TimestampNtz)?;
                self.call(name, [midnight, self.since_midnight(time)?])
            }
            ("+", [time, date]) if date.ty == Type::Date && is_time(time) => {
                return self.old_operation(name, &[date.clone(), time.clone()]);
            }
            ("+" | "-", [left, time])
                if is_time(time) && (is_time(left) || left.ty.is_interval()) =>
            {
                let left = if is_time(left) { self.since_midnight(left)? } else { left.clone() };
                self.call(name, self.with_old_common_type(vec![left, self.since_midnight(time)?])?)
            }
            ("nvl" | "ifnull", [_, _]) => {
                let texts = values.iter().map(|value| self.cast(value.clone(), &Type::String));
                self.call(name, texts.collect::<Result<Vec<_>>>()?)
            }
            ("get" | "element_at" | "try_element_at", [map, key])
                if let Type::Map(keys, _) = &map.ty =>
            {
                self.call("try_element_at", [map.clone(), self.cast(key.clone(), keys)?])
            }
            ("positive", [value]) => Ok(value.clone()),
            ("to_variant_object", [value]) => self.old_cast(value.clone(), &Type::Variant, false),
            ("trunc_date", [_, _]) => self.call("trunc", values.to_vec()),
            ("parse_time", [_, _]) => {
                self.cast(self.call("to_timestamp", values.to_vec())?, &Type::String)
            }
            ("java_replacement", [text]) => {
                RUST_REPLACEMENT.into_iter().try_fold(text.clone(), |text, (pattern, by)| {
                    self.call("regexp_replace", [text, pattern.into(), by.into()])
                })
            }
            ("in", [value, list @ ..]) => self.share([value.clone()], |[value]| {
                let tests = list.iter().map(|item| {
                    let operands = vec![value.clone().into(), item.clone().into()];
                    self.plan_old_call("=", operands, &Clauses::default())
                });
                self.call("or", tests.chain([Ok(false.into())]).collect::<Result<Vec<_>>>()?)
            }),
            (_, [left, right])
                if let Some(operator) = comparison(name)
                    && left.ty == right.ty
                    && left.ty != Type::Variant =>
            {
                let test = binary_expr(left.expr.clone(), operator, right.expr.clone());
                Ok(Typed::new(test, Type::Boolean))
            }
            (_, [null, other] | [other, null])
                if comparison(name).is_some() && null.ty == Type::Null =>
            {
                if name == "<=>" {
                    self.call("isnull", [other.clone()])
                } else {
                    self.null(Type::Boolean)
                }
            }
            _ => return Ok(None),
        };
        value.map(Some)
    }

    fn since_midnight(&self, time: &Typed) -> Result<Typed> {
        let midnight = Typed::literal(ScalarValue::Time64Nanosecond(Some(0)), time.ty.clone());
        self.call("-", [time.clone(), midnight])
    }
}
