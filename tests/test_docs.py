import re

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
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
