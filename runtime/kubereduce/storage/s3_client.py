"""Wrap one boto3 client, and tell its errors apart by whose fault they are."""

import os
from base64 import b64encode
from collections.abc import Mapping
from hashlib import md5
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError
from botocore.parsers import ResponseParserError

from kubereduce import heartbeat
from kubereduce.errors import (
    ChangedObjectError,
    DiskFullError,
    JobError,
    MissingObjectError,
    StorageError,
    UnreachableStoreError,
)
from kubereduce.storage import retry

_CHECK_CREDENTIALS = "Check the AWS_* variables; on a cluster they come from storageSecret."
_PAYS = "KUBEREDUCE_REQUESTER_PAYS"
# Only these are taken. Others, such as AWS_CONFIG_FILE, would let a Secret run programs here.
_SETTINGS = {
    name.lower(): name
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    ResponseParserError,
)
# These come with a status below 500, and pass all the same. So does any code of throttling.
_TRANSIENT_CODES = (
    "ConditionalRequestConflict",
    "IncompleteBody",
    "OperationAborted",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestTimeout",
    "SlowDown",
)
# Stores differ in how they say that they lack a feature.
_UNSUPPORTED_CODES = (
    "EntityTooLarge",
    "InvalidArgument",
    "InvalidRequest",
    "MalformedXML",
    "NotImplemented",
)
# A store that is starting may not know its buckets and users yet.
_DOUBTED_REFUSALS = 8
_FIRST_ANSWER_SECONDS = 10


class RefusedError(JobError):
    """The store understood the request and will not serve it."""


class TransientError(StorageError):
    """The same request may succeed in a while."""


class PastTheEndError(StorageError):
    """A range starts after the object's last byte."""


class UnsupportedError(StorageError):
    """The store does not implement this request, or one of its headers."""


class InvalidPartError(StorageError):
    """The store will not join an upload's parts."""


class _ChecksumWantedError(StorageError):
    """The bucket takes no upload without a checksum, as with Object Lock."""


def bucket_and_key(path: str) -> tuple[str, str]:
    # A URL parser would not do, since `?`, `#` and `%` are ordinary characters in a key.
    bucket, _, key = path.removeprefix("s3://").partition("/")
    return bucket, key


def copy_source(path: str) -> dict[str, str]:
    bucket, key = bucket_and_key(path)
    return {"Bucket": bucket, "Key": key}


class Client:
    def __init__(self, settings: Mapping[str, str]) -> None:
        """`settings` are `AWS_*` variables. boto3 looks for the rest where it always does."""
        self.retries = retry.RetryPolicy(os.environ.get("AWS_MAX_ATTEMPTS", ""))
        self._checksummed_buckets: set[str] = set()
        arguments = {name: settings.get(variable) or None for name, variable in _SETTINGS.items()}
        # Only whoever gave the keys can agree to pay with them.
        self._paid_buckets = settings.get(_PAYS, "") if arguments["aws_access_key_id"] else ""
        arguments["region_name"] = settings.get("AWS_DEFAULT_REGION") or settings.get("AWS_REGION")
        endpoint = settings.get("AWS_ENDPOINT_URL_S3") or settings.get("AWS_ENDPOINT_URL")
        config = Config(
            retries={"mode": "standard", "total_max_attempts": 1},
            connect_timeout=5,
            # Keys that were given to us must not go to the store that this machine names.
            ignore_configured_endpoint_urls=bool(arguments["aws_access_key_id"]) or None,
            proxies={} if (endpoint or "").startswith("http://127.0.0.1:") else None,
            max_pool_connections=64,
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        session = botocore.session.get_session()
        # We read no dates, and parsing them is most of the cost of a listing.
        session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
        try:
            self._boto = boto3.Session(botocore_session=session).client(
                "s3", endpoint_url=endpoint or None, config=config, **arguments
            )
        except (BotoCoreError, ValueError) as error:
            raise JobError(f"cannot set up S3: {error}. {_CHECK_CREDENTIALS}") from None
        self._boto.meta.events.register("before-call.s3", self._limit_first_wait)
        self._boto.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)

    def on_object(self, operation: str, path: str, **arguments: Any) -> Any:
        bucket, key = bucket_and_key(path)
        # MD5 is slow and directory buckets refuse it, so only a bucket that asks for it gets it.
        if "Body" in arguments and bucket in self._checksummed_buckets:
            arguments["ContentMD5"] = _md5(arguments["Body"])
        try:
            return self.on_bucket(operation, path, Key=key, **arguments)
        except _ChecksumWantedError:
            if "ContentMD5" in arguments or "Body" not in arguments:
                raise
        self._checksummed_buckets.add(bucket)
        return self.on_object(operation, path, **arguments)

    def on_bucket(self, operation: str, path: str, **arguments: Any) -> Any:
        paid = f"{self._paid_buckets},{os.environ.get(_PAYS, '')}".replace(",", " ").split()
        if bucket_and_key(path)[0] in paid:
            arguments["RequestPayer"] = "requester"
        policy, refusals = self.retries, 0
        backoff = retry.Backoff(policy, path)
        may_be_starting = policy.is_patient and not policy.reached
        while True:
            try:
                return self._try(operation, path, arguments)
            except RefusedError:
                is_doubted = (may_be_starting or backoff.failures) and refusals < _DOUBTED_REFUSALS
                if not (is_doubted and backoff.pause()):
                    raise
                refusals += 1
            except TransientError as error:
                is_known = policy.reached or policy.is_patient
                if backoff.pause():
                    continue
                if is_known:
                    raise
                raise UnreachableStoreError(f"{error}\n{_CHECK_CREDENTIALS}") from None

    def _try(self, operation: str, path: str, arguments: dict[str, Any]) -> Any:
        try:
            with retry.waiting():
                answer = getattr(self._boto, operation)(Bucket=bucket_and_key(path)[0], **arguments)
        except ClientError as error:
            explained = _explained(error, path)
            if not isinstance(explained, TransientError):
                self.retries.answered()
            elif _status(error) not in (502, 504):  # These are a gateway's, not the store's.
                self.retries.reached = True
            raise explained from None
        except _NETWORK_ERRORS as error:
            raise TransientError(f"cannot reach {path}: {error}") from None
        except NoCredentialsError:
            raise RefusedError(f"no credentials for {path}. {_CHECK_CREDENTIALS}") from None
        except ParamValidationError as error:
            raise JobError(f"{path} is not a valid S3 path: {error}") from None
        except BotoCoreError as error:
            raise StorageError(f"cannot reach {path}: {error}") from None
        finally:
            heartbeat.beat()
        self.retries.answered()
        return answer

    def _limit_first_wait(self, model: Any, context: dict[str, Any], **_: object) -> None:
        """Keep an address that takes connections and never answers from holding us for long."""
        policy = self.retries
        # A sound store can be slow to list, so only a cleanup hurries that.
        may_be_slow = model.name == "ListObjectsV2" and policy.seconds > retry.BRIEF_SECONDS
        if policy.gave_up or not (policy.reached or policy.is_patient or may_be_slow):
            context["read_timeout"] = _FIRST_ANSWER_SECONDS


def _md5(body: bytes) -> str:
    return b64encode(md5(body, usedforsecurity=False).digest()).decode()


def _add_md5(request: Any, **_: object) -> None:
    """botocore sends only a CRC with a batch delete, which older stores do not accept."""
    request.headers["Content-MD5"] = _md5(request.body)


def _status(error: ClientError) -> int:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)


def _explained(error: ClientError, path: str) -> Exception:
    code, status = error.response.get("Error", {}).get("Code") or "", _status(error)
    if code == "NoSuchBucket":
        return RefusedError(f"the bucket of {path} does not exist")
    if status == 404:
        return MissingObjectError(path)
    if status == 412:
        return ChangedObjectError(path)
    if status == 400 and "content-md5" in str(error).lower():
        return _ChecksumWantedError(f"the store failed on {path}: {error}")
    if status in (405, 501) or code in _UNSUPPORTED_CODES:
        return UnsupportedError(f"the store does not support a request on {path}: {error}")
    if code == "InvalidPart":
        return InvalidPartError(f"the store refuses the parts of {path}: {error}")
    if status == 416:
        return PastTheEndError(path)
    if code == "InvalidObjectState":
        return JobError(
            f"{path} is archived, as in Glacier. Restore it, or leave it out with input.exclude."
        )
    if status in (401, 403):
        return RefusedError(
            f"the store denies access to {path} ({code}). {_CHECK_CREDENTIALS} "
            f"If the bucket charges its readers and you agree to pay, name it in {_PAYS}."
        )
    if status == 507:
        return DiskFullError(path, code, "use another store")
    passes = status >= 500 or status in (408, 429) or code in _TRANSIENT_CODES or "Throttl" in code
    return (TransientError if passes else StorageError)(f"the store failed on {path}: {error}")
