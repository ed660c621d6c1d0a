"""Starts MinIO and Azurite on loopback, with dummy credentials."""

import base64
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import environ
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from azure.storage.blob import BlobServiceClient

from harness.engines import TOOLS

START_SECONDS = 180


@dataclass
class Server:
    """A running object store. `url` names a bucket, and `environment` has the endpoint and credentials."""

    url: str
    environment: dict[str, str]
    secret: str


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def _answers(url: str) -> bool:
    try:
        build_opener(ProxyHandler({})).open(url, timeout=1).close()
    except HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


@contextmanager
def running(
    command: Sequence[str | Path], environment: Mapping[str, str], health: str, folder: Path | None = None
) -> Iterator[None]:
    """Runs a server in `folder`, from when it answers at the URL `health`."""
    process = subprocess.Popen(
        command, env={"PATH": environ["PATH"], **environment}, cwd=folder, stdout=subprocess.DEVNULL
    )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _answers(health):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(0.1)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def minio(folder: Path) -> Iterator[Server]:
    address, user, secret = f"127.0.0.1:{free_port()}", "dummy-user", "dummy-secret"
    (folder / "data/bucket").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": secret, "HOME": str(folder)}
    with running(
        [TOOLS / "minio/bin/minio", "server", "--address", address, folder / "data"],
        {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", **settings},
        f"http://{address}/minio/health/cluster",
    ):
        environment = {
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_REGION": "us-east-1",
        }
        yield Server("s3://bucket", environment, secret)


@contextmanager
def azurite(folder: Path) -> Iterator[Server]:
    port, key = free_port(), base64.b64encode(b"dummy-secret").decode()
    endpoint = f"http://127.0.0.1:{port}/dummy"
    options = ["--disableTelemetry", "--skipApiVersionCheck", "--silent", "--location", str(folder)]
    with running(
        [
            TOOLS / "azurite/node_modules/.bin/azurite-blob",
            "--blobHost",
            "127.0.0.1",
            "--blobPort",
            str(port),
            *options,
        ],
        {"AZURITE_ACCOUNTS": f"dummy:{key}"},
        endpoint,
    ):
        connection = (
            f"DefaultEndpointsProtocol=http;AccountName=dummy;AccountKey={key};BlobEndpoint={endpoint}"
        )
        BlobServiceClient.from_connection_string(connection).create_container("container")
        yield Server("az://container", {"AZURE_STORAGE_CONNECTION_STRING": connection}, key)
