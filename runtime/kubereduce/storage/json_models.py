"""Save and load models as JSON objects in a store."""

from pydantic import ConfigDict

from kubereduce.errors import MissingObjectError
from kubereduce.spec import Model
from kubereduce.storage import store_for


class Document(Model):
    # A later release may add fields.
    model_config = ConfigDict(extra="ignore", ser_json_inf_nan="constants")


def build_all() -> None:
    """A model is built on first use, which each forked task would otherwise pay for again."""
    for kind in Document.__subclasses__():
        kind.model_rebuild()


def to_bytes(document: Document, indent: int | None = None) -> bytes:
    return document.model_dump_json(indent=indent).encode() + b"\n"


def save(path: str, document: Document, indent: int | None = None) -> None:
    store_for(path).write(path, to_bytes(document, indent))


def load[SomeDocument: Document](path: str, kind: type[SomeDocument]) -> SomeDocument:
    return kind.model_validate_json(store_for(path).read(path))


def load_if_present[SomeDocument: Document](
    path: str, kind: type[SomeDocument]
) -> SomeDocument | None:
    try:
        return load(path, kind)
    except MissingObjectError:
        return None
