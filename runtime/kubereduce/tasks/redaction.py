"""Keep credentials out of logs and statuses, which more people can read than the Secrets."""

import os
import re
from typing import Any
from urllib.parse import quote, unquote

from kubereduce.spec import JobSpec
from kubereduce.spec.pod import Pod

_SECRET_WORD = (
    r"SECRET|TOKEN(?!S|IZ|IS)|PASSW|PASSPHRASE|CREDENTIAL|AUTHORIZATION|WEBHOOK"
    r"|(?:ACCESS|ACCOUNT|API|PRIVATE|SIGNING|ENCRYPTION)[-_.]?KEY"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}|[-_.](PWD|PASS|AUTH)$|^(?-i:pwd|pass|auth)$", re.I)
# Secrets inside a longer value: a URL, its query, a connection string, JSON or a header.
_EMBEDDED_SECRET = re.compile(
    rf"""://(?:[^/\s:@]*:)?([^/\s]+)@
    |(?:(?:{_SECRET_WORD}|SIGNATURE)\w*|\b(?:PWD|SIG)|[?&]KEY)["']?\s*[=:]
        \s*["']?(?:Bearer\ )?([^\s&;"']+)
    |\bBearer\ (\S+)""",
    re.IGNORECASE | re.VERBOSE,
)
_FAMILIAR_NAME = re.compile(
    r"PATH|HOME|HOSTNAME|PWD|TMPDIR|LANG|USER|TERM|SHELL"
    r"|(LC_|PYTHON|PIP_|UV_|SSL_|AWS_|KUBERNETES_|KUBEREDUCE_|VIRTUAL_ENV|mapred).*"
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
# Hiding a shorter value would garble ordinary words and numbers.
_SHORTEST_SECRET = 6
HIDDEN = "[hidden]"


class Redactor:
    def __init__(self, spec: JobSpec) -> None:
        self._spec = spec
        settings = spec.variables
        secrets = {
            value
            for name, value in [*os.environ.items(), *settings.items()]
            if _SECRET_NAME.search(name)
            or (name not in settings and _may_come_from_a_secret(name, spec.pod))
        }
        for value in settings.values():
            secrets.update(map(_secret_in, _EMBEDDED_SECRET.finditer(value)))
        spellings = set()
        for line in (line for secret in secrets for line in secret.splitlines()):
            if len(line) >= _SHORTEST_SECRET:
                quoted = quote(line, "", errors="replace")
                spellings |= {line, repr(line)[1:-1], unquote(line), quoted}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _URL_PASSWORD.sub(HIDDEN, text) if "://" in text else text

    def recorded_spec(self) -> dict[str, Any]:
        """Return the spec as the job's history keeps it."""
        fields = self._spec.to_json()
        fields.pop("pod", None)
        code, streaming = fields.get("code", {}), fields.get("streaming", {})
        for settings in code.get("params", {}), streaming.get("env", {}):
            settings.update({name: self._setting(name, settings[name]) for name in settings})
        if "requirements" in (program := code or streaming):
            program["requirements"] = [*map(self, program["requirements"])]
        return fields

    def _setting(self, name: str, value: str) -> str:
        """Here a secret is hidden however short it is."""
        if _SECRET_NAME.search(name):
            return HIDDEN
        return self(_EMBEDDED_SECRET.sub(lambda m: m[0].replace(_secret_in(m), HIDDEN), value))


def _secret_in(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]


def _may_come_from_a_secret(name: str, pod: Pod) -> bool:
    if variable := next((each for each in pod.env if each.name == name), None):
        return bool(variable.value_from and variable.value_from.secret_key_ref)
    # Nothing tells which variables a whole Secret brought, so any unfamiliar one might be.
    prefixes = tuple(each.prefix or "" for each in pod.env_from if each.secret_ref)
    return name.startswith(prefixes) and not _FAMILIAR_NAME.fullmatch(name)
