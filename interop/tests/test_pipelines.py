"""Tests of pipelines that read other engines' tables, and of the pipeline report in a browser."""

import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from playwright.sync_api import sync_playwright

from harness.engines import StatementError, delta_rs_rows

MARKUP = "<img src=x onerror=document.title=1>"


def test_a_stream_follows_the_commits_of_other_engines(spark, ours, tmp_path):
    source, script = spark.path("s"), tmp_path / "p.sql"

    def run(options=""):
        script.write_text(f"CREATE STREAMING TABLE t AS SELECT id FROM STREAM delta.`{source}` {options}")
        ours.pipeline("run", script)
        return [row[0] for row in delta_rs_rows(ours.path("t"), "SELECT id FROM t")]

    spark.sql("CREATE TABLE s AS SELECT id FROM range(2)")
    assert run() == [0, 1]
    write_deltalake(source, pa.table({"id": [2]}), mode="append")
    spark.sql("OPTIMIZE s")
    spark.sql("INSERT INTO s VALUES (3)")
    DeltaTable(source).optimize.compact()
    assert run() == [0, 1, 2, 3]
    spark.sql("UPDATE s SET id = 7 WHERE id = 0")
    spark.sql("INSERT INTO s VALUES (4)")
    with pytest.raises(StatementError, match="skipChangeCommits"):
        run()
    assert run("WITH (skipChangeCommits = true)") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("store", ["disk", "minio"])
def test_spark_s_change_feed_becomes_a_plain_table(spark, ours_on, store, tmp_path):
    ours, script = ours_on(store), tmp_path / "p.sql"
    script.write_text(f"""
        CREATE STREAMING TABLE t;
        CREATE FLOW f AS AUTO CDC INTO t FROM STREAM changes KEYS (id)
          APPLY AS DELETE WHEN _change_type = 'delete' SEQUENCE BY _commit_version COLUMNS id, city;
        CREATE TEMPORARY VIEW changes AS FROM STREAM table_changes('{spark.path("s")}')""")
    spark.sql("CREATE TABLE s (id INT, city STRING) TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    for change in [
        "INSERT INTO s VALUES (1, 'Wien'), (2, 'Linz')",
        "UPDATE s SET city = 'Graz' WHERE id = 1",
        "DELETE FROM s WHERE id = 2",
    ]:
        spark.sql(change)
        ours.pipeline("run", script)
        assert ours.sql("FROM t") == spark.sql("SELECT * FROM s")
    if store == "disk":
        assert spark.sql(f"SELECT * FROM delta.`{ours.path('t')}`") == [(1, "Graz")]


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        # Make every DNS lookup fail, so that the browser's background services cannot reach the network.
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        yield browser.new_page(viewport={"width": 1000, "height": 800})
        browser.close()


def test_the_report_shows_the_graph_and_keeps_text_as_text(ours, page, tmp_path):
    script, report = tmp_path / "<b>p.sql", tmp_path / "report.html"
    script.write_text(f"""
        CREATE STREAMING TABLE good (CONSTRAINT `{MARKUP}` EXPECT (id > 0) ON VIOLATION DROP ROW)
          AS FROM STREAM source;
        CREATE MATERIALIZED VIEW broken AS SELECT `{MARKUP}` AS n FROM good;
        CREATE MATERIALIZED VIEW behind AS FROM broken""")
    for write in ["CREATE TABLE source AS FROM range(4)", "INSERT INTO source VALUES (0), (5)"]:
        ours.sql(write)
        with pytest.raises(StatementError):
            ours.pipeline("run", script)
    ours.pipeline("report", script, "--output", report)

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert requests == [report.as_uri()]
    assert page.title() == "Pipeline <b>p"
    assert page.locator("img, script").count() == 0
    assert page.locator("#datasets .badge").all_inner_texts() == ["updated", "failed", "skipped"]
    assert MARKUP in page.locator("#datasets .message").first.inner_text()
    assert MARKUP in page.locator("#expectations tbody th").inner_text()
    rates = [bar.get_attribute("title").split()[-1] for bar in page.locator(".bar").all()]
    assert rates == ["75.0%", "50.0%"]

    assert page.locator(".node .name").all_text_contents() == ["source", "good", "broken", "behind"]
    assert page.locator(".edge").count() == 3
    boxes = [node.bounding_box() for node in page.locator(".node").all()]
    assert all(left["x"] + left["width"] < right["x"] for left, right in zip(boxes, boxes[1:], strict=False))
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
