//! The operators and functions that statements are made of. Each is a [`Form`]: a signature, with
//! a SQL template for each dialect.
//!
//! No form fails or overflows on generated values: operands that could overflow are first reduced
//! with `%`, and every division is guarded.

use crate::types::Type;

/// The type of a parameter or result. `None` is a type variable: any type, but the same type
/// throughout one form.
pub(crate) type Slot = Option<Type>;

pub(crate) const ANY: Slot = None;
pub(crate) const INT: Slot = Some(Type::Int);
pub(crate) const LONG: Slot = Some(Type::BigInt);
const DEC: Slot = Some(Type::Decimal);
const DBL: Slot = Some(Type::Double);
pub(crate) const TEXT: Slot = Some(Type::Text);
const BOOL: Slot = Some(Type::Bool);
const DATE: Slot = Some(Type::Date);
const TIME: Slot = Some(Type::Timestamp);

/// An operator or function. In its SQL templates, `{0}` stands for the first argument, `{q}` for a
/// subquery, and `{s}` for a FILTER or OVER clause.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Form {
    /// How often the form is chosen, relative to the other forms with the same result type.
    pub(crate) weight: u32,
    pub(crate) result: Slot,
    pub(crate) params: &'static [Slot],
    pub(crate) spark: &'static str,
    pub(crate) duckdb: &'static str,
}

pub(crate) const fn form(
    weight: u32,
    result: Slot,
    params: &'static [Slot],
    text: &'static str,
) -> Form {
    Form { weight, result, params, spark: text, duckdb: text }
}

impl Form {
    pub(crate) const fn duckdb(self, text: &'static str) -> Self {
        Self { duckdb: text, ..self }
    }
}

pub(crate) const AND: Form = form(22, BOOL, &[BOOL, BOOL], "({0} AND {1})");
pub(crate) const EQUAL: Form = form(18, BOOL, &[ANY, ANY], "({0} = {1})");
pub(crate) const NULL_SAFE_EQUAL: Form =
    form(5, BOOL, &[ANY, ANY], "({0} <=> {1})").duckdb("({0} IS NOT DISTINCT FROM {1})");

pub(crate) const COMPARISONS: &[Form] = &[
    EQUAL,
    NULL_SAFE_EQUAL,
    form(3, BOOL, &[ANY, ANY], "({0} <> {1})"),
    form(3, BOOL, &[ANY, ANY], "({0} < {1})"),
    form(2, BOOL, &[ANY, ANY], "({0} <= {1})"),
    form(3, BOOL, &[ANY, ANY], "({0} > {1})"),
    form(2, BOOL, &[ANY, ANY], "({0} >= {1})"),
];

pub(crate) const SCALARS: &[Form] = &[
    AND,
    form(26, BOOL, &[BOOL, BOOL], "({0} OR {1})"),
    form(10, BOOL, &[BOOL], "(NOT {0})"),
    form(1, BOOL, &[BOOL], "({0} OR NULL)"),
    form(2, BOOL, &[BOOL], "({0} IS TRUE)"),
    form(2, BOOL, &[BOOL], "({0} IS NOT TRUE)"),
    form(2, BOOL, &[BOOL], "({0} IS FALSE)"),
    form(1, BOOL, &[BOOL], "({0} IS NOT FALSE)"),
    form(8, BOOL, &[ANY], "({0} IS NULL)"),
    form(8, BOOL, &[ANY], "({0} IS NOT NULL)"),
    form(3, BOOL, &[ANY, ANY], "({0} IS DISTINCT FROM {1})"),
    form(4, BOOL, &[ANY, ANY, ANY], "({0} BETWEEN {1} AND {2})"),
    form(2, BOOL, &[ANY, ANY, ANY], "({0} NOT BETWEEN {1} AND {2})"),
    form(3, BOOL, &[ANY, ANY, ANY], "({0} IN ({1}, {2}))"),
    form(2, BOOL, &[ANY, ANY, ANY], "({0} NOT IN ({1}, {2}))"),
    form(3, BOOL, &[ANY, ANY, ANY, ANY, ANY], "({0} IN ({1}, {2}, {3}, {4}))"),
    form(3, BOOL, &[ANY, ANY, ANY, ANY, ANY], "({0} NOT IN ({1}, {2}, {3}, {4}))"),
    form(1, BOOL, &[ANY, ANY], "({0} IN ({1}, NULL))"),
    form(1, BOOL, &[ANY, ANY, ANY, ANY], "({0} NOT IN ({1}, {2}, {3}, NULL))"),
    // These forms test how the optimizer merges two IN lists on the same value, a pattern that
    // random choices would seldom produce.
    form(1, BOOL, &[INT, INT], "({0} IN (1, 2, 3, 7) AND {0} NOT IN ({1}, 3, 8, 9))"),
    form(1, BOOL, &[INT, INT], "({0} NOT IN (0, 2, 8, 9) OR {0} NOT IN ({1}, 3, 5, 10))"),
    form(1, BOOL, &[INT, INT], "({0} IN (0, 1, 2, 4) AND {0} IN ({1}, 2, 5, 7))"),
    form(2, BOOL, &[ANY, ANY, ANY], "({0} = {1} OR {0} = {2})"),
    form(1, BOOL, &[ANY, ANY, ANY], "({0} = {1} AND {2} = {0})"),
    form(2, BOOL, &[BOOL, BOOL, BOOL], "(({0} AND {1}) OR ({0} AND {2}))"),
    form(1, BOOL, &[INT, LONG], "({0} = {1})"),
    form(1, BOOL, &[INT, DEC], "({0} < {1})"),
    form(1, BOOL, &[DEC, DBL], "({0} >= {1})"),
    form(1, BOOL, &[DATE, TIME], "({0} < {1})"),
    form(1, BOOL, &[DBL], "isnan({0})").duckdb("coalesce(isnan({0}), false)"),
    form(2, BOOL, &[TEXT], "({0} LIKE 'a%')"),
    form(1, BOOL, &[TEXT], "({0} LIKE '%')"),
    form(1, BOOL, &[TEXT], "({0} NOT LIKE '_')"),
    form(1, BOOL, &[TEXT], "({0} ILIKE '%A%')"),
    form(1, BOOL, &[TEXT, TEXT], "({0} LIKE {1})"),
    form(1, BOOL, &[TEXT], "({0} RLIKE '.*')").duckdb("regexp_matches({0}, '.*')"),
    form(1, BOOL, &[TEXT], "({0} RLIKE '^(a|b)$')").duckdb("regexp_matches({0}, '^(a|b)$')"),
    form(1, BOOL, &[TEXT, TEXT], "({0} LIKE ANY ('a%', '_0', NULL) OR {1} ILIKE ALL ('a%', '_'))")
        .duckdb("({0} LIKE 'a%' OR {0} LIKE '_0' OR NULL OR {1} ILIKE 'a%' AND {1} LIKE '_')"),
    form(1, BOOL, &[TEXT], "({0} NOT LIKE ALL ('a%', '7'))")
        .duckdb("({0} NOT LIKE 'a%' AND {0} <> '7')"),
    form(1, BOOL, &[TEXT], "({0} NOT LIKE ANY ('a%', '_'))")
        .duckdb("({0} NOT LIKE 'a%' OR {0} NOT LIKE '_')"),
    // Outside of a subquery test, a row is a struct, whose NULL fields equal each other.
    form(1, BOOL, &[INT, INT, INT], "(({0}, {1}) IN ((1, 2), ({2}, 1)))").duckdb(
        "(({0} = 1 AND {1} = 2) IS TRUE OR {0} IS NOT DISTINCT FROM {2} AND ({1} = 1) IS TRUE)",
    ),
    form(1, BOOL, &[TEXT, TEXT], "endswith({0}, {1})").duckdb("suffix({0}, {1})"),
    form(1, BOOL, &[ANY, ANY, ANY], "array_contains(array({0}, {1}), {2})")
        .duckdb("({2} IN ({0}, {1}))"),
    form(2, BOOL, &[ANY, ANY, ANY], "exists(array({0}, {1}), e -> e > {2})")
        .duckdb("({0} > {2} OR {1} > {2})"),
    form(1, BOOL, &[ANY, ANY, ANY], "forall(array({0}, {1}), e -> e <> {2})")
        .duckdb("({0} <> {2} AND {1} <> {2})"),
    form(2, BOOL, &[INT, INT], "CASE WHEN {1} = 0 THEN true ELSE {0} / {1} > 1 END"),
    form(1, BOOL, &[INT, INT], "({1} = 0 OR {0} / {1} > 1)"),
    form(3, ANY, &[BOOL, ANY, ANY], "CASE WHEN {0} THEN {1} ELSE {2} END"),
    form(2, ANY, &[BOOL, ANY], "CASE WHEN {0} THEN {1} END"),
    form(1, ANY, &[BOOL, ANY, BOOL, ANY], "CASE WHEN {0} THEN {1} WHEN {2} THEN {3} END"),
    form(1, ANY, &[ANY, ANY, ANY], "CASE {0} WHEN {1} THEN {2} ELSE {0} END"),
    form(1, ANY, &[INT, ANY, ANY], "CASE {0} WHEN 1 THEN {1} WHEN 2 THEN {2} ELSE NULL END"),
    form(1, ANY, &[BOOL, ANY, ANY], "if({0}, {1}, {2})"),
    form(4, ANY, &[ANY, ANY], "coalesce({0}, {1})"),
    form(1, ANY, &[ANY, ANY, ANY], "coalesce({0}, {1}, {2})"),
    form(2, ANY, &[ANY, ANY], "nullif({0}, {1})"),
    form(1, ANY, &[ANY, ANY], "nvl({0}, {1})").duckdb("coalesce({0}, {1})"),
    form(1, ANY, &[TEXT, ANY, ANY], "nvl2({0}, {1}, {2})").duckdb("if({0} IS NULL, {2}, {1})"),
    form(1, ANY, &[ANY, ANY], "greatest({0}, {1})"),
    form(1, ANY, &[ANY, ANY], "least({0}, {1})"),
    form(1, ANY, &[ANY, INT], "named_struct('p', {1}, 'q', {0}).q").duckdb("{0}"),
    form(1, ANY, &[BOOL, ANY], "(CASE WHEN {0} THEN struct({1} AS p) END).p")
        .duckdb("CASE WHEN {0} THEN {1} END"),
    form(1, ANY, &[ANY, ANY], "array_max(array({0}, {1}))").duckdb("greatest({0}, {1})"),
    form(1, ANY, &[ANY, ANY], "get(filter(array({0}, {1}), e -> e IS NOT NULL), 0)")
        .duckdb("coalesce({0}, {1})"),
    form(1, ANY, &[TEXT, ANY, ANY], "map('a', {1}, 'b', {2})[{0}]")
        .duckdb("CASE {0} WHEN 'a' THEN {1} WHEN 'b' THEN {2} END"),
    form(10, INT, &[INT, INT], "({0} + {1})"),
    form(5, INT, &[INT, INT], "({0} - {1})"),
    form(2, INT, &[INT], "({0} * 2)"),
    form(2, INT, &[INT, INT], "(({0} % 100) * ({1} % 100))"),
    form(4, INT, &[INT], "({0} % 2)"),
    form(2, INT, &[INT], "(- {0})"),
    form(1, INT, &[INT], "abs({0})"),
    form(1, INT, &[INT, INT], "({0} & {1})"),
    form(1, INT, &[INT, INT], "({0} ^ {1})").duckdb("xor({0}, {1})"),
    form(2, INT, &[INT, INT], "CASE WHEN {1} <> 0 THEN {0} % {1} END"),
    form(1, INT, &[BOOL], "CAST({0} AS INT)"),
    form(2, INT, &[LONG], "CAST({0} % 1000 AS INT)"),
    form(1, INT, &[DEC], "CAST({0} % 1000 AS INT)").duckdb("CAST(trunc({0} % 1000) AS INT)"),
    form(1, INT, &[DBL], "(TRY_CAST({0} AS INT) % 1000)")
        .duckdb("(TRY_CAST(trunc({0}) AS INT) % 1000)"),
    form(1, INT, &[TEXT], "(TRY_CAST({0} AS INT) % 1000)")
        .duckdb("(TRY_CAST(regexp_extract({0}, '^-?[0-9]+$') AS INT) % 1000)"),
    form(1, INT, &[TEXT], "CASE WHEN {0} IN ('7', '10') THEN CAST({0} AS INT) ELSE 0 END"),
    form(1, INT, &[TEXT], "length({0})"),
    form(1, INT, &[DATE], "year({0})"),
    form(1, INT, &[TIME], "month({0})"),
    form(1, INT, &[DATE, DATE], "datediff({0}, {1})").duckdb("({0} - {1})"),
    form(1, INT, &[DATE], "weekday({0})").duckdb("(isodow({0}) - 1)"),
    form(1, INT, &[INT], "pmod({0}, 3)").duckdb("(({0} % 3 + 3) % 3)"),
    form(1, INT, &[INT, INT], "try_mod({0}, {1})").duckdb("({0} % nullif({1}, 0))"),
    form(1, INT, &[INT], "zeroifnull({0})").duckdb("coalesce({0}, 0)"),
    form(1, INT, &[TEXT, TEXT], "instr({0}, {1})"),
    form(1, INT, &[INT, INT, INT], "aggregate(array({0}, {1}), {2}, (sum, e) -> sum - e)")
        .duckdb("({2} - {0} - {1})"),
    form(1, INT, &[INT, INT, INT], "transform(array({0}, {1}), (e, at) -> e + at + {2})[1]")
        .duckdb("({1} + 1 + {2})"),
    form(
        1,
        INT,
        &[INT, INT],
        "transform(array({0}), e -> transform(array(1), o -> e - o - {1}))[0][0]",
    )
    .duckdb("({0} - 1 - {1})"),
    form(1, INT, &[INT, INT], "zip_with(array({0}), array({1}, 1), (e, o) -> e - o)[0]")
        .duckdb("({0} - {1})"),
    form(6, LONG, &[LONG, LONG], "({0} + {1})"),
    form(3, LONG, &[LONG, INT], "({0} - {1})"),
    form(2, LONG, &[LONG], "({0} % 3)"),
    form(1, LONG, &[LONG], "(- {0})"),
    form(5, LONG, &[INT], "CAST({0} AS BIGINT)"),
    form(3, LONG, &[LONG, INT], "CASE WHEN {1} <> 0 THEN {0} DIV {1} ELSE 0 END")
        .duckdb("CASE WHEN {1} <> 0 THEN {0} // {1} ELSE 0 END"),
    form(1, LONG, &[INT, INT], "({0} DIV nullif({1}, 0))").duckdb("({0} // nullif({1}, 0))"),
    form(5, DEC, &[DEC, DEC], "({0} + {1})"),
    form(3, DEC, &[DEC, INT], "({0} - {1})"),
    form(2, DEC, &[DEC, DEC], "CAST(({0} % 100) * ({1} % 100) AS DECIMAL(9, 2))"),
    form(2, DEC, &[DEC], "({0} % 1)"),
    form(1, DEC, &[DEC], "({0} * 0)"),
    form(1, DEC, &[DEC], "(- {0})"),
    form(1, DEC, &[DEC], "abs({0})"),
    form(3, DEC, &[INT], "CAST({0} AS DECIMAL(12, 2))"),
    form(1, DEC, &[DEC], "round({0}, 1)"),
    form(1, DBL, &[DBL, DBL], "nanvl({0}, {1})").duckdb("if(isnan({0}), {1}, {0})"),
    form(5, DBL, &[DBL, DBL], "({0} + {1})"),
    form(4, DBL, &[DBL, DBL], "({0} - {1})"),
    form(2, DBL, &[DBL], "({0} * 0)"),
    form(1, DBL, &[DBL], "({0} * -2)"),
    form(2, DBL, &[DBL], "(- {0})"),
    form(1, DBL, &[DBL], "abs({0})"),
    form(2, DBL, &[INT], "({0} / 2)"),
    form(3, DBL, &[INT], "CAST({0} AS DOUBLE)"),
    form(5, TEXT, &[TEXT, TEXT], "({0} || {1})"),
    form(2, TEXT, &[TEXT, TEXT], "concat({0}, {1})").duckdb("({0} || {1})"),
    form(2, TEXT, &[TEXT], "upper({0})"),
    form(1, TEXT, &[TEXT], "lower({0})"),
    form(2, TEXT, &[TEXT], "substr({0}, 1, 1)"),
    form(2, TEXT, &[INT], "CAST({0} AS STRING)"),
    form(1, TEXT, &[BOOL], "CAST({0} AS STRING)"),
    form(1, TEXT, &[DATE], "CAST({0} AS STRING)"),
    form(1, TEXT, &[TEXT, TEXT], "concat_ws('-', {0}, {1})"),
    form(1, TEXT, &[TEXT], "lpad({0}, 2, '1')"),
    form(1, TEXT, &[INT, TEXT, TEXT], "elt(abs({0} % 2) + 1, {1}, {2})")
        .duckdb("CASE abs({0} % 2) WHEN 0 THEN {1} WHEN 1 THEN {2} END"),
    form(1, TEXT, &[TEXT], "from_json(to_json(struct({0} AS p)), 'p STRING').p").duckdb("{0}"),
    form(1, TEXT, &[TIME], "date_format({0}, 'yyyy/MM')").duckdb("strftime({0}, '%Y/%m')"),
    form(1, DATE, &[DATE], "last_day({0})"),
    form(1, DATE, &[DATE], "add_months({0}, 12)").duckdb("CAST({0} + INTERVAL 1 YEAR AS DATE)"),
    form(5, DATE, &[DATE, INT], "date_add({0}, {1} % 100)")
        .duckdb("({0} + CAST({1} % 100 AS INT))"),
    form(5, DATE, &[TIME], "CAST({0} AS DATE)"),
    form(4, TIME, &[DATE], "CAST({0} AS TIMESTAMP)"),
    form(3, TIME, &[TIME], "({0} + INTERVAL 1 DAY)"),
    form(2, TIME, &[TIME], "date_trunc('month', {0})"),
    form(2, TIME, &[TIME], "date_trunc('second', {0})"),
];

/// Aggregate functions. A form with `{s}` and without DISTINCT is also used as a window function.
pub(crate) const AGGREGATES: &[Form] = &[
    form(10, LONG, &[], "count(*){s}"),
    form(5, LONG, &[ANY], "count({0}){s}"),
    form(5, LONG, &[ANY], "count(DISTINCT {0}){s}"),
    form(1, LONG, &[BOOL], "count_if({0}){s}").duckdb("count(nullif({0}, false)){s}"),
    form(7, LONG, &[INT], "sum({0}){s}"),
    form(2, LONG, &[LONG], "sum({0}){s}"),
    form(2, LONG, &[INT], "sum(DISTINCT {0}){s}"),
    form(2, LONG, &[INT, INT], "sum({0} DIV {1}) FILTER (WHERE {1} <> 0)")
        .duckdb("sum({0} // {1}) FILTER (WHERE {1} <> 0)"),
    // Turn the average into an integer, since a floating-point sum of averages would depend on the
    // order of the rows.
    form(2, LONG, &[INT], "CAST(floor(avg({0}){s} * 4) AS BIGINT)"),
    form(8, DEC, &[DEC], "sum({0}){s}"),
    form(2, DEC, &[DEC], "sum(DISTINCT {0}){s}"),
    form(6, DBL, &[DBL], "sum({0}){s}"),
    form(1, DBL, &[DBL], "sum(DISTINCT {0}){s}"),
    form(5, ANY, &[ANY], "min({0}){s}"),
    form(5, ANY, &[ANY], "max({0}){s}"),
    form(1, ANY, &[ANY], "max(DISTINCT {0}){s}"),
    form(1, INT, &[INT], "bit_xor({0}){s}"),
    form(1, INT, &[INT], "bit_xor(DISTINCT {0}){s}"),
    form(1, ANY, &[ANY], "max_by({0}, {0}){s}").duckdb("max({0}){s}"),
    form(1, ANY, &[ANY], "array_min(collect_list({0}){s})").duckdb("min({0}){s}"),
    form(1, LONG, &[INT, TEXT], "count(DISTINCT {0}, {1}){s}")
        .duckdb("count(DISTINCT CAST({0} AS STRING) || ':' || {1}){s}"),
    form(1, LONG, &[INT, INT], "regr_count({0}, {1}){s}").duckdb("count({0} + {1}){s}"),
    form(1, DBL, &[INT], "median({0}){s}"),
    form(5, BOOL, &[BOOL], "bool_or({0}){s}"),
    form(5, BOOL, &[BOOL], "bool_and({0}){s}"),
];

/// Window functions that give ties the same value.
pub(crate) const RANKS: &[Form] =
    &[form(1, INT, &[], "rank(){s}"), form(1, INT, &[], "dense_rank(){s}")];

/// Window functions that depend on the order of ties, and take no frame.
pub(crate) const POSITIONS: &[Form] = &[
    form(10, INT, &[], "row_number(){s}"),
    form(1, INT, &[], "ntile(3){s}"),
    form(2, ANY, &[ANY], "lag({0}){s}"),
    form(1, ANY, &[ANY], "lead({0}, 2){s}"),
    form(1, INT, &[INT], "lead({0}, 1, 0){s}"),
];

/// Window functions that depend on the order of ties, and take a frame.
pub(crate) const FRAME_VALUES: &[Form] = &[
    form(2, ANY, &[ANY], "first_value({0}){s}"),
    form(2, ANY, &[ANY], "last_value({0}){s}"),
    form(1, ANY, &[ANY], "nth_value({0}, 2){s}"),
];

pub(crate) const ROW_FRAMES: &[&str] = &[
    "ROWS 1 PRECEDING",
    "ROWS UNBOUNDED PRECEDING",
    "ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING",
    "ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING",
    "ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING",
    "ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
];

pub(crate) const PEER_FRAMES: &[&str] = &[
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND CURRENT ROW",
];

/// RANGE frames with an offset. They need exactly one sort key, of type INT.
pub(crate) const DISTANCE_FRAMES: &[&str] = &[
    "RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING",
    "RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING",
    "RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
];

pub(crate) const SCALAR_SUBQUERY: Form = form(1, ANY, &[], "({q})");

/// Predicates on a subquery, which has a column of the type of each argument, if there is any.
pub(crate) const SUBQUERY_TESTS: &[Form] = &[
    form(10, BOOL, &[], "(EXISTS ({q}))"),
    form(10, BOOL, &[], "(NOT EXISTS ({q}))"),
    form(10, BOOL, &[ANY], "({0} IN ({q}))"),
    form(10, BOOL, &[ANY], "({0} NOT IN ({q}))"),
    form(1, BOOL, &[ANY], "({0} > ALL ({q}))"),
    form(1, BOOL, &[ANY], "({0} <= ANY ({q}))"),
    // DuckDB compares rows as structs, so it gets the standard's definition of IN.
    form(3, BOOL, &[ANY, ANY], "(({0}, {1}) IN ({q}))")
        .duckdb("(true IN (SELECT i0 = {0} AND i1 = {1} FROM ({q}) AS i(i0, i1)))"),
    form(3, BOOL, &[ANY, ANY], "(({0}, {1}) NOT IN ({q}))")
        .duckdb("(true NOT IN (SELECT i0 = {0} AND i1 = {1} FROM ({q}) AS i(i0, i1)))"),
];

/// What GROUP BY may make of its keys. `{keys}` stands for all of them, and `{last}` for the last.
pub(crate) const GROUPING_SETS: &[&str] = &[
    "ROLLUP ({keys})",
    "CUBE ({keys})",
    "GROUPING SETS (({keys}), ({last}), ())",
    "GROUPING SETS (({keys}), ROLLUP ({last}), ({keys}))",
];

pub(crate) const HINTS: &[&str] =
    &["BROADCAST(r2)", "MERGE(r1, r2)", "REPARTITION(2)", "COALESCE(1)"];
