"""delta-sql reads the plain files and table data files that other programs write."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.engines import StatementError

DIGESTS = "SELECT id, md5(CAST(id AS STRING)) AS digest FROM range(0, 20000, 1, 1)"
KEY = "0e37df36-f698-11e6-8dd4-cb9ced3df976"


def from_duckdb(path, query, options=""):
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=offline) as connection:
        connection.sql(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")


def test_text_in_each_of_sparks_codecs(spark, ours):
    for codec in ["bzip2", "deflate", "gzip", "lz4", "snappy"]:
        spark.session.sql(DIGESTS).write.mode("append").json(ours.path("in"), compression=codec)
    right = "digest = md5(CAST(id AS STRING))"
    assert ours.sql(f"SELECT count(*) FROM '{ours.path('in')}' WHERE {right}") == [(100_000,)]


def test_parquet_in_each_of_sparks_codecs(spark, ours):
    rows = spark.session.sql(f"SELECT *, array(digest, NULL) AS list FROM ({DIGESTS})")
    for codec, version in [("gzip", "v1"), ("zstd", "v1"), ("lz4_raw", "v1"), ("lz4", "v1"), ("lz4", "v2")]:
        options = {"compression": codec, "parquet.writer.version": version}
        rows.write.mode("append").options(**options).parquet(ours.path("t"))
    right = "digest = md5(CAST(id AS STRING)) AND list[0] = digest"
    assert ours.sql(f"SELECT count(*) FROM '{ours.path('t')}' WHERE {right}") == [(100_000,)]
    ours.sql(f"CONVERT TO DELTA parquet.`{ours.path('t')}`")
    assert ours.sql(f"SELECT count(*) FROM t WHERE id % 4 = 1 AND {right}") == [(25_000,)]


@pytest.mark.parametrize("has_dictionary", [False, True])
@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_a_damaged_page_is_refused_in_a_file_and_in_a_table(ours, tmp_path, codec, has_dictionary):
    (tmp_path / "t").mkdir()
    file = tmp_path / "t" / "part.parquet"
    options = {"compression": codec, "use_dictionary": has_dictionary, "write_statistics": False}
    pq.write_table(
        pa.table({"flat": ["payA"], "nested": [["payB"]]}), file, write_page_checksum=True, **options
    )
    ours.sql(f"CONVERT TO DELTA parquet.`{file.parent}`")
    assert ours.sql("SELECT flat, nested[0] FROM t") == [("payA", "payB")]
    file.write_bytes(file.read_bytes().replace(b"pay", b"pax"))
    for source in ["t", f"'{file}'"]:
        for column in ["flat", "nested"]:
            with pytest.raises(StatementError, match="checksum"):
                ours.sql(f"SELECT {column} FROM {source}")


def test_uuids_and_intervals_are_text_at_any_depth(ours, tmp_path):
    file = tmp_path / "odd.parquet"
    term = "INTERVAL '14 months 3 days'"
    from_duckdb(file, f"SELECT '{KEY}'::UUID AS id, {term} AS term, [{{'u': id, 't': term}}] AS list")
    assert ours.sql(f"SELECT id, term, list[0].u, list[0].t FROM '{file}'") == [(KEY, "14 mons 3 days") * 2]
    as_bytes = f"SELECT lower(hex(id)) FROM read_files('{file}', schema => 'id BINARY')"
    assert ours.sql(as_bytes) == [(KEY.replace("-", ""),)]
    with pytest.raises(StatementError, match="Delta lacks"):
        ours.sql(f"CONVERT TO DELTA parquet.`{tmp_path}`")


def test_variants_keep_their_fields_however_they_are_stored(spark, ours, tmp_path):
    (tmp_path / "shredded").mkdir()
    query = "SELECT {'n': 5, 's': 'x'}::VARIANT AS v"
    from_duckdb(tmp_path / "shredded/v.parquet", query, ", SHREDDING {v: 'STRUCT(n INTEGER)'}")
    query = """SELECT parse_json('{"n":5,"s":"x"}') AS v, array(v, NULL) AS list"""
    spark.session.sql(query).write.parquet(ours.path("spark"))
    expected = [('{"n":5,"s":"x"}',)]
    for source in [f"'{tmp_path}/shredded'", f"'{ours.path('spark')}'"]:
        assert ours.sql(f"SELECT to_json(v) FROM {source}") == expected
        assert ours.sql(f"SELECT v FROM read_files({source}, schema => 'v STRING')") == expected
    assert ours.sql(f"SELECT to_json(list) FROM '{ours.path('spark')}'") == [('[{"n":5,"s":"x"},null]',)]
    with pytest.raises(StatementError, match="shredded"):
        ours.sql(f"CONVERT TO DELTA parquet.`{tmp_path}/shredded`")
