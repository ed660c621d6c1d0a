#!/bin/sh
# Made ../format_2_names. The argument is a binary that stores views in catalog format 2.
cd "$(dirname "$0")" || exit 1
lake="$1 --warehouse ../format_2_names"
$lake -c "
CREATE TABLE t (a INT, s STRING DEFAULT upper('x'), g BIGINT GENERATED ALWAYS AS (a*2L), CONSTRAINT small CHECK (a+1<10))
  TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported');
INSERT INTO t (a, s) VALUES (1, 'p'), (2, 'q');
CREATE VIEW texts AS SELECT a+1, *, cast(a+2 as string), a!=2, s  like 'p%', case when a=1 then 'one' end FROM t;
CREATE VIEW counts (n, most) AS SELECT * FROM (SELECT count( * ), max(a)::bigint FROM t);
CREATE VIEW inner_text AS SELECT \`a + 1\` AS next FROM (SELECT a+1 FROM t)"
$lake pipeline run p.sql
