"""Numba intrinsics that load, store and compare many bytes in one instruction, without bounds checks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

VECTOR_BYTES = 32


def pack_little_endian(characters: bytes) -> int:
    """Return up to eight `characters` as the integer that `load_eight_bytes` would read from them."""
    return int.from_bytes(characters, "little", signed=True)


LOW_BITS = pack_little_endian(b"\x01" * 8)
HIGH_BITS = pack_little_endian(b"\x80" * 8)


@intrinsic  # type: ignore[untyped-decorator]
def match_byte_mask(context: Any, text: Any, offset: Any, char: Any) -> Any:
    """Return a bit mask of the VECTOR_BYTES bytes of `text`, from `offset`, that equal `char`.

    The caller checks the bounds. Numba supplies the typing `context`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        byte_type = ir.IntType(8)
        index_type = ir.IntType(32)
        vector_type = ir.VectorType(byte_type, VECTOR_BYTES)
        text_vector = builder.load(
            _emit_element_pointer(context, builder, signature, arguments), align=1, typ=vector_type
        )
        first_lane = builder.insert_element(
            ir.Constant(vector_type, None), builder.trunc(arguments[2], byte_type), index_type(0)
        )
        broadcast = builder.shuffle_vector(
            first_lane, first_lane, ir.Constant(ir.VectorType(index_type, VECTOR_BYTES), None)
        )
        equal_mask = builder.bitcast(builder.icmp_unsigned("==", text_vector, broadcast), ir.IntType(VECTOR_BYTES))
        return builder.zext(equal_mask, ir.IntType(64))

    return (types.int64(text, types.int64, types.int64), generate_code) if text.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def load_eight_bytes(context: Any, text: Any, offset: Any) -> Any:
    """Return the eight bytes of `text` from `offset` as a little-endian integer.

    The caller checks the bounds. Numba supplies the typing `context`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_element_pointer(context, builder, signature, arguments), align=1, typ=ir.IntType(64))

    return (types.int64(text, types.int64), generate_code) if text.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store_eight_bytes(context: Any, out: Any, offset: Any, packed_bytes: Any) -> Any:
    """Write the little-endian integer `packed_bytes` to `out` at `offset`.

    The caller checks the bounds. Numba supplies the typing `context`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _emit_element_pointer(context, builder, signature, arguments), align=1)
        return context.get_dummy_value()

    return (types.none(out, types.int64, types.int64), generate_code) if out.layout == "C" else None


def _emit_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit with `builder` an opaque pointer to the array `arguments[0]` at the offset `arguments[1]`.

    `context` and `signature` are those of Numba's code generation callback.
    """
    typed_pointer = builder.gep(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]]
    )
    # Numba supplies a typed pointer, and llvmlite skips a bitcast from it to an opaque one. LLVM folds this pair.
    return builder.inttoptr(builder.ptrtoint(typed_pointer, ir.IntType(64)), ir.PointerType())
