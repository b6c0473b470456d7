import random
import socket
from collections import Counter

import pytest

from kubereduce.errors import ChangedObjectError, JobError, MissingObjectError
from kubereduce.storage import s3, s3_upload, store_for
from kubereduce.storage.prefetch import prefetch_map
from kubereduce.storage.store import CHUNK_BYTES
from tests.support.engine import WORD_COUNT, new_job, visible
from tests.support.proxy import Fault, FaultyProxy

LARGE = random.Random(1).randbytes(20 * 2**20 + 5)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("kubereduce.storage.retry.sleep", lambda _: None)


@pytest.fixture(params=["direct", "faulty"])
def place(request, any_bucket, monkeypatch, no_backoff):
    """A bucket in each store, reached directly and through a proxy that spoils requests."""
    if request.param == "direct":
        yield any_bucket
        return
    with FaultyProxy(any_bucket.server.endpoint, rates=dict.fromkeys(Fault, 0.04), seed=1) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield any_bucket


def test_ranges_are_as_slices(place):
    path = place.put("a", b"0123456789")
    store = store_for(path)
    for start, end in [(0, None), (0, 0), (3, 3), (3, 7), (7, 99), (10, 99), (99, None)]:
        assert store.read(path, start, end) == b"0123456789"[start:end]
    assert store.read(place.put("empty", b""), 0, 10) == b""
    with pytest.raises(MissingObjectError):
        store.read(place.url("gone"))


def test_a_large_object_goes_up_in_parts_and_comes_back_in_even_chunks(place):
    store = store_for(path := place.url("large"))
    store.write(path, LARGE)
    chunks = list(store.stream(path))
    assert b"".join(chunks) == LARGE
    assert {len(chunk) for chunk in chunks[:-1]} == {CHUNK_BYTES}


def test_an_object_too_large_for_one_copy_is_promoted_in_parts(place, monkeypatch):
    monkeypatch.setattr(s3, "_MAX_COPY_BYTES", 2**20)
    monkeypatch.setattr(s3_upload, "_COPY_PART_BYTES", 8 * 2**20)
    store_for(source := place.put("a", LARGE)).promote(source, place.url("b"), len(LARGE))
    assert place.get("b") == LARGE


@pytest.mark.parametrize("name", ["a b", "a+b", "100%25", "[x]", "a?b#c", "é"])
def test_odd_keys_stay_as_they_are(place, name):
    store = store_for(path := place.url(f"f/{name}"))
    store.write(path, b"x")
    store.promote(path, place.url(f"g/{name}"), 1)
    assert [entry.path for entry in store.walk(place.url("g"))] == [place.url(f"g/{name}")]
    assert store.children(place.url("g")) == [name]
    store.delete([path])
    assert store.stat(path) is None


def test_a_pinned_object_that_changes_shrinks_or_goes_is_an_error(place):
    store = store_for(path := place.put("a", b"0123456789"))
    version = store.stat(path).version
    for content in (b"9876543210", b"0", None):
        store.delete([path]) if content is None else place.put("a", content)
        with pytest.raises(ChangedObjectError):
            store.read(path, 5, 8, version)


def test_deleting_a_folder_ends_its_uploads_and_spares_its_neighbours(place):
    client = place.server.client
    for key in ("day1/a", "day10/a"):
        place.put(key, b"")
        spared = client.create_multipart_upload(Bucket=place.name, Key=f"{key}.part")
    store_for(place.url("")).delete_folder(place.url("day1"))
    assert (place.keys(""), place.unfinished_uploads()) == (["day10/a"], ["day10/a.part"])
    # MinIO would list it for every other bucket too.
    client.abort_multipart_upload(Bucket=place.name, Key=spared["Key"], UploadId=spared["UploadId"])


def test_a_write_that_fails_leaves_nothing(any_bucket):
    with (
        pytest.raises(ZeroDivisionError),
        store_for(path := any_bucket.url("a")).create(path) as sink,
    ):
        sink.write(LARGE)
        raise ZeroDivisionError
    assert (any_bucket.keys(""), any_bucket.unfinished_uploads()) == ([], [])


def test_listings_and_deletes_go_past_a_thousand(bucket):
    store, paths = store_for(bucket.url("")), [bucket.url(f"f/{n}") for n in range(1010)]
    list(prefetch_map(lambda path: store.write(path, b""), paths))
    assert len(store.children(bucket.url("f"))) == 1010
    store.delete_folder(bucket.url("f"))
    assert bucket.keys("") == []


def test_a_body_that_breaks_off_is_resumed_where_it_broke(bucket, proxy):
    path = bucket.put("a", LARGE)
    proxy.choose = lambda request: Fault.CUT_BODY if len(proxy.requests) < 4 else None
    assert store_for(path).read(path) == LARGE
    assert len({request.range for request in proxy.requests}) == len(proxy.requests) > 2


def test_wrong_credentials_and_a_missing_bucket_say_so(bucket, monkeypatch):
    with pytest.raises(JobError, match="bucket of s3://no-such-bucket/a does not exist"):
        store_for("s3://").children("s3://no-such-bucket/a")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(JobError, match=r"denies access.*storageSecret"):
        s3.S3Store({}).children(bucket.url(""))


def test_a_job_writes_the_same_parts_as_on_disk(place, tmp_path):
    words = random.Random(1).choices([f"w{n}" for n in range(3000)], k=400_000)
    (tmp_path / "in.txt").write_text(text := "\n".join(words))
    settings = {"reducers": 3, "input__splitSize": "500k"}
    here = new_job(tmp_path / "out", WORD_COUNT, inputs=[tmp_path / "in.txt"], **settings).run()
    inputs = [place.put("in.txt", text.encode())]
    there = new_job(place.url("out"), WORD_COUNT, inputs=inputs, **settings).run()
    assert there.parts == here.parts
    assert sorted(there.lines) == sorted(f"{word}\t{n}" for word, n in Counter(words).items())
    assert visible(there.output) == ["_SUCCESS", *here.parts]


def test_a_reducer_makes_at_most_two_reads_a_mapper(bucket, proxy):
    job = new_job(
        bucket.url("out"), WORD_COUNT, "a b c\n" * 5, reducers=3, input__splitSize=6
    ).run()
    reads = Counter(
        r.path for r in proxy.requests if r.method == "GET" and r.path.endswith(".pairs")
    )
    assert job.counters["TOTAL_LAUNCHED_MAPS"] == len(reads) == 5
    assert max(reads.values()) <= 2 * 3


@pytest.mark.parametrize("mebibytes", [7, 9])
def test_an_upload_is_sent_in_pieces_that_a_slow_link_can_take(bucket, monkeypatch, mebibytes):
    """The socket's timeout holds for each send as a whole."""
    sizes, send = [], socket.socket.sendall
    monkeypatch.setattr(
        socket.socket, "sendall", lambda self, data: sizes.append(len(data)) or send(self, data)
    )
    store_for(path := bucket.url("a")).write(path, bytes(mebibytes * 2**20))
    assert max(sizes) <= 2**18 < mebibytes * 2**20 < sum(sizes)
