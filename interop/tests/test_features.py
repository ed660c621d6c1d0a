"""Spark and delta-sql take turns on a table with each writer feature, and with all at once."""

import concurrent.futures

import pytest
from deltalake import DeltaTable

from harness.engines import StatementError, delta_rs_rows

# Maps each table feature to the column, clause or property that enables it.
FEATURES = {
    "appendOnly": {"property": "delta.appendOnly = true"},
    "invariants": {"column": "required INT NOT NULL", "value": "1"},
    "checkConstraints": {"property": "delta.constraints.positive = 'k > 0'"},
    "generatedColumns": {"column": "twice INT GENERATED ALWAYS AS (k * 2)"},
    "allowColumnDefaults": {"column": "city STRING DEFAULT 'Wien'"},
    "changeDataFeed": {"property": "delta.enableChangeDataFeed = true"},
    "columnMapping": {"property": "delta.columnMapping.mode = 'name'"},
    "identityColumns": {"column": "serial BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 5 INCREMENT BY 3)"},
    "deletionVectors": {"property": "delta.enableDeletionVectors = true"},
    "rowTracking": {"property": "delta.enableRowTracking = true"},
    "timestampNtz": {"column": "clock TIMESTAMP_NTZ", "value": "TIMESTAMP_NTZ '2024-03-31 02:30:00'"},
    "domainMetadata": {"property": "delta.feature.domainMetadata = 'supported'"},
    "v2Checkpoint": {"property": "delta.checkpointPolicy = 'v2'"},
    "icebergCompatV2": {"property": "delta.enableIcebergCompatV2 = true"},
    "clustering": {"clause": "CLUSTER BY (k)"},
    "vacuumProtocolCheck": {"property": "delta.feature.vacuumProtocolCheck = 'supported'"},
    "inCommitTimestamp": {"property": "delta.enableInCommitTimestamps = true"},
    "typeWidening": {"property": "delta.enableTypeWidening = true"},
    "variantType": {
        "column": "doc VARIANT",
        "value": """parse_json('{"a": 1, "b": [1.5, "x"], "c": "y"}')""",
    },
    "variantShredding": {"property": "delta.enableVariantShredding = true"},
    "materializePartitionColumns": {
        "property": "delta.feature.materializePartitionColumns = 'supported'",
        "clause": "PARTITIONED BY (k)",
    },
    "checkpointProtection": {"property": "delta.feature.checkpointProtection = 'supported'"},
}
EXCLUSIVE = ["appendOnly", "icebergCompatV2", "materializePartitionColumns"]
CASES = {name: [name] for name in FEATURES} | {
    "variantShredding": ["variantType", "variantShredding"],
    "all": [name for name in FEATURES if name not in EXCLUSIVE],
}


@pytest.mark.parametrize("case", CASES)
def test_taking_turns(spark, ours, case):
    names = CASES[case]

    def parts(kind):
        return [FEATURES[name][kind] for name in names if kind in FEATURES[name]]

    t = f"delta.`{ours.path('t')}`"
    columns = ", ".join(["k INT", "n SMALLINT", *parts("column")])
    properties = ", ".join(["delta.checkpointInterval = 4", *parts("property")])
    ours.sql(f"CREATE TABLE t ({columns}) {' '.join(parts('clause'))} TBLPROPERTIES ({properties})")
    [(features,)] = ours.sql("SELECT tableFeatures FROM (DESCRIBE DETAIL t)")
    assert set(names) <= set(features)

    given = [FEATURES[name]["column"].split()[0] for name in names if "value" in FEATURES[name]]
    shown = ["k", "n", *(column.split()[0] for column in parts("column"))]
    shown = ", ".join(name.replace("doc", "to_json(doc)") for name in shown)
    tracked = ", _metadata.row_id, _metadata.row_commit_version" if "rowTracking" in names else ""
    query, expected = f"SELECT {shown}{tracked} FROM {t}", {}

    for first, engine in [(1, ours), (4, spark), (7, ours)]:
        before = ours.sql(query)
        rows = ", ".join(f"({', '.join([str(k), '0', *parts('value')])})" for k in range(first, first + 3))
        engine.sql(f"INSERT INTO {t} ({', '.join(['k', 'n', *given])}) VALUES {rows}")
        expected |= dict.fromkeys(range(first, first + 3), 0)
        # After the first turn, each engine updates a row that the other engine wrote.
        changed = max(first - 2, 1)
        if "appendOnly" not in names:
            engine.sql(
                f"MERGE INTO {t} t USING (SELECT * FROM VALUES ({changed}), ({first + 2}) AS v(key)) s "
                f"ON k = key WHEN MATCHED AND k = {changed} THEN UPDATE SET n = 1 WHEN MATCHED THEN DELETE"
            )
            expected[changed] = 1
            del expected[first + 2]
        if "typeWidening" in names and first > 1:
            engine.sql(f"ALTER TABLE {t} ALTER COLUMN n TYPE {'INT' if engine is spark else 'BIGINT'}")
        if tracked:
            engine.sql(f"OPTIMIZE {t}")
        after = ours.sql(query)
        assert {row[0]: row[1] for row in after} == expected
        assert {row for row in before if row[0] != changed} <= set(after)
        if tracked:
            assert {(row[0], row[-2]) for row in before} <= {(row[0], row[-2]) for row in after}
    assert spark.sql(query) == after
    for unique in ["serial"] * ("identityColumns" in names) + ["_metadata.row_id"] * bool(tracked):
        assert ours.sql(f"SELECT count(DISTINCT {unique}) FROM t") == [(len(expected),)]


def test_racing_writers_never_share_an_identity_or_a_row_id(ours):
    ours.sql(
        "CREATE TABLE t (id BIGINT GENERATED BY DEFAULT AS IDENTITY, n BIGINT) "
        "TBLPROPERTIES (delta.enableRowTracking = true)"
    )

    def write(writer):
        # Odd-numbered writers supply explicit identity values, and so never conflict.
        values = f"(id, n) SELECT -100 * {writer} - id, 0" if writer % 2 else "(n) SELECT id"
        try:
            ours.sql(f"INSERT INTO t {values} FROM range(50)")
        except StatementError as error:
            assert "identity column" in str(error) and writer % 2 == 0
            return 0
        return 50

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        rows = sum(pool.map(write, range(24)))
    assert rows > 12 * 50
    counts = "SELECT count(*), count(DISTINCT id), count(DISTINCT _metadata.row_id) FROM t"
    assert ours.sql(counts) == [(rows,) * 3]


def test_each_continues_the_other_s_clone(spark, ours):
    spark.sql("CREATE TABLE s (id INT) TBLPROPERTIES (delta.enableDeletionVectors = true)")
    spark.sql("INSERT INTO s VALUES (1), (2), (3), (4)")
    spark.sql("DELETE FROM s WHERE id = 1")
    ours.sql(f"CREATE TABLE c SHALLOW CLONE delta.`{spark.path('s')}`")
    spark.sql(f"DELETE FROM delta.`{ours.path('c')}` WHERE id = 2")
    spark.sql(f"CREATE TABLE d SHALLOW CLONE delta.`{ours.path('c')}`")
    ours.sql(f"DELETE FROM delta.`{spark.path('d')}` WHERE id = 3")
    assert ours.sql("FROM c") == [(3,), (4,)]
    assert spark.sql("SELECT * FROM d") == [(4,)]
    assert spark.sql("SELECT * FROM s") == [(2,), (3,), (4,)]


@pytest.mark.parametrize("dropper", ["ours", "spark"])
def test_dropping_features_lets_older_engines_back_in(spark, ours, dropper):
    t = f"delta.`{ours.path('t')}`"
    ours.sql(
        "CREATE TABLE t (id INT) TBLPROPERTIES (delta.enableDeletionVectors = true, "
        "delta.enableTypeWidening = true); INSERT INTO t VALUES (1), (2), (3); DELETE FROM t WHERE id = 1"
    )
    first, second = (ours, spark) if dropper == "ours" else (spark, ours)
    first.sql(f"ALTER TABLE {t} DROP FEATURE deletionVectors")
    second.sql(f"INSERT INTO {t} VALUES (4)")
    ours.sql("ALTER TABLE t ALTER COLUMN id TYPE BIGINT; ALTER TABLE t DROP FEATURE typeWidening")
    rows = [(2,), (3,), (4,)]
    assert delta_rs_rows(ours.path("t"), "SELECT id FROM t") == spark.sql(f"SELECT * FROM {t}") == rows
    assert spark.sql(f"SELECT * FROM {t} VERSION AS OF 2") == rows[:2]

    ours.sql(
        "ALTER TABLE t SET TBLPROPERTIES (delta.dropFeatureTruncateHistory.retentionDuration = '0 hours');"
        "ALTER TABLE t DROP FEATURE checkpointProtection TRUNCATE HISTORY"
    )
    DeltaTable(ours.path("t")).delete("id = 2")
    assert ours.sql("FROM t") == spark.sql(f"SELECT * FROM {t}") == rows[1:]
