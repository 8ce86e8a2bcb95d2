"""Error messages for imports of packages that only an optional extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from halfmove.runtime.errors import HalfmoveError

_NAME_AND_EXTRA = {
    "torch": ("PyTorch", "neural"),
    "tokenizers": ("the tokenizers library", "neural"),
    "safetensors": ("safetensors", "neural"),
    "sklearn": ("scikit-learn", "forest"),
    "dask": ("Dask", "cluster"),
    "distributed": ("Dask", "cluster"),
}


@contextmanager
def require_extra(feature_name: str) -> Iterator[None]:
    """Convert an ImportError of an optional package into a HalfmoveError that says `feature_name` needs it."""
    try:
        yield
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _NAME_AND_EXTRA:
            raise
        display_name, extra = _NAME_AND_EXTRA[package]
        raise HalfmoveError(
            f'{feature_name} needs {display_name}. In halfmove\'s source directory, run: pip install ".[{extra}]"'
        ) from error
