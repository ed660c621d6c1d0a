"""A stand-in for AWS STS on loopback, whose temporary keys work on MinIO."""

import hashlib
import hmac
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from harness.servers import Server


def _assume_role(keys: dict[str, str], policy: Any) -> bytes:
    """Asks MinIO for temporary keys that `policy` restricts, in a request signed with AWS's version 4."""
    body = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": json.dumps(policy)})
    url, now = keys["AWS_ENDPOINT_URL"], time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    scope = [now[:8], keys["AWS_REGION"], "sts", "aws4_request"]
    canonical = f"POST\n/\n\nhost:{urlsplit(url).netloc}\nx-amz-date:{now}\n\nhost;x-amz-date\n"
    canonical += hashlib.sha256(body.encode()).hexdigest()
    text = ["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(canonical.encode()).hexdigest()]
    signature = f"AWS4{keys['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in [*scope, "\n".join(text)]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    authorization = (
        f"AWS4-HMAC-SHA256 Credential={keys['AWS_ACCESS_KEY_ID']}/{'/'.join(scope)}, "
        f"SignedHeaders=host;x-amz-date, Signature={signature.hex()}"
    )
    request = Request(url, body.encode(), {"X-Amz-Date": now, "Authorization": authorization})
    with build_opener(ProxyHandler({})).open(request) as answer:
        return bytes(answer.read())


@contextmanager
def token_service(store: Server) -> Iterator[str]:
    """Yields the service's URL. MinIO issues the keys, and enforces the caller's policy for them."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            policy = json.loads(form["Policy"][0])
            # MinIO refuses a policy that has Unity Catalog's statement about KMS.
            policy["Statement"] = [part for part in policy["Statement"] if "kms:" not in json.dumps(part)]
            answer = _assume_role(store.environment, policy)
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{service.server_port}"
        finally:
            service.shutdown()
