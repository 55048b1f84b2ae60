"""Functions that launch kernels, as PyTorch custom ops. torch is imported only when one is made."""

from __future__ import annotations

import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tileir.errors import CompileError, LaunchError

Function = Callable[..., Any]

_OUTPUT = "output"
_taken_names: set[str] = set()


def torch_op(
    fn: Function | None = None,
    mutates: Iterable[str] | str = (),
    fake: Function | None = None,
    backward: Function | None = None,
) -> Any:
    """Make a custom op of `fn`, for autograd and `torch.compile`. Without `fn`, this is a decorator.

    `mutates` names the tensors that `fn` writes. `fake(*args)` gives empty tensors like the results of `fn`.
    `backward(*grads, *args)` gets a gradient for each result and then the arguments, and gives a gradient or `None` for
    each positional argument. It may launch kernels. If it has a keyword-only `output`, that is the result of `fn`.
    """
    if fn is None:
        return functools.partial(torch_op, mutates=mutates, fake=fake, backward=backward)
    try:
        import torch
    except ImportError:
        raise CompileError("ti.torch_op needs PyTorch: install it with `pip install torch`.") from None
    if not inspect.isfunction(fn):
        raise CompileError(f"ti.torch_op takes a Python function that launches kernels, not {type(fn).__name__}")
    mutated = (mutates,) if isinstance(mutates, str) else tuple(mutates)
    if mutated and backward is not None:
        raise CompileError("PyTorch cannot differentiate an op that mutates its arguments. Return a new tensor.")
    name = _unused_name(fn)
    try:
        signature = _annotated_signature(fn, returns_nothing=bool(mutated) and fake is None)
        op = torch.library.custom_op(name, _with_signature(fn, signature), mutates_args=mutated)
    except (NameError, NotImplementedError, ValueError) as error:
        reason, has_list, _ = str(error).partition(" The valid types are")  # which goes on for a page
        remedy = " Wrap it in a function of tensors, numbers, strings and lists of them." if has_list else ""
        raise CompileError(f"PyTorch cannot make an op of {fn.__name__}: {reason}{remedy}") from None
    if fake is not None:
        op.register_fake(fake)
    if backward is not None:
        _register_backward(op, _backward_op(f"{name}_backward", signature, backward), _wants_output(backward))
    return op


def _unused_name(fn: Function) -> str:
    """Registering a name again would replace the earlier op, as closures of one factory would do to each other."""
    stem = "tileir::" + re.sub(r"[^A-Za-z0-9]+", "_", f"op.{fn.__module__}.{fn.__qualname__}").strip("_")
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    name = next(name for name in names if not {name, f"{name}_backward"} & _taken_names)
    _taken_names.update((name, f"{name}_backward"))
    return name


def _annotated_signature(fn: Function, returns_nothing: bool) -> inspect.Signature:
    """A parameter without an annotation has the type of its default, or else is a tensor."""
    import torch

    def annotated(parameter: inspect.Parameter) -> inspect.Parameter:
        if parameter.annotation is not parameter.empty:
            return parameter
        if parameter.default is parameter.empty:
            return parameter.replace(annotation=torch.Tensor)
        is_optional = parameter.default is None
        return parameter.replace(annotation=torch.Tensor | None if is_optional else type(parameter.default))

    signature = inspect.signature(fn, eval_str=True, locals={"torch": torch, "Tensor": torch.Tensor})
    if signature.return_annotation is signature.empty:
        signature = signature.replace(return_annotation=None if returns_nothing else torch.Tensor)
    return signature.replace(parameters=[annotated(parameter) for parameter in signature.parameters.values()])


def _with_signature(fn: Function, signature: inspect.Signature) -> Function:
    @functools.wraps(fn)
    def call(*args: Any, **keywords: Any) -> Any:
        return fn(*args, **keywords)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _wants_output(backward: Function) -> bool:
    found = inspect.signature(backward).parameters.get(_OUTPUT)
    return found is not None and found.kind == found.KEYWORD_ONLY


def _flat(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, (list, tuple)) else [value])]


def _nested(items: Iterable[Any], like: Iterable[Any]) -> list[Any]:
    """The inverse of `_flat(like)`."""
    rest = iter(items)
    return [[next(rest) for _ in value] if isinstance(value, (list, tuple)) else next(rest) for value in like]


def _backward_op(name: str, forward: inspect.Signature, backward: Function) -> Any:
    """`backward` as an op of its own: `torch.compile` traces a bare one with tensors that have no memory to launch on.

    It gives a new dense gradient for each tensor among the flattened arguments whose place is in `wanted`.
    """
    import torch

    def bound(args: tuple, keywords: dict[str, Any]) -> inspect.BoundArguments:
        call = forward.bind(*args, **keywords)
        call.apply_defaults()  # the dispatcher leaves out arguments that equal theirs
        return call

    def run(grads: list[Any], outputs: list[Any], wanted: list[int], *args: Any, **keywords: Any) -> list[Any]:
        call = bound(args, keywords)
        result = {_OUTPUT: outputs[0] if len(outputs) == 1 else tuple(outputs)} if outputs else {}
        try:
            returned = backward(*grads, *call.args, **call.kwargs, **result)
        except TypeError:
            _require_fit(backward, (*grads, *call.args), call.kwargs | result)
            raise
        found = _by_place(returned, call.args)
        inputs = _flat(call.args)
        gradients: list[Any] = []
        for place in wanted:
            gradients.append(_fresh(found.get(place), inputs[place], [*grads, *outputs, *inputs, *gradients]))
        return gradients

    def fake(grads: list[Any], outputs: list[Any], wanted: list[int], *args: Any, **keywords: Any) -> list[Any]:
        inputs = _flat(bound(args, keywords).args)
        return [inputs[place].new_empty(inputs[place].shape) for place in wanted]

    tensors = list[torch.Tensor]
    leading = [
        inspect.Parameter(f"tileir_{word}", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
        for word, annotation in {"grads": tensors, "outputs": tensors, "wanted": list[int]}.items()
    ]
    signature = inspect.Signature([*leading, *forward.parameters.values()], return_annotation=tensors)
    op = torch.library.custom_op(name, _with_signature(run, signature), mutates_args=())
    op.register_fake(fake)
    return op


def _require_fit(backward: Function, args: tuple, keywords: dict[str, Any]) -> None:
    try:
        inspect.signature(backward).bind(*args, **keywords)
    except TypeError as error:
        raise LaunchError(
            f"backward cannot be called ({error}): it must take a gradient for each result and then every argument "
            "of the op, with no `ctx`."
        ) from None


def _by_place(returned: Any, args: Sequence[Any]) -> dict[int, Any]:
    """What `backward` returned, by place among the flattened arguments. Trailing `None`s may be left out."""
    gradients = returned if isinstance(returned, tuple) else (returned,)
    if len(gradients) > len(args):
        raise LaunchError(f"backward gave {len(gradients)} gradients for {len(args)} positional arguments")
    starts = itertools.accumulate((len(_flat([arg])) for arg in args), initial=0)
    return {start + i: item for start, found in zip(starts, gradients) for i, item in enumerate(_flat([found]))}


def _fresh(gradient: Any, like: Any, others: Sequence[Any]) -> Any:
    """The gradient as the fake op promised it: dense, in the argument's type, and in memory of its own."""
    import torch

    if gradient is None:
        return like.new_zeros(like.shape)
    if not isinstance(gradient, torch.Tensor) or gradient.shape != like.shape:
        given = f"shape {tuple(gradient.shape)}" if isinstance(gradient, torch.Tensor) else type(gradient).__name__
        raise LaunchError(f"backward gave a gradient of {given} for a tensor of shape {tuple(like.shape)}")
    memory = gradient.untyped_storage().data_ptr()
    is_shared = any(isinstance(x, torch.Tensor) and x.untyped_storage().data_ptr() == memory for x in others)
    if is_shared or gradient.dtype != like.dtype or gradient.storage_offset() or not gradient.is_contiguous():
        return like.new_empty(like.shape).copy_(gradient)
    return gradient


def _register_backward(op: Any, backward_op: Any, keeps_output: bool) -> None:
    import torch

    def setup_context(ctx: Any, inputs: tuple, output: Any, keyword_only_inputs: dict[str, Any] | None = None) -> None:
        items = _flat(inputs)
        tensors = {place: item for place, item in enumerate(items) if isinstance(item, torch.Tensor)}
        ctx.save_for_backward(*tensors.values(), *(_flat([output]) if keeps_output else ()))
        ctx.tensor_places = list(tensors)
        ctx.wanted = [place for place, tensor in tensors.items() if tensor.requires_grad]
        ctx.without_tensors = _nested([None if place in tensors else item for place, item in enumerate(items)], inputs)
        ctx.keywords = keyword_only_inputs or {}

    def differentiate(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        items, saved = _flat(ctx.without_tensors), ctx.saved_tensors
        for place, tensor in zip(ctx.tensor_places, saved):
            items[place] = tensor
        args, outputs = _nested(items, ctx.without_tensors), list(saved[len(ctx.tensor_places) :])
        found = dict(zip(ctx.wanted, backward_op(_flat(grads), outputs, ctx.wanted, *args, **ctx.keywords)))
        gradients = _nested(map(found.get, range(len(items))), args)
        # Autograd sees a list of tensors as several inputs, and any other list as one.
        return tuple(
            gradient if isinstance(needed, list) or not isinstance(gradient, list) else None
            for gradient, needed in zip(gradients, ctx.needs_input_grad)
        )

    op.register_autograd(differentiate, setup_context=setup_context)
