"""Functions that launch kernels, as JAX operations. JAX is imported only when one is made.

XLA calls them through its FFI, by the handler that `jax.experimental.buffer_callback` provides.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tileir import arrays
from tileir.arrays import Array
from tileir.errors import CompileError, LaunchError

Function = Callable[..., Any]
Constants = tuple[tuple[str, Any, str], ...]
"""Each keyword's name, value and `repr`. Without the last, JAX's cache would take 1, 1.0 and True for one value."""


def jax_op(fn: Function | None = None, *, out: Function, backward: Function | None = None) -> Any:
    """Make a JAX function of `fn(*inputs, *outputs)`, which launches kernels. Without `fn`, this is a decorator.

    `out(*inputs)` gives the `shape` and `dtype` of the result, or of each in a tuple. `backward(*grads, *inputs)` is a
    JAX function that gives a gradient or `None` for each input. If it has a keyword-only `output`, that is the result.
    Keywords of a call are known at compile time, and go to all three.
    """
    if fn is None:
        return functools.partial(jax_op, out=out, backward=backward)
    try:
        import jax
        from jax.experimental.buffer_callback import buffer_callback
    except ImportError:
        raise CompileError("ti.jax_op needs JAX 0.7 or later: install it with `pip install jax`.") from None
    if not inspect.isfunction(fn):
        raise CompileError(f"ti.jax_op takes a Python function that launches kernels, not {type(fn).__name__}")
    wants_output = backward is not None and "output" in inspect.getfullargspec(backward).kwonlyargs

    def apply(constants: Constants, *inputs: Any) -> Any:
        keywords = _keywords(constants)

        def launch(context: Any, results: Any, *buffers: Any) -> None:
            outputs = results if isinstance(results, (tuple, list)) else (results,)
            given = jax.tree.map(functools.partial(_lent, context), (*buffers, *outputs))
            if fn(*given, **keywords) is not None:
                raise LaunchError(f"{fn.__name__} returned a value. It must write its outputs, and return nothing.")

        return buffer_callback(launch, out(*inputs, **keywords), vmap_method="sequential")(*inputs)

    def apply_and_keep(constants: Constants, *inputs: Any) -> tuple[Any, Any]:
        result = differentiable(constants, *inputs)
        return result, (inputs, {"output": result} if wants_output else {})

    def differentiate(constants: Constants, kept: Any, grads: Any) -> tuple[Any, ...]:
        if backward is None:
            raise LaunchError(f"{fn.__name__} has no gradient. Give ti.jax_op a `backward`.")
        (inputs, output), grads = kept, grads if isinstance(grads, (tuple, list)) else (grads,)
        found = backward(*grads, *inputs, **_keywords(constants), **output)
        found = found if isinstance(found, tuple) else (found,)
        if len(found) > len(inputs):
            raise LaunchError(f"backward gave {len(found)} gradients for {len(inputs)} positional arguments")
        return found + (None,) * (len(inputs) - len(found))

    differentiable = jax.custom_vjp(apply, nondiff_argnums=(0,))
    differentiable.defvjp(apply_and_keep, differentiate)
    compiled = jax.jit(differentiable, static_argnums=0)  # or each eager call would compile a new callback

    @functools.wraps(fn, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def call(*inputs: Any, **keywords: Any) -> Any:
        for name, value in keywords.items():
            try:
                hash(value)
            except TypeError:
                raise LaunchError(
                    f"the keyword `{name}` is known at compile time, and a {type(value).__name__} cannot be. "
                    "Pass arrays by position, and a tuple in place of a list."
                ) from None
        return compiled(tuple((name, value, repr(value)) for name, value in sorted(keywords.items())), *inputs)

    del call.__wrapped__  # its signature has the outputs too
    return call


def _keywords(constants: Constants) -> dict[str, Any]:
    return {name: value for name, value, _ in constants}


def _lent(context: Any, buffer: Any) -> Array:
    """XLA's buffer, for the length of the call. Launches on it go on XLA's stream."""
    array = arrays.as_array(buffer)
    return array if array.device is None else arrays.on_stream(array, buffer, context.stream)
