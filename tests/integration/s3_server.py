"""A SeaweedFS S3 server on loopback."""

import http.client
import json
import os
import random
import socket
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from urllib.parse import quote

import pytest
from pyarrow import fs

from tests.support import need_program

KEY, SECRET, READER = "lake-writer", "7/never+print/this", "lake-reader"
NARROW = "lake-narrow"  # reaches only narrow/day=1
BUCKET, REGION = "lake", "us-east-1"
SERVICES = "master", "volume", "filer", "s3"


@contextmanager
def running_server(folder):
    server = S3Server(folder, need_program("weed"))
    try:
        with pytest.MonkeyPatch.context() as patch:  # so that even a URL without settings stays on loopback
            for name, value in server.environment().items():
                patch.setenv(name, value)
            server.start()
            yield server
    finally:
        server.kill()


class S3Server:
    def __init__(self, folder, program):
        self._folder, self._program, self.process = folder, program, None
        self._ports = dict(zip(SERVICES, _free_ports(len(SERVICES)), strict=True))
        self.address = f"127.0.0.1:{self._ports['s3']}"
        actions = {KEY: ["Admin", "Read", "Write", "List"], READER: ["Read", "List"]}
        actions[NARROW] = [f"{action}:{BUCKET}/narrow/day=1/*" for action in ("Read", "List")]
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": allowed}
            for key, allowed in actions.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))

    def environment(self):
        """With keys that the server refuses, so that no test passes on them."""
        return {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "unknown",
            "AWS_SECRET_ACCESS_KEY": "unknown",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def url(self, path, key=KEY, secret=SECRET, bucket=BUCKET):
        query = f"endpoint_override={self.address}&scheme=http&region={REGION}"
        return f"s3://{key}:{quote(secret, safe='')}@{bucket}/{path}?{query}"

    def filesystem(self, **options):
        """It waits for a busy machine, but does not try again."""
        settings = {
            "access_key": KEY,
            "secret_key": SECRET,
            "connect_timeout": 60,
            "request_timeout": 60,
            "retry_strategy": fs.AwsStandardS3RetryStrategy(1),
        }
        return fs.S3FileSystem(
            endpoint_override=self.address, scheme="http", region=REGION, **settings | options
        )

    def start(self):
        options = [
            *("-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=50"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
            *(f"-{service}.port={port}" for service, port in self._ports.items()),
        ]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self._program, "server", *options], cwd=self._folder, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 120
        while not self._stores():
            assert self.process.poll() is None and time.monotonic() < deadline, (
                self._folder / "log"
            ).read_text()
            time.sleep(0.2)

    def _stores(self):
        with suppress(OSError), closing(http.client.HTTPConnection(self.address, timeout=5)) as connection:
            connection.request("GET", "/healthz")
            connection.getresponse()
            filesystem = self.filesystem(allow_bucket_creation=True)
            filesystem.create_dir(BUCKET)
            with filesystem.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(os.urandom(1 << 16))
            return True
        return False

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def _free_ports(count):
    """Each service also takes the port 10,000 above its own. Both lie below those that clients are given."""
    ports = []
    with ExitStack() as held:
        while len(ports) < count:
            port = random.SystemRandom().randrange(12_000, 22_000)
            with suppress(OSError):
                for each in port, port + 10_000:
                    held.enter_context(socket.socket()).bind(("127.0.0.1", each))
                ports.append(port)
    return ports
