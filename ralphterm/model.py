"""The base of all that is stored as JSON."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    # Building every validator at import would be paid by commands that use few of them.
    model_config = ConfigDict(defer_build=True)
