"""Translates Dopamine's gin files into our names. No other module knows theirs.

docs/from-dopamine.md lists the names, and what a translated run does as Dopamine's would.
"""

from collections.abc import Sequence

from runners.config.dopamine import names
from runners.config.dopamine.jax_agents import JaxTranslation
from runners.config.dopamine.tf_agents import TensorFlowTranslation
from runners.config.files import Source
from runners.config.syntax import Binding, Import


def _is_theirs(statement: Import | Binding) -> bool:
    if isinstance(statement, Import):
        return statement.module.partition(".")[0] == "dopamine"
    return statement.parameter == "agent_name" and names.short(statement.name) == "create_agent"


def needed_imports(imports: Sequence[Import]) -> list[Import]:
    """The imports that are not Dopamine's own, nor those of the libraries that go with them."""
    skipped = ("gin.tf.", *("dopamine.", "flax.", "jax.", "optax.") * any(map(_is_theirs, imports)))
    return [each for each in imports if not f"{each.module}.".startswith(skipped)]


def translate(source: Source) -> tuple[list[Binding], list[str]]:
    """The bindings in our names, and notes for the user. Import the user's modules first."""
    statements: list[Import | Binding] = [*source.imports, *source.bindings]
    markers = list(filter(_is_theirs, statements))
    if not markers:
        return [names.renamed_only(binding) for binding in source.bindings], []
    agent = names.chosen_agent(source, markers[0].where)
    kind = TensorFlowTranslation if agent in TensorFlowTranslation.agents else JaxTranslation
    translation = kind(source.bindings, agent, [marker.where for marker in markers])
    return translation.bindings(), translation.notes
