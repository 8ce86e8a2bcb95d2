"""Type aliases for the integers and arrays that represent chess objects."""

import numpy as np
from numpy.typing import NDArray

type Square = int  # a1 is 0, b1 is 1 and h8 is 63
type Bitboard = int  # a signed 64-bit integer with one bit for each square
type MoveCode = int  # origin + 64 * target + 4096 * promotion

type PositionArray = NDArray[np.int64]  # the last axis holds the fields of a Position
type MoveArray = NDArray[np.integer]  # move codes
type BitboardArray = NDArray[np.integer]
