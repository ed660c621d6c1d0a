"""Fixtures for the engines and object stores."""

import uuid

import pytest

from harness import servers
from harness.engines import Ours, Spark


@pytest.fixture(scope="session")
def jvm(tmp_path_factory):
    spark = Spark(tmp_path_factory.mktemp("spark"))
    yield spark
    spark.session.stop()


@pytest.fixture
def spark(jvm):
    """Returns Spark with a new, empty current schema. `spark.path(t)` gives the folder of its table `t`."""
    schema = f"s{uuid.uuid4().hex}"
    jvm.sql(f"CREATE SCHEMA {schema}")
    jvm.sql(f"USE {schema}")
    jvm.path = lambda table: str(jvm.warehouse / f"{schema}.db" / table)
    return jvm


@pytest.fixture
def ours(tmp_path):
    return Ours(str(tmp_path))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with servers.azurite(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@pytest.fixture
def ours_on(request, ours):
    """Returns a function that gives delta-sql an empty warehouse on "disk", "minio" or "azurite"."""

    def on(store):
        if store == "disk":
            return ours
        server = request.getfixturevalue(store)
        return Ours(f"{server.url}/{uuid.uuid4().hex}", server.environment)

    return on
