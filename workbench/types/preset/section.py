"""Every table of a preset is a `Section`."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A section is one table of a preset's file. It cannot be changed, and it refuses unknown settings."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )
