"""MinIO and SeaweedFS as processes, and buckets in them."""

import json
import os
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.processes import LOOPBACK, Server, free_ports
from tests.support.tools import tool

ACCESS_KEY = "kubereduce-test"
SECRET_KEY = "kubereduce-test-secret"


@dataclass
class S3Server:
    endpoint: str
    access_key: str = ACCESS_KEY
    secret_key: str = SECRET_KEY
    process: Server | None = None
    tries: int = 1

    @property
    def environment(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @cached_property
    def client(self):
        return self._client_of("s3")

    def keys_under(self, policy):
        """Return the variables of temporary keys that have only the rights of this IAM policy."""
        role = {"RoleArn": "arn:aws:iam::111122223333:role/job", "RoleSessionName": "test"}
        keys = self._client_of("sts").assume_role(Policy=json.dumps(policy), **role)["Credentials"]
        return {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }

    def _client_of(self, service):
        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name="us-east-1",
            config=Config(
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                retries={"total_max_attempts": self.tries},
            ),
        )

    def new_bucket(self, **options):
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.client.create_bucket(Bucket=name, **options)
        return Bucket(self, name)

    def takes_writes(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="probe")
            Bucket(self, "probe").put("probe", os.urandom(4096))
        except BotoCoreError, ClientError:
            return False
        return True


@dataclass
class Bucket:
    """Seen through plain boto3, so that a test does not check our store with our store."""

    server: S3Server
    name: str

    def url(self, key=""):
        return f"s3://{self.name}/{key}"

    def put(self, key, data):
        self.server.client.put_object(Bucket=self.name, Key=key, Body=data)
        return self.url(key)

    def get(self, key):
        return self.server.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix=""):
        listing = self.server.client.get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=self.name, Prefix=prefix)
        return sorted(entry["Key"] for page in pages for entry in page.get("Contents", []))

    def unfinished_uploads(self):
        uploads = self.server.client.list_multipart_uploads(Bucket=self.name)
        return sorted(each["Key"] for each in uploads.get("Uploads", []) if self._has(each))

    def _has(self, upload):
        """MinIO lists the uploads of all its buckets."""
        client = self.server.client
        try:
            client.list_parts(Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"])
        except client.exceptions.NoSuchUpload:
            return False
        return True


@contextmanager
def minio(folder):
    (port,) = free_ports(1)
    command = [tool("minio"), "server", folder / "data", "--address", f"{LOOPBACK}:{port}"]
    command += ["--certs-dir", folder / "certs"]
    settings = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_UPDATE": "off",
    }
    with _serving(command, settings, port, folder) as server:
        yield server


@contextmanager
def seaweedfs(folder):
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = ("s3", "master", "volume", "filer")
    flags = [f"{part}.{flag}" for part in parts for flag in ("port", "port.grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [
        *(tool("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json"),
        *(f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"),
        *("-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        # Every bucket takes volumes of its own, and a lone master need not wait for an election.
        *("-volume.max=10000", "-master.volumeSizeLimitMB=1024", "-master.peers=none"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    with _serving(command, {}, ports["s3.port"], folder) as server:
        yield server


@contextmanager
def _serving(command, settings, port, folder):
    server = S3Server(f"http://{LOOPBACK}:{port}")
    env = {"HOME": str(folder), "PATH": os.environ["PATH"], **settings}
    server.process = Server(command, ready=server.takes_writes, log=folder / "log", env=env)
    with server.process:
        yield server
