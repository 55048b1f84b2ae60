"""Which queries a block of attention has, and which keys they see. All of it runs in a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tileir as ti
from tileir.ops.segments import assert_segment, find_tile, segment_rows

_PAGES_CHECKED_AT_ONCE = 128


@dataclass(frozen=True)
class Block:
    """Row `r` of a sequence is its query `r // pack`, in head `r % pack` of those that the block serves."""

    sequence: Any
    query_start: Any
    queries: Any
    key_start: Any
    keys: Any
    first_row: Any
    rows: int
    pack: int
    causal: bool
    window: Any

    @property
    def is_empty(self) -> Any:
        return self.first_row >= self.queries * self.pack

    def row_ids(self) -> ti.Tile:
        return self.first_row + ti.arange(self.rows)

    def position(self, row: Any) -> Any:
        """Of a row's query among the keys: the last query is at the last key."""
        return row // self.pack + self.keys - self.queries

    def first_seen(self, row: Any) -> Any:
        return 0 if self.window is None else ti.maximum(self.position(row) - self.window + 1, 0)

    def last_seen(self, row: Any) -> Any:
        if self.causal:  # it passes the last key only in rows that are never written
            return self.position(row)
        return self.keys - 1 if self.window is None else ti.minimum(self.position(row) + self.window, self.keys) - 1

    def key_range(self) -> tuple[Any, Any]:
        """No row sees a key outside it."""
        return self.first_seen(self.first_row), ti.minimum(
            self.last_seen(self.first_row + self.rows - 1) + 1, self.keys
        )

    def is_at_an_edge(self, j: Any, bn: int) -> Any:
        """Whether its position hides any of the `bn` keys from `j` on from any row."""
        is_late = j >= ti.maximum(self.last_seen(self.first_row) + 1, 0) // bn * bn
        return is_late if self.window is None else is_late | (j < self.first_seen(self.first_row + self.rows - 1))

    def sees(self, j: Any, bn: int, mask: Any) -> ti.Tile:
        rows, keys = self.row_ids()[:, None], j + ti.arange(bn)[None, :]
        seen: ti.Tile = keys <= self.last_seen(rows)
        if self.window is not None:
            seen &= keys >= self.first_seen(rows)
        if mask is not None:
            seen &= _answer("mask_fn", mask.fn(self.sequence, self.position(rows), keys), (self.rows, bn), ti.bool)
        return seen

    def modified(self, scores: ti.Tile, first_head: Any, j: Any, score: Any) -> ti.Tile:
        rows, keys = self.row_ids()[:, None], j + ti.arange(scores.shape[1])[None, :]
        head = first_head + rows % self.pack if self.pack > 1 else first_head
        return _answer(
            "score_fn", score.fn(scores, self.sequence, head, self.position(rows), keys), scores.shape, ti.f32
        )


def _answer(name: str, value: Any, shape: tuple[int, ...], dtype: ti.DType) -> ti.Tile:
    if isinstance(value, (bool, int, float)):
        value = ti.full((), value)
    if not isinstance(value, ti.Tile) or (value.dtype == ti.bool) != (dtype == ti.bool):
        found = value.dtype if isinstance(value, ti.Tile) else type(value).__name__
        raise ti.CompileError(
            f"attention: `{name}` must return {'bools' if dtype == ti.bool else 'numbers'}, not {found}"
        )
    return value.astype(dtype).broadcast_to(shape)


@ti.function
def find_block(
    q: ti.View,
    k: ti.View,
    q_ends: ti.View | None,
    kv_ends: ti.View | None,
    kv_lens: ti.View | None,
    page_table: ti.View | None,
    window: Any,
    batch: Any,
    number: Any,
    rows: int,
    pack: int,
    causal: bool,
) -> Block:
    """The tile of rows with this number, in an entry of `q`'s batch."""
    if q_ends is None:
        sequence, query_start, queries, first_row = batch, 0, q.shape[2], number * rows
    else:
        assert_segment("attention: q_ends", q_ends, number, q.shape[2])  # there are more tiles than sequences
        sequence, query_start, queries, first_row = find_tile(q_ends, number, q.shape[2], rows, pack)

    key_start, keys = 0, k.shape[2] if page_table is None else page_table.shape[1] * k.shape[2]
    if kv_ends is not None:
        assert_segment("attention: kv_ends", kv_ends, sequence, keys)
        key_start, keys = segment_rows(kv_ends, sequence, keys)
    if kv_lens is not None:
        length = kv_lens.read_checked((sequence,)).astype(ti.i64)
        if page_table is not None:
            assert (length >= 0) & (length <= keys), (
                f"attention: kv_lens[{sequence}] is {length}, and a row of `page_table` holds from 0 to {keys} keys"
            )
        keys = ti.minimum(ti.maximum(length, 0), keys)
    if q_ends is not None:
        keys = ti.where(sequence < q_ends.shape[0], keys, 0)
    return Block(sequence, query_start, queries, key_start, keys, first_row, rows, pack, causal, window)


@dataclass(frozen=True)
class Paged(ti.Layout):
    """One head of one sequence, over `(pages, tokens, dim)`."""

    pages: ti.View
    keys: Any
    dim: Any
    page_size: ti.Static[int]

    def shape(self) -> tuple[int, int]:
        return self.keys, self.dim

    def to_source(self, key: Any, column: Any) -> tuple[Any, Any, Any]:
        return self.pages.read_checked((key // self.page_size,)), key % self.page_size, column


@ti.function
def assert_pages(page_table: ti.View, sequence: Any, begin: Any, end: Any, page_size: int, page_count: Any) -> None:
    """The pages of the keys from `begin` to `end` exist. A layout cannot assert, and would read others as zeros."""
    beyond = ti.where(begin < end, ti.cdiv(end, page_size), 0)
    for first in range(begin // page_size, beyond, _PAGES_CHECKED_AT_ONCE):
        places = first + ti.arange(_PAGES_CHECKED_AT_ONCE)
        pages = page_table.read_checked((sequence, first), places.shape).astype(ti.i64)
        assert (places >= beyond) | ((pages >= 0) & (pages < page_count)), (
            f"attention: page_table[{sequence}, {places}] is {pages}, and `k` has {page_count} pages"
        )
