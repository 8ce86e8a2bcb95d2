"""Every turn of a corpus, kept packed on the training device, and the batches that are unpacked there."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from halfmove.board.aliases import BitboardArray
from halfmove.board.attacks import (
    DIAGONAL_RAYS,
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    ORTHOGONAL_RAYS,
    PAWN_ATTACKS,
    get_squares_between,
)
from halfmove.board.position import BLACK, WHITE
from halfmove.lm.corpus import Corpus
from halfmove.lm.square.inputs import (
    CASTLING_SCALARS,
    CLOCK_SCALARS,
    FLAG_COUNT,
    MIRRORED_SCALAR,
    OPPONENT_SCALARS,
    PIECE_PLANE_COUNT,
    PLANE_COUNT,
    SCALAR_COUNT,
    TIME_BIN_EDGES,
    TIME_CONTROL_SCALARS,
    encode_turns,
)
from halfmove.lm.square.network import PADDING, Batch
from halfmove.lm.turns import UNKNOWN, Turns, list_legal_moves
from halfmove.runtime.arrays import Array, IntArray, compute_offsets

MAX_LEGAL_MOVES = 64  # the rare turn with more keeps only its first so many
NO_LABEL = -100  # cross_entropy ignores it
AUGMENTATION_RATES = (0.4, 0.15, 0.15, 0.05)  # mirror the files; hide the clocks; the opponent; all that is optional
_MIRROR_MOVE = 7 | 7 << 6
_CHUNK_TURNS = 16_384


class PackedBatch(NamedTuple):
    """A batch of turns as they are stored on the device, with their labels."""

    planes: Tensor  # [B, PLANE_COUNT, 8] bytes, one for each rank
    scalars: Tensor  # [B, SCALAR_COUNT]
    moves: Tensor  # [B, MAX_LEGAL_MOVES] move codes, or PADDING
    flags: Tensor  # [B, MAX_LEGAL_MOVES, FLAG_COUNT // 8] bytes
    labels: Tensor  # [B, 3] the index of the move played, the mover's result and the time bin; each may be NO_LABEL


class DeviceDataset:
    """Encoded turns on a device, which take about 1 kB of its memory each."""

    def __init__(self, corpus: Corpus, game: IntArray, ply: IntArray, device: torch.device) -> None:
        """Encode the turns before each `ply` of each `game` of `corpus` on every core, and copy them to `device`."""
        chunks = [slice(first, first + _CHUNK_TURNS) for first in range(0, len(game), _CHUNK_TURNS)]

        def count_moves(chunk: slice) -> Array:
            return np.diff(
                list_legal_moves(Turns(corpus.lines, game[chunk], ply[chunk], game).compute_positions()).offsets
            )

        def store_chunk(chunk: slice) -> None:
            turns = corpus.get_turns(game[chunk], ply[chunk])
            legal, inputs = encode_turns(turns)
            moves = slice(offsets[chunk.start], offsets[chunk.start] + len(legal.moves))
            played_index = legal.find_indices(turns.get_played_moves()) - legal.offsets[:-1]
            self._planes[chunk] = torch.from_numpy(inputs.planes.view(np.uint8).reshape(-1, PLANE_COUNT, 8))
            self._scalars[chunk] = torch.from_numpy(inputs.scalars).to(device)
            self._moves[moves] = torch.from_numpy(inputs.moves)
            self._flags[moves] = torch.from_numpy(inputs.flags)
            self._labels[chunk] = torch.from_numpy(_compute_labels(corpus, turns, played_index))

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            offsets = compute_offsets(np.concatenate(list(pool.map(count_moves, chunks))))
            self._offsets = torch.from_numpy(offsets).to(device)
            self._planes = torch.empty((len(game), PLANE_COUNT, 8), dtype=torch.uint8, device=device)
            self._scalars = torch.empty((len(game), SCALAR_COUNT), dtype=torch.float16, device=device)
            self._labels = torch.empty((len(game), 3), dtype=torch.int8, device=device)
            self._moves = torch.empty(int(offsets[-1]), dtype=torch.int16, device=device)
            self._flags = torch.empty((int(offsets[-1]), FLAG_COUNT // 8), dtype=torch.uint8, device=device)
            list(pool.map(store_chunk, chunks))

    def __len__(self) -> int:
        """Return the number of turns."""
        return len(self._labels)

    def get_batch(self, rows: Tensor, augmentations: Tensor | None = None) -> PackedBatch:
        """Return these `rows`. `augmentations` is [B, 4] booleans, in the order of AUGMENTATION_RATES."""
        indices = self._offsets[rows, None] + torch.arange(MAX_LEGAL_MOVES, device=rows.device)
        is_legal = indices < self._offsets[rows + 1, None]
        indices = indices * is_legal
        moves = self._moves[indices].int()
        scalars = self._scalars[rows].float()
        if augmentations is not None:
            mirror, hide_clocks, hide_opponent, hide_all = augmentations[..., None].unbind(1)
            mirror = mirror & (scalars[:, CASTLING_SCALARS] == 0).all(1, keepdim=True)
            moves ^= mirror * _MIRROR_MOVE
            scalars[:, MIRRORED_SCALAR] = mirror[:, 0]
            scalars[:, CLOCK_SCALARS] *= ~(hide_clocks | hide_all)
            scalars[:, OPPONENT_SCALARS] *= ~(hide_opponent | hide_all)
            scalars[:, TIME_CONTROL_SCALARS] *= ~hide_all
        moves = torch.where(is_legal, moves, PADDING)
        return PackedBatch(self._planes[rows], scalars, moves, self._flags[indices], self._labels[rows].long())


def _compute_labels(corpus: Corpus, turns: Turns, played_index: IntArray) -> IntArray:
    """Return the [turn, 3] labels of `turns` in `corpus`: `played_index`, the mover's result and the time bin."""
    outcome = corpus.outcomes[turns.game]
    result = np.where(corpus.get_sides(turns.game, turns.ply) == WHITE, outcome, 2 - outcome)
    spent_seconds = corpus.compute_spent_seconds(turns.game, turns.ply)
    time_bin = np.searchsorted(TIME_BIN_EDGES[:-1], spent_seconds, side="right") - 1
    is_known = np.column_stack([played_index < MAX_LEGAL_MOVES, outcome != UNKNOWN, spent_seconds != UNKNOWN])
    return np.where(is_known, np.column_stack([played_index, result, time_bin]), NO_LABEL).astype(np.int8)


class BatchUnpacker(nn.Module):
    """Converts a PackedBatch to a Batch, computing the relations of `fill_relations` by matrix products."""

    _between: Tensor  # [square, 64 * 64 pairs of squares]
    _piece_reach: Tensor  # [64, PIECE_PLANE_COUNT, 64] on an empty board
    _reach: Tensor  # [4, 64, 64] of a rook, a bishop, a knight and a king

    def __init__(self) -> None:
        """Register the constant tables of board geometry."""
        super().__init__()
        pieces = [KNIGHT_ATTACKS, DIAGONAL_RAYS, ORTHOGONAL_RAYS, DIAGONAL_RAYS | ORTHOGONAL_RAYS, KING_ATTACKS]
        tables = {
            "_between": _unpack_bitboards([get_squares_between(pair // 64, pair % 64) for pair in range(64 * 64)]).T,
            "_piece_reach": _unpack_bitboards([PAWN_ATTACKS[WHITE], *pieces, PAWN_ATTACKS[BLACK], *pieces]).transpose(
                0, 1
            ),
            "_reach": _unpack_bitboards([ORTHOGONAL_RAYS, DIAGONAL_RAYS, KNIGHT_ATTACKS, KING_ATTACKS]),
        }
        for name, table in tables.items():
            self.register_buffer(name, table.contiguous(), persistent=False)

    def forward(self, packed: PackedBatch) -> Batch:
        """Return the inputs of `packed`, in bfloat16 on a CUDA device and otherwise in float32."""
        dtype = torch.bfloat16 if packed.planes.is_cuda else torch.float32
        shifts = torch.arange(8, dtype=torch.uint8, device=packed.planes.device)
        files = torch.where(packed.scalars[:, MIRRORED_SCALAR, None] > 0, 7 - shifts, shifts)
        planes = (packed.planes[..., None] >> files[:, None, None] & 1).flatten(2).mT.to(dtype)
        flags = (packed.flags[..., None] >> shifts & 1).flatten(2).to(dtype)
        pieces = planes[..., :PIECE_PLANE_COUNT]
        is_open = (pieces.sum(-1).to(dtype) @ self._between.to(dtype) == 0).view(-1, 1, 64, 64)
        attacks = (torch.einsum("bsp,spt->bst", pieces, self._piece_reach.to(dtype)) > 0)[:, None] & is_open
        relations = torch.cat([attacks, attacks.mT, self._reach & is_open], dim=1).to(dtype)
        return Batch(planes, relations, packed.scalars, packed.moves, flags)


def _unpack_bitboards(bitboards: list[BitboardArray] | list[int]) -> Tensor:
    """Return `bitboards` as booleans, with a new last axis of 64 squares."""
    return torch.from_numpy(np.array(bitboards)[..., None] >> np.arange(64) & 1).bool()
