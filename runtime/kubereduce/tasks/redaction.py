"""Keeping credentials out of logs and statuses, which more people can read than the Secrets."""

import os
import re

from kubereduce.spec import JobSpec

_SECRET_NAME = re.compile("SECRET|TOKEN|PASSW|CREDENTIAL|(ACCESS|API|PRIVATE)_?KEY", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:[^/\s@]+(?=@)")
# Hiding a shorter value would garble ordinary words and numbers.
_SHORTEST_SECRET = 6
_HIDDEN = "[hidden]"


class Redactor:
    def __init__(self, spec: JobSpec) -> None:
        from_secrets = {
            v.name for v in spec.pod.env if v.value_from and v.value_from.secret_key_ref
        }
        secrets = {
            line
            for name, value in (os.environ | (spec.streaming.env if spec.streaming else {})).items()
            if name in from_secrets or _SECRET_NAME.search(name)
            for line in value.splitlines()
            if len(line) >= _SHORTEST_SECRET
        }
        self._secrets = sorted(secrets, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _HIDDEN)
        return without_url_passwords(text)


def without_url_passwords(text: str) -> str:
    return _URL_PASSWORD.sub(_HIDDEN, text) if "://" in text else text
