"""A job made of shell commands, as in Hadoop Streaming."""

from pydantic import Field

from kubereduce.spec.base import Model


class Streaming(Model):
    mapper: str | None = Field(default=None, description="The map command.")
