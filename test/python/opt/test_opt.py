"""tileir-opt as its users meet it: options, good input in any dress, and bad input of every kind."""

import random
import re
from pathlib import Path
from unittest import mock

import pytest
from mlir import ir

from tileir.dialect import library, new_context
from tileir.dialect.declaration import OPS
from tileir.opt.driver import run
from tileir.passes.base import PASSES

from support.paths import ROOT
from support.tools import Outcome, assert_refused, in_a_process

MATMUL = ROOT / "test/lit/Inputs/matmul.mlir"
KERNEL = """// Un noyau bien élevé
func.func @kernel() {
  "tile.print"() {pieces = ["é"]} : () -> ()
  return
}
"""
BROKEN = """func.func @kernel() {
  %0 = "tile.block_id"() {axis = 3} : () -> i64
  return
}
"""
PLUGIN = """from dataclasses import dataclass
from tileir.passes import Pass

@dataclass(frozen=True)
class Mine(Pass, name="mine"):
    "Does my thing."
    some_count: int = 1
    loud: bool = False

    def run_on_kernel(self, kernel):
        {body}
"""


def test_help_has_a_line_for_each_pass(opt):
    Path("mine.py").write_text(PLUGIN.format(body="pass"))
    code, out, _ = opt("", "--help", "--load-pass-plugin=mine.py")
    assert code == 0
    for name in PASSES:
        assert re.search(rf"^  --{name} +[A-Z].*\.$", out, re.MULTILINE), name
    assert re.search(r"--mine +Does my thing\.\n +some-count=", out)


def test_standard_input_and_output_in_an_ascii_locale(opt):
    assert in_a_process(KERNEL, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0") == opt(KERNEL)


@pytest.mark.parametrize("encoding, newline", [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\r\n")])
def test_a_bom_and_crlf_change_nothing(opt, encoding, newline):
    text = f"{KERNEL}// -----\n{BROKEN}"
    clean = opt(text, "--split-input-file")
    assert "tile.print" in clean.out and clean.err.startswith("in.mlir:8:8: error: ")
    assert opt(text.replace("\n", newline).encode(encoding), "--split-input-file") == clean


def test_the_output_file_is_written_only_on_success(opt):
    assert opt(KERNEL, "-o", "é.mlir") == (0, "", "")
    assert opt(BROKEN, "-o", "é.mlir").code == 1
    assert Path("é.mlir").read_text() == opt(KERNEL).out
    assert_refused(opt(KERNEL, "-o", "no/folder"), "no/folder:1:1", "cannot write")


def test_a_flag_for_one_of_mlirs_passes_nests_as_it_needs(opt):
    code, out, _ = opt("gpu.module @m { gpu.func @f() kernel { gpu.return } }", "--convert-gpu-to-nvvm")
    assert code == 0 and "llvm.func @f" in out


BAD_INPUT = {
    "syntax": ("func.func @f() {\n  %0 = arith.addi %a %b\n}", "in.mlir:2:21", "expected ','"),
    "rule": (BROKEN, "in.mlir:2:8", "`axis` must be 0, 1 or 2, got 3"),
    "source line": (BROKEN.replace("i64", 'i64 loc("k.py":7:5)'), "k.py:7:5", "`axis`"),
    "no location": (BROKEN.replace("i64", "i64 loc(unknown)"), "in.mlir:1:1", "`axis`"),
    "latin-1": (KERNEL.encode("latin-1"), "in.mlir:1:18", "must be UTF-8 text, and has the byte 0xe9"),
    "escapes": (KERNEL.replace('"é"', r'"\FF"'), "in.mlir:3:29", "do not spell UTF-8"),
    "nesting": ("#a = " + "[" * 100_000, "in.mlir:1:518", "brackets nest more than 512 deep"),
    "python": ("import tileir\n", "in.mlir:1:1", "custom op 'import' is unknown"),
}


@pytest.mark.parametrize("text, place, message", BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input(opt, text, place, message):
    assert_refused(opt(text), place, message)


@pytest.mark.parametrize("name", ["absent.mlir", "."])
def test_input_that_cannot_be_read(capsys, name):
    assert_refused(Outcome(run([name]), *capsys.readouterr()), f"{name}:1:1", "cannot read the input")


@pytest.mark.parametrize(
    "argument, message",
    [
        ("--tile-fold-view", "no pass or option named 'tile-fold-view'. Did you mean tile-fold-views?"),
        ("--cse,canonicalize", "no pass or option named"),
        ("--cse=depth=1", "no such option depth"),
        ("--tile-schedule-blocks=width=1", "has no option 'width'. It takes: band"),
        ("--tile-schedule-blocks=band=wide", "'band' takes int, got 'wide'"),
        ("--tile-schedule-blocks=band='8", "quotes"),
        ("--pass-pipeline=builtin.module(cse", "do not balance"),
        ("--pass-pipeline=cse,,cse", "expected a pass"),
        ("--pass-pipeline=func.fun(cse)", "there is no such op"),
        ("--pass-pipeline=func.func(convert-tile-to-gpu)", "runs on the top builtin.module"),
        ("--pass-pipeline=convert-gpu-to-nvvm", "restricted to 'gpu.module'"),
        ("--mlir-print-ir-after=cse,tile-fold-view", "Did you mean tile-fold-views?"),
        ("--mlir-print-ir-before=tile-pipeline", "stands for many passes"),
        ("--target=sm_50", "invalid choice"),
        ("--emit=sass", "invalid choice"),
        ("-o", "needs a value"),
        ("second.mlir", "unrecognized arguments"),
    ],
)
def test_bad_command_line(opt, argument, message):
    assert_refused(opt(KERNEL, argument), "<command line>:1:1", message)


@pytest.mark.parametrize("name", sorted(PASSES))
def test_a_pass_out_of_order_works_or_is_refused(opt, name):
    for earlier in ([], ["--tile-fold-views", "--tile-choose-warps"]):
        code, out, err = opt(MATMUL.read_text(), *earlier, f"--{name}")
        assert ((code, err) == (0, "") and out) or (code == 1 and re.fullmatch(r"in\.mlir:\d+:\d+: error: .*\n", err))


def test_a_plugins_options(opt):
    Path("mine.py").write_text(PLUGIN.format(body="print(self)"))
    out = opt(KERNEL, "--load-pass-plugin", "mine.py", "--mine=some-count=3 loud", "--pass-pipeline=mine{loud=0}").out
    assert out.startswith("Mine(some_count=3, loud=True)\nMine(some_count=1, loud=False)\nmodule")


@pytest.mark.parametrize(
    "source, place, message",
    [
        (None, "mine.py:1:1", "cannot read the plugin"),
        ("x = 1\ndef f(:\n", "mine.py:2:7", "SyntaxError"),
        ("x = 1\ny = 1 / 0\n", "mine.py:2:5", "ZeroDivisionError"),
        ("raise SystemExit(0)", "mine.py:1:1", "SystemExit"),
        ("x = 1", "mine.py:1:1", "declares no pass"),
        (PLUGIN.format(body="pass").replace('"mine"', '"tile-simplify"'), "mine.py:1:1", "already a pass named"),
        (
            PLUGIN.format(body="pass").replace('"mine"', '"mine", after="tea"'),
            "<command line>:1:1",
            "Choose from: tile-",
        ),
        (
            "from tileir.dialect.declaration import Op\nclass Mine(Op, mnemonic='dot'): ...",
            "mine.py:2:1",
            "already an op",
        ),
        (PLUGIN.format(body="{}['key']"), "in.mlir:2:1", "failed while running mine (KeyError: 'key')"),
        (PLUGIN.format(body="kernel.entry_block.operations[0].pieces = ()"), "in.mlir:3:3", "mine left invalid IR"),
    ],
    ids=[
        "missing",
        "syntax",
        "raises",
        "exits",
        "empty",
        "name taken",
        "no such stage",
        "op taken",
        "pass raises",
        "pass breaks the IR",
    ],
)
def test_broken_plugin(opt, source, place, message):
    if source is not None:
        Path("mine.py").write_text(source)
    assert_refused(opt(KERNEL, "--load-pass-plugin=mine.py", "--mine"), place, message)


def test_a_crash_is_a_diagnostic(tmp_path):
    (plugin := tmp_path / "mine.py").write_text(PLUGIN.format(body="import os; os.abort()"))
    outcome = in_a_process(KERNEL, f"--load-pass-plugin={plugin}", "--mine")
    assert_refused(outcome, "<stdin>:2:1", "crashed while running mine (SIGABRT)")


def test_an_assertion_in_mlir_is_a_diagnostic():
    select = "func.func @f(%c: tensor<8xi1>, %x: f32) { arith.select %c, %x, %x : tensor<8xi1>, f32 return }"
    code, _, err = in_a_process(select)
    assert code == 1 and err.endswith("<stdin>:1:1: error: MLIR crashed while parsing the input (SIGABRT)\n")


def commented(above="", beside="", below=""):
    first, second, rest = BROKEN.split("\n", 2)
    return f"{first}\n{above}\n{second} {beside}\n{below}\n{rest}"


@pytest.mark.parametrize(
    "text",
    [
        commented(beside="// expected-error {{got 3}}"),
        commented(above="// expected-error @+1 {{got 3}}"),
        commented(above="// expected-error@below {{got 3}}"),
        commented(below="// expected-error @-1 {{got 3}}"),
        commented(below="// expected-error @above {{got 3}}"),
        commented(beside="// expected-error-re {{be {{[0-9]{1}}}, 1 or 2, got {{[3-9]}}}}"),
    ],
)
def test_an_expected_error(opt, text):
    assert opt(text, "--verify-diagnostics") == (0, "", "")


@pytest.mark.parametrize(
    "text, complaints",
    [
        (BROKEN, ["2:8: error: unexpected error"]),
        (KERNEL + "// expected-error {{anything}}", ['6:4: error: expected error "anything" was not produced']),
        (commented(beside="// expected-error {{got 4}}"), ["unexpected error", "was not produced"]),
        (commented(above="// expected-error {{got 3}}"), ["unexpected error", "was not produced"]),
        (commented(beside="// expected-error {{got .}}"), ["unexpected error", "was not produced"]),
        (commented(beside="// expected-warning {{got 3}}"), ["unexpected error", "was not produced"]),
        (commented(beside="// expected-error got 3"), ["then {{text}}"]),
        (commented(beside="// expected-error-re {{got {{(}}}}"), ["invalid regular expression"]),
    ],
)
def test_an_expectation_that_fails(opt, text, complaints):
    code, _, err = opt(text, "--verify-diagnostics")
    assert code == 1 and len(err.splitlines()) == len(complaints)
    assert all(complaint in line for complaint, line in zip(complaints, err.splitlines()))


ATTRIBUTES = ['"x"', "-1", "0", "9223372036854775807", "99999999999999999999 : i128", "1 : index", "1 : ui8", "1.5"]
ATTRIBUTES += ["true", "unit", "[]", "[-1, 5]", '["a"]', "{}", "@absent", "f32", "array<i32: 1>", "array<i64: 1, 1>"]
TYPES = ["i1", "i7", "ui8", "i32", "index", "f16", "f64", "tf32", "vector<4xf32>", "tensor<f32>", "tensor<?xf32>"]
TYPES += ["tensor<8xi64>", "!tile.barrier", '!tile.view<tensor<f32>, "mut">', '!tile.view<tensor<4xf32>, "shared">']
ATTRIBUTE = r'(?<=\w = )(\[[^\]]*\]|"[^"]*"|-?\d+(?=[,}])|@\w+|true|array<[^>]*>)'


def mutated(text, rng):
    def anywhere(pattern, replacements):
        found = rng.choice(list(re.finditer(pattern, text)) or [re.search("return", text)])
        return text[: found.start()] + rng.choice(replacements) + text[found.end() :]

    def everywhere(pattern, replacements):
        return re.sub(rf"(?<![\d.]){re.escape(rng.choice(re.findall(pattern, text)))}", rng.choice(replacements), text)

    return rng.choice(
        [
            lambda: anywhere(ATTRIBUTE, ATTRIBUTES),
            lambda: anywhere(r"(?<=array<i32: )\d+, \d+", ["0, 2", "2, 0", "-1, 3", "1"]),
            lambda: anywhere(rf"\w+ = {ATTRIBUTE},? ?", [""]),
            lambda: anywhere(r'"tile\.\w+"', [f'"{name}"' for name in sorted(OPS)]),
            lambda: anywhere(r"%\w+(?=[,)])", re.findall(r"%\w+", text)),
            lambda: re.sub(r"\(%\w+, (.*) : \([^,]*, ", r"(\1 : (", text, count=1),
            lambda: everywhere(r"tensor<\d[^<>]*>|(?<= )i64", TYPES),
            lambda: everywhere(r"[\d?]+x|f32|(?<= )i64", ["", "0x", "1x", "3x", "?x", "2x2x"]),
        ]
    )()


def with_generic_tile_ops(text):
    """Only that form can break every rule. It is what an install without the compiled dialect prints."""
    with new_context():
        generic = ir.Module.parse(text).operation.get_asm(print_generic_op_form=True)
    with mock.patch.object(library, "is_built", lambda: False), new_context():
        return str(ir.Module.parse(generic)).replace(" : i64}", "}").replace(" : i64,", ",")


def mutated_syntax(text, rng):
    field = rng.choice(list(re.finditer(r"(?<=[a-z] )(\[[^\]]*\]|-?\d+\b|@\w+$|%\w+)", text, re.MULTILINE)))
    given = rng.choice([*ATTRIBUTES, *(f"({attribute})" for attribute in ATTRIBUTES), *re.findall(r"%\w+", text)])
    return text[: field.start()] + given + text[field.end() :]


def test_mutated_programs_compile_or_get_a_diagnostic_of_their_own(compiled_dialect):
    """The guards against crashes and stray exceptions must have nothing to do."""
    files = [ROOT / f"test/lit/dialect/{name}.mlir" for name in ("views", "accesses", "tiles")]
    programs = [re.sub(r"//.*\n", "", chunk) for path in files for chunk in path.read_text().split("// -----")]
    rng, generic = random.Random(0), list(map(with_generic_tile_ops, programs))
    mutants = [mutated(rng.choice(generic), rng) for _ in range(300)]
    mutants += [mutated_syntax(rng.choice(programs), rng) for _ in range(100)]
    code, out, err = in_a_process("// -----\n".join(mutants), "--split-input-file", "--emit=ptx")
    errors = re.findall(r"^<stdin>:\d+:\d+: error: (.*)", err, re.MULTILINE)
    assert [error for error in errors if re.search("failed while|crashed|left invalid", error)] == []
    assert code == 1 and len(errors) + out.count(".entry") == len(mutants) and ".entry" in out
