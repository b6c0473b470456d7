"""The pod settings that a job may choose. Whatever is not listed here, it cannot have."""

from pydantic import Field

from kubereduce.spec.base import Model


class Pod(Model):
    image: str | None = Field(default=None, description="The task image. Unset: the operator's.")
