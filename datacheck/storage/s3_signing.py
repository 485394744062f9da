"""The keys for S3, and AWS's Signature Version 4 for a request without a body."""

from __future__ import annotations

import hashlib
import hmac
import os
import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

Keys = tuple[str, str, str | None]  # the access key, its secret and a session's token

_NO_BODY = hashlib.sha256().hexdigest()


def keys_for(options: Mapping[str, Any]) -> Callable[[], Keys] | None:
    """What gives the current keys, in pyarrow's order of places. None if only pyarrow can find them."""
    given = options["access_key"], options["secret_key"], options["session_token"]
    variables = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
    key, secret, token = given if given[0] else map(os.environ.get, variables)
    if key and secret:
        return lambda: (key, secret, token)
    if find_spec("botocore") is None:
        return None
    from botocore.session import get_session  # type: ignore[import-not-found,import-untyped,unused-ignore]

    credentials = get_session().get_credentials()  # It renews those of a role.
    return (lambda: credentials.get_frozen_credentials()[:3]) if credentials else None


def signed(
    method: str, resource: str, query: str, headers: Mapping[str, str], keys: Keys, region: str
) -> dict[str, str]:
    """The headers to send. The resource and the sorted query are quoted, and names are in lower case."""
    key, secret, token = keys
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    sent = {**headers, "x-amz-content-sha256": _NO_BODY, "x-amz-date": now}
    if token:
        sent["x-amz-security-token"] = token
    names = ";".join(sorted(sent))
    lines = "".join(f"{name}:{sent[name]}\n" for name in sorted(sent))
    request = "\n".join([method, resource, query, lines, names, _NO_BODY])
    scope = f"{now[:8]}/{region}/s3/aws4_request"
    to_sign = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(request.encode()).hexdigest()])
    digest = f"AWS4{secret}".encode()
    for step in (*scope.split("/"), to_sign):
        digest = hmac.digest(digest, step.encode(), "sha256")
    proof = f"Credential={key}/{scope}, SignedHeaders={names}, Signature={digest.hex()}"
    return sent | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}
