"""Kernels inside JAX's transformations."""

import os

import numpy as np
import pytest

import tileir as ti

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the card from the other tests
jax = pytest.importorskip("jax")
jnp = jax.numpy


@ti.kernel
def scaled_product(a: ti.View, b: ti.View, out: ti.ViewMut, scale: float):
    at = (ti.block_id(0) * 256,)
    out.write_checked(at, a.read_checked(at, (256,)) * b.read_checked(at, (256,)) * scale)


def times_backward(grad, a, b, **keywords):
    return times(grad, b, **keywords), times(grad, a, **keywords)


@ti.jax_op(out=lambda a, b, scale=1: a, backward=times_backward)
def times(a, b, out, *, scale=1):
    scaled_product[ti.cdiv(a.shape[0], 256)](a, b, out, float(scale))


@pytest.fixture
def x(device):
    try:
        place = jax.devices(device.name)[0]
    except RuntimeError:
        pytest.skip(f"JAX has no {device.name} backend")
    with jax.default_device(place):
        yield jax.device_put(np.arange(1000, dtype=np.float32) % 7, place)


def test_eagerly_and_under_jit_vmap_and_scan(x):
    host = np.asarray(x)
    np.testing.assert_array_equal(found := times(x, x, scale=2), 2 * host**2)
    assert found.devices() == x.devices()
    np.testing.assert_array_equal(jax.jit(lambda x: times(x + 1, x) - 1)(x), (host + 1) * host - 1)
    rows = x.reshape(5, 200)
    np.testing.assert_array_equal(jax.vmap(times, (0, None))(rows, rows[0]), host.reshape(5, 200) * host[:200])
    last, _ = jax.lax.scan(lambda total, row: (times(total, row), None), rows[0], rows[1:])
    np.testing.assert_array_equal(last, host.reshape(5, 200).prod(0))


def test_first_and_second_derivatives(x):
    def loss(x):
        return times(times(x, x), x, scale=2).sum()

    np.testing.assert_array_equal(jax.jit(jax.grad(loss))(x), 6 * np.asarray(x) ** 2)
    np.testing.assert_array_equal(jax.grad(lambda x: jax.grad(loss)(x).sum())(x), 12 * np.asarray(x))


def test_library_ops_two_results_and_a_backward_that_uses_them(x):
    def backward(d_squares, d_total, x, unused, *, output):
        return (2 * output[0] / x * (d_squares + d_total)).astype(x.dtype)

    @ti.jax_op(out=lambda x, unused: (x, jax.ShapeDtypeStruct((), jnp.float32)), backward=backward)
    def squares_and_sum(x, unused, squares, total):
        scaled_product[ti.cdiv(x.shape[0], 256)](x, x, squares, 1.0)
        ti.ops.sum(squares, out=total)

    narrow, host = (x + 1).astype(jnp.bfloat16), np.asarray(x) + 1
    total, gradient = jax.jit(jax.value_and_grad(lambda x: squares_and_sum(x, None)[1]))(narrow)
    assert total == (host**2).sum()
    np.testing.assert_array_equal(gradient.astype(jnp.float32), 2 * host)


def test_a_launch_waits_for_xla_and_xla_for_it(x):
    if x.device.platform == "cpu":
        pytest.skip("only a GPU has streams")

    @jax.jit
    def chain(square):
        slow = jax.lax.fori_loop(0, 20, lambda _, m: m @ jnp.eye(4096), square).reshape(-1)
        return times(slow, slow).min()

    assert [float(chain(jnp.full((4096, 4096), value))) for value in (2.0, 3.0, 4.0)] == [4, 9, 16]


def test_equal_keywords_of_other_types_stay_apart(x):
    seen = []
    op = ti.jax_op(lambda x, out, *, n: seen.append(n), out=lambda x, n: x)
    for n in (1, 1.0, True):
        op(x, n=n).block_until_ready()
    assert list(map(type, seen)) == [int, float, bool]


def test_mistakes_are_named(x):
    with pytest.raises(ti.LaunchError, match="the keyword `scale` is known at compile time"):
        times(x, x, scale=x)
    overwrite = ti.jax_op(lambda x, out: scaled_product[4](x, x, x, 1.0), out=lambda x: x)
    with pytest.raises(ti.LaunchError, match="has no gradient"):
        jax.make_jaxpr(jax.grad(lambda x: overwrite(x).sum()))(x)
    with pytest.raises(Exception, match="out is a read-only array"):
        overwrite(x).block_until_ready()
    with pytest.raises(Exception, match="must write its outputs"):
        ti.jax_op(lambda x, out: x, out=lambda x: x)(x).block_until_ready()
    with pytest.raises(ti.CompileError, match="takes a Python function"):
        ti.jax_op(scaled_product, out=lambda x: x)
