"""Use any S3-compatible service as a store."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import batched
from typing import Any

from botocore.exceptions import BotoCoreError
from urllib3.exceptions import HTTPError

from kubereduce import heartbeat
from kubereduce.errors import ChangedObjectError, MissingObjectError, StorageError
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.retry import Backoff, waiting
from kubereduce.storage.s3_client import (
    Client,
    PastTheEndError,
    RefusedError,
    TransientError,
    UnsupportedError,
    bucket_and_key,
    copy_source,
)
from kubereduce.storage.s3_upload import Upload
from kubereduce.storage.store import CHUNK_BYTES, ArchivedEntry, Entry, Store

_MAX_COPY_BYTES = 4 * 2**30
_MAX_DELETE_KEYS = 1000
_DELETE_ERRORS = {"AccessDenied": RefusedError, "NotImplemented": UnsupportedError}


class S3Store(Store):
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._client = Client(settings)

    def stat(self, path: str) -> Entry | None:
        key = bucket_and_key(path)[1]
        if not key or key.endswith("/"):
            return None
        try:
            head = self._client.on_object("head_object", path)
        except MissingObjectError:
            return None
        except RefusedError:
            if self._may_be_an_object(path):
                raise
            return None
        return _entry(path, head["ContentLength"], head)

    def _may_be_an_object(self, path: str) -> bool:
        """Rights on `a/*` do not cover the key `a`, so a store will not say that it is missing."""
        key = bucket_and_key(path)[1]
        with suppress(UnsupportedError):
            for prefix in (key, f"{key}/"):
                with suppress(RefusedError):
                    page = next(self._pages(path, Prefix=prefix, MaxKeys=1))
                    return any(item["Key"] == key for item in page.get("Contents", ()))
        return True

    def walk(self, folder: str, prefix: str = "") -> Iterator[Entry]:
        bucket = bucket_and_key(folder)[0]
        for item in self._objects(folder, _key_prefix(folder) + prefix):
            if not item["Key"].endswith("/"):  # Consoles mark folders with empty objects.
                yield _entry(f"s3://{bucket}/{item['Key']}", item["Size"], item)

    def _objects(self, folder: str, start: str) -> Iterator[Any]:
        parent, page = start[: start.rfind("/") + 1], None
        try:
            for page in self._pages(folder, Prefix=start):
                yield from page.get("Contents", ())
        except UnsupportedError:
            if page or start == parent:
                raise
            # A directory bucket lists only whole folders.
            for page in self._pages(folder, Prefix=parent, Delimiter="/"):
                yield from (o for o in page.get("Contents", ()) if o["Key"].startswith(start))
                for inner in page.get("CommonPrefixes", ()):
                    if inner["Prefix"].startswith(start):
                        yield from self._objects(folder, inner["Prefix"])

    def children(self, folder: str) -> list[str]:
        prefix = _key_prefix(folder)
        keys = []
        for page in self._pages(folder, Prefix=prefix, Delimiter="/"):
            keys += [item["Key"] for item in page.get("Contents", ())]
            keys += [item["Prefix"] for item in page.get("CommonPrefixes", ())]
        return sorted({key.removeprefix(prefix).rstrip("/") for key in keys} - {""})

    def _pages(self, folder: str, **query: object) -> Iterator[Any]:
        while True:
            page = self._client.on_bucket("list_objects_v2", folder, **query)
            yield page
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def stream(
        self, path: str, start: int = 0, end: int | None = None, version: str | None = None
    ) -> Generator[bytes]:
        chunk = b""
        backoff = Backoff(self._client.retries, path)
        # MinIO answers an empty range with the whole object, so never ask for one.
        while (end is None or start < end) and (answer := self._get(path, start, end, version)):
            version, end, asked = answer["ETag"], start + answer["ContentLength"], start
            # botocore does not retry a body that breaks off, so we ask again for the rest.
            with closing(answer["Body"]) as body, suppress(BotoCoreError, HTTPError):
                read = waiting()(body.read)
                while data := read(CHUNK_BYTES - len(chunk)):
                    heartbeat.beat()
                    chunk += data
                    start += len(data)
                    if len(chunk) == CHUNK_BYTES:
                        yield chunk
                        chunk = b""
            if start > asked:
                backoff = Backoff(self._client.retries, path)
            elif start < end and not backoff.pause():
                raise StorageError(f"the store keeps breaking off {path} at byte {start}")
        if chunk:
            yield chunk

    def _get(self, path: str, start: int, end: int | None, version: str | None) -> Any:
        conditions = {"IfMatch": version} if version else {}
        if start or end is not None:
            conditions["Range"] = f"bytes={start}-{'' if end is None else end - 1}"
        try:
            return self._client.on_object("get_object", path, **conditions)
        except PastTheEndError:
            # Some stores look at the range first, which would hide that the object has shrunk.
            if version and getattr(self.stat(path), "version", None) != version:
                raise ChangedObjectError(path) from None
            return None
        except MissingObjectError:
            if version:
                raise ChangedObjectError(path) from None
            raise

    @contextmanager
    def create(self, path: str) -> Iterator[Upload]:
        upload = Upload(self._client, path)
        try:
            yield upload
            upload.finish()
        except BaseException:
            upload.abort()
            raise

    def promote(self, source: str, target: str, size: int) -> None:
        is_large = size > _MAX_COPY_BYTES
        if is_large:
            # Google Cloud Storage copies no parts, but takes any size in a single copy.
            with suppress(UnsupportedError), self._copying(source, target) as upload:
                upload.copy_from(source, size)
                return
        try:
            self._client.on_object("copy_object", target, CopySource=copy_source(source))
        except (UnsupportedError, TransientError) as error:
            # A single copy of a large object may take longer than we wait for an answer.
            if isinstance(error, TransientError) and not is_large:
                raise
            # SeaweedFS gets here if the source is missing, which the read then reports.
            with self._copying(source, target) as upload:
                for chunk in self.stream(source):
                    upload.write(chunk)

    @contextmanager
    def _copying(self, source: str, target: str) -> Iterator[Upload]:
        with self.create(target) as upload:
            yield upload
            upload.flush()
            # As with a single copy, removing the source stops a promotion that comes late.
            if not self.stat(source):
                raise MissingObjectError(source)

    def check_writable(self, path: str) -> None:
        # Starting an upload takes the right to write, and shows nothing to readers.
        with suppress(UnsupportedError):
            upload = self._client.on_object("create_multipart_upload", path)["UploadId"]
            with suppress(RefusedError, MissingObjectError):
                self._client.on_object("abort_multipart_upload", path, UploadId=upload)

    def write_if(self, path: str, data: bytes, version: str | None) -> None:
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            self._client.on_object("put_object", path, Body=data, **condition)
        except MissingObjectError:
            raise ChangedObjectError(path) from None
        except UnsupportedError:
            self.write(path, data)

    def delete(self, paths: Iterable[str]) -> None:
        for batch in batched(paths, _MAX_DELETE_KEYS, strict=False):
            try:
                self._delete({path: {} for path in batch})
            except UnsupportedError:  # Google Cloud Storage may have no batches.
                list(prefetch_map(self._delete_one, batch))

    def _delete_one(self, path: str) -> None:
        with suppress(MissingObjectError):
            self._client.on_object("delete_object", path)

    def delete_if(self, entries: list[Entry]) -> None:
        try:
            if entries:
                self._delete({each.path: {"ETag": each.version.strip('"')} for each in entries})
        except UnsupportedError:
            super().delete_if(entries)

    def _delete(self, conditions: dict[str, dict[str, str]]) -> None:
        objects = [{"Key": bucket_and_key(path)[1]} | conditions[path] for path in conditions]
        request = {"Objects": objects, "Quiet": True}
        first = next(iter(conditions))
        answer = self._client.on_bucket("delete_objects", first, Delete=request)
        # A batch reports its failures inside a 200.
        for failure in answer.get("Errors", ()):
            if failure["Code"] != "NoSuchKey":
                kind = _DELETE_ERRORS.get(failure["Code"], StorageError)
                path = f"s3://{bucket_and_key(first)[0]}/{failure['Key']}"
                raise kind(f"cannot delete {path}: {failure.get('Message') or failure['Code']}")

    def delete_folder(self, folder: str) -> None:
        # Aborting uploads takes a right of its own, which a job can do without.
        with suppress(RefusedError, UnsupportedError):
            self._abort_uploads(folder)
        self.delete(entry.path for entry in self.walk(folder))

    def _abort_uploads(self, folder: str) -> None:
        bucket = bucket_and_key(folder)[0]
        markers: dict[str, str] = {}
        while True:
            # MinIO cannot list uploads by prefix, so we pick ours from the whole bucket's.
            page = self._client.on_bucket("list_multipart_uploads", folder, **markers)
            for upload in page.get("Uploads", ()):
                if upload["Key"].startswith(_key_prefix(folder)):
                    with suppress(MissingObjectError):
                        self._client.on_object(
                            "abort_multipart_upload",
                            f"s3://{bucket}/{upload['Key']}",
                            UploadId=upload["UploadId"],
                        )
            if not page.get("IsTruncated"):
                return
            names = ("KeyMarker", "UploadIdMarker")  # A directory bucket has only the first.
            markers = {name: page[f"Next{name}"] for name in names if page.get(f"Next{name}")}

    def prune(self, folders: Iterable[str]) -> None:
        """S3 has no empty folders."""


def _entry(path: str, size: int, facts: Mapping[str, str]) -> Entry:
    is_archived = (
        facts.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE") or "ArchiveStatus" in facts
    )
    return (ArchivedEntry if is_archived else Entry)(path, size, facts["ETag"])


def _key_prefix(folder: str) -> str:
    key = bucket_and_key(folder)[1].rstrip("/")
    return f"{key}/" if key else ""
