import dataclasses
import hashlib
import json

import pytest

from runners.experiments import layout
from runners.run.identity import Identity
from runners.storage.migrate import ADDED
from tests.synthetic_runs import RECIPE

SETTINGS = {"DQNAgent.gamma": "0.99", "Runner.num_iterations": "10", "Runner.seed": "0"}
SINCE = {key: text for key, text in ADDED.items() if key.startswith(("Runner.", "DQNAgent."))}
CODE = {"idea.py": hashlib.sha256(b"").hexdigest()}
RELEASED = "a-4d6c56de32"  # as the release names the arm of these settings and this code


def recipe(settings=None, code=CODE, data=None, **changes):
    identity = Identity(SINCE | SETTINGS | (settings or {}), code, data or {})
    return dataclasses.replace(RECIPE, identity=identity, **changes)


def test_an_arm_is_its_settings_length_code_and_data():
    others = [
        recipe({"DQNAgent.gamma": "0.9"}),
        recipe(iterations=11),
        recipe(code=CODE | {"helper.py": "b" * 64}),
        recipe(data={"Runner.dataset": "c" * 64}),
        recipe(data={"Runner.dataset": "d" * 64}),
    ]
    assert len({layout.fingerprint(each) for each in [recipe(), *others]}) == 6
    same = recipe({"Runner.seed": "1", "Runner.workers": "4", "Runner.device": "'gpu'"})
    assert layout.fingerprint(same) == layout.fingerprint(recipe())


@pytest.fixture
def goes_on(tmp_path):
    run = tmp_path / RELEASED / "Pong/seed0"
    run.mkdir(parents=True)
    (run / "config.gin").write_text("".join(f"{k} = {v}\n" for k, v in SETTINGS.items()))
    (run / "run.json").write_text(json.dumps({"format_version": 2, "modules": CODE}))

    def goes_on(*recipes):
        library = layout.Library(tmp_path)
        library.take_over(recipes)
        return library.shelf(recipes[0], "a") == f"{RELEASED}/Pong"

    return goes_on


def test_the_releases_runs_go_on_until_gimlet_is_edited(goes_on):
    assert goes_on(recipe()) and goes_on(recipe())
    assert not goes_on(recipe(gimlet_source="edited"))


def test_the_releases_runs_serve_no_other_question(goes_on):
    assert not goes_on(recipe(), recipe({"DQNAgent.gamma": "0.9"}))
    assert not goes_on(recipe(iterations=30))
    assert not goes_on(recipe(code=CODE | {"helper.py": "b" * 64}))


def test_a_new_seed_has_the_lengths_of_the_releases_seeds(tmp_path):
    run = tmp_path / "a/Pong/seed0"
    run.mkdir(parents=True)
    (run / "config.gin").write_text("PeriodicResetAgent.period = 40000\n")
    (run / "run.json").write_text('{"format_version": 2}')
    (cell,) = layout.grid([recipe({"PeriodicResetAgent.period": "'25%'"})], [1], tmp_path)
    assert cell.recipe.arguments == ["--gin_bindings=PeriodicResetAgent.period = 40000"]


def loops_of(recipes):
    return [each.identity.settings["Runner.loop"].strip("'") for each in recipes]


FREE, BOUND = (recipe({"Runner.loop": "'compiled'"}, any_loop=free) for free in (True, False))


def test_arms_take_the_same_loop_unless_the_user_chose(tmp_path):
    assert loops_of(layout.in_one_loop([FREE, BOUND], tmp_path)) == ["compiled", "compiled"]
    mixed = layout.in_one_loop([FREE, BOUND, recipe()], tmp_path)
    assert loops_of(mixed) == ["python", "compiled", "python"]
    assert mixed[0].arguments[-1] == "--gin_bindings=Runner.loop = 'python'"


def test_the_releases_runs_go_on_in_the_python_loop(goes_on, tmp_path):
    assert goes_on(*layout.in_one_loop([FREE], tmp_path))
