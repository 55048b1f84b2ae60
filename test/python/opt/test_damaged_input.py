"""Whatever is done to the lit inputs, the tool ends in time, with output or with a diagnostic that has a place."""

import random
import re
from pathlib import Path

import pytest

import tileir as ti

from support.paths import ROOT
from support.tools import in_a_process

SEPARATOR = "// -----\n"
TOKEN = re.compile(r'"[^"\n]*"|[%@!#]?[\w.]+|\S')
PLACED = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)", re.MULTILINE)


def damaged(text, rng):
    """One token dropped, doubled or replaced by another of its kind, or a line dropped or moved, or the end cut off."""
    tokens, lines = list(TOKEN.finditer(text)), text.splitlines(keepends=True)
    token = rng.choice(tokens)
    alike = [other[0] for other in tokens if other[0][0] == token[0][0] or (other[0] + token[0]).isdigit()]
    if rng.random() < 0.3:
        line = lines.pop(rng.randrange(len(lines)))
        lines.insert(rng.randint(0, len(lines)), rng.choice([line, ""]))
        return "".join(lines)
    replacement = rng.choice(["", f"{token[0]} {token[0]}", *rng.choices(alike, k=6)])
    return text[: token.start()] + replacement + (text[token.end() :] if rng.random() < 0.95 else "\n")


def test_damaged_text(compiled_dialect):
    files = sorted((ROOT / "test/lit").glob("*/*.mlir"))
    chunks = [re.sub(r"//.*\n", "\n", chunk) for path in files for chunk in path.read_text().split(SEPARATOR)]
    rng = random.Random(0)
    pending = [damaged(chunk, rng) for chunk in rng.choices([chunk for chunk in chunks if chunk.strip()], k=300)]
    while pending:
        text = SEPARATOR.join(pending)
        code, out, err = in_a_process(text, "--split-input-file", "--emit=ptx")
        errors = PLACED.findall(err)
        assert code == int("error: " in err) and "Traceback" not in err
        if not errors or "MLIR crashed" not in errors[-1][1]:
            assert out.count(SEPARATOR) == len(pending) - 1
            assert out.split(SEPARATOR).count("") == len(re.findall(r"^.+?:\d+:\d+: error: ", err, re.MULTILINE))
            break
        # An assertion in MLIR is a diagnostic too, but it ends the run.
        pending = pending[text.splitlines(keepends=True)[: int(errors[-1][0])].count(SEPARATOR) + 1 :]


def test_damaged_bytecode(opt, compiled_dialect):
    opt((ROOT / "test/lit/Inputs/matmul.mlir").read_text(), "--emit-bytecode", "-o", "out.mlirbc")
    bytecode, rng = Path("out.mlirbc").read_bytes(), random.Random(0)
    for start in rng.sample(range(4, len(bytecode) // 2), 2):
        code, _, err = in_a_process(bytecode[:start] + rng.randbytes(16) + bytecode[start + 16 :])
        assert code == 1 and PLACED.search(err) and "Traceback" not in err


def test_bytecode_that_counts_gigabytes_is_refused_without_taking_them(opt):
    def number(value):
        return (value << 8 | 0x80).to_bytes(8, "little")

    opt("module {}", "--emit-bytecode", "-o", "out.mlirbc")
    bytecode = Path("out.mlirbc").read_bytes()
    header = bytecode[: bytecode.index(b"\0", 5) + 1]
    strings = b"\0" + number(8) + number(2**28)  # the section's id and length, and how many strings it has
    others = b"".join(bytes([section]) + number(0) for section in (1, 2, 3, 4, 8))
    code, _, err = in_a_process(header + strings + others)
    assert code == 1 and "out of memory" in err and "<stdin>:1:1: error: " in err
    with pytest.raises(ti.CompileError, match="the bytecode is not valid"):
        ti.compile(header + strings + others)
