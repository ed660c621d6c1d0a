"""Tests of COPY INTO and CONVERT TO DELTA, together with other engines and on object stores."""

import pytest
from deltalake import DeltaTable

from harness.engines import delta_rs_rows, duckdb_rows


def test_the_record_of_loads_survives_the_other_engines(spark, ours, tmp_path):
    table, load = f"delta.`{ours.path('t')}`", f"COPY INTO t FROM '{tmp_path}/in' FILEFORMAT = CSV"
    (tmp_path / "in").mkdir()
    for number in range(300):
        (tmp_path / "in" / f"{number}.csv").write_text(f"id\n{number}\n")
    ours.sql(
        "CREATE TABLE t (id BIGINT) TBLPROPERTIES (delta.setTransactionRetentionDuration = '0 days');" + load
    )

    def by_spark():
        spark.sql(f"INSERT INTO {table} VALUES (1000)")
        spark.sql(f"OPTIMIZE {table}")
        spark.checkpoint(ours.path("t"))

    def by_delta_rs():
        theirs = DeltaTable(ours.path("t"))
        theirs.delete("id = 1000")
        theirs.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
        theirs.create_checkpoint()

    for work, count in [(by_spark, 301), (by_delta_rs, 300)]:
        work()
        log = sorted((tmp_path / "t" / "_delta_log").glob("0*"))
        newest = max(file.name[:20] for file in log if "checkpoint" in file.name)
        for file in log:
            if file.name[:20] < newest:
                file.unlink()
        assert ours.sql(f"{load}; SELECT count(*) FROM t") == [(count,)]


def test_the_others_read_what_is_converted(spark, ours):
    folder = ours.path("t")
    rows = (
        "SELECT id, 'n' || id AS name, id / 8 AS x, CAST(id AS DECIMAL(22, 2)) AS d,"
        " named_struct('a', id) AS s,"
        " timestamp_seconds(id) AS at, if(id % 3 = 0, NULL, 'a/b %é:' || id % 3) AS p FROM range(30)"
    )
    spark.session.sql(rows).write.format("parquet").partitionBy("p").save(folder)
    ours.sql(f"CONVERT TO DELTA parquet.`{folder}` PARTITIONED BY (p STRING)")
    expected = spark.sql(rows)
    assert spark.sql(f"SELECT * FROM delta.`{folder}`") == ours.sql("FROM t") == expected
    query = "SELECT id, p FROM t WHERE d > 27 AND name > 'n2'"
    assert delta_rs_rows(folder, query) == duckdb_rows(folder, query) == ours.sql(query)
    assert len(ours.sql(query)) == 2
    spark.sql(f"DELETE FROM delta.`{folder}` WHERE id > 0")
    assert ours.sql("SELECT id FROM t") == [(0,)]


def test_spark_reads_headers_with_spaces_and_a_table_that_began_without_columns(spark, ours, tmp_path):
    (tmp_path / "in.csv").write_text("Net (EUR);Tag\n1,5;x\n")
    ours.sql("CREATE TABLE t")
    assert len(spark.sql(f"DESCRIBE HISTORY delta.`{ours.path('t')}`")) == 1
    ours.sql(f"COPY INTO t FROM '{tmp_path}/in.csv' COPY_OPTIONS ('mergeSchema' = 'true')")
    assert spark.sql(f"SELECT `Net (EUR)` FROM delta.`{ours.path('t')}`") == [(1.5,)]


@pytest.mark.parametrize("store", ["minio", "azurite"])
def test_files_on_a_store_are_written_found_and_loaded_once(store, ours_on):
    ours = ours_on(store)
    folder = f"{ours.warehouse}-landing"
    ours.sql(
        f"COPY (SELECT id, repeat('x', 2000) AS pad FROM range(6000)) TO '{folder}/day=1/a é.csv';"
        f"COPY (SELECT 6000 AS id) TO '{folder}/day=2/b.csv.gz';"
        f"COPY (SELECT 7 AS id) TO '{folder}/old/day=3/c.parquet'"
    )
    assert ours.sql(f"SELECT day, count(id) FROM '{folder}/day=?/*.csv*' GROUP BY ALL") == [(1, 6000), (2, 1)]
    ours.sql("CREATE TABLE t (id INT, pad STRING, day INT)")
    for source in [f"{folder}/day=2/b.csv.gz", folder, f"{folder}/*/*.csv*"]:
        ours.sql(f"COPY INTO t FROM '{source}' FILEFORMAT = CSV")
    assert ours.sql("SELECT count(*), count(DISTINCT id) FROM t") == [(6001, 6001)]
    assert ours.sql(f"CONVERT TO DELTA parquet.`{folder}/old`; FROM '{folder}/old'") == [(7, 3)]
