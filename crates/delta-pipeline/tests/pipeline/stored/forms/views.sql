CREATE VIEW literals AS SELECT hex(0x1F), $q$a$b$q$, DECIMAL(4, 1) '3', 6 XOR 3, greatest(4), (1, 2);
CREATE VIEW precedence AS SELECT n BETWEEN 2 AND 3 = false, ~n * 2, true IS DISTINCT FROM n IN (1) FROM t;
CREATE VIEW comma_join AS SELECT a.n, b.n AS m, id FROM t a, t b RIGHT JOIN range(2) ON b.n = id;
CREATE VIEW repeated_name AS SELECT * FROM (t a JOIN t b ON a.n = b.n + 1) both_sides;
CREATE VIEW outer_name AS SELECT n FROM t WHERE EXISTS (SELECT 1 FROM t a, t b WHERE n = 2);
CREATE VIEW typed_alias AS SELECT left.k FROM (SELECT 1) AS left (k STRING);
CREATE VIEW having_alias AS SELECT n AS m, count() FROM t GROUP BY m HAVING sum(m) > 1 LIMIT NULL;
CREATE VIEW groupings AS SELECT n, s, grouping(n, s), grouping(s) FROM t GROUP BY ROLLUP (n, s);
CREATE VIEW paired AS SELECT explode(a), explode(array(s)), count(*) OVER () FROM t;
CREATE VIEW grouped_elements AS SELECT explode(a) AS e, count(*) FROM t GROUP BY e;
CREATE VIEW struct_fields AS SELECT n, unnest(st), (st).y FROM t;
CREATE VIEW unnested AS SELECT * FROM unnest([4, 5], ['x']);
CREATE VIEW tuples AS SELECT j.c1, j FROM (SELECT json_tuple('{"a": 1, "b": "x"}', 'a', 'b') AS j);
CREATE VIEW windows AS SELECT n, rank() OVER (), lag(n) OVER (ORDER BY n ROWS 1 PRECEDING),
  nth_value(s, -1) OVER (ORDER BY n), count(*) OVER (ORDER BY day RANGE '20 days' PRECEDING) FROM t;
CREATE VIEW conversions AS SELECT CASE WHEN n - 1 THEN 'more' END, n & price, date_add(day, price), a[0.0],
  timestamp_millis('1500'), round(1.25D, n), map(s, 1) = map('c2', 1) FROM t;
CREATE VIEW times AS SELECT day + TIME '10:30:00', day - DATE '2031-04-01', to_date('3/4/2031', 'dd/MM/yyyy'),
  TIMESTAMP '2031-01-31' + (INTERVAL 1 MONTH + INTERVAL 1.5 HOURS), day + INTERVAL 1 DECADE FROM t;
CREATE VIEW patterns AS SELECT regexp_extract(s, '([[:digit:]])'), s LIKE '\\a%', arrays_zip(a, a)[0]['2'] FROM t;
CREATE VIEW factorials AS WITH RECURSIVE f (k, product) AS (
  SELECT 1, 1 UNION ALL SELECT k + 1, product * (k + 1) FROM f WHERE k < 15
) SELECT max(product), approx_distinct(k) FROM f;
CREATE VIEW loose_arguments AS SELECT regexp_replace('5 usd', 'usd', '$') AS sign, regexp_replace('ab', '(a)', '${1}0${1}x') AS braces,
  'é' RLIKE '\\u{e9}' AS escape, typeof(1, 2) AS kind, initcap(array('a', 'b')) AS listed, sqrt(TIMESTAMP '1970-01-01 00:00:09') AS root,
  year(timestamp_seconds(DATE '2031-04-13')) AS year, col1.c1 AS second FROM (VALUES ((1, 2)));
CREATE VIEW loose_operands AS SELECT string(TIME '23:00:00' + INTERVAL 2 HOURS) AS late, 1e400 > 1 AS huge, xxhash64(map('a', 1)) AS hashed,
  (SELECT size(collect_set(m)) FROM (VALUES (map(1, 2)), (map(1, 2))) AS v (m)) AS maps, (SELECT `values`.col1 FROM (VALUES (7))) AS seven
  FROM (SELECT 1 AS k) AS a JOIN (SELECT 1 AS k) AS b USING (a.k);
CREATE VIEW inner_names AS SELECT t.n, v.`k:1`, v.k, `n <> 1` FROM (SELECT n AS n, n != 1 FROM t),
  (SELECT * FROM (SELECT 5 AS k) AS a, (SELECT 6 AS k) AS b) AS v;
CREATE VIEW name_of_two_tables AS SELECT n FROM t WHERE EXISTS (SELECT 1 FROM (SELECT * FROM t AS a, t AS b) WHERE n = 2);
CREATE VIEW keywords AS SELECT * EXCEPT top FROM (
  SELECT current_date > DATE '2000-01-01' AS is_later, max(`all`) AS top, count(*) AS rows
  FROM (SELECT n AS `all`, DATE '1999-01-01' AS `current_date` FROM t) GROUP BY ALL
);
CREATE VIEW idle_clauses AS SELECT * REPLACE (0 AS missing), sum(n) OVER (w ORDER BY n) AS total FROM (SELECT n FROM t) ORDER BY -1;
CREATE VIEW sorted AS (SELECT DISTINCT n AS m FROM t ORDER BY n + 1) UNION ALL
  (SELECT unnest(a) FROM t ORDER BY unnest(a) LIMIT 1) UNION ALL SELECT explode(a) FROM t GROUP BY unnest(a);
CREATE VIEW fields AS SELECT `t.st.y` FROM (SELECT unnest(st) AS both FROM t);
CREATE VIEW series AS SELECT id, (SELECT count(*) FROM generate_series(1, NULL)) AS none FROM range(0, (SELECT max(n) FROM t));
CREATE VIEW days AS SELECT CASE n WHEN 1 THEN day ELSE n END AS picked, greatest(day, n) AS later FROM t UNION SELECT 3, 4;
CREATE VIEW offsets AS SELECT n, count(*) OVER (ORDER BY timestamp(day) RANGE 1 PRECEDING) AS months,
  count(*) OVER (ORDER BY n ROWS INTERVAL '1' PRECEDING) AS rows,
  count(*) OVER (ORDER BY n RANGE BETWEEN CURRENT ROW AND 9999999999 FOLLOWING) AS rest FROM t;
CREATE VIEW maps AS SELECT get(m, 'a') AS got, element_at(m, 1) AS numbered, m = NULL AS unknown, m IN (m) AS listed,
  CASE m WHEN m THEN 'same' END AS matched FROM (SELECT map('a', 7) AS m);
CREATE VIEW invalid_values AS SELECT next_day(day, s) AS no_day, next_day(day, 'tue') AS tuesday, parse_url(s || ' é', 'HOST') AS host, 'on'::BOOLEAN AS is_on,
  string(TIME '00:00:60') AS leap, DATE '2031-01-01' + (TIME '20:00:00' + TIME '04:00:00') = DATE '2031-01-02' AS is_next,
  INTERVAL 5 NANOSECOND IS NOT NULL AS tiny, string(arrow_cast(price, 'Decimal256(50, 2)')) AS wide FROM t;
CREATE VIEW removed_functions AS SELECT trunc_date(day, 'MM') AS month, parse_time('13.04.2031', '%d.%m.%Y') AS parsed,
  java_replacement(r'a\$\\$1\b') AS replacement, date_part('''year''', day) AS year FROM t;
CREATE VIEW sorted_by_all AS SELECT n, year(timestamp_millis(timestamp(day))) AS year FROM (SELECT *, -n AS `all` FROM t) ORDER BY ALL LIMIT 1;
CREATE VIEW partial_times AS SELECT parse_time('13/4/99', '%d/%m/%y') AS century, parse_time('13 Apr at 10', '%d %b at %H') AS hour;
CREATE VIEW date_series AS SELECT * FROM generate_series(DATE '2031-04-29', (SELECT max(day) FROM t), INTERVAL 1 DAY);
