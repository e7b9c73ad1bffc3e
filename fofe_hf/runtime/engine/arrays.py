"""Array types of the engine. Every array that a kernel receives is C-contiguous and writable."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
type Integers = NDArray[np.int64]
type Bytes = NDArray[np.uint8]
type Booleans = NDArray[np.bool_]
type CodePoints = NDArray[np.uint32]
# The operand and the result of a matrix product: integers in int8 mode, otherwise float32.
type Operands = NDArray[np.uint8 | np.float32]
type Accumulators = NDArray[np.int32 | np.float32]
