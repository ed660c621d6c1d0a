CREATE TABLE t (
  n INT, price DECIMAL(6, 2), s STRING, day DATE, a ARRAY<INT>, st STRUCT<x: INT, y: STRING>,
  due DATE GENERATED ALWAYS AS (date_add(day, CASE WHEN n THEN 30 END)),
  flags INT DEFAULT 6.0 & 3,
  CONSTRAINT coded CHECK (s RLIKE '^[[:alpha:]]+[[:digit:]]$'),
  CONSTRAINT small CHECK (greatest(n) BETWEEN 1 AND 5 = true),
  CONSTRAINT early CHECK (day - DATE '2031-01-01' < 365)
) TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported');

INSERT INTO t (n, price, s, day, a, st) VALUES
  (1, 2.50, 'ab1', DATE '2031-04-13', array(1, 2), named_struct('x', 7, 'y', 'p')),
  (2, 7.00, 'c2', DATE '2031-05-01', array(2), named_struct('x', 8, 'y', 'q'));
