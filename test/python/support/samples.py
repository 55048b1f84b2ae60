"""The Python samples of the manual."""

import re

SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return page.read_text(encoding="utf-8")


def script_of(page):
    """The samples on their own lines, so that an error's line is the page's."""
    text, script = text_of(page), ""
    for sample in SAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, sample.start(1)) - script.count("\n")) + sample[1]
    return script
