"""Static evaluation in centipawns by a small network distilled from an engine's evals."""

from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from halfmove.board.position import Position
from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.models.storage import open_model
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import inline
from halfmove.search.evaluator_inputs import INPUT_SIZE, write_active_features

MODEL_KIND = "evaluator"
EVALUATOR_FILE_NAME = "evaluator.npz"
HIDDEN_SIZE = 32
MAX_CP = 5_000


class Evaluator(NamedTuple):
    """The weights of a network with one hidden layer. The field names are the array names in the saved file.

    Each model that searches is saved with its own copy, because it was trained on that copy's scores.
    """

    inputs: FloatArray  # [input, HIDDEN_SIZE]
    biases: FloatArray
    outputs: FloatArray  # centipawns for each hidden unit, and then the bias

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Load the evaluator from a saved model's `files`. Raise ValueError if an array has the wrong shape."""
        evaluator = cls(
            **{
                name: array.astype(np.float32, order="C")
                for name, array in deserialize_arrays(files[EVALUATOR_FILE_NAME]).items()
            }
        )
        if [array.shape for array in evaluator] != [(INPUT_SIZE, HIDDEN_SIZE), (HIDDEN_SIZE,), (HIDDEN_SIZE + 1,)]:
            raise ValueError("the evaluator has another shape")  # kernels do not check bounds
        return evaluator

    def to_files(self) -> dict[str, bytes]:
        """Return the weights as float16 in an .npz file, keyed by its file name."""
        return {
            EVALUATOR_FILE_NAME: serialize_arrays(
                {name: array.astype(np.float16) for name, array in self._asdict().items()}
            )
        }


@cache
def load_shipped_evaluator() -> Evaluator:
    """Load the evaluator that ships with halfmove, once per process."""
    with open_model(None, MODEL_KIND) as (_, files):
        return Evaluator.from_files(files)


@inline
def evaluate_position(position: Position, evaluator: Evaluator, feature_buffer: IntArray) -> int:
    """Return the static score of `position` under `evaluator`, in centipawns for the side to move.

    `feature_buffer` is scratch space for MAX_ACTIVE_FEATURES indices.
    """
    inputs, biases, outputs = evaluator
    score_cp = outputs[HIDDEN_SIZE] + _compute_network_output(
        inputs, feature_buffer, write_active_features(position, feature_buffer), biases, outputs
    )
    return max(-MAX_CP, min(int(score_cp), MAX_CP))


@intrinsic  # type: ignore[untyped-decorator]
def _compute_network_output(context: Any, inputs: Any, active: Any, count: Any, biases: Any, outputs: Any) -> Any:
    """Return `relu(biases + inputs[active[:count]].sum(axis=0)) @ outputs[:HIDDEN_SIZE]`.

    Keeping the hidden layer in vector registers is seven times as fast as a loop. Numba supplies `context`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), HIDDEN_SIZE)
        zero = ir.IntType(32)(0)

        def get_data_pointer(argument: int) -> Any:
            return context.make_array(signature.args[argument])(context, builder, arguments[argument]).data

        def load_row(argument: int, index: Any) -> Any:
            return builder.load(
                builder.gep(get_data_pointer(argument), [index], source_etype=vector), align=4, typ=vector
            )

        hidden = cgutils.alloca_once_value(builder, load_row(3, zero))
        with cgutils.for_range(builder, arguments[2]) as loop:
            weights = load_row(0, builder.load(builder.gep(get_data_pointer(1), [loop.index])))
            builder.store(builder.fadd(builder.load(hidden), weights), hidden)
        sums = builder.load(hidden)
        zeros = ir.Constant(vector, None)
        terms = builder.fmul(builder.select(builder.fcmp_ordered(">", sums, zeros), sums, zeros), load_row(4, zero))
        partial_sums = [builder.extract_element(terms, zero.type(unit)) for unit in range(HIDDEN_SIZE)]
        while len(partial_sums) > 1:
            partial_sums = [
                builder.fadd(left, right) for left, right in zip(partial_sums[::2], partial_sums[1::2], strict=True)
            ]
        return partial_sums[0]

    return types.float32(inputs, active, types.int64, biases, outputs), generate_code
