"""A product over rows that are scattered in pages is the plain matmul, given a layout that looks them up."""

from dataclasses import dataclass

import numpy as np
from matmul import check, grid, matmul, on_device

import tileir as ti


@dataclass(frozen=True)
class Paged(ti.Layout):
    """Rows of a pool of shape `(pages, page, width)`. The table and the number of rows are run-time arguments."""

    table: ti.View
    rows: int
    page: ti.Static[int]
    width: ti.Static[int]

    def shape(self):
        return self.rows, self.width

    def to_source(self, row, column):
        return self.table.read_masked((row // self.page,), fill=-1), row % self.page, column


def main() -> None:
    rows, page, width, n = 300, 16, 128, 72
    random = np.random.default_rng(0)
    pool, b = (random.standard_normal(shape).astype(np.float16) for shape in ((40, page, width), (width, n)))
    table = random.permutation(len(pool))[: ti.cdiv(rows, page)].astype(np.int32)

    a = ti.view(on_device(pool)).with_layout(Paged(ti.view(on_device(table)), rows, page, width))
    out = on_device(np.full((rows, n), np.nan, np.float32))
    matmul[grid(rows, n, bn=128)](a, on_device(b), out, bn=128)

    check("paged matmul", out, pool[table].reshape(-1, width)[:rows].astype(np.float32) @ b)


if __name__ == "__main__":
    main()
