"""Spark gives the results that the records of `sql-tests/` expect.

`skipif spark` marks a record that differs on purpose, and a comment above it gives the reason.
`pytest -s` prints why each skipped record was skipped.
"""

import os
import re
from collections import Counter
from pathlib import Path

import pytest
from pyspark.logger import PySparkLogger

from harness.replay import Replay, Verdict, targets
from harness.slt import records

SUITE = Path(__file__).parents[2] / "sql-tests"

# These files are about Delta tables, on which a statement costs Spark seconds. SQL_TESTS=all adds them.
TABLE_FILES = """
    alter_table changes_and_restore constraints create_and_insert defaults_and_identity delete_and_update
    merge names overwrite partitions schema_evolution struct_fields type_widening
"""
# These are about files in the warehouse, or about commands and reports that Spark lacks or words otherwise.
OUR_FILES = """
    catalog clone_and_drop_feature clone_sources collated_tables convert_and_export copy_into
    describe_and_show double_quotes erase export_formulas extensions fast_paths field_pruning foreign_files
    loaded_files locations metadata_column notebooks optimize paths protocol_features read_csv
    read_csv_options read_encodings_and_codecs read_json_and_parquet read_json_values row_tracking
    scan_filters skipping table_properties time_travel uniform vacuum_and_health
    zoneless_partitions
    across_catalogs app_versions catalogs deep_clone information_schema own_settings rename tool_statements
    transactions
"""
LEFT_OUT = (OUR_FILES if os.environ.get("SQL_TESTS") == "all" else OUR_FILES + TABLE_FILES).split()
FILES = sorted(file.stem for file in SUITE.glob("*.slt") if file.stem not in LEFT_OUT)

# Outside of TABLE_FILES a table is plain Parquet, which is much faster, unless such a statement names it.
# Only a Delta table takes text for a date or a timestamp.
NEEDS_DELTA = re.compile(
    r"^(UPDATE|DELETE|MERGE|ALTER|CREATE OR REPLACE)|TBLPROPERTIES|VARIANT|^CREATE.*\w (DATE|TIMESTAMP)[,)]"
)

SETTINGS = {
    # Spark's operators are the reference for NaN and -0.0, not Parquet's filters.
    "spark.sql.parquet.filterPushdown": "false",
    "spark.sql.timeType.enabled": "true",
    "spark.sql.adaptive.enabled": "false",
}


@pytest.fixture
def connect(spark):
    """Returns a function that opens a session on a new schema. A session's settings end with it."""
    # PySpark logs each error with its Java stack.
    PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True
    schema = spark.session.catalog.currentDatabase()

    def connect():
        session = spark.session.newSession()
        for name, value in SETTINGS.items():
            session.conf.set(name, value)
        session.sql(f"USE {schema}")
        return session

    return connect


@pytest.mark.parametrize("name", FILES)
def test_spark_agrees(name, connect):
    script = list(records(SUITE / f"{name}.slt"))
    delta_tables = {
        table
        for record in script
        for statement in record.statements()
        if NEEDS_DELTA.search(statement)
        for table in targets(statement)
    }
    is_about_tables = name in TABLE_FILES.split()
    replay = Replay(connect, needs_delta=lambda table: is_about_tables or table in delta_tables)

    counts, differences = Counter(), []
    for record in script:
        verdict, reason = replay.judge(record)
        counts[verdict] += 1
        if verdict is Verdict.DIFFERS:
            differences.append(f"{name}.slt:{record.line}\n{record.sql}\n{reason}")
        elif verdict is Verdict.SKIPPED:
            print(f"{name}.slt:{record.line} skipped: {reason}")
    print(f"{name}.slt:", ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict))

    if differences:
        pytest.fail("\n\n".join(differences), pytrace=False)
    # A broken set-up must not pass. In a file about tables, one change that Spark lacks hides many records.
    least_share = 0.1 if is_about_tables else 0.5
    assert len(script) - counts[Verdict.SKIPPED] >= least_share * len(script), "too few records were compared"
