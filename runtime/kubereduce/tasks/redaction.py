"""Keeping credentials out of logs and statuses, which more people can read than the Secrets."""

import os
import re

from kubereduce.spec import JobSpec
from kubereduce.spec.pod import Pod

_SECRET_NAME = re.compile("SECRET|TOKEN|PASSW|CREDENTIAL|(ACCESS|API|PRIVATE)_?KEY", re.IGNORECASE)
_FAMILIAR_NAME = re.compile(
    r"PATH|HOME|HOSTNAME|PWD|TMPDIR|LANG|USER|TERM|SHELL"
    r"|(LC_|PYTHON|PIP_|UV_|SSL_|AWS_|KUBERNETES_|KUBEREDUCE_|VIRTUAL_ENV|mapred).*"
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# Hiding a shorter value would garble ordinary words and numbers.
_SHORTEST_SECRET = 6
_HIDDEN = "[hidden]"


class Redactor:
    def __init__(self, spec: JobSpec) -> None:
        variables = os.environ | (spec.streaming.env if spec.streaming else {})
        secrets = {
            line
            for name, value in variables.items()
            if _SECRET_NAME.search(name) or _may_come_from_a_secret(name, spec.pod)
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


def _may_come_from_a_secret(name: str, pod: Pod) -> bool:
    if variable := next((each for each in pod.env if each.name == name), None):
        return bool(variable.value_from and variable.value_from.secret_key_ref)
    # Nothing tells which variables a whole Secret brought, so any unfamiliar one might be.
    prefixes = tuple(each.prefix or "" for each in pod.env_from if each.secret_ref)
    return name.startswith(prefixes) and not _FAMILIAR_NAME.fullmatch(name)
