"""The samples of the language's manual run, and their own assertions hold."""

import re
import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["language.md", "views.md"])
def test_samples(page, tmp_path):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    samples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert samples and all("assert" in sample for sample in samples)
    script = tmp_path / "samples.py"
    script.write_text("\n".join(samples), encoding="utf-8")
    runpy.run_path(str(script))
