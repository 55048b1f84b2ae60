"""Serves and fine-tunes a Llama on tileir, and checks both against transformers. llama_model.py has the model.

python examples/llama.py --prompt "The capital of France is"   # greedy tokens from a paged cache, in bf16
python examples/llama.py --weights int4
python examples/llama.py --fine-tune 3                         # steps of AdamW on the prompt, in f32
python examples/llama.py --random-weights --time               # on a GPU: Llama-3-8B's widths, beside PyTorch
"""

import argparse
import copy
from typing import Any

import llama_timing
import torch
from llama_model import Decoder, from_transformers, loss, round_to_int4
from torch import Tensor

import tileir as ti

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
F32_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 5e-3
"""Of each tensor's norm. Some of the real model's gradients cancel: transformers' own are 3e-4 from those of f64."""


def relative_error(found: Tensor, expected: Tensor) -> float:
    return float((found.float() - expected).norm() / expected.norm())


@torch.no_grad()
def generate(reference: Any, prompt: Tensor, count: int, weights: str, page_size: int = 64) -> Tensor:
    """The new tokens. In bf16 a near tie may go either way, and the error may be twice that of transformers in bf16."""
    dtype = torch.float32 if weights == "f32" else torch.bfloat16
    served = copy.deepcopy(reference)
    for parameter in served.parameters():  # `to` would round the rotary frequencies too
        parameter.data = parameter.to(dtype)
    model = from_transformers(served)
    decoder = Decoder(model, len(prompt), prompt.shape[1] + count, int4=weights == "int4", page_size=page_size)
    tokens, logits = decoder.generate(prompt, count, reference.config.eos_token_id)

    if weights == "int4":
        round_to_int4(model)
    text, first = torch.cat([prompt, tokens[:, :-1]], dim=1), prompt.shape[1] - 1
    theirs = served(text).logits[:, first:]
    expected = served.float()(text).logits[:, first:]
    tolerance = max(F32_TOLERANCE, 2 * relative_error(theirs, expected))
    error, is_same = relative_error(logits, expected), torch.equal(tokens, expected.argmax(-1))
    print(f"against transformers in f32: logits within {error:.1e}, {'the same' if is_same else 'different'} tokens")
    if not (error < tolerance and (is_same or dtype != torch.float32)):
        raise SystemExit("tileir and transformers disagree")
    return tokens


def fine_tune(reference: Any, tokens: Tensor, steps: int, tolerance: float = GRADIENT_TOLERANCE) -> list[float]:
    """Trains `reference` in place, and gives each step's loss. The first step is compared with transformers'."""
    model, losses = from_transformers(reference), []
    parameters = model.parameters()
    expected = reference(tokens, labels=tokens).loss
    expected_gradients = torch.autograd.grad(expected, parameters)
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
    for step in range(steps):
        optimizer.zero_grad()
        (found := loss(model, tokens)).backward()
        if step == 0:
            pairs = zip([found, *(p.grad for p in parameters)], [expected, *expected_gradients])
            errors = torch.tensor([relative_error(ours.detach(), theirs.detach()) for ours, theirs in pairs])
            print(f"against transformers: loss within {errors[0]:.1e}, every gradient within {errors[1:].max():.1e}")
            if not (errors[0] < F32_TOLERANCE and errors.max() < tolerance):
                raise SystemExit("tileir and transformers disagree")
        optimizer.step()
        losses.append(found.item())
        print(f"step {step + 1}: loss {losses[-1]:.4f}")
    return losses


def tiny_reference() -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 40}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(**sizes, **heads, initializer_range=0.15, eos_token_id=None))
    for parameter in model.parameters():
        if parameter.ndim == 1:  # norms start at 1, which would check nothing
            parameter.data.normal_(1, 0.2)
    return model


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--new-tokens", type=positive, default=4)
    parser.add_argument("--weights", choices=["bf16", "int4", "f32"], default="bf16", help="for decoding")
    parser.add_argument("--fine-tune", type=positive, metavar="STEPS", help="train on the prompt in place of decoding")
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--time", nargs="?", const="both", choices=["decoding", "training", "both"])
    parser.add_argument("--rounds", type=positive, default=5, help="of timing")
    parser.add_argument("--device", default="cuda" if ti.has_gpu() and torch.cuda.is_available() else "cpu")
    options = parser.parse_args(arguments)
    if options.time:
        if options.device != "cuda" or not options.random_weights or options.weights == "f32":
            parser.error("--time needs a GPU, --random-weights, and bf16 or int4")
        model = llama_timing.random_llama(options.device)
        if options.time != "training":
            llama_timing.time_decoding(model, (1, 32), 2048, options.weights == "int4", options.rounds)
        if options.time != "decoding":
            llama_timing.time_training(model, 2, 2048, options.rounds)
        return

    from transformers import AutoTokenizer, LlamaForCausalLM

    if options.random_weights:
        reference, tokenizer = tiny_reference(), None
        prompt = torch.randint(reference.config.vocab_size, (1, 5))
    else:
        reference, tokenizer = LlamaForCausalLM.from_pretrained(MODEL).float(), AutoTokenizer.from_pretrained(MODEL)
        prompt = torch.tensor([tokenizer.encode(options.prompt or tokenizer.bos_token)])
    reference, prompt = reference.to(options.device), prompt.to(options.device)
    if prompt.shape[1] + options.new_tokens > (positions := reference.config.max_position_embeddings):
        parser.error(f"the prompt and the new tokens must fit the model's {positions} positions")
    if options.fine_tune:
        if prompt.shape[1] < 2:
            parser.error("--fine-tune needs a prompt of two tokens or more")
        fine_tune(reference, prompt, options.fine_tune)
    else:
        tokens = torch.cat([prompt, generate(reference, prompt, options.new_tokens, options.weights)], dim=1)[0]
        print(tokens.tolist() if tokenizer is None else tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
