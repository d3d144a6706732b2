import contextlib
import cProfile
import pstats
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import ConfigError
from runners.config.syntax import Macro, Reference, from_python, parse, render
from tests.support import DATA, build

NAMES = st.from_regex(r"[a-z]{1,4}(\.[A-Z][a-z]{1,3})?", fullmatch=True)
KEYS = st.text(max_size=5) | st.integers()
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False) | KEYS | st.builds(Macro, NAMES)
    | st.builds(Reference, NAMES, st.sampled_from(["", "a", "a/b"]), st.booleans()),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)  # fmt: skip
PIECES = [*"@%()[]{}'\"=.,:/#\\-\t\n\r\x00é“ 0a", "A.b", "None", "include ", "import ", "1e999"]


@given(VALUES, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["", " ", "\t"]))
def test_a_rendered_value_parses_back(value, newline, space):
    (binding,) = parse(f"# é{newline}{space}s/A.b{space}={space}{render(value)}{newline}", str)
    assert (binding.key, binding.where, repr(binding.value)) == ("s/A.b", "2", repr(value))


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_parses_or_is_refused_in_one_line_with_its_place(text):
    try:
        places = [statement.where for statement in parse(text, "line {}".format)]
    except ConfigError as error:
        (message,) = str(error).split("\n")
        places = [message]
    assert all(place.startswith("line ") for place in places)


@pytest.mark.parametrize(
    ("base", "line"),
    [
        ("cartpole.gin", "DQNAgent.gamma = 0.{}"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                ("cartpole.gin", "s{}/FusedAdam.beta1 = 0.5"),
                ("cartpole.gin", "m{0} = 1\nDQNAgent.update_period = %m{0}"),
                (
                    "d3qn.gin",
                    "PrioritizedSampler.beta = 0.{}\nReplayBuffer.sampler = @UniformSampler",
                ),
                (DATA / "dopamine/pole.gin", "m{0} = 1\nDQNAgent.update_period = %m{0}"),
            )
        ),
    ],
)
def test_the_work_grows_in_proportion_to_the_file(base, line, tmp_path):
    def calls(count):
        (tmp_path / "a.gin").write_text("\n".join(map(line.format, range(count))))
        with cProfile.Profile() as profile, contextlib.suppress(ConfigError):
            build([base, tmp_path / "a.gin"])
        counts = pstats.Stats(profile).stats.items()
        return sum(count for (file, *_), (_, count, *_) in counts if "runners/config" in file)

    few, more, most = map(calls, (100, 400, 700))
    assert most - more < 1.05 * (more - few)


def test_python_values_become_gin_at_any_depth():
    value = {"a": (np.arange(2), Path("x/y")), "b": ["@s/f()", "%m", "50%", np.float32("inf")]}
    expected = "{'a': ([0, 1], 'x/y'), 'b': [@s/f(), %m, '50%', 1e999]}"
    assert render(from_python(value)) == expected
