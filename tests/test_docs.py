import ast
import re

from agents import Agent
from runners.config import registry
from runners.config.resolve import shorten
from runners.config.syntax import render
from tests.processes import ROOT


def documented_defaults(page):
    """By configurable and parameter, the text of the default in that configurable's own place."""
    names = page.partition("\n## Names\n")[2]
    found = {}
    for name, section in re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", names, re.M | re.S):
        found[name] = dict(re.findall(r"^\| `(\w+)` \| `(.*?)` \| \S", section, re.M))
    smaller = names.partition("### The smaller ones")[2]
    for name, cell in re.findall(r"^\| `(\w+)` \| .+ \| (.*) \|$", smaller, re.M):
        found[name] = dict(re.findall(r"`(\w+) = (.*?)`", cell))
    bare = re.search(r"no parameters of their own:(.*?)\n\n", smaller, re.S)[1]
    return found | {name: {} for name in re.findall(r"`(\w+)`", bare)}


def test_each_gin_name_is_listed_with_its_own_parameters_and_their_defaults():
    registry.load()
    listed = documented_defaults((ROOT / "docs/configuration.md").read_text())
    ours = ("agents.", "networks.", "replay.", "runners.")
    shipped = {c.name: c for c in registry.everything() if c.selector.startswith(ours)}
    assert listed.keys() == shipped.keys()
    for owner, texts in listed.items():
        real = {n: render(shorten(v)) for n, v in registry.defaults(shipped[owner]).items()}
        written = {n: t if "@" in t else render(ast.literal_eval(t)) for n, t in texts.items()}
        assert {n: "()" if t == "[]" else t for n, t in written.items()} == real, owner


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_api_page_runs_and_names_every_public_method():
    page, names = (ROOT / "docs/api.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert len(names["agent"].replay) == 1
    methods = {name for name, member in vars(Agent).items() if callable(member) and name[0] != "_"}
    table = page.partition("| Method of `Agent` |")[2].partition("\n\n")[0]
    assert methods - {"build"} - set(re.findall(r"^\| `(\w+)\(", table, re.M)) == set()
