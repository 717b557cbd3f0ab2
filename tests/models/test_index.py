"""docs/library.md lists every public name, and no other."""

import re
from pathlib import Path

import pytest

import bayesfilter as bf

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE = (DOCS / "library.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("package", [bf, bf.robot], ids=lambda package: package.__name__)
def test_the_index_holds_exactly_the_public_names(package):
    section = PAGE.split(f"## Index of `{package.__name__}`\n")[1].split("\n## ")[0]
    first_column = "".join(re.findall(r"^\|(.*?)\|", section, re.M))
    assert set(re.findall(r"`(\w+)`", first_column)) == set(package.__all__) - {"consistency"}
    assert all(hasattr(package, name) for name in package.__all__)


def test_the_links_name_headings_that_exist():
    for page, anchor in re.findall(r"\]\(([\w.-]*)#([\w-]+)\)", PAGE):
        text = (DOCS / (page or "library.md")).read_text(encoding="utf-8")
        assert anchor in re.findall(r"^#+-(.*)", text.lower().replace(" ", "-"), re.M), page
