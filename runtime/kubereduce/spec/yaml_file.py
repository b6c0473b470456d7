"""Read a YAML file that holds a MapReduceJob, and perhaps the ConfigMap of its code."""

import base64
import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from kubereduce.errors import UsageError
from kubereduce.k8s_names import API_VERSION, KIND


class _Loader(yaml.CSafeLoader):
    """Like kubectl, this loader refuses a repeated field and takes a date for a string."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        for name, times in Counter(str(key.value) for key, _ in node.value).most_common(1):
            if times > 1:
                raise yaml.MarkedYAMLError(f"`{name}` is given twice", node.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_documents(file: Path) -> list[dict[str, Any]]:
    try:
        with file.open("rb") as stream:
            documents = yaml.load_all(stream, _Loader)
            return [document for document in documents if isinstance(document, dict)]
    except (yaml.YAMLError, OSError) as error:
        raise UsageError(f"cannot read {file} as YAML: {error}") from None


def the_job(documents: list[dict[str, Any]], file: Path) -> dict[str, Any]:
    jobs = [document for document in documents if document.get("kind") == KIND]
    if len(jobs) != 1:
        raise UsageError(f"{file} should hold one {KIND}, and holds {len(jobs)}")
    if jobs[0].get("apiVersion") != API_VERSION:
        raise UsageError(f"{file}: apiVersion must be {API_VERSION}")
    if strays := jobs[0].keys() - {"apiVersion", "kind", "metadata", "spec", "status"}:
        raise UsageError(f"{file}: {min(map(str, strays))} is out of place; indent it under spec")
    if not isinstance(jobs[0].get("metadata") or {}, dict):
        raise UsageError(f"{file}: metadata must be a mapping of fields")
    return jobs[0]


def config_map_files(documents: list[dict[str, Any]], wanted: str) -> dict[str, bytes] | None:
    for document in documents:
        match document:
            case {"kind": "ConfigMap", "metadata": {"name": name}} if name == wanted:
                return _files_of(document, name)
    return None


def _files_of(config_map: dict[str, Any], name: str) -> dict[str, bytes]:
    texts, binaries = config_map.get("data") or {}, config_map.get("binaryData") or {}
    try:
        files = {key: text.encode() for key, text in texts.items()}
        files |= {key: base64.b64decode(data) for key, data in binaries.items()}
    except AttributeError, TypeError, ValueError:
        raise UsageError(f"the data of the ConfigMap {name} must map file names to text") from None
    if strays := [key for key in files if not re.fullmatch(r"\.?[\w-][\w.-]*", str(key))]:
        raise UsageError(f"the ConfigMap {name} cannot have the key {strays[0]!r}")
    return files
