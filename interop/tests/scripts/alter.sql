CREATE TABLE t (id INT NOT NULL, p INT, s STRUCT<a: INT, v: VARCHAR(2)>, l ARRAY<STRUCT<x: INT>>) PARTITIONED BY (p);
INSERT INTO t VALUES (1, 1, struct(10, 'ab'), array(struct(5))), (2, 2, NULL, NULL);
ALTER TABLE t ADD COLUMNS (name STRING COMMENT 'who' AFTER id, s.free STRING FIRST, l.element.y DATE);
ALTER TABLE t ALTER COLUMN name FIRST;
ALTER TABLE t ALTER COLUMN id DROP NOT NULL;
ALTER TABLE t ALTER COLUMN p COMMENT 'where';
-- fails
ALTER TABLE t ADD COLUMN must INT NOT NULL;
-- fails
ALTER TABLE t RENAME COLUMN id TO k;
ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'team' = 'x');
INSERT INTO t (name, id, p) VALUES ('gone', 3, 1);
ALTER TABLE t RENAME COLUMN p TO `the part`;
ALTER TABLE t RENAME COLUMN s.a TO b;
ALTER TABLE t DROP COLUMNS (name, l.element.x);
ALTER TABLE t ADD COLUMN name STRING;
ALTER TABLE t UNSET TBLPROPERTIES ('team');
INSERT INTO t (name, id, `the part`) VALUES ('new', 4, 1);
SELECT id, name FROM t WHERE `the part` = 1;
