# SPDX-License-Identifier: BSD-3-Clause
"""A real S3 server, SeaweedFS, on 127.0.0.1.

with S3Server(folder) as server:
    url = server.bucket(locks=True) + "/web"
    subprocess.run([timekits, "replicate", "web", url], env=server.environment())

It stores nothing in its first 15 s, for which bucket() waits. So start it before other work.
A test can take the fixture s3_server.
"""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from harness.checks import wait_until
from harness.lab import ROOT

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"

_SERVICES = "master", "volume", "filer", "s3"


class S3Server:
    def __init__(self, folder: Path) -> None:
        self._data = folder / "seaweedfs"
        self._data.mkdir()
        self.log = folder / "seaweedfs.log"
        self._buckets = 0
        ports = _free_ports([f"{name}.port{kind}" for name in _SERVICES for kind in ("", ".grpc")])
        self._ports = ports
        self.port = ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        users = {"identities": [{"name": "test", "credentials": keys, "actions": ["Admin"]}]}
        (self._data / "users.json").write_text(json.dumps(users))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 1000,
            "volume.minFreeSpace": 0,
            "dir": ".",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "users.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        program = subprocess.check_output([ROOT / "scripts/get-seaweedfs.sh"], text=True).strip()
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [program, "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self._data,
                env={"HOME": str(self._data), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
                stdout=log,
                stderr=log,
            )
        self.client = boto3.session.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.endpoint,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, defaults_mode="legacy"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self._data)
        # No option moves these.
        for name in _SERVICES:
            port = self._ports[f"{name}.port.grpc"]
            Path(f"/tmp/seaweedfs-{name}-grpc-{port}.sock").unlink(missing_ok=True)

    def bucket(self, *, locks: bool = False) -> str:
        """Makes a new one, and returns its s3:// address."""
        wait_until(self._takes_objects, "the S3 server")
        self._buckets += 1
        name = f"bucket-{self._buckets}"
        self.client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=locks)
        return f"s3://{name}"

    def environment(self) -> dict[str, str]:
        """For a command. It has none of the user's AWS settings, and can find no other server."""
        return {name: value for name, value in os.environ.items() if name[:4] != "AWS_"} | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    def _takes_objects(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()[-4000:]
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="ready")
            # The very first write is let through early.
            for _ in range(2):
                self.client.put_object(Bucket="ready", Key="ready", Body=b"ready")
        except (BotoCoreError, ClientError):
            return False
        return True


def _free_ports(names: list[str]) -> dict[str, int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: held.getsockname()[1] for name, held in zip(names, sockets, strict=True)}
