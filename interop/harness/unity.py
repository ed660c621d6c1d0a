"""Runs the open-source Unity Catalog server.

The server listens on every interface, so it and its clients run in a network that has only loopback.
"""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import pyspark

from harness.engines import TOOLS
from harness.servers import Server, free_port, running
from harness.sts import token_service

SOURCES = Path(__file__).parents[1] / "unity"
INSTALLED = TOOLS / "unity"
CATALOG = "main"
ROLE = "arn:aws:iam::000000000000:role/dummy"


def isolation() -> list[str] | None:
    """Returns the start of a command that runs in a new network, or None if none can be made."""
    for as_user in [[], ["--map-root-user"]]:
        start = ["unshare", "--net", *as_user, "sh", "-c", 'ip link set lo up && exec "$@"', "isolated"]
        if shutil.which("unshare") and subprocess.run([*start, "true"], capture_output=True).returncode == 0:
            return start
    return None


def _check_isolated() -> None:
    interfaces = json.loads(subprocess.check_output(["ip", "-json", "address"]))
    if [interface["ifname"] for interface in interfaces if "UP" in interface["flags"]] != ["lo"]:
        raise RuntimeError("Unity Catalog may only run in a network of its own: see tests/test_unity.py")


def install() -> None:
    """Fetches the server and compiles Spark's stand-in connector, unless that has been done."""
    sources = "".join(file.read_text() for file in sorted(SOURCES.iterdir()) if file.is_file())
    stamp = INSTALLED / "stamp"
    if stamp.exists() and stamp.read_text() == sources:
        return
    shutil.rmtree(INSTALLED, ignore_errors=True)
    into = [f"-D{option}Directory={INSTALLED}/server" for option in ["output", "markers"]]
    fetch = ["mvn", "--quiet", "--batch-mode", "dependency:copy-dependencies", *into]
    subprocess.run(fetch, cwd=SOURCES, check=True)
    jars = f"{Path(pyspark.__file__).parent}/jars/*:{TOOLS}/jars/*"
    compiler = ["javac", "-proc:none", "-nowarn", "-cp", jars, "-d", str(INSTALLED / "connector")]
    subprocess.run([*compiler, SOURCES / "UCSingleCatalog.java"], check=True)
    stamp.write_text(sources)


@dataclass
class Unity:
    """A running server with the catalog `main`. `token` is its administrator's."""

    url: str
    token: str
    folder: Path

    def call(self, path: str, body: Any = None) -> Any:
        """Sends a GET, or a POST if there is a body, and returns the answer."""
        request = Request(
            f"{self.url}/api/2.1/unity-catalog/{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        with build_opener(ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def load(self, schema: str, table: str) -> Any:
        return self.call(f"delta/v1/catalogs/{CATALOG}/schemas/{schema}/tables/{table}")

    def spark_settings(self) -> dict[str, str]:
        prefix = f"spark.sql.catalog.{CATALOG}"
        return {
            "spark.driver.extraClassPath": f"{INSTALLED}/connector:{TOOLS}/jars/*",
            prefix: "io.unitycatalog.spark.UCSingleCatalog",
            f"{prefix}.uri": self.url,
            f"{prefix}.token": self.token,
        }


@contextmanager
def unity(folder: Path, store: Server) -> Iterator[Unity]:
    """Starts a server that keeps managed tables in `folder`, and has `store` issue keys for its bucket."""
    _check_isolated()
    keys = store.environment
    settings = {
        "server": {
            "server.env": "dev",
            "server.authorization": "enable",
            "server.managed-table.enabled": "true",
            "storage-root.tables": (folder / "managed").as_uri(),
            "server.external-local-roots": str(folder / "external"),
            "s3.bucketPath.0": store.url,
            "s3.region.0": keys["AWS_REGION"],
            "s3.awsRoleArn.0": ROLE,
            "s3.accessKey.0": keys["AWS_ACCESS_KEY_ID"],
            "s3.secretKey.0": keys["AWS_SECRET_ACCESS_KEY"],
            "aws.masterRoleArn": ROLE,
            "aws.region": keys["AWS_REGION"],
            "aws.accessKey": keys["AWS_ACCESS_KEY_ID"],
            "aws.secretKey": keys["AWS_SECRET_ACCESS_KEY"],
        },
        "hibernate": {
            "hibernate.connection.driver_class": "org.h2.Driver",
            "hibernate.connection.url": f"jdbc:h2:file:{folder}/database;DB_CLOSE_DELAY=-1",
        },
    }
    for name in ["etc/conf", "managed", "external"]:
        (folder / name).mkdir(parents=True)
    for name, values in settings.items():
        lines = (f"{key}={value}\n" for key, value in values.items())
        (folder / f"etc/conf/{name}.properties").write_text("".join(lines))

    java = ["java", "-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{INSTALLED}/server/*"]
    server = [*java, "io.unitycatalog.server.UnityCatalogServer"]
    environment = {**keys, "AWS_EC2_METADATA_DISABLED": "true"}
    subprocess.run([*server, "--upgrade-schema"], cwd=folder, check=True, capture_output=True)
    url = f"http://127.0.0.1:{(port := free_port())}"
    health = f"{url}/api/2.1/unity-catalog/catalogs"
    with (
        token_service(store) as service,
        running(
            [*server, "--port", str(port)], {**environment, "AWS_ENDPOINT_URL_STS": service}, health, folder
        ),
    ):
        sign = [*java, "io.unitycatalog.server.security.AdminTokenCommand"]
        started = Unity(url, subprocess.check_output(sign, cwd=folder, text=True).split()[-1], folder)
        started.call("catalogs", {"name": CATALOG})
        started.call(
            "credentials", {"name": "keys", "purpose": "STORAGE", "aws_iam_role": {"role_arn": ROLE}}
        )
        started.call("external-locations", {"name": "bucket", "url": store.url, "credential_name": "keys"})
        yield started
