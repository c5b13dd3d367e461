"""Structural validation of a Level 5 MAT-file.

SciPy's reader uses type codes and dimensions without checking them, so a damaged file can crash the process or
exhaust its memory. This module visits the data elements in the order in which SciPy reads them.
"""

import math
import struct
import zlib
from collections.abc import Iterator

from reward_designer.budget import Limits, check_limit

HEADER_BYTES = 128
SUBSYSTEM_OFFSET = slice(116, 124)
TAG_BYTES = 8
CHUNK_BYTES = 1 << 14  # of compressed data, which expands to at most 17 MB
MAX_DEPTH = 16
MAX_DIMENSIONS = 32
SPARSE_ROW_ALLOWANCE = 1 << 20  # empty rows take no bytes in the file, so its size alone does not bound their count

# Data types
INT32 = 5
UINT32 = 6
MATRIX = 14
COMPRESSED = 15
NUMERIC_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4, 6: 4, 7: 4, 9: 8, 12: 8, 13: 8}
UNICODE_TYPES = {16, 17, 18}

# Array classes and flags
CELL = 1
STRUCT = 2
OBJECT = 3
CHAR = 4
SPARSE = 5
FUNCTION = 16
OPAQUE = 17
NUMERIC_CLASSES = range(6, 16)
COMPLEX_FLAG = 0x800


def validate_and_decompress(content: bytes, limits: Limits) -> bytes:
    """Return an uncompressed MAT-file with the named variables of `content`.

    Raises:
        ValueError: The file is damaged, or holds complex numbers.
        TooLarge: The decompressed variables exceed `limits.bytes`.
    """
    byte_order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(content[HEADER_BYTES - 4 : HEADER_BYTES])
    if byte_order is None:
        raise ValueError("its header is damaged")
    variables = list(_iterate_variables(memoryview(content), byte_order, limits))
    max_sparse_rows = max(SPARSE_ROW_ALLOWANCE, sum(map(len, variables)))
    header = bytearray(content[:HEADER_BYTES])
    header[SUBSYSTEM_OFFSET] = bytes(8)
    chunks: list[bytes | bytearray | memoryview] = [header]
    names = set()
    for variable in variables:
        name = _MatrixValidator(variable, byte_order, max_sparse_rows).validate_matrix(depth=0)
        if not name:  # the subsystem data of objects, which is not loaded
            continue
        if name in names:
            raise ValueError(f"two variables are named {name!a}")
        names.add(name)
        chunks += [struct.pack(f"{byte_order}II", MATRIX, len(variable) - TAG_BYTES), variable[TAG_BYTES:]]
    return b"".join(chunks)


def _iterate_variables(content: memoryview, byte_order: str, limits: Limits) -> Iterator[memoryview]:
    """Yield each top-level element with its tag, decompressed."""
    offset = HEADER_BYTES
    total_bytes = 0
    while offset < len(content):
        data_type, byte_count = struct.unpack_from(f"{byte_order}II", content, offset)
        element = content[offset : offset + TAG_BYTES + byte_count]
        offset += len(element)
        if data_type == COMPRESSED:
            decompressor = zlib.decompressobj()
            data = bytearray()
            for start in range(TAG_BYTES, len(element), CHUNK_BYTES):
                data += decompressor.decompress(element[start : start + CHUNK_BYTES])
                check_limit(limits.bytes, total_bytes + len(data), "unpacked bytes")
            if not decompressor.eof or decompressor.unused_data:
                raise ValueError("a compressed variable is truncated or damaged")
            element = memoryview(data)
        total_bytes += len(element)
        yield element


class _MatrixValidator:
    """A cursor over the data elements of one variable."""

    def __init__(self, data: memoryview, byte_order: str, max_sparse_rows: int) -> None:
        self._data = data
        self._byte_order = byte_order
        self._max_sparse_rows = max_sparse_rows
        self._offset = 0

    def validate_matrix(self, depth: int) -> str:
        """Advance past one matrix element, nested in `depth` others, and return its name."""
        data_type, byte_count = self._unpack("II", self._read_bytes(TAG_BYTES))
        self._check_structure(data_type == MATRIX and depth <= MAX_DEPTH)
        if depth and not byte_count:  # an empty cell
            return ""
        _, _, flags, _ = self._unpack("IIII", self._read_bytes(2 * TAG_BYTES))
        array_class = flags & 0xFF
        shape = () if array_class == OPAQUE else self._read_shape()
        name = bytes(self._read_element()[1]).decode("latin1")
        if flags & COMPLEX_FLAG:
            raise ValueError("complex numbers are not supported")
        for _ in range(self._validate_contents(array_class, shape)):
            self.validate_matrix(depth + 1)
        if not depth:  # otherwise a damaged length would hide the next variable
            self._check_structure(len(self._data) - self._offset < TAG_BYTES)
        return name

    def _validate_contents(self, array_class: int, shape: tuple[int, ...]) -> int:
        """Advance past the elements that follow an array's name, and return the number of nested matrices."""
        item_count = math.prod(shape)
        if array_class in NUMERIC_CLASSES:
            self._check_structure(self._read_item_count() == item_count)
            return 0
        if array_class == SPARSE:
            self._check_structure(len(shape) == 2 and shape[0] <= self._max_sparse_rows)
            self._read_item_count()  # row indices
            self._check_structure(self._read_item_count() == shape[1] + 1)
            self._read_item_count()  # values
            return 0
        self._check_structure(math.prod(filter(None, shape)) <= len(self._data))
        if array_class == CHAR:
            self._read_element()
            return 0
        if array_class == CELL:
            return item_count
        if array_class == FUNCTION:
            return 1
        if array_class == OPAQUE:
            self._read_element()  # type system
            self._read_element()  # class name
            return 1
        self._check_structure(array_class in (STRUCT, OBJECT))
        if array_class == OBJECT:
            self._read_element()  # class name
        (field_name_bytes,) = self._unpack("i", self._read_element()[1])
        self._check_structure(field_name_bytes > 0)
        field_names = self._read_element()[1]
        self._check_structure(not any(field_names[field_name_bytes - 1 :: field_name_bytes]))  # each ends in NUL
        return item_count * (len(field_names) // field_name_bytes)

    def _read_shape(self) -> tuple[int, ...]:
        data_type, data = self._read_element()
        self._check_structure(data_type in (INT32, UINT32) and 2 <= len(data) // 4 <= MAX_DIMENSIONS)
        shape = self._unpack(f"{len(data) // 4}i", data)
        self._check_structure(min(shape) >= 0)
        self._check_structure(all(shape) or max(shape) <= self._max_sparse_rows)
        return shape

    def _read_item_count(self) -> int:
        data_type, data = self._read_element()
        self._check_structure(data_type in NUMERIC_ITEM_BYTES)
        return len(data) // NUMERIC_ITEM_BYTES[data_type]

    def _read_element(self) -> tuple[int, memoryview]:
        """Return the type and the bytes of a numeric or text element."""
        (first_word,) = self._unpack("I", self._read_bytes(4))
        byte_count, data_type = divmod(first_word, 1 << 16)
        self._check_structure(byte_count <= 4 and (data_type in NUMERIC_ITEM_BYTES or data_type in UNICODE_TYPES))
        if byte_count:  # the small element format
            return data_type, self._read_bytes(4)[:byte_count]
        (byte_count,) = self._unpack("I", self._read_bytes(4))
        data = self._read_bytes(byte_count)
        self._offset += -byte_count % TAG_BYTES
        return data_type, data

    def _read_bytes(self, byte_count: int) -> memoryview:
        data = self._data[self._offset : self._offset + byte_count]
        self._check_structure(len(data) == byte_count)
        self._offset += byte_count
        return data

    def _unpack(self, format_string: str, data: memoryview) -> tuple[int, ...]:
        return struct.unpack(self._byte_order + format_string, data)

    def _check_structure(self, condition: bool) -> None:
        if not condition:
            raise ValueError(f"a variable is truncated or damaged near its byte {self._offset}")
