import io
import re
from contextlib import redirect_stdout

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODELS = {"MODEL": "ner", "LINKER": "link", "RELATIONS": "relation", "PRONOUNS": "pronoun"}
MODELS |= {"PARSER": "parse", "LM": "lm"}
SNIPPET = re.compile(r"```python\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_python_snippets_run(page, trained, tmp_path):
    code = "".join(SNIPPET.findall(page.read_text()))
    paths = {name: trained(task) for name, task in MODELS.items() if f'"{name}"' in code}
    paths["OUTPUT"] = tmp_path
    for name, path in (paths | {"DATA": ROOT / "examples/data/sample.jsonl"}).items():
        code = code.replace(f'"{name}"', repr(str(path)))
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_shows_the_real_output():
    code = SNIPPET.search((ROOT / "README.md").read_text())[1]
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, {})
    assert printed.getvalue().splitlines() == re.findall(r"^# (.*)", code, re.MULTILINE)
