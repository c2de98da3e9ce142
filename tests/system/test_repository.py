"""What the documentation says of the source."""

import re

from harness import BUILD, SOURCE, run


def test_each_folder_uses_only_those_above_it():
    page = (SOURCE / "docs/architecture.md").read_text()
    layers = re.findall(r"^\| `src/(\w+)/`", page, re.MULTILINE)
    assert set(layers) == {path.name for path in (SOURCE / "src").iterdir() if path.is_dir()}
    for index, layer in enumerate(layers):
        for path in (SOURCE / "src" / layer).rglob("*.*"):
            used = set(re.findall(r'#include "(\w+)/', path.read_text())) - {"gangway"}
            assert used <= set(layers[: index + 1]), path


def test_the_page_of_causes_is_that_of_the_registry():
    page = (SOURCE / "docs/causes.md").read_text()
    assert page == run(BUILD / "tests/causes_page").stdout
    ids = re.findall(r"^\| `([a-z0-9-]+)`", page, re.MULTILINE)
    assert len(ids) == len(set(ids))


def test_every_setting_is_documented():
    declared = re.findall(r'Setting k\w+\{\s*"(\w+)"', (SOURCE / "src/base/settings.h").read_text())
    page = (SOURCE / "docs/usage.md").read_text()
    assert sorted(re.findall(r"^\| `((?:GANGWAY|NCCL)_\w+)`", page, re.MULTILINE)) == sorted(
        declared
    )


def test_every_link_between_pages_leads_somewhere():
    folders = ("docs", "deploy", "examples")
    for page in [SOURCE / "README.md", *(p for f in folders for p in (SOURCE / f).rglob("*.md"))]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page, file, anchor)
