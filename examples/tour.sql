-- A tour of delta-sql. It needs an empty warehouse:
--   delta-sql "$(mktemp -d)" -f examples/tour.sql

-- Each statement that writes makes one new version of the table.
CREATE TABLE orders (
  id       BIGINT NOT NULL,
  customer STRUCT<name: STRING, city: STRING>,
  amount   DECIMAL(10, 2) COMMENT 'in euros',
  day      DATE
) PARTITIONED BY (day);

INSERT INTO orders VALUES
  (1, struct('Acme', 'Wien'),    120.50, DATE '2024-01-15'),
  (2, struct('Globex', 'Linz'),   75.00, DATE '2024-01-15'),
  (3, struct('Acme', 'Wien'),     19.99, DATE '2024-01-16');

INSERT INTO orders (id, amount, day)
SELECT id, id * 1.25, date_add(DATE '2024-02-01', id DIV 250) FROM range(100, 1000);

-- Names ignore case, and decimals are exact.
SELECT Customer.City, count(*) AS orders, sum(amount) AS total
FROM Orders GROUP BY ALL ORDER BY total DESC;

-- Earlier versions stay readable, also side by side.
SELECT * FROM orders VERSION AS OF 1 ORDER BY id;

SELECT count(*) AS added_by_version_2
FROM orders@v2 AS now LEFT ANTI JOIN orders@v1 AS before USING (id);

SELECT version, operation, operationMetrics['numOutputRows'] AS rows_written
FROM (DESCRIBE HISTORY orders);

-- The log knows each file's partition and value ranges...
SELECT partition_values, num_records, stats FROM delta_files('orders') ORDER BY path LIMIT 3;

-- ...so a query opens only the files that can match.
SELECT regexp_extract(plan, 'files=(\\d+ of \\d+)') AS files_read
FROM (EXPLAIN SELECT * FROM orders WHERE id BETWEEN 600 AND 610)
WHERE plan LIKE '%files=%';

-- Corrections and upserts are single statements.
DELETE FROM orders WHERE id IN (SELECT max(id) FROM orders);
UPDATE orders SET customer.city = 'Graz' WHERE customer.name = 'Globex';

MERGE INTO orders AS o
USING (VALUES (3, 24.99), (4, 10.00)) AS fix (id, amount) ON o.id = fix.id
WHEN MATCHED THEN UPDATE SET amount = fix.amount
WHEN NOT MATCHED THEN INSERT (id, amount, day) VALUES (fix.id, fix.amount, DATE '2024-01-16');

-- See what they changed, and undo it.
SELECT * FROM table_diff('orders', 2, 5, 'id') ORDER BY id, _change_type DESC;
RESTORE orders TO VERSION AS OF 2 DRY RUN;
RESTORE orders TO VERSION AS OF 2;

-- The health report says when a table needs maintenance.
SELECT * FROM (DESCRIBE HEALTH orders) LIMIT 3;
OPTIMIZE orders ZORDER BY (amount);

-- A query's result can become a table.
CREATE TABLE daily AS SELECT day, sum(amount) AS total FROM orders GROUP BY day;

SHOW TABLES;
DESCRIBE daily;
