"""These are the seeded inputs of the everyday jobs. Each is a folder, made once and kept."""

import shutil
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.data import FOLDER, ROWS_AT_ONCE

FILES = 8
START = 1_704_067_200
COUNTRIES = ["US", "DE", "GB", "FR", "IN", "BR", "JP", "CA", "ES", "PL", "NG", "SE"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/120.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_2 like Mac OS X) Version/17.2 Mobile Safari/604.1",
    "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0",
    "Mozilla/5.0 (compatible; Examplebot/2.1)",
    "curl/8.4.0",
]


def folder_of(kind, megabytes):
    """Return a folder of about that many million bytes, in eight files for each of its tables."""
    folder = FOLDER / "data" / f"everyday-{kind}-{megabytes}"
    if not folder.exists():
        unfinished, random = folder.with_suffix(".unfinished"), np.random.default_rng(1)
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        tables, suffix = KINDS[kind]
        # A trial of the first table, at about a hundredth of its size, tells how many rows to make.
        trial, tried = unfinished / f"trial{suffix}", 50 * megabytes
        _write(trial, next(iter(tables)), random, range(tried), tried)
        rows = int(megabytes * 10**6 / trial.stat().st_size * tried / FILES)
        trial.unlink()
        for make, share in tables.items():
            each = int(rows * share)
            for file in range(FILES):
                path = unfinished / f"{make.__name__}-{file}{suffix}"
                _write(path, make, random, range(file * each, (file + 1) * each), each * FILES)
        unfinished.rename(folder)
    return folder


def _write(path, make, random, numbers, total):
    """Write the rows of those numbers. `make` gives lines, or the columns of a table."""
    batches = (
        make(Draw(random, np.arange(first, min(first + ROWS_AT_ONCE, numbers.stop)), total))
        for first in numbers[::ROWS_AT_ONCE]
    )
    if path.suffix == ".parquet":
        table = pa.table(next(batches))
        with pq.ParquetWriter(path, table.schema) as writer:
            writer.write_table(table)
            for batch in batches:
                writer.write_table(pa.table(batch))
        return
    with path.open("wb") as file:
        for batch in batches:
            if isinstance(batch, dict):
                if not file.tell():
                    file.write(f"{','.join(batch)}\n".encode())
                batch = _text(*batch.values(), between=",")
            lines = _text(batch, "\n")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


class Draw:
    """This draws random columns for the rows with those numbers, out of a total."""

    def __init__(self, random, numbers, total):
        self.random, self.numbers, self.total, self.rows = random, numbers, total, len(numbers)

    def between(self, low, high):
        return self.random.integers(low, high, self.rows)

    def skewed(self, limit):
        """Draw numbers below the limit, roughly by Zipf's law."""
        return ((limit + 1) ** self.random.random(self.rows)).astype(int) - 1

    def pick(self, choices):
        """Draw from the choices, the first ones most often."""
        return pa.array(choices).take(self.skewed(len(choices)))

    def sometimes(self, share, column, otherwise=""):
        return pc.if_else(self.random.random(self.rows) < share, column, otherwise)

    def money(self):
        return self.between(99, 50_000) / 100

    def times(self, days, form):
        """Format times that rise through that many days."""
        seconds, places = np.unique(self.numbers * days * 86400 // self.total, return_inverse=True)
        return pc.strftime(pa.array(START + seconds, pa.timestamp("s")), form).take(places)

    def days(self):
        return pa.array(np.datetime64("2023-01-01") + np.arange(730)).take(self.between(0, 730))

    def pages(self):
        section = self.pick(["/products/", "/blog/", "/help/"])
        return self.sometimes(0.8, _text(section, self.skewed(20_000)), self.pick(["/", "/cart"]))

    def sentences(self, fewest, most):
        ends = np.cumsum([0, *self.between(fewest, most)], dtype=np.int32)
        words = Draw(self.random, range(ends[-1]), self.total)
        picks = words.skewed(len(_vocabulary()) // 4) * 4
        picks += np.searchsorted([0.8, 0.88, 0.95], self.random.random(words.rows))
        return pc.binary_join(pa.ListArray.from_arrays(ends, _vocabulary().take(picks)), " ")


def _text(*parts, between=""):
    texts = (p if isinstance(p, str) else pa.array(p).cast(pa.string()) for p in parts)
    return pc.binary_join_element_wise(*texts, between, null_handling="replace")


@cache
def _vocabulary():
    """Make 100,000 words, each as it is, with a capital, with a comma and with a full stop."""
    random = np.random.default_rng(0)
    alphabets = ["etaoinshrdlucmfwypvbgk"] * 6 + ["enisratdhuäöüß", "esaitnruléèàç", "оеаинтсрвлкм"]
    words = ["the", "of", "and", "a", "der", "und", "les", "что", "—", "it's", "für", "東京"]
    for picks in random.integers(0, 1000, (100_000, 12)).tolist():
        letters = alphabets[picks[0] % len(alphabets)]
        words.append("".join(letters[n % len(letters)] for n in picks[2 : 5 + picks[1] % 8]))
    return pa.array([form for w in words for form in (w, w.title(), f"{w},", f"{w}.")])


def access(draw):
    """Make a log in the combined format, in which one line in a thousand is cut short."""
    visitor = draw.skewed(200_000) * 7919 % 2**20
    address = _text("10", visitor >> 16, visitor >> 8 & 255, visitor & 255, between=".")
    start = _text(address, " - - [", draw.times(30, "%d/%b/%Y:%H:%M:%S"))
    asset = _text("/static/", draw.skewed(300), draw.pick([".png", ".js", ".css"]))
    query = draw.sometimes(0.2, _text("?ref=", draw.between(0, 10**6)))
    url = _text(draw.sometimes(0.7, draw.pages(), asset), query)
    method = draw.sometimes(0.9, "GET", draw.pick(["POST", "HEAD", "PUT"]))
    status = draw.sometimes(0.85, "200", draw.pick(["304", "404", "302", "500", "403"]))
    size = pc.if_else(pc.equal(status, "304"), "-", _text(200 + draw.skewed(500_000)))
    campaign = _text("?utm_source=feed&utm_campaign=sale+", draw.skewed(40), "&id=", draw.numbers)
    site = draw.pick(["www.example.com", "search.example", "news.example.org", "mail.example.net"])
    referrer = _text("https://", site, draw.pages(), draw.sometimes(0.25, campaign))
    request = _text('"', method, " ", url, ' HTTP/1.1" ', status, " ", size)
    client = _text('"', draw.sometimes(0.6, referrer, "-"), '" "', draw.pick(AGENTS), '"')
    return draw.sometimes(0.999, _text(start, " +0000] ", request, " ", client), start)


def events(draw):
    """Make nested JSON, in which many fields are optional and one may be null."""

    def item():
        quantity = draw.sometimes(0.4, _text(',"quantity":', draw.between(2, 6)))
        return _text('{"sku":"SKU-', draw.skewed(50_000), '","price":', draw.money(), quantity, "}")

    kind = draw.pick(["view", "click", "purchase", "scroll", "error"])
    city = draw.pick(["Springfield", "München", "São Paulo", "Krak\\u00f3w"])
    geo = _text('{"country":"', draw.pick(COUNTRIES), '","city":"', city, '"}')
    user = _text(
        draw.sometimes(0.8, _text('"id":"u', draw.between(0, 10**6), '",')),
        _text('"session":"', draw.between(10**11, 10**12), '"'),
        draw.sometimes(0.9, _text(',"geo":', draw.sometimes(0.95, geo, "null"))),
    )
    system = draw.pick(["Android", "iOS", "Windows", "macOS", "Linux"])
    device = _text(',"device":{"os":"', system, '","mobile":', draw.pick(["true", "false"]), "}")
    items = _text(item(), *(draw.sometimes(0.4, _text(",", item())) for _ in range(2)))
    order = _text(',"order":{"currency":"EUR","items":[', items, "]}")
    return _text(
        _text('{"id":', draw.numbers, ',"time":"', draw.times(7, "%Y-%m-%dT%H:%M:%SZ")),
        _text('","type":"', kind, '","page":"', draw.pages(), '","user":{', user, "}"),
        draw.sometimes(0.85, device),
        draw.sometimes(0.7, _text(',"duration_ms":', draw.skewed(60_000))),
        draw.sometimes(0.3, draw.pick([',"tags":["beta"]', ',"tags":["promo","email"]'])),
        pc.if_else(pc.equal(kind, "purchase"), order, ""),
        "}",
    )


def sales(draw):
    """Make forty columns of numbers, dates and strings."""
    columns = {
        "id": draw.numbers,
        "day": draw.days(),
        "region": draw.pick(COUNTRIES),
        "store": _text("store-", draw.between(0, 2000)),
        "status": draw.pick(["shipped", "paid", "pending", "cancelled"]),
        "quantity": 1 + draw.skewed(20),
        "price": draw.money(),
        "discount": draw.sometimes(0.3, draw.pick([0.1, 0.25, 0.5]), None),
    }
    for n in range(8):
        columns[f"count{n}"] = draw.skewed(10 ** (n + 1))
        columns[f"cost{n}"] = draw.money()
        columns[f"flag{n}"] = draw.pick(["none", "standard", "express", "gift wrap"])
        columns[f"code{n}"] = draw.sometimes(0.7, _text("ref-", draw.skewed(10**9)), None)
    return columns


def prose(draw):
    return draw.sometimes(0.9, draw.sentences(4, 30))


def documents(draw):
    """Make numbered texts. A third repeat another, some with capitals or other spacing."""
    texts = draw.sentences(20, 80)
    copies = texts.take(draw.between(0, draw.rows))
    copies = draw.sometimes(0.7, copies, pc.replace_substring(pc.ascii_upper(copies), ". ", ".  "))
    return _text(draw.numbers, "\t", draw.sometimes(0.6, texts, copies))


def orders(draw):
    return {
        "order_id": draw.numbers,
        "customer_id": draw.between(0, draw.total // 20),
        "day": draw.days(),
        "sku": _text("SKU-", draw.skewed(50_000)),
        "amount": draw.money(),
        "payment": draw.pick(["credit card", "bank transfer", "voucher"]),
        "status": draw.pick(["shipped", "paid", "pending"]),
    }


def customers(draw):
    name = draw.pick(["Smith", "García", "Müller", "Nguyen", "Okafor"])
    return {
        "customer_id": draw.numbers,
        "name": name,
        "email": _text("user", draw.numbers, "@example.com"),
        "country": draw.pick(COUNTRIES),
    }


# Each kind has its tables, with their rows as a share of the first one's, and its files' suffix.
KINDS = {
    "log": ({access: 1}, ".log"),
    "events": ({events: 1}, ".jsonl"),
    "event_lines": ({events: 1}, ".txt"),
    "wide_csv": ({sales: 1}, ".csv"),
    "wide_parquet": ({sales: 1}, ".parquet"),
    "prose": ({prose: 1}, ".txt"),
    "documents": ({documents: 1}, ".txt"),
    "shop": ({orders: 1, customers: 0.05}, ".csv"),
}
