"""These functions make seeded inputs for the jobs in corpus/, which name theirs as `INPUT`."""

import csv
import io
import json
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from urllib.parse import quote_plus

import pyarrow as pa
import pyarrow.parquet as pq

WORDS = """the and of to a in was it that for on with she he they river garden good night house
listen silent stone notes love bad happy cold bright hate don't it's well-known café naïve über
Straße İstanbul déjà señor Ångström λόγος Москва река 東京 1984 3.5 evil live veil dusty study
🙂""".split()  # noqa: SIM905
CITIES = ["Austin", "New York", "San José", "Zürich", "São Paulo", "Oslo", "Kraków", "St. Louis"]
PRODUCTS = ["whole milk", "bread", "crème fraîche", "eggs", "green  tea", "rice", "Apples", "beer"]
NAMES = ["Smith", "García", "Müller", "O'Brien", "Nguyen", "Kowalski", "Okafor", "Tanaka"]
COUNTRIES = ["US", "US", "GB", "DE", "FR", "JP", "BR"]
AGENTS = [
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/120.0 Safari/537.36",
    "Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/120.0 Safari/537.36 Edg/120.0",
    "Mozilla/5.0 (X11; Linux x86_64; rv:121.0) Gecko/20100101 Firefox/121.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_2 like Mac OS X) Version/17.2 Safari/604.1",
    "Mozilla/5.0 (compatible; Examplebot/2.1)",
    "curl/8.4.0",
    "-",
]
REFERRERS = [
    "-",
    "https://www.example.com/",
    "https://www.search.example/?q=shoes",
    "http://News.example.org/item?id=7#top",
    "https://blog.example.net:8443/2024/01/review",
]


def write_input(kind, folder, records, seed) -> Path:
    """Write one file. With `dirty_` before a kind of text, about 1% of its lines are damaged."""
    random, clean_kind = Random(seed), kind.removeprefix("dirty_")
    make, suffix = KINDS[clean_kind]
    path = Path(folder, kind + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [make(random, number) for number in range(records)]
    if suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
        return path
    if kind != clean_kind:
        rows = [_damaged(random, row) if random.random() < 0.01 else row for row in rows]
    lines = [*HEADERS.get(clean_kind, ()), *rows]
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def _damaged(random, line):
    cut = line[: random.randrange(len(line) // 3)]
    return random.choice(["", cut, cut, "-- connection reset --", "N/A\t" * 5 + "N/A"])


def _skewed(random, limit):
    return int(limit ** random.random())


def _time(random, days=90):
    return datetime(2024, 1, 1) + timedelta(seconds=random.randrange(days * 86400))


def _csv_line(*fields):
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields)
    return text.getvalue()


def _sentence(random):
    words = [
        WORDS[_skewed(random, len(WORDS) + 1) - 1] + random.choice([""] * 12 + [",", ";"])
        for _ in range(random.randint(2, 9))
    ]
    text = " ".join(words).rstrip(",;") + random.choice("....!?")
    return random.choice(["{}"] * 8 + ['"{}"', "“{}”"]).format(text[0].upper() + text[1:])


def prose(random, number):
    sentences = [_sentence(random) for _ in range(random.choice([0, 1, 1, 2, 2, 2, 3]))]
    return random.choice([" ", " ", "  ", " — "]).join(sentences)


def access_log(random, number):
    visitor = _skewed(random, 5000)
    path = random.choice(
        [
            "/",
            "/static/site.css?v=3",
            "http://www.example.com/about",
            f"/products/{_skewed(random, 500)}",
            f"/products/{_skewed(random, 500)}",
            f"/search?q={quote_plus(random.choice(PRODUCTS))}&page={random.randint(1, 3)}",
        ]
    )
    method = random.choice(["GET"] * 8 + ["POST", "HEAD"])
    status = random.choice([200] * 12 + [301, 304, 304, 404, 500])
    size = "-" if status == 304 or method == "HEAD" else _skewed(random, 200_000)
    return (
        f"10.0.{visitor // 250}.{visitor % 250} - {random.choice(['-'] * 9 + ['alice'])} "
        f'[{_time(random, 7):%d/%b/%Y:%H:%M:%S} -0700] "{method} {path} HTTP/1.1" {status} {size} '
        f'"{random.choice(REFERRERS)}" "{random.choice(AGENTS)}"'
    )


def ratings(random, number):
    user, movie = random.randint(1, 900), _skewed(random, 1700)
    stars = random.choice([1, 2, 3, 3, 4, 4, 4, 5])
    return f"{user}\t{movie}\t{stars}\t{random.randint(880_000_000, 893_000_000)}"


def purchases(random, number):
    return (
        f"{_time(random):%Y-%m-%d\t%H:%M}\t{random.choice(CITIES)}\t"
        f"{random.choice(['Books', 'Toys', 'Pet Supplies', 'Music'])}\t"
        f"{random.randrange(50_000) / 100}\t{random.choice(['Visa', 'Cash', 'Amex'])}"
    )


def weather(random, number):
    kind = random.choice(["TMIN", "TMAX", "PRCP"])
    reading = random.randint(0 if kind == "PRCP" else -250, 380)
    return f"ST{random.randrange(40):09},{_time(random, 365):%Y%m%d},{kind},{reading},,,E,"


def fixed_width(random, number):
    tenths = 9999 if random.random() < 0.03 else random.randint(-300, 400)
    return (
        f"0067{random.randrange(10**6):06}99999{_time(random, 3650):%Y%m%d%H%M}"
        f"+51317+028783{tenths:+05}{random.choice('11111259')}+99999"
    )


def staff(random, number):
    name = f"{random.choice(NAMES)}, {random.choice('ABCDEFG')}."
    title = random.choice(["Clerk", "Engineer II", "Officer", "Director, Finance"])
    hired, salary = f"{_time(random):%m/%d/%Y}", f"${random.uniform(25e3, 180e3):,.2f}"
    return _csv_line(name, title, random.choice(CITIES), hired, salary)


def orders(random, number):
    customer = _skewed(random, 2000)
    email = f"User{customer}@{random.choice(['example.com', 'Example.org '])}"
    return _csv_line(
        100_000 + number - (random.random() < 0.03),
        f"C{customer:05}",
        random.choice([email] * 18 + ["", "unknown"]),
        _time(random, 365).date(),
        random.choice(COUNTRIES),
        random.choice([*PRODUCTS, "nuts, salted"]),
        _skewed(random, 12),
        f"{random.uniform(0.5, 90):.2f}",
        random.choice(["", "", "0.1", "0.25"]),
        random.choice(["USD", "USD", "EUR", "GBP", "JPY"]),
        random.choice(["shipped"] * 7 + ["pending", "cancelled", "returned"]),
    )


def posts(random, number):
    place = {"country": random.choice(COUNTRIES), "city": random.choice(CITIES)}
    user = {"name": f"user{_skewed(random, 800)}"}
    user["followers"] = None if random.random() < 0.05 else _skewed(random, 10**5) - 1
    if random.random() < 0.2:
        user["verified"] = random.random() < 0.5
    post = {
        "id": 10**18 + number,
        "created": 1_704_067_200 + random.randrange(7 * 86400),
        "text": _sentence(random),
        "lang": random.choice(["en", "en", "en", "de", None]),
        "user": user,
    }
    tags = random.sample(["Python", "python", "data", "Fußball", "news"], random.randrange(4))
    optional = {
        "place": (0.7, random.choice([place, place, None])),
        "entities": (0.7, {"hashtags": [{"text": tag} for tag in tags]}),
        "likes": (0.8, _skewed(random, 500)),
        "retweet_of": (0.2, 10**18 + random.randint(0, number)),
    }
    post |= {name: value for name, (share, value) in optional.items() if random.random() < share}
    return json.dumps(post, ensure_ascii=False)


def reviews(random, number):
    """Make a line of JSON. Every twentieth is a business, and the others review one."""
    if number % 20 == 0:
        name, city = f"{random.choice(NAMES)}'s", random.choice(CITIES)
        business = {"business_id": f"b{number // 20}", "name": name, "city": city}
        return json.dumps({"type": "business", **business})
    review = {
        "type": "review",
        "business_id": f"b{random.randint(0, number // 20 + 1)}",
        "user_id": f"u{_skewed(random, 3000)}",
        "stars": random.randint(1, 5),
        "votes": {"useful": _skewed(random, 9) - 1, "funny": _skewed(random, 4) - 1},
        "text": f"{_sentence(random)}\n{_sentence(random)}",
    }
    return json.dumps(review)


def trips(random, number):
    pickup, fare = _time(random), round(random.uniform(-1, 60), 2)
    return {
        "pickup": pickup,
        "dropoff": pickup + timedelta(seconds=random.randrange(3600)),
        "passengers": None if random.random() < 0.03 else _skewed(random, 7),
        "from_lat": random.gauss(40.75, 0.04),
        "from_lon": random.gauss(-73.98, 0.04),
        "to_lat": random.gauss(40.75, 0.04),
        "to_lon": random.gauss(-73.98, 0.04),
        "payment": random.choice(["card", "card", "cash"]),
        "fare": fare,
        "tip": round(abs(fare) * random.choice([0, 0.1, 0.2]), 2),
    }


def points(random, number):
    x, y = random.choice([(1, -1), (6, 4), (-3, 7)])
    return f"{random.gauss(x, 2):.4f},{random.gauss(y, 2):.4f}"


def edges(random, number):
    return f"{random.randrange(3000)}\t{_skewed(random, 3000)}"


def adjacency(random, number):
    """Make a node with its rank and its links. They lead to near nodes, so many are mutual."""
    near = [node for node in range(max(0, number - 6), number + 7) if node != number]
    links = ",".join(map(str, random.sample(near, random.randrange(len(near)))))
    return f"{number}\t{random.uniform(0.15, 2):.4f}\t{links}"


def baskets(random, number):
    return random.choice([",", ", "]).join(random.choices(PRODUCTS, k=random.randint(1, 6)))


HEADERS = {
    "edges": ["# A directed graph", "# FromNodeId\tToNodeId"],
    "staff": ["name,title,agency,hired,salary"],
    "orders": [
        "order_id,customer_id,email,order_date,country,product,quantity,unit_price,discount,"
        "currency,status"
    ],
}
TEXTS = [prose, access_log, ratings, purchases, weather, fixed_width, staff, reviews]
TEXTS += [points, edges, adjacency, baskets]
KINDS = {make.__name__: (make, ".txt") for make in TEXTS} | {
    "orders": (orders, ".csv"),
    "posts": (posts, ".jsonl"),
    "trips": (trips, ".parquet"),
}
