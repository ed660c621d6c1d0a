//! Prints calls in a column's name.
//!
//! As a rule, a call shows its name in lower case and its arguments in the order of its signature,
//! with the defaults of those that were left out. [`EXCEPTIONS`] has the functions that differ.

use delta_spark::{Slot, Type};
use delta_syntax::ast::{Argument, Call, ExprKind, SortKey, Star};

use super::names::{Printer, VARIABLE, can_repeat, lambda};
use super::{CASTS, joined, operators};
use crate::tables::SqlFunction;

/// How the name of a call departs from the rule.
enum Exception {
    UpperCase,
    Renamed(&'static str),
    /// Only this many arguments are shown.
    Leading(usize),
    /// The signature's defaults are not shown.
    NoDefaults,
    /// A call with this many written arguments has this form, in which `$1` is the first.
    Form(usize, &'static str),
}

use Exception::{Form, Leading, NoDefaults, Renamed, UpperCase};

/// Each exception, after the names of the functions that have it.
const EXCEPTIONS: &[(&str, Exception)] = &[
    (
        "acos acosh asin asinh atan atan2 atanh cbrt cos cosh cot csc degrees dense_rank e exp \
         expm1 hypot log log10 log1p log2 percent_rank pi power radians rank regexp regexp_like \
         rlike sec signum sin sinh spark_partition_id sqrt tan tanh",
        UpperCase,
    ),
    ("array_agg", Renamed("collect_list")),
    ("curdate", Renamed("current_date")),
    ("current_database", Renamed("current_schema")),
    ("dateadd", Renamed("date_add")),
    ("random", Renamed("rand")),
    (
        "any_value approx_count_distinct first first_value from_csv from_json from_xml last \
         last_value mode schema_of_csv schema_of_json schema_of_xml to_csv to_json to_xml",
        Leading(1),
    ),
    ("ilike try_variant_get variant_get", Leading(2)),
    (
        "assert_true bar kll_sketch_agg_bigint kll_sketch_agg_double kll_sketch_agg_float levenshtein \
         regexp_match to_binary try_to_binary window",
        NoDefaults,
    ),
    ("and", Form(2, "($1 AND $2)")),
    ("approx_top_k_combine", Form(1, "approx_top_k_combine($1, -1)")),
    ("ceil", Form(1, "CEIL($1)")),
    ("convert_timezone", Form(2, "convert_timezone(current_timezone(), $1, $2)")),
    ("datepart", Form(2, "datepart($1 FROM $2)")),
    ("div", Form(2, "($1 div $2)")),
    ("extract", Form(2, "extract($1 FROM $2)")),
    ("floor", Form(1, "FLOOR($1)")),
    ("from_unixtime", Form(1, "from_unixtime($1, yyyy-MM-dd HH:mm:ss)")),
    ("if", Form(3, "(IF($1, $2, $3))")),
    ("isnotnull", Form(1, "($1 IS NOT NULL)")),
    ("isnull", Form(1, "($1 IS NULL)")),
    ("log", Form(1, "LOG(E(), $1)")),
    ("ltrim", Form(2, "TRIM(LEADING $1 FROM $2)")),
    ("or", Form(2, "($1 OR $2)")),
    ("positive", Form(1, "(+ $1)")),
    ("raise_error", Form(1, "raise_error(USER_RAISED_EXCEPTION, map(errorMessage, $1))")),
    ("rtrim", Form(2, "TRIM(TRAILING $1 FROM $2)")),
    ("to_unix_timestamp", Form(1, "to_unix_timestamp($1, yyyy-MM-dd HH:mm:ss)")),
    ("trim", Form(2, "TRIM(BOTH $1 FROM $2)")),
    ("try_to_time", Form(1, "try_to_time(to_time($1))")),
    ("try_to_time", Form(2, "try_to_time(to_time($1, $2))")),
    ("unix_timestamp", Form(0, "unix_timestamp(current_timestamp(), yyyy-MM-dd HH:mm:ss)")),
    ("unix_timestamp", Form(1, "unix_timestamp($1, yyyy-MM-dd HH:mm:ss)")),
];

/// The comparison that `array_sort` has by default, of two values `$1`.
const ASCENDING: &str = "(IF((($1 IS NULL) AND ($1 IS NULL)), 0, (IF(($1 IS NULL), 1, \
                         (IF(($1 IS NULL), -1, (IF(($1 < $1), -1, (IF(($1 > $1), 1, 0))))))))))";

/// Puts `arguments` in the places of `$1`, `$2` and so on.
fn filled(form: &str, arguments: &[String]) -> String {
    let mut parts = form.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for (number, rest) in parts.filter_map(|part| part.split_at_checked(1)) {
        let argument =
            number.parse::<usize>().ok().and_then(|at| arguments.get(at.checked_sub(1)?));
        text.extend(argument.map(String::as_str).into_iter().chain([rest]));
    }
    text
}

/// Puts the printed arguments of `call` in the order of the signature of `function`, and fills in
/// the defaults.
fn arranged(function: &str, call: &Call, mut written: Vec<String>) -> Vec<String> {
    let names = call.arguments.iter().map(|own| own.name.as_ref().map(|name| name.value.as_str()));
    let names: Vec<_> = names.collect();
    let Some(slots) = delta_spark::function(function).and_then(|own| own.slots(&names)) else {
        return written;
    };
    let has_seconds =
        matches!(function, "make_dt_interval" | "make_interval" | "try_make_interval");
    let last = slots.len().saturating_sub(1);
    let text = |(position, slot)| match slot {
        Slot::Argument(index) => std::mem::take::<String>(&mut written[index]),
        Slot::Default(_) if has_seconds && position == last => "0.000000".to_owned(),
        Slot::Default(value) => value.to_string(),
    };
    slots.into_iter().enumerate().map(text).collect()
}

impl Printer<'_> {
    /// Prints a call of a SQL function: its full name, and the arguments in its parameters' order.
    pub(super) fn sql_call(&self, function: &SqlFunction, call: &Call) -> String {
        let mut arguments: Vec<_> = call.arguments.iter().collect();
        arguments.sort_by_key(|argument| {
            let name = argument.name.as_ref()?;
            function.parameters.iter().position(|own| name.is(&own.name))
        });
        format!("{}({})", function.full_name(), self.list(arguments.iter().map(|own| &own.value)))
    }

    pub(super) fn call(&self, call: &Call) -> String {
        let Call {
            name,
            arguments,
            is_distinct,
            order_by,
            within_group,
            filter,
            ignores_nulls,
            over,
        } = call;
        let function = name.value.rsplit('.').next().unwrap_or_default().to_lowercase();
        let written = arguments.iter().map(|Argument { name: _, value }| match &value.kind {
            ExprKind::Star(star)
                if function == "count" && !is_distinct && **star == Star::default() =>
            {
                "1".to_owned()
            }
            _ => self.expr(value),
        });
        let mut shown_name = function.clone();
        let mut shown: Vec<_> = written.collect();
        let mut form = None;
        let mut has_defaults = true;
        let mut count = usize::MAX;
        for (_, exception) in
            EXCEPTIONS.iter().filter(|own| own.0.split(' ').any(|own| own == function))
        {
            match exception {
                UpperCase => shown_name.make_ascii_uppercase(),
                Renamed(other) => (*other).clone_into(&mut shown_name),
                Leading(leading) => count = *leading,
                NoDefaults => has_defaults = false,
                Form(arity, own) if *arity == shown.len() => form = Some(filled(own, &shown)),
                Form(..) => {}
            }
        }
        if has_defaults {
            shown = arranged(&function, call, shown);
        }
        let form = form.or_else(|| self.special_form(&function, call, &mut shown));
        shown.truncate(count);
        // With these clauses, Spark forgets by which of its names a function was called.
        let ignores_nulls = *ignores_nulls == Some(true);
        match function.as_str() {
            "first_value" | "last_value" if ignores_nulls => {
                shown_name = function.replace("_value", "")
            }
            "string_agg" if !within_group.is_empty() => "listagg".clone_into(&mut shown_name),
            _ => {}
        }

        let mut text = form.unwrap_or_else(|| {
            let distinct = if *is_distinct { "DISTINCT " } else { "" };
            let order = if order_by.is_empty() { "" } else { " ORDER BY " };
            format!(
                "{shown_name}({distinct}{}{order}{})",
                shown.join(", "),
                self.sort_keys(order_by)
            )
        });
        if !within_group.is_empty() {
            text +=
                &format!(" WITHIN GROUP (ORDER BY {})", self.group_order(&function, within_group));
        }
        if let Some(filter) = filter {
            text += &format!(" FILTER (WHERE {})", self.expr(filter));
        }
        if ignores_nulls && function == "nth_value" {
            text += " ignore nulls";
        }
        if let Some(window) = over {
            text += &format!(" OVER ({})", self.window(&function, &shown, window));
        }
        text
    }

    /// Prints a call whose name depends on the types or values of its arguments, or only completes
    /// those.
    fn special_form(&self, function: &str, call: &Call, shown: &mut Vec<String>) -> Option<String> {
        let first_type = call.arguments.first().and_then(|own| self.type_of(&own.value));
        let is_binary = first_type == Some(Type::Binary);
        let added = match (function, &shown[..]) {
            (_, [value]) if CASTS.contains(&function) => return Some(value.clone()),
            ("like", [value, pattern, escape]) => {
                return Some(operators::like(value, pattern, escape));
            }
            ("mode", [value, is_deterministic]) if is_deterministic == "true" => {
                return Some(format!("mode() WITHIN GROUP (ORDER BY {value} DESC)"));
            }
            ("to_char" | "to_varchar", [value, format]) => {
                let is_alias = function == "to_varchar";
                return Some(match format.to_lowercase().as_str() {
                    "hex" | "base64" if is_binary && is_alias => format!("{function}({value})"),
                    encoding @ ("hex" | "base64") if is_binary => format!("{encoding}({value})"),
                    _ if is_binary && is_alias => return None,
                    _ if is_binary => format!("decode({value}, {format})"),
                    _ if first_type.is_some_and(|ty| ty.is_datetime()) => {
                        format!("date_format({value}, {format})")
                    }
                    _ => format!("to_char({value}, {format})"),
                });
            }
            ("aggregate" | "reduce", [_, _, _]) => lambda(VARIABLE, 1),
            ("array_sort", [_]) => lambda(&ASCENDING.replace("$1", VARIABLE), 2),
            ("assert_true", [test]) if can_repeat(test, 2) => format!("'{test}' is not true!"),
            ("lpad" | "rpad", [_, _]) => if is_binary { "X'00'" } else { " " }.to_owned(),
            _ => return None,
        };
        shown.push(added);
        None
    }

    /// Prints the keys of WITHIN GROUP.
    fn group_order(&self, function: &str, keys: &[SortKey]) -> String {
        if !matches!(function, "mode" | "percentile_cont" | "percentile_disc") {
            return self.sort_keys(keys);
        }
        // For `mode`, Spark shows the opposite direction.
        joined(keys.iter().map(|key| {
            let direction = if key.is_descending == (function == "mode") { "" } else { " DESC" };
            format!("{}{direction}", self.expr(&key.expr))
        }))
    }
}
