"""Write one object to S3, in parts if it is large."""

import io
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

from kubereduce.errors import JobError, KubereduceError, MissingObjectError
from kubereduce.storage.s3_client import Client, InvalidPartError, copy_source

_PART_BYTES = 8 * 2**20
_COPY_PART_BYTES = 2**30
_PARTS_AT_ONCE = 4
_EQUAL_PARTS = 5000
_PARTS_A_DOUBLING = 500
_MAX_PART_BYTES = 4 * 2**30


def _part_bytes(index: int) -> int:
    """R2 wants equal parts, so they grow only late, for S3's 10,000 to hold some terabytes."""
    doublings = max(0, (index - _EQUAL_PARTS) // _PARTS_A_DOUBLING + 1)
    return min(_PART_BYTES << doublings, _MAX_PART_BYTES)


class Upload:
    def __init__(self, client: Client, path: str) -> None:
        self._client = client
        self._path = path
        self._buffer = io.BytesIO()
        self._size = 0
        self._etags: list[Future[str]] = []
        self._pool = ThreadPoolExecutor(_PARTS_AT_ONCE)

    def write(self, data: bytes | memoryview, /) -> int:
        rest = memoryview(data).cast("B")
        length = len(rest)
        self._size += length
        while rest:
            room = _part_bytes(len(self._etags)) - self._buffer.tell()
            self._buffer.write(rest[:room])
            if len(rest) >= room:
                self._send_buffer()
            rest = rest[room:]
        return length

    def copy_from(self, source: str, size: int) -> None:
        self._size += size
        for start in range(0, size, _COPY_PART_BYTES):
            span = f"bytes={start}-{min(size, start + _COPY_PART_BYTES) - 1}"
            self._add_part("upload_part_copy", CopySource=copy_source(source), CopySourceRange=span)

    def flush(self) -> None:
        """Wait for the parts that are on their way."""
        for etag in self._etags:
            etag.result()

    def finish(self) -> None:
        if not self._etags:
            self._client.on_object("put_object", self._path, Body=self._buffer.getvalue())
            return
        if self._buffer.tell():
            self._send_buffer()
        parts = [{"PartNumber": n, "ETag": etag.result()} for n, etag in enumerate(self._etags, 1)]
        self._pool.shutdown()
        try:
            self._call("complete_multipart_upload", MultipartUpload={"Parts": parts})
        except MissingObjectError:
            # If only the answer was lost, the repeated request finds the upload already gone.
            if self._client.on_object("head_object", self._path)["ContentLength"] != self._size:
                raise
        except InvalidPartError as error:
            if len(parts) <= _EQUAL_PARTS:
                raise
            raise JobError(
                f"{error}\nOn a store that wants equal parts, such as R2, a file may have "
                f"{_EQUAL_PARTS * _PART_BYTES // 2**30} GiB. Use more reducers, or smaller splits."
            ) from None

    def abort(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        if self._etags:
            with suppress(KubereduceError):
                self._call("abort_multipart_upload")

    @cached_property
    def _id(self) -> str:
        return self._client.on_object("create_multipart_upload", self._path)["UploadId"]

    def _call(self, operation: str, **arguments: object) -> Any:
        return self._client.on_object(operation, self._path, UploadId=self._id, **arguments)

    def _send_buffer(self) -> None:
        body, self._buffer = self._buffer.getvalue(), io.BytesIO()
        self._add_part("upload_part", Body=body)

    def _add_part(self, operation: str, **arguments: object) -> None:
        def send() -> str:
            answer = self._client.on_object(operation, self._path, **arguments)
            return answer.get("CopyPartResult", answer)["ETag"]

        if len(self._etags) >= _PARTS_AT_ONCE:
            self._etags[-_PARTS_AT_ONCE].result()
        arguments |= {"UploadId": self._id, "PartNumber": len(self._etags) + 1}
        self._etags.append(self._pool.submit(send))
