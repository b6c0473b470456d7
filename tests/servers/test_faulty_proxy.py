"""The fault tests prove nothing unless the proxy's faults are real."""

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.proxy import Fault, FaultyProxy
from tests.support.s3 import Bucket, S3Server

DATA = bytes(range(256)) * 10_000


def seen_through(proxy, bucket):
    return Bucket(S3Server(proxy.endpoint), bucket.name)


def test_without_faults_requests_pass_unchanged_and_are_recorded(any_bucket):
    with FaultyProxy(any_bucket.server.endpoint) as proxy:
        bucket = seen_through(proxy, any_bucket)
        bucket.put("a b+c", DATA)
        head = bucket.server.client.head_object(Bucket=bucket.name, Key="a b+c")
        assert head["ContentLength"] == len(DATA)
        assert bucket.keys() == ["a b+c"]
        assert bucket.get("a b+c") == DATA
    assert [request.method for request in proxy.requests] == ["PUT", "HEAD", "GET", "GET"]


@pytest.mark.parametrize("fault", Fault)
def test_each_fault_breaks_a_client_that_does_not_retry(bucket, proxy, fault):
    bucket.put("a", DATA)
    proxy.rates = {fault: 1}
    with pytest.raises((BotoCoreError, ClientError)):
        seen_through(proxy, bucket).get("a")
    assert proxy.faults == [fault]


@pytest.mark.parametrize(("fault", "keys"), [(Fault.DROP_REQUEST, []), (Fault.DROP_ANSWER, ["a"])])
def test_only_a_dropped_answer_lets_the_write_happen(bucket, proxy, fault, keys):
    proxy.choose = lambda request: fault
    with pytest.raises(BotoCoreError):
        seen_through(proxy, bucket).put("a", DATA)
    assert bucket.keys() == keys
