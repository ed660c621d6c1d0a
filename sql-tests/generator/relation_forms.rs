//! The forms that give a relation: generators, and clauses that reshape the rows of a query.

use crate::forms::{ANY, Form, INT, LONG, Slot, TEXT, form};
use crate::types::{Field, Type};

/// A [`Form`] whose result is a relation. None gives more than six rows for a row of its input.
#[derive(Debug, PartialEq)]
pub(crate) struct RelationForm {
    pub(crate) form: Form,
    columns: &'static [(&'static str, Slot)],
}

impl RelationForm {
    /// Returns the relation's fields, given the types of the arguments.
    pub(crate) fn fields(&self, arguments: impl IntoIterator<Item = Type>) -> Vec<Field> {
        let variable = self.form.params.iter().zip(arguments).find(|(slot, _)| slot.is_none());
        let any = variable.map_or(Type::Int, |(_, ty)| ty);
        self.columns.iter().map(|(name, slot)| (*name, slot.unwrap_or(any))).collect()
    }
}

const fn relation(
    params: &'static [Slot],
    columns: &'static [(&'static str, Slot)],
    spark: &'static str,
    duckdb: &'static str,
) -> RelationForm {
    RelationForm { form: form(1, ANY, params, spark).duckdb(duckdb), columns }
}

/// Generators. Their arguments can use the relations before them in FROM.
pub(crate) const GENERATORS: &[RelationForm] = &[
    relation(&[ANY, ANY], &[("k", ANY)], "explode(array({0}, {1}))", "(SELECT unnest([{0}, {1}]))"),
    relation(
        &[ANY, ANY],
        &[("k", ANY)],
        "explode(array_compact(array({0}, {1})))",
        "(SELECT e FROM (SELECT unnest([{0}, {1}]) AS e) WHERE e IS NOT NULL)",
    ),
    relation(
        &[INT],
        &[("a", INT)],
        "explode(sequence(0, abs({0} % 3)))",
        "(SELECT CAST(unnest(generate_series(0, abs({0} % 3))) AS INT))",
    ),
    relation(
        &[ANY, INT],
        &[("j", INT), ("k", ANY)],
        "posexplode(array_repeat({0}, {1} % 3))",
        "(SELECT CAST(unnest(range({1} % 3)) AS INT), {0})",
    ),
    relation(
        &[ANY, ANY],
        &[("s", TEXT), ("k", ANY)],
        "explode(map('a', {0}, 'b', {1}))",
        "(SELECT unnest(['a', 'b']), unnest([{0}, {1}]))",
    ),
    relation(
        &[ANY, INT, ANY],
        &[("k", ANY), ("b", INT)],
        "inline(array(named_struct('p', {0}, 'q', {1}), named_struct('p', {2}, 'q', 1)))",
        "(SELECT unnest([{0}, {2}]), unnest([{1}, 1]))",
    ),
    relation(
        &[INT, TEXT, INT],
        &[("a", INT), ("s", TEXT)],
        "stack(2, {0}, {1}, {2})",
        "(SELECT unnest([{0}, {2}]), unnest([{1}, NULL]))",
    ),
];

/// Queries that read another. The parameters are the columns of that query, and `{q}` stands for
/// it as the relation `i` with the columns `i0`, `i1` and so on.
pub(crate) const RESHAPINGS: &[RelationForm] = &[
    relation(
        &[ANY, INT, INT],
        &[("k", ANY), ("n", LONG), ("j", LONG)],
        "SELECT * FROM {q} PIVOT (sum(i2) FOR i1 IN (1, 2 AS two))",
        "SELECT i0, sum(i2) FILTER (i1 = 1), sum(i2) FILTER (i1 = 2) FROM {q} GROUP BY i0",
    ),
    relation(
        &[INT, TEXT, ANY],
        &[("a", INT), ("b", ANY), ("j", ANY), ("k", ANY), ("m", ANY)],
        "SELECT * FROM {q} PIVOT (min(i2) AS low, max(i2) AS high FOR i1 IN ('a', 'b'))",
        "SELECT i0, min(i2) FILTER (i1 = 'a'), max(i2) FILTER (i1 = 'a'), \
         min(i2) FILTER (i1 = 'b'), max(i2) FILTER (i1 = 'b') FROM {q} GROUP BY i0",
    ),
    relation(
        &[INT, ANY, ANY],
        &[("a", INT), ("s", TEXT), ("k", ANY)],
        "SELECT * FROM {q} UNPIVOT (cell FOR origin IN (i1 AS a, i2 AS b))",
        "SELECT * FROM (SELECT i0, unnest(['a', 'b']), unnest([i1, i2]) AS e FROM {q}) \
         WHERE e IS NOT NULL",
    ),
    relation(
        &[ANY, ANY],
        &[("s", TEXT), ("k", ANY)],
        "SELECT * FROM {q} UNPIVOT INCLUDE NULLS (cell FOR origin IN (i0, i1))",
        "SELECT unnest(['i0', 'i1']), unnest([i0, i1]) FROM {q}",
    ),
    relation(
        &[ANY, INT],
        &[("k", ANY), ("a", INT)],
        "SELECT e.* FROM (SELECT CASE WHEN i1 <> 1 THEN struct(*) END AS e FROM {q})",
        "SELECT CASE WHEN i1 <> 1 THEN i0 END, nullif(i1, 1) FROM {q}",
    ),
    relation(
        &[ANY, INT],
        &[("k", ANY), ("b", INT), ("n", LONG)],
        "SELECT e.i0, o.e.i1, count(*) FROM (SELECT struct(i.*) AS e FROM {q}) AS o GROUP BY e",
        "SELECT i0, i1, count(*) FROM {q} GROUP BY i0, i1",
    ),
    relation(
        &[INT, ANY, ANY],
        &[("a", INT), ("j", INT), ("k", ANY)],
        "SELECT * EXCEPT (i1, i2), posexplode_outer(if(i0 > 1, array(i1, i2), NULL)) FROM {q}",
        "SELECT i0, unnest(if(i0 > 1, [0, 1], [NULL])), unnest(if(i0 > 1, [i1, i2], [NULL])) \
         FROM {q}",
    ),
    relation(
        &[INT, ANY, INT],
        &[("a", INT), ("k", ANY), ("b", INT)],
        "FROM {q} |> EXTEND i0 + i2 AS e |> SET i0 = e % 3 |> WHERE i.i0 <> 1 |> DROP i2",
        "SELECT (i0 + i2) % 3, i1, i0 + i2 FROM {q} WHERE i0 <> 1",
    ),
    relation(&[INT, ANY], &[("j", INT), ("k", ANY)], RECURSION, RECURSION),
];

const RECURSION: &str = "WITH RECURSIVE steps(e, carried) AS (SELECT i0 % 3, i1 FROM {q} \
    UNION ALL SELECT e + 1, carried FROM steps WHERE e < 2) SELECT * FROM steps";
