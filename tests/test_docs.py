"""The program at the top of each page declares a cluster, and every link leads somewhere."""

import re

import pytest

from tests.support.aws import mocks as aws
from tests.support.declarations import declare
from tests.support.gcp import mocks as gcp
from tests.support.vcenter import mocks as vsphere
from tools.folder import ROOT

CONFIG = {**vsphere.LOGIN, "app:s3_secret": "secret"}
PAGES = {
    "README.md": lambda run: declare(run, aws.Provider()),
    "docs/aws.md": lambda run: declare(run, aws.Provider()),
    "docs/gcp.md": gcp.declare,
    "docs/vsphere.md": lambda run: declare(run, vsphere.Provider(), CONFIG),
    "docs/static.md": lambda run: declare(run, vsphere.Provider()),
}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_first_program_declares_three_members(page, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    monkeypatch.setattr("pulumi.export", lambda *_: None)

    def run():
        exec(code, names := {})
        return names["etcd"]

    assert len(PAGES[page](run).outputs["members"]) == 3


def test_every_link_to_a_file_leads_to_one():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]
    links = [
        (page, target)
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_to_a_section_leads_to_one():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page.parent / file if file else page, anchor)
        for page in pages
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    ]
    for file in ROOT.glob("monitoring/*"):
        found = re.findall(r"(docs/[\w-]+\.md)#([\w-]+)", file.read_text())
        links += [(ROOT / page, anchor) for page, anchor in found]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in anchors(page)] == []
