"""What every table of the settings file has in common."""

from typing import Annotated

from msgspec import Meta, Struct

# The bounds also keep out nan and inf, which TOML can spell.
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Number = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of the file."""
