"""Split UTF-8 into runs of word characters, and assign an ID to each distinct run (a spelling).

A branch per byte would be mispredicted at the end of every word. Each text is therefore copied with its separators set
to zero, and word boundaries are extracted from bitmasks of 64 bytes. The hash table compares the first 16 bytes of a
spelling as two integers; only longer spellings need a bytewise comparison.

Inner loops cast indices to unsigned, which skips numba's check for negative indices. No intrinsic checks bounds.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint8, uint64
from numba.extending import intrinsic

type _HashTable = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""`slots` (spelling ID or -1), `prefixes` (two uint64 per ID), `pool` (one line per ID) and `starts` (pool offsets)."""

_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)
_HASH_MULTIPLIER, _SLOT_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_PADDING_BYTES, _PREFIX_BYTES = 80, 16
_LLVM_INT64, _LLVM_BYTE_VECTOR = ir.IntType(64), ir.VectorType(ir.IntType(8), 64)
# Compiled callers omit the typing context, which mypy would report as a missing argument.
_intrinsic: Any = intrinsic


def _emit_load(
    context: Any, builder: Any, signature: Any, arguments: Any, llvm_type: Any = _LLVM_INT64
) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    address = builder.gep(array.data, [arguments[1]])
    return builder.load(builder.bitcast(address, llvm_type.as_pointer()), align=1)


@_intrinsic
def _load_uint64(typing_context: Any, data: Any, start: Any) -> Any:
    """Return `data[start:start + 8]` as a little-endian integer."""
    return types.uint64(data, types.int64), _emit_load


@_intrinsic
def _compare_bytes(typing_context: Any, data: Any, start: Any, threshold: Any) -> Any:
    """Return a bitmask of the bytes in `data[start:start + 64]` that exceed the literal `threshold`."""
    if not isinstance(threshold, types.IntegerLiteral):
        return None

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _emit_load(context, builder, signature, arguments, _LLVM_BYTE_VECTOR)
        thresholds = ir.Constant(_LLVM_BYTE_VECTOR, [threshold.literal_value] * 64)
        return builder.bitcast(builder.icmp_unsigned(">", block, thresholds), _LLVM_INT64)

    return types.uint64(data, types.int64, threshold), emit_ir


@_intrinsic
def count_trailing_zeros(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of the uint64 `bits`."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.uint64), emit_ir


@njit(cache=True, nogil=True)
def _mask_separators(text: np.ndarray, is_word_character: np.ndarray, buffer: np.ndarray) -> None:
    """Copy `text` to `buffer`, with ASCII letters lowercased and the bytes of non-word characters set to zero."""
    for index in range(len(text)):
        byte = text[index]
        lower = uint8(byte | 32)
        is_retained = (uint8(byte - 48) < uint8(10)) | (byte == uint8(95)) | (byte > uint8(127))
        buffer[index] = lower if uint8(lower - 97) < uint8(26) else byte if is_retained else uint8(0)
    for index in range(_PADDING_BYTES):
        buffer[uint64(len(text) + index)] = 0
    for block in range(0, len(text), 64):
        lead_bytes = _compare_bytes(buffer, block, 0xBF)
        while lead_bytes:
            index = block + count_trailing_zeros(lead_bytes)
            lead_bytes &= lead_bytes - uint64(1)
            byte_count = 2 + (buffer[index] >= 0xE0) + (buffer[index] >= 0xF0)
            code_point = np.int64(buffer[index]) & (0x7F >> byte_count)
            for offset in range(1, byte_count):
                code_point = code_point << 6 | buffer[index + offset] & 0x3F
            if not is_word_character[code_point]:
                for offset in range(byte_count):
                    buffer[index + offset] = 0


@njit(cache=True, nogil=True)
def _find_word_boundaries(buffer: np.ndarray, length: int, boundaries: np.ndarray) -> int:
    """Write the start and end of each word in `buffer[:length]` to `boundaries`, and return the word count."""
    boundary_count, carry = 0, uint64(0)
    for block in range(0, length + 1, 64):
        word_bytes = _compare_bytes(buffer, block, 0)
        transitions = word_bytes ^ (word_bytes << uint64(1) | carry)
        carry = word_bytes >> uint64(63)
        while transitions:
            boundaries[uint64(boundary_count)] = block + count_trailing_zeros(transitions)
            transitions &= transitions - uint64(1)
            boundary_count += 1
    return boundary_count // 2


@njit(cache=True, nogil=True, inline="always")
def _load_bytes(data: np.ndarray, start: int, length: int) -> np.uint64:
    """Return the first `length` bytes of `data[start:start + 8]` as a little-endian integer."""
    return _load_uint64(data, start) & _BYTE_MASKS[uint64(max(0, min(length, 8)))]


@njit(cache=True, nogil=True)
def _intern_words(
    buffer: np.ndarray, boundaries: np.ndarray, table: _HashTable, spelling_count: int, tokens: np.ndarray
) -> int:
    """Write each word's ID to `tokens`, inserting new spellings into `table`. Return the new `spelling_count`."""
    slots, prefixes, pool, starts = table
    slot_mask = uint64(len(slots) - 1)
    shift = uint64(64 - count_trailing_zeros(uint64(len(slots))))
    for word in range(len(boundaries) // 2):
        start = boundaries[uint64(2 * word)]
        length = boundaries[uint64(2 * word + 1)] - start
        first, second = _load_bytes(buffer, start, length), _load_bytes(buffer, start + 8, length - 8)
        digest, offset = first * _HASH_MULTIPLIER + second, _PREFIX_BYTES
        while offset < length:
            chunk = _load_bytes(buffer, start + offset, length - offset)
            digest = (digest ^ digest >> uint64(32)) * _HASH_MULTIPLIER + chunk
            offset += 8
        slot = (digest ^ digest >> uint64(32)) * _SLOT_MULTIPLIER >> shift
        while True:
            token = slots[slot]
            if token < 0:
                token = slots[slot] = spelling_count
                prefixes[2 * token], prefixes[2 * token + 1] = first, second
                for offset in range(length):
                    pool[starts[token] + offset] = buffer[start + offset]
                pool[starts[token] + length] = ord("\n")
                starts[token + 1] = starts[token] + length + 1
                spelling_count += 1
                break
            if prefixes[uint64(2 * token)] == first and prefixes[uint64(2 * token + 1)] == second:
                if length < _PREFIX_BYTES:
                    break
                if starts[token + 1] - starts[token] == length + 1:
                    offset = _PREFIX_BYTES
                    while offset < length and pool[starts[token] + offset] == buffer[start + offset]:
                        offset += 1
                    if offset == length:
                        break
            slot = (slot + uint64(1)) & slot_mask
        tokens[uint64(word)] = token
    return spelling_count


@njit(cache=True, nogil=True)
def _scan_batch(
    data: np.ndarray,
    byte_offsets: np.ndarray,
    is_word_character: np.ndarray,
    buffer: np.ndarray,
    boundaries: np.ndarray,
    table: _HashTable,
    spelling_count: int,
    tokens: np.ndarray,
    token_offsets: np.ndarray,
) -> tuple[int, int]:
    """Scan texts until `table` may overflow. Return the number of texts scanned and the new `spelling_count`."""
    for row in range(len(byte_offsets) - 1):
        text = data[byte_offsets[row] : byte_offsets[row + 1]]
        _mask_separators(text, is_word_character, buffer)
        word_count = _find_word_boundaries(buffer, len(text), boundaries)
        if spelling_count + word_count >= len(table[3]):
            return row, spelling_count
        row_tokens = tokens[token_offsets[row] :]
        spelling_count = _intern_words(
            buffer, boundaries[: 2 * word_count], table, spelling_count, row_tokens
        )
        token_offsets[row + 1] = token_offsets[row] + word_count
    return len(byte_offsets) - 1, spelling_count


def _build_hash_table(min_capacity: int, pool: np.ndarray, old_starts: np.ndarray) -> _HashTable:
    """Return a table for over `min_capacity` spellings. The spellings at `old_starts` in `pool` keep their IDs."""
    slots = np.full(4 << min_capacity.bit_length(), -1, np.int32)
    table = slots, np.empty(len(slots), np.uint64), pool, np.zeros(len(slots) // 2, np.int64)
    boundaries = np.column_stack([old_starts[:-1], old_starts[1:] - 1]).ravel()
    _intern_words(pool, boundaries, table, 0, np.empty(len(old_starts), np.int32))
    return table


def scan_texts(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], byte_lengths: np.ndarray, is_word_character: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """Split texts into words and assign an ID to each distinct spelling.

    Args:
        batches: The data and offset buffers of consecutive Arrow string arrays.
        byte_lengths: Length in bytes of every text in `batches`.
        is_word_character: Boolean lookup table, indexed by code point.

    Returns:
        The ID of every word, the offset of each text among them, and the spellings in ID order, one per line.
    """
    size, max_length = int(byte_lengths.sum()) + len(byte_lengths), int(byte_lengths.max(initial=0))
    # Sized for the worst case: the OS does not commit pages that are never written.
    tokens, pool = np.empty(size // 2, np.int32), np.empty(size + _PADDING_BYTES, np.uint8)
    token_offsets = np.zeros(len(byte_lengths) + 1, np.int64)
    buffers = np.empty(max_length + _PADDING_BYTES, np.uint8), np.empty(max_length + 1, np.int64)
    table = _build_hash_table(max(1024, int(12 * size**0.5)), pool, np.zeros(1, np.int64))
    row = spelling_count = 0
    for data, offsets in batches:
        while len(offsets) > 1:
            scanned_count, spelling_count = _scan_batch(
                data, offsets, is_word_character, *buffers, table, spelling_count, tokens, token_offsets[row:]
            )
            row, offsets = row + scanned_count, offsets[scanned_count:]
            if len(offsets) > 1:
                table = _build_hash_table(len(table[3]), pool, table[3][: spelling_count + 1])
    tokens.resize(token_offsets[-1], refcheck=False)
    return tokens, token_offsets, pool[: table[3][spelling_count]].tobytes().decode()
