"""The base of the resource's models."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """Frozen, camelCase on the wire, and described for `kubectl explain` by its docstrings."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        defer_build=True,
        frozen=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
    )


class OpenModel(Model):
    """Keeps unknown fields, in the API server too, so that a misspelt one is named and not dropped."""

    model_config = ConfigDict(extra="allow", validate_by_name=False)
