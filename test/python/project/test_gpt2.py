"""examples/gpt2.py against transformers."""

import runpy
from types import SimpleNamespace

import pytest

import tileir as ti

from support.paths import ROOT

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def gpt2():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "gpt2.py")))


def pretrained(name):
    """The model and its tokenizer. One quick request comes first, because a download retries for minutes."""
    import huggingface_hub

    try:
        if not huggingface_hub.try_to_load_from_cache(name, "model.safetensors"):
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, "config.json"), timeout=5)
        return transformers.GPT2LMHeadModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # which depends on the hub's HTTP client
        pytest.skip(f"the weights of {name} cannot be had: {type(error).__name__}")


@torch.no_grad()
def test_the_real_weights_on_the_cpu(gpt2):
    model, tokenizer = pretrained(gpt2.MODEL)
    prompt = torch.tensor([tokenizer.encode("The capital of France is")])
    tokens, logits = gpt2.decode(model.eval(), prompt, 3)
    expected = model.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=3, do_sample=False)
    assert tokens.tolist() == expected.tolist()
    torch.testing.assert_close(logits, model(tokens[:, :-1]).logits, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [("--new-tokens 2", "the same tokens"), ("--time --batch 2 --length 256 --rounds 2", "in a CUDA graph")],
    ids=["decoding", "timing"],
)
def test_random_weights_on_a_gpu(gpt2, arguments, printed, capsys):
    if not (ti.has_gpu() and torch.cuda.is_available()):
        pytest.skip("no usable GPU")
    gpt2.main(f"--random-weights --layers 2 {arguments}".split())  # it exits if the logits are wrong
    assert printed in capsys.readouterr().out
