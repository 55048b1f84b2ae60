"""The twin of `field.extra.nbody_forces`."""

import triton
import triton.language as tl


@triton.jit
def tl_gravity(Bodies, Out, n, softening, BM: tl.constexpr, BN: tl.constexpr):
    own = tl.program_id(0) * BM + tl.arange(0, BM)
    x = tl.load(Bodies + own, mask=own < n, other=0.0)[:, None]
    y = tl.load(Bodies + n + own, mask=own < n, other=0.0)[:, None]
    z = tl.load(Bodies + 2 * n + own, mask=own < n, other=0.0)[:, None]
    ax, ay, az = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for at in range(0, n, BN):
        others = (at + tl.arange(0, BN))[None, :]
        dx = tl.load(Bodies + others, mask=others < n, other=0.0) - x
        dy = tl.load(Bodies + n + others, mask=others < n, other=0.0) - y
        dz = tl.load(Bodies + 2 * n + others, mask=others < n, other=0.0) - z
        inverse = tl.rsqrt(softening + dx * dx + dy * dy + dz * dz)
        pull = tl.load(Bodies + 3 * n + others, mask=others < n, other=0.0) * inverse * inverse * inverse
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    tl.store(Out + own, tl.sum(ax, 1), mask=own < n)
    tl.store(Out + n + own, tl.sum(ay, 1), mask=own < n)
    tl.store(Out + 2 * n + own, tl.sum(az, 1), mask=own < n)
