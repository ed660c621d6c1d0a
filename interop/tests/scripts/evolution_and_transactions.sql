CREATE TABLE t (id INT, s STRUCT<a: INT>);
-- fails
INSERT INTO t SELECT 1, named_struct('a', 1), 'x' AS extra;
SET spark.databricks.delta.schema.autoMerge.enabled = true;
INSERT INTO t SELECT 1, named_struct('a', 1, 'b', 0.5) AS s, 'x' AS extra;
INSERT INTO t BY NAME SELECT DATE '2024-01-01' AS day, 2 AS id;
RESET spark.databricks.delta.schema.autoMerge.enabled;
SET spark.databricks.delta.write.txnAppId = job;
SET spark.databricks.delta.write.txnVersion = 7;
INSERT INTO t (id) VALUES (3);
INSERT INTO t (id) VALUES (3);
SET spark.databricks.delta.write.txnVersion = 8;
INSERT INTO t (id) VALUES (5);
RESET spark.databricks.delta.write.txnAppId;
RESET spark.databricks.delta.write.txnVersion;
CREATE VIEW v (key) AS SELECT id FROM t WHERE id > 1;
SELECT * FROM v;
