# SPDX-License-Identifier: BSD-3-Clause
"""Archives on a real S3 server, and behind a proxy that makes it misbehave."""

import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest

from harness import s3_proxy
from harness.archives import Archive, check_copy, make_key
from harness.bases import FileBase
from harness.s3 import ACCESS_KEY, SECRET_KEY
from harness.s3_proxy import S3Proxy
from harness.volume import Volume


@pytest.fixture
def server(s3_server):
    return s3_server


@pytest.fixture
def proxy(server):
    with S3Proxy(server) as proxy:
        yield proxy


def versions(server, bucket):
    name = bucket.removeprefix("s3://")
    listed = server.client.list_object_versions(Bucket=name).get("Versions", [])
    return [{"Bucket": name, "Key": each["Key"], "VersionId": each["VersionId"]} for each in listed]


def locks(server, bucket):
    found = (server.client.get_object_retention(**each) for each in versions(server, bucket))
    return {(each["Retention"]["Mode"], each["Retention"]["RetainUntilDate"]) for each in found}


def test_the_server_listens_only_on_loopback(server):
    server.bucket()
    listening = subprocess.check_output(["ss", "-Hlntup"], text=True).splitlines()
    own = [line.split()[4] for line in listening if f"pid={server.process.pid}," in line]
    assert own and all(address.startswith("127.0.0.1:") for address in own)


def test_a_locked_archive_outlives_the_host_and_its_credentials(lab, volume, server, proxy):
    bucket, key = server.bucket(locks=True), make_key(lab.folder / "key")
    archive = Archive(volume, f"{bucket}/hosts/web", server.environment())
    good = volume.overwrite()
    archive.replicate(f"--recipient={key}", "--lock=1d", "--new-base-every=1h")
    [(mode, until)] = locks(server, bucket)
    assert mode == "COMPLIANCE" and until > datetime.now(UTC) + timedelta(days=1)

    # A later point needs the base, whose lock must grow with it.
    volume.write(0, 8)
    archive.replicate(f"--recipient={key}", "--lock=3d")
    [(_, until)] = locks(server, bucket)
    assert until > datetime.now(UTC) + timedelta(days=3)
    archive.replicate(f"--recipient={key}", "--lock=3d", "--new-base-after=1M")
    assert "locked" in archive.text("archive", "prune", archive.url, "--keep=0", "--yes")

    originals = versions(server, bucket)
    for number, each in enumerate(originals):
        if number % 3 > 0:
            server.client.put_object(Bucket=each["Bucket"], Key=each["Key"], Body=b"ransom")
        if number % 3 < 2:
            server.client.delete_object(Bucket=each["Bucket"], Key=each["Key"])
    volume.kill()

    # The proxy's pages end in the middle of an object's versions.
    other = Volume(lab, FileBase(lab, name="base1"))
    archive = Archive(other, archive.url, proxy.environment)
    verified = archive.do("verify", "--identity=key")
    assert verified["unpacked"] == verified["covered"] == len(originals)
    assert "deleted or replaced" in archive.fetch("web", "--identity=key")["errors"]
    check_copy(other, "web", volume.model, good)


def test_errors_throttling_and_pages_are_ridden_out(volume, server, proxy):
    bucket = server.bucket()
    archive = Archive(volume, f"{bucket}/web", proxy.environment)
    point = volume.overwrite()
    faults = {"PUT": [s3_proxy.THROTTLE, None, s3_proxy.LOSE_ANSWER], "GET": [s3_proxy.BREAK]}
    proxy.fault = lambda method, _: faults[method].pop(0) if faults.get(method) else None
    archive.replicate("--new-base-after=1M")
    assert faults == {"PUT": [], "GET": []}

    cuts = [s3_proxy.CUT_ANSWER]
    proxy.fault = lambda _, path: cuts.pop() if cuts and ".tta" in path else None
    archive.fetch("copy")
    check_copy(volume, "copy", point.data)
    assert not cuts and any("key-marker" in path for _, path in proxy.requests)

    # Some servers have no versions at all.
    proxy.fault = lambda _, path: s3_proxy.UNKNOWN if "?versions" in path else None
    archive.do("prune", "--keep=0", "--yes")
    assert {each["Key"].split("/")[1] for each in versions(server, bucket)} == {"000002"}


def test_lasting_faults_are_named_and_show_no_credentials(volume, server, proxy):
    bucket = server.bucket()
    archive = Archive(volume, f"{bucket}/web", proxy.environment | {"AWS_MAX_ATTEMPTS": "1"})
    errors = [archive.replicate("--lock=1d", code=1)]
    for fault in s3_proxy.DENY, s3_proxy.THROTTLE:
        proxy.fault = lambda method, _, fault=fault: fault if method == "PUT" else None
        errors.append(archive.replicate(code=1))
    archive.env = server.environment() | {"AWS_SECRET_ACCESS_KEY": f"not-{SECRET_KEY}"}
    errors.append(archive.replicate(code=1))
    causes = "does not have Object Lock", "s3:PutObject", "SlowDown", "credentials were refused"
    for error, cause in zip(errors, causes, strict=True):
        assert cause in error and ACCESS_KEY not in error and SECRET_KEY not in error
    assert versions(server, bucket) == []


def test_the_slower_of_two_writers_replaces_nothing(volume, server, proxy):
    url = f"{server.bucket()}/web"
    has_begun, may_go_on = threading.Event(), threading.Event()

    def hold_writes(method, _):
        if method == "PUT":
            has_begun.set()
            may_go_on.wait(60)

    proxy.fault = hold_writes
    slow, fast = Archive(volume, url, proxy.environment), Archive(volume, url, server.environment())
    process = slow.start("replicate", "tt0", url, "--once")
    assert has_begun.wait(60)
    point = volume.overwrite()
    fast.replicate()
    may_go_on.set()
    assert "something else is writing" in slow.finish(process, 1)[1]
    fast.fetch("copy")
    check_copy(volume, "copy", point.data)
