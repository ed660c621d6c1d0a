//! Tests of what the grammar makes of ambiguous text, of spans, and of limits.

use delta_error::{ErrorClass, Result};

use crate::ast::{Expr, ExprKind, Query, Visitor, walk_expr};
use crate::{Quotes, parse_data_type, parse_expr, parse_query, parse_schema, parse_with};

const QUERIES: [&str; 6] = [
    "WITH RECURSIVE r(n) AS (VALUES 1 UNION ALL SELECT n + 1 FROM r) SELECT /*+ MERGE(r) */ -(n + 2) * 3L, 'é' 'b' FROM r",
    "SELECT CASE a WHEN 1 THEN x -> x[0].f ELSE v:a[1]::ARRAY<MAP<INT, DATE>> END FROM t@v2 TABLESAMPLE (3 ROWS) AS u (a)",
    "FROM a, LATERAL (SELECT 1) b LEFT JOIN c ON a.x NOT BETWEEN 1 AND 2 LATERAL VIEW explode(y) v AS z GROUP BY CUBE ((a), b)",
    "TABLE t |> AGGREGATE sum(x) FILTER (WHERE y NOT LIKE ANY ('a', r'b')) GROUP BY k |> PIVOT (max(s) FOR k IN (1 AS one))",
    "SELECT trim(LEADING 'x' FROM s), rank() OVER (w ROWS 1 PRECEDING), INTERVAL -'1:2' HOUR TO MINUTE FROM (DESCRIBE t) ORDER BY 1",
    "SELECT (a, b) IN ((SELECT 1, 2) EXCEPT (SELECT 3, 4)), {'k': [1, .5e1]}, X'F' FROM STREAM(t, k => 1) LIMIT 2",
];

fn query(sql: &str) -> Box<Query> {
    parse_query(sql, Quotes::Text).unwrap_or_else(|error| panic!("{sql}: {error}")).query
}

#[test]
fn expressions_mean_what_their_plain_forms_do() {
    for (written, plain) in [
        ("a | b ^ c & d << e + f * -g", "a | (b ^ (c & (d << (e + (f * (-g))))))"),
        ("a || b + c", "(a || b) + c"),
        ("NOT a = b IS NULL OR c AND d", "(NOT ((a = b) IS NULL)) OR (c AND d)"),
        ("a IS DISTINCT FROM b AND c", "(NOT a <=> b) AND c"),
        ("a ! IN (1) AND b !< 2", "(NOT a IN (1)) AND b >= 2"),
        ("a NOT NULL AND b !~~ $$'$$", "a IS NOT NULL AND b NOT LIKE '\\''"),
        ("- 1::STRING", "CAST(-1 AS STRING)"),
        ("-a::ARRAY<ARRAY<INT>>>b", "(-(CAST(a AS INT[][]))) > b"),
        ("x BETWEEN from AND to", "x BETWEEN `from` AND `to`"),
        ("(values = 1a) OR interval - 1 > case", "(`values` = `1a`) OR `interval` - 1 > `case`"),
        ("((SELECT 1) + 1)", "(SELECT 1) + 1"),
        ("trim(BOTH 'x' FROM s) || substr(s FROM 2)", "trim('x', s) || substring(s, 2)"),
        (
            "datediff(day, a, b) + datediff(day, b)",
            "timestampdiff('day', a, b) + datediff(`day`, b)",
        ),
        ("IDENTIFIER('t.`a b`')", "t.`a b`"),
        (r#"'it''s' r'\n' "\u00e9""#, r"'it\'s\\né'"),
    ] {
        let [left, right] = [written, plain].map(|sql| parse_expr(sql, Quotes::Text).unwrap());
        assert_eq!(left, right, "{written}");
    }
}

#[test]
fn queries_mean_what_their_plain_forms_do() {
    for (written, plain) in [
        ("FROM t WHERE a", "SELECT * FROM t WHERE a"),
        (
            "SELECT a order, b limit, from, FROM t window",
            "SELECT a AS `order`, b AS `limit`, `from` FROM t AS `window`",
        ),
        ("FROM a, b RIGHT JOIN c ON x", "FROM (a CROSS JOIN b) RIGHT JOIN c ON x"),
        ("FROM t GROUP BY a, b WITH CUBE", "FROM t GROUP BY CUBE (a, b)"),
        ("FROM t@v3 OFFSET 1 LIMIT 2", "FROM t FOR SYSTEM_VERSION AS OF '3' LIMIT 2 OFFSET 1"),
        ("FROM STREAM t WITH (k)", "FROM STREAM(t, k => TRUE)"),
    ] {
        assert_eq!(query(written), query(plain), "{written}");
    }
}

#[test]
fn a_type_is_shown_as_sql_that_means_the_same() {
    let schema = parse_schema(
        "`a b` DEC(5) NOT NULL COMMENT 'it''s', m: MAP<CHAR(2), INTERVAL DAY TO HOUR>, s STRUCT<>",
    )
    .unwrap();
    assert_eq!(parse_data_type(&schema.to_string()).unwrap(), schema);
    assert_eq!(parse_schema(&schema.to_string()).unwrap(), schema);
}

#[test]
fn the_span_of_an_expression_is_its_text() {
    struct Check<'a>(&'a str);

    impl Visitor<'_> for Check<'_> {
        fn expr(&mut self, expr: &Expr) -> Result<()> {
            let text = &self.0[expr.span.start..expr.span.end];
            // A version after `@` is no expression, and a star may be implied.
            if text != "v2" && !text.is_empty() {
                let parsed = parse_expr(text, Quotes::Text)?;
                // `a NOT IN (..)` is two nodes with one text.
                let is_negation =
                    matches!(&parsed.kind, ExprKind::Unary(_, inner) if **inner == *expr);
                assert!(parsed == *expr || is_negation, "{text}");
            }
            walk_expr(self, expr)
        }
    }

    for sql in QUERIES {
        Check(sql).query(&query(sql)).unwrap();
    }
}

#[test]
fn damaged_text_never_panics_and_errors_point_into_it() {
    let mut random = fastrand::Rng::with_seed(7);
    let statements = [
        "CREATE TABLE t (a CHAR(2) DEFAULT \"x\" PRIMARY KEY, CONSTRAINT c CHECK (a::ARRAY<ARRAY<INT>> > 1)) AS FROM u",
        "CREATE STREAMING TABLE t (CONSTRAINT c EXPECT (a)) AS FROM STREAM(cloud_files('p', 'csv')) s WITH (k = 1)",
    ];
    let texts: Vec<Vec<_>> =
        QUERIES.iter().chain(&statements).map(|sql| crate::code(sql)).collect();
    let all = texts.concat();
    for round in 0..4_000 {
        let mut words: Vec<_> = texts[round % texts.len()].iter().map(|token| token.text).collect();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..words.len());
            match random.u8(..4) {
                0 => words.truncate(at + 1),
                1 => words[at] = "",
                2 => words[at] = ["'", "/*", "r\"", "."][random.usize(..4)],
                _ => words.insert(at, all[random.usize(..all.len())].text),
            }
        }
        let mut sql = String::new();
        for word in words {
            let needs_space =
                word.starts_with(char::is_alphanumeric) && sql.ends_with(char::is_alphanumeric);
            sql.extend([if needs_space { " " } else { "" }, word]);
        }
        for error in
            [parse_with(&sql, Quotes::CheckedText).err(), crate::pipeline::parse(&sql).err()]
        {
            assert!(
                error.and_then(|error| error.span()).is_none_or(|span| sql.get(span).is_some()),
                "{sql}"
            );
        }
    }
}

#[test]
fn every_way_to_make_a_deep_tree_has_a_limit() {
    for (before, repeated, after) in [
        ("SELECT 1", " + 1", ""),
        ("SELECT ", "NOT ", "a"),
        ("SELECT ", "(", "a"),
        ("SELECT ", "CASE WHEN ", "a"),
        ("SELECT ", "x -> ", "a"),
        ("SELECT f()", ".a[0]", ""),
        ("SELECT a::", "ARRAY<", "INT"),
        ("SELECT a::INT", "[]", ""),
        ("FROM t", ", t", ""),
        ("FROM t", " UNION FROM t", ""),
        ("FROM t", " |> LIMIT 1", ""),
    ] {
        let sql = format!("{before}{}{after}", repeated.repeat(2_000));
        let error = parse_query(&sql, Quotes::Text).unwrap_err();
        assert_eq!(error.class(), ErrorClass::ExceedStatementLimit, "{repeated}: {error}");
    }
    query(&format!("SELECT 0{}", " + 1".repeat(1_000)));
}
