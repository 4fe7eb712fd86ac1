"""The examples of the README and the docs. `harness.manual` says how a page is run."""

import re
import sys

import pytest

from harness.manual import FENCED
from harness.user import ROOT, link

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]


def run_page(user, page, fails=False):
    return user.run(sys.executable, "-m", "harness.manual", page, fails=fails)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(user, page):
    # Examples name the build either from the checkout or from a project beside it.
    link(user.project / "build", user.checkout / "build")
    link(user.project / "dist", user.make_dist())
    run_page(user, page)


def test_a_broken_example_fails_its_page_unless_it_is_marked(user):
    marked = "```python\n# Not run by the tests: it fails.\n1 / 0\n```\n"
    user.write("page.md", marked + "```sql\nFROM lake.events;\nFROM lake.absent;\nSELECT 1;\n```\n")
    output = run_page(user, "page.md", fails=True)
    assert "page.md:5" in output
    assert "absent does not exist" in output


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_the_pages_leads_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "ARCHITECTURE.md", ROOT / "CONTRIBUTING.md"]:
        for address in re.findall(r"\]\((?!https?:)(.+?)\)", FENCED.sub("", page.read_text())):
            file, _, anchor = address.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {address}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
