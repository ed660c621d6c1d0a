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
