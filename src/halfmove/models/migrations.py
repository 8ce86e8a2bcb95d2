"""Migration of saved models from earlier format versions, which preserves their predictions."""

import numpy as np

from halfmove.models.arrays import deserialize_arrays, serialize_arrays


def migrate_to_version_2(files: dict[str, bytes], evaluator_files: dict[str, bytes]) -> dict[str, bytes]:
    """Return the version 1 model `files` in format version 2, with the shipped `evaluator_files` where needed.

    Version 2 added search-based inputs, which get weights of 0.
    """
    if "board.npz" in files:
        arrays = deserialize_arrays(files["board.npz"])
        for name, added_input_count in ("facts.weight", 10), ("shortcut.weight", 10), ("traits.weight", 16):
            arrays[name] = np.pad(arrays[name], ((0, 0), (0, added_input_count)))
        return files | evaluator_files | {"board.npz": serialize_arrays(arrays)}
    if "position.npz" in files:
        arrays = deserialize_arrays(files["position.npz"]) | {"depth": np.array(0), "longest_clock": np.array(np.inf)}
        # The new inputs are 12 for the log odds and 5 for the draw term.
        arrays["weights"] = np.pad(np.insert(arrays["weights"], 61, np.zeros(12)), (0, 5))
        if "arr_0" in arrays:  # the network's means, standard deviations and first layer
            arrays["arr_0"], arrays["arr_1"] = (
                np.pad(arrays[name], (0, 5), constant_values=1) for name in ("arr_0", "arr_1")
            )
            arrays["arr_2"] = np.pad(arrays["arr_2"], ((0, 5), (0, 0)))
        return files | evaluator_files | {"position.npz": serialize_arrays(arrays)}
    return files
