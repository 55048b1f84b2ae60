"""GPT-2 with its linear layers, norms and attention on `ti.ops`. PyTorch only holds the tensors and looks up tokens.

    python examples/gpt2.py --prompt "The capital of France is"   # decode greedily, and compare with transformers
    python examples/gpt2.py --random-weights --time               # on a GPU: bf16, beside eager PyTorch

Biases, the GELU and the residual sums have no kernels of their own: they are views that the products write into.
"""

import argparse
import copy
import math
import statistics
import time
from collections.abc import Callable

import torch
from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

import tileir as ti

MODEL = "openai-community/gpt2"
F32_TOLERANCE = 1e-4


def plus_bias(value: ti.Tile, bias: ti.Tile) -> ti.Tile:
    return value + bias


def plus_bias_and_residual(value: ti.Tile, bias: ti.Tile, residual: ti.Tile) -> ti.Tile:
    return value + bias + residual


def gelu_of_biased(value: ti.Tile, bias: ti.Tile) -> ti.Tile:
    x = value + bias
    # GPT-2's GELU is x (1 + tanh u) / 2, which is x / (1 + exp(-2u)).
    return x * ti.fast.rcp(1 + ti.fast.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def linear(x: torch.Tensor, layer: torch.nn.Module, epilogue: Callable, *others: torch.Tensor) -> torch.Tensor:
    out = x.new_empty(len(x), layer.weight.shape[1])
    ti.ops.matmul(x, layer.weight, out=ti.view(out).on_write(epilogue, layer.bias, *others))
    return out


def norm(x: torch.Tensor, layer: torch.nn.LayerNorm) -> torch.Tensor:
    return ti.ops.layer_norm(x, layer.weight, layer.bias, eps=layer.eps)


def attention(qkv: torch.Tensor, batch: int, heads: int) -> torch.Tensor:
    """Heads are split and joined by strides alone."""
    q, k, v = qkv.view(batch, len(qkv) // batch, 3, heads, -1).permute(2, 0, 3, 1, 4)
    out = qkv.new_empty(len(qkv), qkv.shape[1] // 3)
    ti.ops.attention(q, k, v, causal=True, out=out.view(batch, -1, heads, q.shape[3]).transpose(1, 2))
    return out


@torch.no_grad()
def logits(model: GPT2LMHeadModel, tokens: torch.Tensor) -> torch.Tensor:
    """As `model(tokens).logits`, for tokens of shape `(batch, length)`."""
    (batch, length), parts = tokens.shape, model.transformer
    x = (parts.wte.weight[tokens] + parts.wpe.weight[:length]).flatten(0, 1)
    for block in parts.h:
        qkv = linear(norm(x, block.ln_1), block.attn.c_attn, plus_bias)
        x = linear(attention(qkv, batch, model.config.n_head), block.attn.c_proj, plus_bias_and_residual, x)
        hidden = linear(norm(x, block.ln_2), block.mlp.c_fc, gelu_of_biased)
        x = linear(hidden, block.mlp.c_proj, plus_bias_and_residual, x)
    # The vocabulary's size is odd. A window pads it, without a copy, so that TMA can store whole rows.
    words = model.config.vocab_size
    head = ti.view(model.lm_head.weight).T.window((0, 0), (x.shape[1], ti.cdiv(words, 64) * 64))
    return ti.ops.matmul(norm(x, parts.ln_f), head).view(batch, length, -1)[..., :words]


def decode(model: GPT2LMHeadModel, tokens: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The tokens with `count` greedy ones after them, and the last step's logits. It keeps no cache of keys."""
    for _ in range(count):
        scores = logits(model, tokens)
        tokens = torch.cat([tokens, scores[:, -1:].argmax(-1)], dim=1)
    return tokens, scores


def relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float((found.float() - expected).norm() / expected.norm())


def random_model(layers: int) -> GPT2LMHeadModel:
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=layers))
    for parameter in model.parameters():
        if parameter.ndim == 1:  # biases start at 0 and norms at 1, which would check nothing
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model


def compare_decoding(model: GPT2LMHeadModel, prompt: torch.Tensor, count: int) -> torch.Tensor:
    tokens, scores = decode(model, prompt, count)
    error = relative_error(scores, model(tokens[:, :-1]).logits)
    expected = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=count, do_sample=False, pad_token_id=0
    )
    is_same = torch.equal(tokens[:, : expected.shape[1]], expected)  # transformers stops at the end of the text
    print(f"against transformers: logits within {error:.1e}, {'the same' if is_same else 'different'} tokens")
    if not (error < F32_TOLERANCE and is_same):
        raise SystemExit("tileir and transformers disagree")
    return tokens


def compare_times(exact: GPT2LMHeadModel, tokens: torch.Tensor, rounds: int) -> None:
    model = copy.deepcopy(exact).to(torch.bfloat16)
    contenders = {
        "eager PyTorch": lambda: model(tokens, use_cache=False).logits,
        "tileir": lambda: logits(model, tokens),
    }
    if tokens.is_cuda:
        contenders["tileir in a CUDA graph"] = captured(contenders["tileir"])
    expected = exact(tokens, use_cache=False).logits
    errors = {name: relative_error(run(), expected) for name, run in contenders.items()}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    wait = torch.cuda.synchronize if tokens.is_cuda else lambda: None
    for _ in range(rounds):  # by turns, since a card's clock drifts as it heats
        for name, run in contenders.items():
            wait()
            start = time.perf_counter()
            run()
            wait()
            times[name].append(time.perf_counter() - start)
    place = torch.cuda.get_device_name() if tokens.is_cuda else "the CPU"
    print(
        f"{model.config.n_layer} layers, {len(tokens)} x {tokens.shape[1]} tokens, bf16, median of {rounds} on {place}"
    )
    for name, error in errors.items():
        print(f"{name:24}{1e3 * statistics.median(times[name]):9.2f} ms   logits within {error:.1e} of f32")
    if not all(error <= 2 * errors["eager PyTorch"] for error in errors.values()):
        raise SystemExit("tileir's error is over twice eager PyTorch's")


def captured(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    run()  # kernels load outside the capture
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = run()

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


@torch.no_grad()
def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--new-tokens", type=positive, default=4)
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--layers", type=positive, default=12, help="of the model with random weights")
    parser.add_argument("--time", action="store_true", help="time a forward pass in place of decoding")
    parser.add_argument("--batch", type=positive, default=8, help="sequences to time")
    parser.add_argument("--length", type=positive, default=1024, help="tokens in each")
    parser.add_argument("--rounds", type=positive, default=20)
    parser.add_argument("--device", default="cuda" if ti.has_gpu() and torch.cuda.is_available() else "cpu")
    options = parser.parse_args(arguments)
    if options.time and options.device == "cpu" and options.batch * options.length > 64:
        parser.error("--time is for a GPU. The CPU only models one: there, keep --batch times --length within 64.")

    model = random_model(options.layers) if options.random_weights else GPT2LMHeadModel.from_pretrained(MODEL)
    model = model.eval().to(options.device)
    if options.time:
        tokens = torch.randint(model.config.vocab_size, (options.batch, options.length), device=options.device)
        compare_times(model, tokens, options.rounds)
    elif options.random_weights:
        compare_decoding(
            model, torch.randint(model.config.vocab_size, (1, 5), device=options.device), options.new_tokens
        )
    else:
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        prompt = torch.tensor([tokenizer.encode(options.prompt or tokenizer.bos_token)], device=options.device)
        print(tokenizer.decode(compare_decoding(model, prompt, options.new_tokens)[0]))


if __name__ == "__main__":
    main()
