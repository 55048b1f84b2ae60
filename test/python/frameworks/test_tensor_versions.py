"""A write bumps a tensor's version, so that autograd refuses a backward pass that needs the old values."""

import pytest

import tileir as ti

torch = pytest.importorskip("torch")


@ti.kernel
def copy(unused, count, x: ti.View, out: ti.ViewMut):
    out.write((0,), x.read((0,), (8,)))


def checked(x, out):
    with ti.checking():
        copy[1](None, 1, x, out)


WRITES = {
    "launch": lambda x, out: copy[1](None, 1, x, out),
    "view": lambda x, out: copy[1](None, 1, x, ti.view(out)[::-1]),
    "side input": lambda x, out: copy[1](None, 1, x, ti.view(out).on_write(lambda v, other: v + other, x)),
    "op": lambda x, out: ti.ops.copy(x, out=out),
    "op on a view": lambda x, out: ti.ops.copy(x, out=ti.view(out)[::-1]),
}


@pytest.fixture
def place(device):
    if device.name == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    return device.name


@pytest.mark.parametrize("write", [*WRITES.values(), checked], ids=[*WRITES, "checked"])
def test_backward_refuses_an_overwritten_tensor(place, write):
    for _ in range(3):  # the later ones are warm, or replayed
        x, source = torch.ones(8, device=place, requires_grad=True), torch.zeros(8, device=place)
        y = x.exp()
        loss = y.sum()
        write(source, y)
        assert source._version == 0
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_an_empty_grid_writes_nothing(place):
    x, out = torch.ones(8, device=place), torch.zeros(8, device=place)
    for grid, version in ((0, 0), (1, 1), (0, 1), (1, 2)):
        copy[grid](None, 1, x, out)
        assert out._version == version


@pytest.mark.parametrize("name", ["launch", "view", "op"])
def test_inference_tensors_have_no_version(place, name):
    with torch.inference_mode():
        for value in (1.0, 2.0):
            out = torch.zeros(8, device=place)
            WRITES[name](torch.full((8,), value, device=place), out)
            assert out.tolist() == [value] * 8
