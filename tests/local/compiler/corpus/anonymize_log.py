"""Replace each address with a salted hash, and hide the numbers in paths."""

import hashlib
import re

INPUT = "access_log"

SALT = "pepper"


def mapper(_, line):
    ip, _, rest = line.partition(" ")
    visitor = hashlib.sha256((SALT + ip).encode("utf-8")).hexdigest()[:16]
    yield visitor, re.sub(r"/products/\d+", "/products/:id", rest)
