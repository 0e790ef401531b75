"""The base of what commands return."""

import dataclasses
import math
from typing import Any

from pydantic import BaseModel


@dataclasses.dataclass(frozen=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. JSON has no infinity, so that is the string "Infinity"."""
        return {field.name: _plain(getattr(self, field.name)) for field in dataclasses.fields(self)}

    def __getitem__(self, key: str) -> Any:
        """A member as `--json` has it."""
        if key not in (field.name for field in dataclasses.fields(self)):
            raise KeyError(key)
        return _plain(getattr(self, key))


def _plain(value: Any) -> Any:
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return _plain(vars(value)) if dataclasses.is_dataclass(value) else value
