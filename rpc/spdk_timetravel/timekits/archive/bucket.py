# SPDX-License-Identifier: BSD-3-Clause
"""Keeps an archive's objects in S3. boto3 finds the credentials, and retries with back-off.

Whoever has the host's credentials can hide a locked object under a delete marker or a newer
version. So this lists versions, and always reads the oldest.
"""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import boto3
import urllib3
from botocore import exceptions
from botocore.config import Config

from ..errors import Failure, Unreachable
from .objects import parse_name
from .storage import Damage, Lock, Stored, Taken

_URL = re.compile(r"s3://([A-Za-z0-9._-]{3,255})(?:/(.*))?", re.DOTALL)
_THREADS = 16
_ATTEMPTS = 6
# boto3 does not retry these once the body has begun to arrive.
_CUT_SHORT = (
    exceptions.IncompleteReadError,
    exceptions.HTTPClientError,
    urllib3.exceptions.HTTPError,
)
_WRONG_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken"}
_PASSING = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "BadDigest"}


class Bucket:
    def __init__(self, url: str) -> None:
        match = _URL.fullmatch(url)
        if not match:
            # It is not shown, since it may hold a password.
            raise Failure(
                "an S3 address is s3://BUCKET/PREFIX. The server and the credentials come from "
                "AWS_ENDPOINT_URL and the other AWS settings"
            )
        self._bucket = match[1]
        self._prefix = "".join(f"{part}/" for part in (match[2] or "").split("/") if part)
        self.url = f"s3://{self._bucket}/{self._prefix}".removesuffix("/")
        with self._errors("connect to"):
            self._s3 = _connect()

    def prepare(self, *, locks: bool) -> None:
        if not locks:
            return
        with self._errors("read the Object Lock settings of", "GetBucketObjectLockConfiguration"):
            try:
                reply = self._s3.get_object_lock_configuration(Bucket=self._bucket)
            except exceptions.ClientError as error:
                if _code(error) not in ("ObjectLockConfigurationNotFoundError", "NotImplemented"):
                    raise
                reply = {}
        if reply.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled") != "Enabled":
            raise Failure(
                f"the bucket {self._bucket} does not have Object Lock. Turn that on for the "
                "bucket, or leave --lock out"
            )

    def entries(self) -> Iterator[Stored]:
        originals: dict[str, Stored] = {}
        for version in self._versions(self._prefix):
            name = version["Key"].removeprefix(self._prefix)
            # A delete marker has no size. A name's versions come from the newest to the oldest.
            if "Size" in version:
                entry = Stored(
                    name, version["Size"], version["LastModified"], version.get("VersionId")
                )
                is_covered = name in originals or not version.get("IsLatest", True)
                originals[name] = replace(entry, is_covered=is_covered)
        return iter(originals.values())

    def read(self, entry: Stored, limit: int | None = None) -> bytes:
        request = self._address(entry)
        if limit is not None and limit < entry.size:
            request["Range"] = f"bytes=0-{limit - 1}"
        with self._errors(f"read {entry.name} from", "GetObject and s3:GetObjectVersion"):
            try:
                for _ in range(_ATTEMPTS - 1):
                    body = self._s3.get_object(**request)["Body"]
                    try:
                        return bytes(body.read())
                    except _CUT_SHORT:
                        body.close()
                return bytes(self._s3.get_object(**request)["Body"].read())
            except exceptions.ClientError as error:
                if _code(error) in ("NoSuchKey", "NoSuchVersion"):
                    raise Damage(f"{entry.name} is missing") from None
                raise

    def create(self, name: str, content: bytes, lock: Lock | None) -> Stored:
        request: dict[str, Any] = {"Bucket": self._bucket, "Key": self._prefix + name}
        # Object Lock demands a checksum, and this is the one that every server knows.
        digest = hashlib.md5(content, usedforsecurity=False).digest()
        request["ContentMD5"] = base64.b64encode(digest).decode()
        if lock:
            request |= {"ObjectLockMode": lock.mode, "ObjectLockRetainUntilDate": lock.until}
        needs = "PutObject and s3:PutObjectRetention" if lock else "PutObject"
        with self._errors(f"write {name} to", needs):
            try:
                reply = self._s3.put_object(Body=content, **request)
            except exceptions.ClientError as error:
                if _code(error) != "PreconditionFailed":
                    raise
                # It may be this very write, whose first answer was lost.
                reply = self._s3.get_object(Bucket=self._bucket, Key=request["Key"])
                if reply["Body"].read(len(content) + 1) != content:
                    raise Taken(f"{name} exists already") from None
        return Stored(name, len(content), datetime.now(UTC), reply.get("VersionId"))

    def extend(self, entries: Iterable[Stored], lock: Lock) -> None:
        def extend_one(entry: Stored) -> None:
            address = self._address(entry)
            retention = {"Mode": lock.mode, "RetainUntilDate": lock.until}
            try:
                self._s3.put_object_retention(Retention=retention, **address)
            except exceptions.ClientError as error:
                if _status(error) not in (400, 403):
                    raise
                # No lock can be shortened or given another mode, and this one may be either.
                present = self._retention(address)
                if not present or present["Mode"] == lock.mode:
                    if not present or present["RetainUntilDate"] < lock.until:
                        raise
                elif present["RetainUntilDate"] < lock.until:
                    retention["Mode"] = present["Mode"]
                    self._s3.put_object_retention(Retention=retention, **address)

        pool = ThreadPoolExecutor(_THREADS)
        try:
            with self._errors("extend the locks in", "PutObjectRetention"):
                list(pool.map(extend_one, entries))
        finally:
            pool.shutdown(cancel_futures=True)

    def erase(self, folder: str) -> None:
        def erase_one(version: dict[str, Any]) -> None:
            address = {key: version[key] for key in ("Key", "VersionId") if key in version}
            self._s3.delete_object(Bucket=self._bucket, **address)

        versions = list(self._versions(f"{self._prefix}{folder}/"))
        versions.sort(key=lambda version: version["Key"], reverse=True)
        needs = "DeleteObjectVersion, and an object cannot be deleted while it is locked"
        with self._errors(f"delete {folder} from", needs), ThreadPoolExecutor(_THREADS) as pool:
            for start in range(0, len(versions), _THREADS):
                list(pool.map(erase_one, versions[start : start + _THREADS]))

    def _retention(self, address: dict[str, Any]) -> Any:
        try:
            return self._s3.get_object_retention(**address)["Retention"]
        except exceptions.ClientError:
            return None

    def _versions(self, prefix: str) -> Iterator[dict[str, Any]]:
        """Those of the archive's objects, and their delete markers."""
        with self._errors("list", "ListBucketVersions"):
            try:
                yield from self._listing("list_object_versions", prefix)
            except exceptions.ClientError as error:
                if _code(error) != "NotImplemented":
                    raise
                yield from self._listing("list_objects_v2", prefix)

    def _listing(self, method: str, prefix: str) -> Iterator[dict[str, Any]]:
        for page in self._s3.get_paginator(method).paginate(Bucket=self._bucket, Prefix=prefix):
            for kind in ("Contents", "Versions", "DeleteMarkers"):
                for version in page.get(kind, ()):
                    if parse_name(version["Key"].removeprefix(self._prefix)):
                        yield version

    def _address(self, entry: Stored) -> dict[str, Any]:
        address = {"Bucket": self._bucket, "Key": self._prefix + entry.name}
        return address | ({"VersionId": entry.version} if entry.version else {})

    @contextmanager
    def _errors(self, action: str, needs: str = "") -> Iterator[None]:
        """Gives the server's code for an error but not its text, which may repeat a key."""
        cannot = f"cannot {action} {self.url}"
        try:
            yield
        except exceptions.ClientError as error:
            code, status = _code(error), _status(error)
            if status >= 500 or status in (408, 429) or code in _PASSING:
                raise Unreachable(f"{cannot}: the server keeps answering {code}") from None
            if code in _WRONG_KEYS:
                raise Failure(f"{cannot}: the credentials were refused ({code})") from None
            if code == "NoSuchBucket":
                raise Failure(f"{cannot}: there is no bucket {self._bucket}") from None
            hint = f". That needs the permission s3:{needs}" if status == 403 else ""
            raise Failure(f"{cannot}: the server answered {code}{hint}") from None
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            raise Failure(
                f"{cannot}: there are no credentials. Set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            ) from None
        except (exceptions.ConnectionError, *_CUT_SHORT) as error:
            raise Unreachable(f"{cannot}: {_without_passwords(error)}") from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise Failure(f"{cannot}: {_without_passwords(error)}") from None


def _connect() -> Any:
    attempts = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": _ATTEMPTS}
    settings = {
        "retries": {"mode": "standard", **attempts},
        "connect_timeout": 10,
        "max_pool_connections": _THREADS,
        # Newer versions would add checksums of kinds that many servers lack.
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    }
    known = {name: value for name, value in settings.items() if name in Config.OPTION_DEFAULTS}
    # Debian 12's boto3 reads neither variable, and would go to Amazon.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    s3 = boto3.session.Session().client("s3", endpoint_url=endpoint or None, config=Config(**known))
    # Nor does it have the parameter IfNoneMatch.
    s3.meta.events.register("before-call.s3.PutObject", _forbid_replacing)
    return s3


def _forbid_replacing(params: dict[str, Any], **_: object) -> None:
    params["headers"]["If-None-Match"] = "*"


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code") or _status(error))


def _status(error: Any) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _without_passwords(error: Exception) -> str:
    return re.sub(r"//[^/\s]*@", "//", str(error))
