CREATE TABLE t (id INT NOT NULL, price DECIMAL(5, 2), p STRING) PARTITIONED BY (p);
INSERT INTO t VALUES (7, 1.5, 'a');
-- fails
ALTER TABLE t ADD CONSTRAINT dear CHECK (price > 2);
ALTER TABLE t ADD CONSTRAINT Halves CHECK (id / 2 <> 3 AND concat(p, '\n') <> 'b\n' AND price > 0);
-- fails
INSERT INTO t VALUES (6, 1, 'a');
-- fails
INSERT INTO t VALUES (1, 1, 'b');
-- fails
INSERT INTO t VALUES (1, NULL, 'a');
-- fails
INSERT INTO t VALUES (1, 1, '');
-- fails
INSERT INTO t VALUES (NULL, 1, 'a');
ALTER TABLE t DROP CONSTRAINT halves;
ALTER TABLE t SET TBLPROPERTIES ('delta.appendOnly' = 'true');
INSERT INTO t VALUES (6, 1, 'a');
-- fails
INSERT OVERWRITE t VALUES (1, 1, 'a');
