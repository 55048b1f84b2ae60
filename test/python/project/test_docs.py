"""Every Python sample of the manual runs. Those of one page share a namespace, in order."""

import re
import runpy

import pytest

from tileir.passes.base import PASSES

from support.paths import ROOT
from support.samples import script_of, text_of

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONAL = ("cupy", "jax", "torch", "transformers")


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known = dict(PASSES)

    def run(page):
        # A file, because kernels with run-time control flow need their source.
        (script := tmp_path / f"{page.stem}_md.py").write_text(script_of(page), encoding="utf-8")
        try:
            runpy.run_path(str(script), run_name="__main__")
        except ModuleNotFoundError as error:
            if error.name not in OPTIONAL:
                raise
            pytest.skip(f"the page needs {error.name}")

    yield run
    PASSES.clear()  # a sample's pass registers itself
    PASSES.update(known)


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_samples(page, run_page, tmp_path, request):
    if page.name == "dialect.md":
        request.getfixturevalue("compiled_dialect")
    run_page(page)
    for picture in tmp_path.glob("*.svg"):
        shown = page.with_name(picture.name)
        assert not shown.exists() or text_of(shown) == text_of(picture), f"{shown.name} is not what the sample draws"


def prose_of(page):
    return re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([^)#]*)#?([^)]*)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links if "://" not in path]
    assert [target for target, _ in targets if not target.exists()] == []
    assert [(target.name, anchor) for target, anchor in targets if anchor and anchor not in anchors_of(target)] == []
