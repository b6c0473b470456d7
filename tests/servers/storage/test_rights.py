"""Jobs run on MinIO with keys that have only some rights."""

import json
import re

import pytest

from kubereduce.commit.committer import clean_up
from kubereduce.commit.paths import JobPaths
from kubereduce.errors import JobError
from kubereduce.storage import mounted, store_for
from kubereduce.storage.s3 import S3Store
from kubereduce.success import read_success
from tests.support.commit_cases import (
    NEW,
    OLD,
    appending_job,
    job_on,
    lines_in,
    table_job,
    words_in,
)
from tests.support.engine import visible
from tests.support.proxy import Reply
from tests.support.tools import ROOT


def under(bucket, policy):
    return mounted("s3://", bucket.server.environment | bucket.server.keys_under(policy))


def denied(bucket, action, *keys):
    resources = [f"arn:aws:s3:::{bucket.name}/{key}" for key in keys]
    statements = [
        {"Effect": "Allow", "Action": ["s3:*"], "Resource": ["arn:aws:s3:::*"]},
        {"Effect": "Deny", "Action": [f"s3:{action}"], "Resource": resources},
    ]
    return under(bucket, {"Version": "2012-10-17", "Statement": statements})


@pytest.mark.parametrize(
    ("action", "keys"),
    [
        ("DeleteObject", ["*"]),
        ("DeleteObject", ["out/_SUCCESS"]),
        ("DeleteObject", ["out/day=1/*"]),
        ("PutObject", ["out/day=2/*"]),
        ("PutObject", ["out/day=*", "out/_p*", "out/_SUCCESS"]),
    ],
    ids=str,
)
def test_a_missing_right_leaves_the_old_output_and_a_free_folder(bucket, action, keys):
    old = table_job(folder := bucket.url("out"), "1 a", reducers=1).run().success
    with denied(bucket, action, *keys):
        job = table_job(folder, "2 b", output__otherPartitions="delete").run()
    assert "was left as it was" in job.error
    assert (read_success(folder), bucket.keys("out/_temporary/claims")) == (old, [])
    assert [name for name in visible(folder) if job.uid + "/" not in name] == [
        "_SUCCESS",
        *old.files,
    ]
    job.retry()
    assert (job.lines, visible(folder)) == (["text", "b"], ["_SUCCESS", *job.success.files])


def test_a_job_that_may_not_delete_fails_before_any_work(bucket):
    with denied(bucket, "DeleteObject", "*"):
        job = job_on(bucket.url("out"), NEW).run()
    assert (job.ran, "must be allowed to write, copy and delete" in job.error) == (["plan"], True)


def test_a_right_that_is_lost_while_the_job_runs_leaves_the_old_output(bucket):
    job_on(folder := bucket.url("out"), OLD).run()
    job = job_on(folder, NEW).run(until="commit")
    with denied(bucket, "DeleteObject", "*"):
        assert "was left as it was" in job.run().error
    assert (words_in(folder), bucket.keys("out/_temporary/claims")) == (OLD.split(), [])


@pytest.mark.parametrize("header", ["x-amz-copy-source", "If-None-Match"])
def test_a_denied_copy_or_conditional_write_leaves_the_old_output(bucket, proxy, header):
    job_on(folder := bucket.url("out"), OLD, reducers=0).run()
    before = bucket.keys()
    proxy.choose = lambda request: Reply(403, "AccessDenied") if header in request.headers else None
    job = job_on(folder, NEW, reducers=0).run()
    assert "denies access" in job.error
    clean_up(JobPaths(folder, job.uid))
    assert (words_in(folder), bucket.keys()) == (OLD.split(), before)


def test_a_new_output_needs_to_delete_only_its_scratch_data(bucket):
    with denied(bucket, "DeleteObject", "out/part-*", "out/_p*", "out/_SUCCESS"):
        job = job_on(bucket.url("out"), NEW).run()
    assert visible(job.output) == ["_SUCCESS", *job.success.files]


def test_a_refusal_that_nothing_foretold_says_how_to_finish_the_commit(bucket):
    job_on(folder := bucket.url("out"), OLD).run()
    with denied(bucket, "DeleteObject", "out/part-r-00001"):
        job = job_on(folder, NEW, reducers=1).run()
    assert f"`kubereduce clean {folder}` finishes" in job.error
    clean_up(JobPaths(folder, job.uid))
    assert (words_in(folder), visible(folder)) == (NEW.split(), ["_SUCCESS", "part-r-00000"])


def from_the_manual(bucket, field):
    blocks = re.findall(r"```json\n(.*?)```", (ROOT / "docs/production.md").read_text(), re.S)
    (block,) = (each for each in blocks if f'"{field}"' in each)
    return json.loads(re.sub(r"\bBUCKET\b", bucket.name, block))


def test_jobs_run_under_the_policy_of_the_manual(bucket, monkeypatch):
    monkeypatch.setenv("KUBEREDUCE_WORK", bucket.url("_work"))
    bucket.put("books/a.txt", b"a"), bucket.put("private/b.txt", b"b")
    books, table = [bucket.url("books")], bucket.url("longest")
    with under(bucket, from_the_manual(bucket, "Statement")):
        first, second = (appending_job(table, None, inputs=books, reuse=True).run() for _ in "12")
        assert (first.ran, second.ran) == (["plan", "map 0", "commit"], ["plan", "commit"])
        assert lines_in(table) == lines_in(f"{table}/log") == ["a", "a"]
        assert visible(table) == sorted(
            ["_SUCCESS", *second.success.markers, *second.success.files]
        )
        store_for(table).delete_folder(table)
        for inputs in (books, [bucket.url("books/*.txt")]):
            assert job_on(f"{table}/today", None, inputs=inputs).run().lines == ["a\t1"]
        for path in ("private", "private/b.txt"):
            job = job_on(f"{table}/b", None, inputs=[bucket.url(path)], input__allowEmpty=True)
            assert "denies access" in job.run().error


def test_a_file_that_may_be_listed_but_not_read_does_not_pass_for_missing(bucket):
    path = bucket.put("a", b"a")
    bucket.put("b/c", b"")
    with denied(bucket, "GetObject", "a", "b"):
        assert store_for(path).stat(bucket.url("b")) is None
        with pytest.raises(JobError, match="denies access"):
            store_for(path).stat(path)


def test_a_versioned_bucket_takes_the_lifecycle_rules_of_the_manual(bucket):
    client, rules = bucket.server.client, from_the_manual(bucket, "Rules")
    client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    client.put_bucket_lifecycle_configuration(Bucket=bucket.name, LifecycleConfiguration=rules)
    for text in (OLD, NEW):
        job_on(folder := bucket.url("longest/today"), text, reducers=1).run()
    assert words_in(folder) == NEW.split()
    versions = client.list_object_versions(Bucket=bucket.name)["Versions"]
    left = [each["Key"] for each in versions if not each["IsLatest"]]
    expired = [r["Filter"]["Prefix"] for r in rules["Rules"] if "NoncurrentVersionExpiration" in r]
    assert any(key.endswith(".pairs") for key in left)
    assert all(key.startswith(tuple(expired)) for key in left)


@pytest.mark.parametrize("name", ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"])
def test_a_secret_may_name_the_endpoint_by_either_variable(bucket, monkeypatch, name):
    path, secret = bucket.put("a", b"a"), bucket.server.environment
    secret[name] = secret.pop("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert S3Store(secret).read(path) == b"a"
    monkeypatch.setenv(name, secret[name])
    assert S3Store({}).read(path) == b"a"


def test_web_identity_does_not_ask_the_endpoint_of_s3_for_keys(
    bucket, proxy, monkeypatch, tmp_path
):
    """The proxy plays STS, at the address of every service but S3."""
    keys = bucket.server.keys_under(from_the_manual(bucket, "Statement"))
    fields = zip(("AccessKeyId", "SecretAccessKey", "SessionToken"), keys.values(), strict=True)
    body = "".join(f"<{name}>{value}</{name}>" for name, value in fields)
    body += "<Expiration>2999-01-01T00:00:00Z</Expiration>"
    for tag in ("Credentials", "AssumeRoleWithWebIdentityResult", "Response"):
        body = f"<{tag}>{body}</{tag}>"
    proxy.choose = lambda _: Reply(200, "", body=body.encode())
    (token := tmp_path / "token").write_text("a token")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID"), monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/job")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", bucket.server.endpoint)
    assert S3Store({}).read(bucket.put("books/a", b"a")) == b"a"
    assert [each.method for each in proxy.requests] == ["POST"]
