"""Lazy access to LightGBM, which needs an OpenMP library that a machine may lack."""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

lazy import lightgbm

from halfmove.runtime.errors import HalfmoveError


def import_lightgbm() -> Any:
    """Return the lightgbm module, or raise HalfmoveError with installation advice if it cannot load."""
    try:
        return lightgbm  # the first use of the name performs the import
    except OSError as error:
        if "libomp" in str(error) or sys.platform == "darwin":
            cause = "without libomp. Run `brew install libomp`"
        elif "libgomp" in str(error):
            cause = "without libgomp. Install it, as with `apt install libgomp1`"
        else:
            cause = f"({str(error).splitlines()[0]}). Install it again with pip"
        raise HalfmoveError(f"This needs LightGBM, which cannot load {cause}, then try again.") from error


@dataclass(frozen=True)
class BoostedTrees:
    """A LightGBM model in its text format, which can be loaded and saved without importing LightGBM."""

    text: str = field(repr=False)

    @cached_property
    def booster(self) -> lightgbm.Booster:
        """Return the parsed model, importing LightGBM on first use."""
        return import_lightgbm().Booster(model_str=self.text)
