import re

from agents import Agent
from runners.config import registry
from tests.processes import ROOT


def test_every_gin_name_is_in_the_docs():
    registry.load()
    page = (ROOT / "docs/configuration.md").read_text()
    for configurable in registry.everything():
        if not registry.is_users(configurable) and not configurable.selector.startswith(
            ("tf.", "gin.")
        ):
            for name in (configurable.name, *registry.defaults(configurable)):
                assert re.search(f"`{name}[` ]", page), f"{configurable.name}: {name}"


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_api_page_runs_and_names_every_public_method():
    page, names = (ROOT / "docs/api.md").read_text(), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert len(names["agent"].replay) == 1
    methods = {name for name, member in vars(Agent).items() if callable(member) and name[0] != "_"}
    assert [name for name in methods - {"build"} if f"`{name}(" not in page] == []
