"""Softened gravity between all pairs of bodies, in f32. The rows of `bodies` are x, y, z and mass."""

import torch

import tileir as ti
from field.forms import each, tuned
from field.harness import Contest, case
from field.tensors import zeros
from field.twins import Twin

twin = Twin("nbody_forces")


@ti.kernel
def gravity(bodies: ti.View, accelerations: ti.ViewMut, softening: float, *, bm: int, bn: int):
    first = ti.block_id(0) * bm
    x, y, z = (bodies.read_checked((axis, first), (bm,))[:, None] for axis in range(3))
    ax, ay, az = ti.zeros((bm,)), ti.zeros((bm,)), ti.zeros((bm,))
    for at in range(0, bodies.shape[1], bn):
        other_x, other_y, other_z, mass = (bodies.read_checked((row, at), (bn,)) for row in range(4))
        dx, dy, dz = other_x - x, other_y - y, other_z - z
        inverse = ti.rsqrt(dx * dx + dy * dy + dz * dz + softening)
        pull = mass * inverse * inverse * inverse
        ax, ay, az = ax + ti.sum(dx * pull, axis=1), ay + ti.sum(dy * pull, axis=1), az + ti.sum(dz * pull, axis=1)
    accelerations.write_checked((0, first), ti.stack((ax, ay, az)))


@ti.kernel
def gravity_tuned(bodies: ti.View, accelerations: ti.ViewMut, softening: float, *, bm: int, bn: int):
    """It uses fused and fast arithmetic, and reduces once, after the loop."""
    first = ti.block_id(0) * bm
    x, y, z = (bodies.read_checked((axis, first), (bm,))[:, None] for axis in range(3))
    ax, ay, az = ti.zeros((bm, bn)), ti.zeros((bm, bn)), ti.zeros((bm, bn))
    for at in range(0, bodies.shape[1], bn):
        other_x, other_y, other_z, mass = (bodies.read_checked((row, at), (bn,)) for row in range(4))
        dx, dy, dz = other_x - x, other_y - y, other_z - z
        inverse = ti.fast.rsqrt(ti.fma(dx, dx, ti.fma(dy, dy, ti.fma(dz, dz, softening))))
        pull = mass * inverse * inverse * inverse
        ax, ay, az = ti.fma(dx, pull, ax), ti.fma(dy, pull, ay), ti.fma(dz, pull, az)
    accelerations.write_checked((0, first), ti.stack([ti.sum(parts, axis=1) for parts in (ax, ay, az)]))


@case
def nbody_forces(dev: str, small: bool) -> Contest:
    n, softening = 200 if small else 16384, 1e-2
    bodies = torch.cat([torch.randn(3, n, device=dev), torch.rand(1, n, device=dev)])

    def expected():
        parts = []
        for own in bodies[:3].split(1024, 1):
            apart = bodies[:3, None] - own[:, :, None]
            parts.append((apart * bodies[3] * (apart.square().sum(0) + softening) ** -1.5).sum(-1))
        return torch.cat(parts, 1)

    def outputs():
        return zeros((3, n), dev, torch.float32)

    def ours(out, bm, bn, kernel=gravity, **options):
        tuned(kernel, **options)[ti.cdiv(n, bm)](bodies, out, softening, bm=bm, bn=bn)
        return out

    def theirs(out, bm, bn, **options):
        twin.tl_gravity[(ti.cdiv(n, bm),)](bodies, out, n, softening, bm, bn, **options)
        return out

    return Contest(
        expected,
        each(
            ours,
            outputs,
            {
                "64x64": dict(bm=64, bn=64),
                "32x64 fma w4": dict(bm=32, bn=64, kernel=gravity_tuned, warps=4),
                "32x256 fast w8": dict(bm=32, bn=256, fast_math=True, warps=8),
            },
        ),
        each(
            theirs,
            outputs,
            {
                "8x128 w1": dict(bm=8, bn=128, num_warps=1),
                "32x64 w4": dict(bm=32, bn=64, num_warps=4),
                "16x128 w4": dict(bm=16, bn=128, num_warps=4),
            },
        ),
        tolerance=1e-4,
    )
