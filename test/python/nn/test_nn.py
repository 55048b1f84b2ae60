"""ti.nn against torch.nn.functional in f64, values and gradients, on both devices.

Tests share shapes where they can, since each variant of a kernel costs a compile.
"""

import subprocess
import sys
from functools import partial

import pytest

import tileir as ti

torch = pytest.importorskip("torch")
F = torch.nn.functional
BF16 = torch.bfloat16
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, BF16: 1e-2}
"""Of the greatest expected magnitude."""


@pytest.fixture
def place(device):
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
    torch.manual_seed(0)
    return device.name


@pytest.fixture
def randn(place):
    return lambda *shape, dtype=torch.float32: torch.randn(shape).to(place, dtype)


def assert_near(found, expected, tolerance=None):
    scale = float(expected.detach().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
    atol = (tolerance or TOLERANCES[found.dtype]) * scale
    torch.testing.assert_close(found.cpu().double(), expected.cpu().double(), rtol=0, atol=atol, equal_nan=True)


def compare(ours, theirs, *inputs):
    """The result and the gradient of every float input. Gives the result."""

    def leaves(values):
        return [x.detach().requires_grad_() if x.is_floating_point() else x for x in values]

    given, exact = leaves(inputs), leaves(x.cpu().double() if x.is_floating_point() else x.cpu() for x in inputs)
    found, expected = ours(*given), theirs(*exact)
    assert_near(found, expected)
    grad = torch.randn(found.shape).to(found.dtype)
    found.backward(grad.to(found.device))
    expected.backward(grad.double())
    for leaf, reference in zip(given, exact):
        if leaf.requires_grad:
            assert_near(leaf.grad, reference.grad)
    return found


def rms_norm(x, weight=None, eps=2**-23):
    return F.rms_norm(x, x.shape[-1:], weight, eps)


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def swiglu(gate, up):
    return F.silu(gate) * up


def rope(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos.to(x) + torch.cat([-second, first], dim=-1) * sin.to(x)


def attention(q, k, v, causal=False, scale=None):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale, enable_gqa=True)


def test_linear(randn):
    assert compare(ti.nn.linear, F.linear, randn(2, 6, 32), randn(40, 32), randn(40)).shape == (2, 6, 40)


def test_linear_of_no_rows_has_zero_gradients(randn):
    compare(ti.nn.linear, F.linear, randn(0, 32), randn(40, 32))


def test_rms_norm(randn):
    compare(ti.nn.rms_norm, rms_norm, randn(3, 48, 32) * 1e-3, randn(32))  # small enough for the default eps to show
    compare(partial(ti.nn.rms_norm, eps=0), partial(rms_norm, eps=0), randn(12, 32), randn(32))
    compare(ti.nn.rms_norm, rms_norm, randn(0, 32), randn(32))


def test_layer_norm_of_bf16_with_f32_parameters(randn):
    x = (randn(70, 300) + 5).to(BF16)
    assert compare(ti.nn.layer_norm, layer_norm, x, randn(300), randn(300)).dtype == BF16


def test_layer_norm_of_rows_too_long_for_registers(randn):
    compare(ti.nn.layer_norm, layer_norm, randn(3, 4100, dtype=torch.float64) + 5)


def test_swiglu_of_the_halves_of_one_tensor(randn):
    x = randn(2, 5, 2200) * 30
    compare(lambda x: ti.nn.swiglu(*x.chunk(2, dim=-1)), lambda x: swiglu(*x.chunk(2, dim=-1)), x)


def test_rope(randn):
    x, cos, sin = randn(2, 6, 4, 8).transpose(1, 2), randn(6, 8), randn(6, 8)
    found = compare(partial(ti.nn.rope, cos=cos, sin=sin), partial(rope, cos=cos, sin=sin), x)
    assert found.stride() == x.stride()


def test_rope_with_half_tables_for_each_sequence(randn):
    x, cos, sin = randn(2, 3, 7, 10, dtype=BF16), randn(2, 1, 7, 5), randn(2, 1, 7, 5)
    compare(partial(ti.nn.rope, cos=cos, sin=sin), partial(rope, cos=cos.tile(2), sin=sin.tile(2)), x)


@pytest.mark.parametrize("padding", [None, 0, -1])
def test_embedding(place, randn, padding):
    ids = torch.randint(20, (3, 15), device=place)
    ids[0, :2] = torch.tensor([0, 39])
    compare(
        partial(ti.nn.embedding, padding_idx=padding), partial(F.embedding, padding_idx=padding), ids, randn(40, 32)
    )


def test_embedding_sums_bf16_gradients_in_f32(place, randn):
    weight = randn(4, 1100, dtype=BF16).requires_grad_()
    found = ti.nn.embedding(torch.full((512,), 2, dtype=torch.int32, device=place), weight)
    found.backward(torch.ones_like(found))
    assert (weight.grad.T.cpu() == torch.tensor([0, 0, 512, 0])).all()  # a bf16 sum of ones stops at 256


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(place, randn, reduction):
    logits, labels = randn(4, 40, 3) * 4 + 1000, torch.randint(40, (4, 3), device=place)
    labels[1] = -100
    compare(
        partial(ti.nn.cross_entropy, reduction=reduction), partial(F.cross_entropy, reduction=reduction), logits, labels
    )


def test_cross_entropy_with_every_label_ignored(place, randn):
    loss = compare(ti.nn.cross_entropy, F.cross_entropy, randn(12, 40), torch.full((12,), -100, device=place))
    assert loss.isnan()


def test_cross_entropy_of_long_rows_that_start_masked(place, randn):
    logits = randn(3, 9001, dtype=BF16) * 4
    logits[0, :5000] = -torch.inf
    compare(ti.nn.cross_entropy, F.cross_entropy, logits, torch.tensor([9000, 0, 4096], device=place))


def test_cross_entropy_with_class_weights_and_smoothing(place, randn):
    weight, options = randn(5000).abs(), {"ignore_index": 7, "label_smoothing": 0.25}
    compare(
        partial(ti.nn.cross_entropy, weight=weight, **options),
        partial(F.cross_entropy, weight=weight.cpu().double(), **options),
        randn(4, 5000) + torch.arange(5000, device=place) / 500,
        torch.tensor([4999, 7, 0, 300], device=place),
    )


def test_attention(randn):
    q, k, v = (randn(2, 6, heads, 8).transpose(1, 2) for heads in (4, 2, 2))
    options = {"causal": True, "scale": 0.7}
    assert compare(partial(ti.nn.attention, **options), partial(attention, **options), q, k, v).stride() == q.stride()


def test_attention_gives_gradients_whose_heads_join_without_a_copy(randn):
    inputs = [randn(2, 6, heads, 8).transpose(1, 2).requires_grad_() for heads in (4, 2, 2)]
    gradients = torch.autograd.grad(ti.nn.attention(*inputs), inputs, randn(2, 4, 6, 8))
    assert [x.stride() for x in gradients] == [x.stride() for x in inputs]


@pytest.mark.parametrize(("queries", "keys"), [(3, 7), (6, 3)])
def test_causal_attention_aligns_the_first_query_with_the_first_key(randn, queries, keys):
    q, k, v = (randn(2, n, 8) for n in (queries, keys, keys))
    assert_near(ti.nn.attention(q, k, v, causal=True), attention(q.double(), k.double(), v.double(), causal=True))


class Reference:
    linear, embedding, cross_entropy = F.linear, F.embedding, F.cross_entropy
    rms_norm, layer_norm, swiglu, rope, attention = rms_norm, layer_norm, swiglu, rope, attention


def layer_loss(nn, tables, ids, table, gain, bias, mixing):
    """Every function, in the order of a transformer."""
    x = nn.rms_norm(nn.embedding(ids, table), gain)
    q, k, v = nn.linear(x, mixing).unflatten(-1, (8, 8)).transpose(1, 2).split([4, 2, 2], dim=1)
    x = nn.attention(nn.rope(q, *tables), nn.rope(k, *tables), v, causal=True).transpose(1, 2).flatten(2)
    x = nn.layer_norm(nn.swiglu(x, x), gain, bias)
    return nn.cross_entropy(nn.linear(x, table).flatten(0, 1), ids.flatten())


@pytest.fixture
def layer(place, randn):
    """Rotary tables, and the rest of the arguments of `layer_loss`."""
    ids, weights = torch.randint(40, (2, 6), device=place), (randn(40, 32), randn(32), randn(32), randn(64, 32) / 6)
    return (randn(6, 8), randn(6, 8)), ids, *(weight.requires_grad_() for weight in weights)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_whole_graph_compiles(place, layer, dynamic):
    if place == "cpu" and dynamic:
        pytest.skip("this is slow to trace, and opcheck tries each op on dynamic shapes")
    (tables, *inputs), backend = layer, "inductor" if place == "cuda" and not dynamic else "aot_eager"
    torch.compiler.reset()
    compiled = torch.compile(layer_loss, fullgraph=True, backend=backend, dynamic=dynamic)
    compare(partial(compiled, ti.nn, tables), partial(layer_loss, Reference, tables), *inputs)


def test_every_op_passes_opcheck(place, layer, randn):
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_map_only

    calls = {}

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "tileir":
                calls.setdefault(op, args)
            return op(*args, **kwargs or {})

    with Recorder():
        layer_loss(ti.nn, *layer).backward()
        ti.nn.linear(randn(12, 32), randn(40, 32), randn(40).requires_grad_()).backward(randn(12, 40))
        with torch.autocast(place, dtype=BF16):
            ti.nn.linear(randn(16, 32).requires_grad_(), randn(16, 32))
    assert len(calls) == 14
    for op, args in calls.items():
        if "gradient" in op.name() or "backward" in op.name():  # these have no derivative
            args = tree_map_only(torch.Tensor, torch.Tensor.detach, args)
            torch.library.opcheck(op, args, test_utils=("test_schema", "test_faketensor"))
        else:
            leaves = tree_map_only(torch.Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), args)
            torch.library.opcheck(op, leaves)


def test_autocast_gives_pytorchs_types(place, randn):
    x, weight = randn(16, 32).requires_grad_(), randn(16, 32).requires_grad_()
    heads, narrow = (randn(1, 2, 20, 32), randn(1, 2, 70, 32), randn(1, 2, 70, 16)), randn(70, 300, dtype=BF16)
    logits, labels = randn(3, 9001, dtype=BF16), torch.tensor([1, 2, 3], device=place)

    def results(nn):
        with torch.autocast(place, dtype=BF16):
            mixed = nn.linear(x, weight)
            found = [mixed, nn.attention(*heads), nn.layer_norm(narrow), nn.cross_entropy(logits, labels)]
        return [*found, *torch.autograd.grad(mixed, (x, weight), mixed.detach())]

    for found, expected in zip(results(ti.nn), results(Reference)):
        assert found.dtype == expected.dtype
        assert_near(found, expected, 2 * TOLERANCES[BF16])


def test_a_training_step_replays_in_a_cuda_graph(place, layer):
    if place == "cpu":
        pytest.skip("CUDA graphs need a GPU")
    tables, ids, *weights = layer

    def step():
        loss = layer_loss(ti.nn, tables, ids, *weights)
        return loss.detach(), *torch.autograd.grad(loss, weights)

    (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        captured = step()
    ids.copy_(39 - ids)
    graph.replay()
    for found, expected in zip(captured, step()):
        assert_near(found, expected)


@pytest.mark.parametrize("bad", [40, -1, 2**40])
def test_a_label_or_an_id_out_of_range_is_an_error(place, randn, bad):
    ids, table = torch.tensor([0, 1, bad, 39] * 3, device=place), randn(40, 32)
    for run, message, file in [
        (lambda: ti.nn.embedding(ids, table), f"id {bad} is outside 40 rows", "embedding.py"),
        (lambda: ti.nn.cross_entropy(randn(12, 40), ids), f"label {bad} is outside 40 classes", "cross_entropy.py"),
    ]:
        with pytest.raises(ti.KernelAssertionError, match=message) as caught:
            run()
            ti.synchronize()
        assert caught.value.where == (__file__, run.__code__.co_firstlineno)
        assert f"{file}:" in caught.value.message


def test_bad_arguments_are_refused_at_the_users_line():
    nn, x, ids = ti.nn, torch.ones(4, 6), torch.zeros(4, dtype=torch.int64)
    for run, message in [
        (lambda: nn.linear(x.numpy(), x), "`x` must be a torch tensor, not ndarray"),
        (lambda: nn.linear(x, x.T), r"shapes \(4, 6\) and \(6, 4\)"),
        (lambda: nn.linear(x, x.half()), "`weight` is torch.float16"),
        (lambda: nn.linear(x, x.to("meta")), "`weight` is on meta"),
        (lambda: nn.layer_norm(x, None, x), r"`bias` has the shape \(4, 6\), and needs \(6,\)"),
        (lambda: nn.rms_norm(ids), "`x` is torch.int64"),
        (lambda: nn.swiglu(x, x[:1]), "need one shape"),
        (lambda: nn.rope(x[:, :5], x, x), "even length"),
        (lambda: nn.rope(x, x[:2], x[:2]), r"broadcasts to \(4, 6\)"),
        (lambda: nn.rope(x, x, x.clone().requires_grad_()), "`sin` requires a gradient"),
        (lambda: nn.embedding(ids, x, 4), "`padding_idx` is 4"),
        (lambda: nn.cross_entropy(x, x), "`labels` is torch.float32"),
        (lambda: nn.cross_entropy(x, ids[:3]), r"shapes \(4, 6\) and \(3,\)"),
        (lambda: nn.cross_entropy(x, ids, reduction="avg"), "'avg'"),
        (lambda: nn.attention(x.expand(3, 4, 6), x.expand(2, 4, 6), x.expand(2, 4, 6)), "a multiple"),
    ]:
        with pytest.raises(ti.LaunchError, match=message) as caught:
            run()
        assert caught.value.where.file == __file__


def test_a_star_import_leaves_pytorch_alone():
    script = "import sys\nfrom tileir import *\nassert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-P", "-c", script], timeout=120).returncode == 0
