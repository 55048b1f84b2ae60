"""`ti.torch_op` under opcheck, autograd and torch.compile, against PyTorch's own ops."""

import pytest

import tileir as ti

torch = pytest.importorskip("torch")

TILE = 64


@pytest.fixture
def place(device):
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    return device.name


@ti.kernel
def scaled_product(a: ti.View, b: ti.View, out: ti.ViewMut, scale: float):
    at = (ti.block_id(0) * TILE,)
    out.flat().write_checked(at, a.flat().read_checked(at, (TILE,)) * b.flat().read_checked(at, (TILE,)) * scale)


def product_into(a, b, out, scale=1.0):
    scaled_product[ti.cdiv(a.numel(), TILE)](a, b, out, scale)


def product(a: torch.Tensor, b: torch.Tensor, scale: float = 1.0) -> torch.Tensor:
    product_into(a, b, out := a.new_empty(a.shape), scale)
    return out


def like_first(a, *_, **__):
    return a.new_empty(a.shape)


def product_backward(grad, a, b, scale):
    return product(grad, b, scale), product(grad, a, scale)


product_op = ti.torch_op(product, fake=like_first, backward=product_backward)
product_into_op = ti.torch_op(product_into, mutates=("out",))


def randoms(count, place, **keywords):
    generator = torch.Generator().manual_seed(0)
    values = [torch.randn(3, 4, generator=generator, dtype=torch.float64).to(place) for _ in range(count)]
    return [value.requires_grad_(**keywords) for value in values]


def test_opcheck(place):
    a, b = randoms(2, place)
    assert set(torch.library.opcheck(product_op, (a, b, 0.5)).values()) == {"SUCCESS"}
    mutating = a.detach(), b.detach(), torch.zeros_like(a)
    assert set(torch.library.opcheck(product_into_op, mutating).values()) == {"SUCCESS"}


def test_gradients(place):
    a, b = randoms(2, place)
    assert torch.autograd.gradcheck(product_op, (a, b, 0.5))
    assert torch.autograd.gradcheck(product_op, (a.detach(), b))  # the dispatcher drops the default `scale`


def test_torch_compile(place):
    def loss(product, product_into, a, b):
        product_into(a.detach(), b.detach(), weights := torch.empty_like(a), 2.0)
        return (product(a.sin(), b, 3.0) * weights).sum()

    def ours(a, b):
        return loss(product_op, product_into_op, a, b)

    def theirs(a, b):
        return loss(lambda a, b, s: a * b * s, lambda a, b, out, s: out.copy_(a * b * s), a, b)

    a, b = randoms(2, place)
    # On the CPU, inductor's C++ build takes long and traces nothing more.
    compiled = torch.compile(ours, fullgraph=True, backend="inductor" if place == "cuda" else "aot_eager")
    found, expected = compiled(a, b), theirs(a, b)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, (a, b)), torch.autograd.grad(expected, (a, b)))


def test_a_bare_launch_is_a_graph_break(place):
    def ours(a, b):
        return ti.ops.copy(product(a.sin(), b, 3.0)) + 1

    compiled = torch.compile(ours, backend="aot_eager")
    for rows in (3, 3, 2):  # cold, warm, and with a size that Dynamo makes dynamic
        a, b = (value[:rows] for value in randoms(2, place, requires_grad=False))
        torch.testing.assert_close(compiled(a, b), a.sin() * b * 3 + 1)


def test_cdiv_is_traced_into_the_graph():
    compiled = torch.compile(lambda a: a * ti.cdiv(len(a), 4) + ti.cdiv(7, 0), fullgraph=True, backend="eager")
    for size, blocks in ((5, 2), (9, 3), (16, 4)):  # Dynamo makes the second size dynamic
        assert compiled(torch.ones(size)).tolist() == [blocks] * size


def test_dynamo_stays_out_of_the_tuner(place):
    traced = []

    def key(*_):
        traced.append(torch.compiler.is_compiling())

    def grid(_):
        traced.append(torch.compiler.is_compiling())
        return 1

    tuned = ti.autotune([{"warps": 1}], key=key)(scaled_product)

    def ours(a, out):
        tuned[grid](a + 1, a, out, 2.0)
        return out + tuned.best(grid, a, a, out, 2.0)["warps"]

    a = torch.arange(4.0, device=place)
    assert torch.compile(ours, backend="eager")(a, torch.empty_like(a)).tolist() == [1, 5, 13, 25]
    assert traced and not any(traced)


def test_errors_keep_the_users_line_once_dynamo_is_loaded():
    pytest.importorskip("torch._dynamo")
    with pytest.raises(ti.LaunchError, match="missing a required argument") as caught:
        scaled_product[1]()
    assert caught.value.where.file == __file__


def test_a_mutation_is_seen_by_autograd():
    a, b = randoms(2, "cpu")
    factor = torch.ones_like(a)
    result = (a * factor).sum()
    product_into_op(b.detach(), b.detach(), factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_lists_keywords_and_several_results():
    def backward(first, second, pair, bias, sizes, *, scale, output):
        assert sizes == [3, 4] and bias is None and len(output) == 2
        return ([(first * output[0] / pair[0]) + second, first * pair[0] * scale],)

    @ti.torch_op(fake=lambda pair, *_, **__: (like_first(pair[0]), like_first(pair[0])), backward=backward)
    def op(
        pair: list[torch.Tensor], bias: torch.Tensor | None, sizes: list[int], *, scale: float = 1.0
    ) -> tuple[torch.Tensor, torch.Tensor]:
        return product(*pair, scale), pair[0].clone()

    assert torch.autograd.gradcheck(lambda a, b: op([a, b], None, [3, 4], scale=2.0), randoms(2, "cpu"))


def test_backward_may_give_its_own_argument_or_none():
    op = ti.torch_op(lambda a, b, c: a + b, fake=like_first, backward=lambda grad, a, b, c: (grad, grad, None))
    assert torch.autograd.gradcheck(op, randoms(3, "cpu"))


def test_ops_of_one_factory_stay_apart():
    def times(factor):
        return ti.torch_op(lambda x: product(x, x, factor))

    twice, thrice = times(2.0), times(3.0)
    ones = torch.ones(3, 4, dtype=torch.float64)
    assert (twice(ones).sum(), thrice(ones).sum()) == (24, 36)


def test_refusals():
    def takes_a_set(x: set) -> None: ...

    with pytest.raises(ti.CompileError, match="a Python function that launches kernels, not Kernel"):
        ti.torch_op(scaled_product)
    with pytest.raises(ti.CompileError, match=r"cannot make an op of takes_a_set: .* Wrap it in") as caught:
        ti.torch_op(takes_a_set)
    assert len(caught.value.message) < 300
    with pytest.raises(ti.CompileError, match="result"):
        ti.torch_op(product_into, mutates="result")
    with pytest.raises(ti.CompileError, match="cannot differentiate an op that mutates"):
        ti.torch_op(product_into, mutates="out", backward=product_backward)
    op = ti.torch_op(lambda a: a.clone(), backward=lambda grad, a: grad[0])
    with pytest.raises(ti.LaunchError, match=r"gradient of shape \(4,\) for a tensor of shape \(3, 4\)"):
        op(*randoms(1, "cpu")).sum().backward()
    op = ti.torch_op(lambda a, b: a + b, backward=lambda ctx, grad: (grad, grad))
    with pytest.raises(ti.LaunchError, match=r"too many positional arguments.* with no `ctx`"):
        op(*randoms(2, "cpu")).sum().backward()
