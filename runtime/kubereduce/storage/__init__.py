"""Objects on disk or in S3, named by path: `/data/a.txt` or `s3://bucket/a.txt`."""

from functools import cache

from kubereduce.storage.disk import DiskStore
from kubereduce.storage.store import Entry, Sink, Store

__all__ = ["Entry", "Sink", "Store", "copy", "forget_settings", "is_remote", "join", "store_for"]


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def store_for(path: str) -> Store:
    return _s3() if is_remote(path) else DiskStore()


def copy(source: str, target: str, version: str | None = None) -> None:
    """From any store to any other."""
    with store_for(target).create(target) as sink:
        for chunk in store_for(source).stream(source, version=version):
            sink.write(chunk)


def forget_settings() -> None:
    """The next use of S3 reads the environment afresh."""
    _s3.cache_clear()


@cache
def _s3() -> Store:
    # boto3 takes a quarter of a second to load, which a job on disk need not pay.
    from kubereduce.storage.s3 import S3Store

    return S3Store()
