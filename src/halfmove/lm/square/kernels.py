"""The steps of the square network's forward pass that NumPy does slowly, such as passing messages between squares."""

import numpy as np

from halfmove.board.aliases import BitboardArray
from halfmove.board.attacks import compute_bishop_attacks, compute_rook_attacks, get_king_attacks, get_knight_attacks
from halfmove.board.bits import clear_lsb, lsb, to_bitboard
from halfmove.board.moves import compute_piece_attacks
from halfmove.board.position import KING, PAWN
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import kernel

# A square receives from those that its piece attacks, from those whose pieces attack it, and from those that a rook,
# a bishop, a knight and a king would attack from it.
RELATION_COUNT = 6
MESSAGE_SCALE = 0.5
NORM_EPSILON = 1e-6


@kernel
def fill_relations(planes: BitboardArray, out: BitboardArray) -> None:
    """Fill the zeroed `out` [turn, relation, receiving square] with bitboards of the senders in `planes`."""
    for turn in range(len(planes)):
        occupied = 0
        for plane in range(2 * KING):
            occupied |= planes[turn, plane]
        for square in range(64):
            out[turn, 2, square] = compute_rook_attacks(square, occupied)
            out[turn, 3, square] = compute_bishop_attacks(square, occupied)
            out[turn, 4, square] = get_knight_attacks(square)
            out[turn, 5, square] = get_king_attacks(square)
        for plane in range(2 * KING):
            pieces = planes[turn, plane]
            while pieces:
                square = lsb(pieces)
                attacked = compute_piece_attacks(PAWN + plane % KING, plane // KING, square, occupied)
                out[turn, 0, square] = attacked
                while attacked:
                    out[turn, 1, lsb(attacked)] |= to_bitboard(square)
                    attacked = clear_lsb(attacked)
                pieces = clear_lsb(pieces)


@kernel
def sum_messages(relations: BitboardArray, values: FloatArray, message_width: int, out: FloatArray) -> None:
    """Set each square's channels in `out` to the scaled sum of `values` over its senders in `relations`.

    `out` and `values` are [turn, square, channel]. Each relation has the next `message_width` channels, a multiple of
    8.
    """
    scale = np.float32(MESSAGE_SCALE)
    for turn in range(len(values)):
        for relation in range(RELATION_COUNT):
            for first in range(relation * message_width, (relation + 1) * message_width, 8):
                for square in range(64):
                    # Separate variables stay in registers, which is several times faster than adding in `out`.
                    a = b = c = d = e = f = g = h = np.float32(0)
                    senders = relations[turn, relation, square]
                    while senders:
                        row = values[turn, lsb(senders) & 63, first:]
                        a = a + row[0]
                        b = b + row[1]
                        c = c + row[2]
                        d = d + row[3]
                        e = e + row[4]
                        f = f + row[5]
                        g = g + row[6]
                        h = h + row[7]
                        senders = clear_lsb(senders)
                    row = out[turn, square, first:]
                    row[0] = a * scale
                    row[1] = b * scale
                    row[2] = c * scale
                    row[3] = d * scale
                    row[4] = e * scale
                    row[5] = f * scale
                    row[6] = g * scale
                    row[7] = h * scale


@kernel
def add_to_rows(values: FloatArray, rows: IntArray, out: FloatArray) -> None:
    """Add each row of `values` to the row of `out` that `rows` gives."""
    for index in range(len(rows)):
        for column in range(values.shape[1]):
            out[rows[index], column] += values[index, column]


@kernel
def apply_squared_relu(values: FloatArray) -> None:
    """Replace each of the one-dimensional `values` by its square if it is positive, and otherwise by 0."""
    for index in range(len(values)):
        values[index] *= values[index] * np.float32(values[index] > 0)
