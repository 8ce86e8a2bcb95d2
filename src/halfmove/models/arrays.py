"""Serialisation of the arrays in a saved model."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def serialize_arrays(arrays: Mapping[str, Any], *, compress: bool = False) -> bytes:
    """Return `arrays` as the bytes of an .npz file, deflated if `compress`."""
    buffer = io.BytesIO()
    save_arrays = np.savez_compressed if compress else np.savez
    save_arrays(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def deserialize_arrays(content: bytes) -> dict[str, Any]:
    """Return the arrays in the .npz bytes `content` by name. Raise ValueError if they are corrupt."""
    try:
        return dict(np.load(io.BytesIO(content), allow_pickle=False))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError("the arrays cannot be unpacked") from error
