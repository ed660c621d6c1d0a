CREATE TABLE t (b BOOLEAN, y TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, n DECIMAL(38, 10), s STRING,
  v VARCHAR(3), c CHAR(3), x BINARY, day DATE, at TIMESTAMP, ntz TIMESTAMP_NTZ, a ARRAY<INT>,
  m MAP<STRING, DATE>, r STRUCT<p: INT NOT NULL, q: STRING> COMMENT 'nested');
INSERT INTO t VALUES
  (true, -128, 2.9, 9007199254740993, 0.1, CAST('NaN' AS DOUBLE), 1234567890123456789012345678.0123456789,
   repeat('é', 40), 'abc', 'a', X'00ff', DATE '0001-01-01', TIMESTAMP '1969-12-31 23:59:59.999999',
   TIMESTAMP_NTZ '9999-12-31 23:59:59.999999', array(1, NULL), map('k', DATE '2024-02-29'),
   named_struct('p', 1, 'q', 'x'));
INSERT INTO t (i, d, r) VALUES (7, -0.0, named_struct('q', 2, 'p', 'by position'));
-- fails
INSERT INTO t (i) SELECT 3000000000;
-- fails
INSERT INTO t (v) VALUES ('abcd');
-- fails
INSERT INTO t (r) SELECT named_struct('p', CAST(NULL AS INT), 'q', 'x');
-- fails
INSERT INTO t (i) VALUES (1);
-- Each of these needs sound statistics.
SELECT i FROM t WHERE d > 5 AND l = 9007199254740993 AND s > repeat('é', 39)
  AND at > TIMESTAMP '1969-12-31 23:59:59.9995' AND n > 1234567890123456789012345678.0123456788;
