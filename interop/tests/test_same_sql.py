"""Runs each script in `scripts/` on Spark and on delta-sql. Each script must leave a table `t`.

A statement after the line `-- fails` must fail on both.
"""

from pathlib import Path

import pytest

from harness.engines import StatementError

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.sql"))


def operations(engine, path):
    return [(row[0], row[4]) for row in engine.sql(f"DESCRIBE HISTORY delta.`{path}`")]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_has_the_same_effects(script, spark, ours):
    # delta-sql runs each statement in a new process, so earlier SET statements are repeated before it.
    settings = ""
    for text in script.read_text().split(";\n")[:-1]:
        sql = "\n".join(line for line in text.splitlines() if not line.startswith("--"))
        if "-- fails" in text:
            for engine, prefix in [(spark, ""), (ours, settings)]:
                with pytest.raises(StatementError) as refusal:
                    engine.sql(prefix + sql)
                assert "syntax" not in str(refusal.value).lower(), sql
        elif sql.startswith(("SET", "RESET")):
            spark.sql(sql)
            settings += f"{sql};"
        else:
            expected, actual = spark.sql(sql), ours.sql(settings + sql)
            assert not sql.startswith("SELECT") or actual == expected, sql
            if sql.startswith("SELECT") and " FROM t" in sql:
                assert spark.sql(sql.replace(" FROM t", f" FROM delta.`{ours.path('t')}`")) == expected, sql

    expected = spark.sql("SELECT * FROM t")
    assert ours.sql("SELECT * FROM t") == expected
    assert spark.sql(f"SELECT * FROM delta.`{ours.path('t')}`") == expected
    assert ours.sql(f"SELECT * FROM delta.`{spark.path('t')}`") == expected
    assert spark.sql(f"DESCRIBE delta.`{ours.path('t')}`") == spark.sql(f"DESCRIBE delta.`{spark.path('t')}`")
    assert operations(spark, ours.path("t")) == operations(ours, spark.path("t"))
