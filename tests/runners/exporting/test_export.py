"""The consumer is a process that cannot import TensorFlow or Gimlet."""

import re
import subprocess
import sys
import typing

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

import runners
from agents import ConfigError
from networks.torsos import Activation
from runners.environments import create_atari_environment
from runners.exporting.files import export
from tests.processes import ROOT
from tests.support import DATA, slow_but_for, snapshot, train_here

CONSUMER = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "agents", "networks", "runners"]))
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("policy.onnx")
steps, outputs = np.load("steps.npz"), []
names = [each.name for each in session.get_inputs()]
assert names[0].startswith("observations") and session.get_outputs()[0].name == "actions"
state = {"state": np.zeros((2, 32), np.float32)} if "state" in names else {}
for t in range(len(steps[names[0]])):
    actions, *after = session.run(None, {name: steps[name][t] for name in steps} | state)
    state = dict(zip(state, after))
    outputs.append(actions)
np.save("actions.npy", outputs)
"""
UNTRAINED = ("Runner.num_iterations = 1", "Runner.evaluation_episodes = 0")
MASK = "Runner.action_mask = 'action_mask'"
SMALL = "ReplayBuffer.replay_capacity = 100"
ROLLOUT = ("OnPolicyAgent.rollout_steps = 8", "OnPolicyAgent.minibatches = 1")
POLICIES = {  # the config, the game, and more bindings
    "dqn": ("tuned/cartpole.gin", None),
    "rainbow": ("tuned/rainbow_cartpole.gin", None),
    "iqn": ("tuned/iqn_cartpole.gin", None),
    "qr": ("tuned/qr_cartpole.gin", None),
    "bootstrapped": ("bootstrapped.gin", None),
    "maxmin": ("tuned/cartpole.gin", None, "create_agent.variants = [@MaxminAgent]"),
    "fourier": ("tuned/mountaincar.gin", None),
    "recurrent": ("drqn.gin", None),
    "masked_recurrent": ("drqn.gin", "Taxi-v4", MASK),
    "tuple": ("d3qn.gin", "Blackjack-v1"),
    "minatar": ("tuned/minatar.gin", None),
    "atari": ("tuned/atari.gin", None, SMALL, "Runner.overlap = False", "Runner.num_envs = 1"),
    "nature": ("fb.gin", None, SMALL),
    "sac": ("tuned/pendulum.gin", None),
    "actor_critic": ("pendulum.gin", None),
    "evolution": ("es.gin", None, "EvolutionAgent.population_size = 2"),
    "masked_ppo": ("ppo.gin", "Taxi-v4", MASK),
    "continuous_ppo": ("ppo_continuous.gin", None, *ROLLOUT),
    "pqn": ("pqn.gin", None),
    "pqn_atari": ("pqn_atari.gin", None, "Runner.num_envs = 1"),
}


def stored(folder, name):
    config, game, *bindings = POLICIES[name]
    steps = [] if name == "evolution" else ["Runner.training_steps = 16"]
    train_here(folder, config, *UNTRAINED, *steps, *bindings, game=game)
    return runners.load(folder)


def play(run, steps=15):
    """Two environments at random: the graph's inputs, and what `policy` says of them."""
    envs = [run.environment() for _ in range(2)]
    inputs, actions = {}, []
    now = [env.reset(seed=i) for i, env in enumerate(envs)]
    for t in range(steps):
        seen, infos = map(list, zip(*now, strict=True))
        actions.append(run.policy(seen, infos, first=t == 0, deterministic=True))
        given = {"observations": np.array(seen)}
        if isinstance(seen[0], tuple):
            given = {f"observations_{i}": part for i, part in enumerate(np.array(seen).T)}
        if run.config["Runner.action_mask"]:
            given["mask"] = np.array([info["action_mask"] for info in infos], bool)
        for name, value in given.items():
            floats = value.dtype.kind == "f"
            inputs.setdefault(name, []).append(np.float32(value) if floats else value)
        for i, env in enumerate(envs):
            env.action_space.seed(2 * t + i)
            observation, _, over, cut, info = env.step(env.action_space.sample())
            now[i] = env.reset() if over or cut else (observation, info)
    return inputs, np.array(actions)


@pytest.mark.parametrize("name", slow_but_for(POLICIES, "masked_recurrent"))
def test_onnx_picks_the_same_actions_without_tensorflow(name, tmp_path):
    inputs, actions = play(stored(tmp_path / "run", name))
    export(tmp_path / "run", False, tmp_path / "policy.onnx")
    np.savez(tmp_path / "steps.npz", **inputs)
    subprocess.run([sys.executable, "-c", CONSUMER], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "actions.npy") == pytest.approx(actions, abs=1e-5)


@pytest.mark.parametrize("name", slow_but_for(["sac", "iqn", "masked_ppo", "atari"], "sac"))
def test_a_saved_model_does_too_and_replaces_an_earlier_one(name, tmp_path):
    inputs, actions = play(stored(tmp_path / "run", name), 2)
    for _ in range(2):
        export(tmp_path / "run", False, tmp_path / "policy")
    model = tf.saved_model.load(str(tmp_path / "policy"))
    given = {name: tf.constant(values[1]) for name, values in inputs.items()}
    for outputs in (model.signatures["serving_default"](**given), model(*given.values())):
        assert outputs["actions"].numpy() == pytest.approx(actions[1], abs=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["policy", "run"]


@pytest.mark.parametrize("name", slow_but_for(["dqn", "recurrent", "masked_ppo", "sac"], "dqn"))
def test_with_no_epsilon_the_deterministic_policy_is_the_evaluated_one(name, tmp_path):
    run = stored(tmp_path, name)
    deterministic = play(run)[1]
    ask = run.policy
    run.policy = lambda *args, deterministic, **kwargs: ask(*args, **kwargs)
    assert play(run)[1] == pytest.approx(deterministic, abs=1e-5)


TINY = (*UNTRAINED, "Runner.training_steps = 64", "import my_games")


def onnx_actions(path, observations):
    return onnxruntime.InferenceSession(path).run(None, {"observations": observations})[0]


def wrapped_run(folder, *names):
    wrap = ("Runner.create_environment_fn = @wrapped", f"wrapped.names = {names}")
    train_here(folder, "d3qn.gin", *TINY, *wrap)
    return runners.load(folder)


def test_normalize_observation_goes_into_the_graph(tmp_path):
    run = wrapped_run(tmp_path / "run", "visits", "normalized", "scaled", "timed")
    export(tmp_path / "run", False, tmp_path / "a.onnx")
    raw = np.float32(np.random.default_rng(0).uniform(30, 60, (200, 2)))
    expected = run.policy(run.environment().env.env.observation(raw), deterministic=True)
    assert (onnx_actions(tmp_path / "a.onnx", raw) == expected).all()
    assert (run.policy(raw, deterministic=True) != expected).any()


@pytest.mark.parametrize(
    ("names", "phrase"),
    [
        (("centred",), "statistics of the wrapper Centred"),
        (("normalized", "clipped"), "since TransformObservation comes after it"),
    ],
)
def test_statistics_that_a_graph_cannot_hold_are_refused(names, phrase, tmp_path):
    wrapped_run(tmp_path / "run", *names)
    with pytest.raises(ConfigError, match=phrase):
        export(tmp_path / "run", False, tmp_path / "a.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("angle", slow_but_for([0.0, 0.35], "0.35"))  # an episode ends at 0.21
def test_a_python_hook_that_changes_evaluation_is_refused(angle, tmp_path):
    careful = ("create_agent.agent = @Careful", f"Careful.angle = {angle}")
    train_here(tmp_path / "run", "d3qn.gin", *TINY, *careful)
    with pytest.raises(ConfigError, match="Careful chooses other actions .* its _actions_for"):
        export(tmp_path / "run", False, tmp_path / "a.onnx")


@pytest.mark.slow
def test_one_that_only_explores_is_not(tmp_path):
    careful = ("create_agent.agent = @Careful", "Careful.always = False")
    train_here(tmp_path / "run", "d3qn.gin", *TINY, *careful, "DQNAgent.epsilon_eval = 0.01")
    export(tmp_path / "run", False, tmp_path / "a.onnx")
    assert onnx_actions(tmp_path / "a.onnx", np.zeros((3, 4), np.float32)).shape == (3,)


@pytest.mark.parametrize("activation", slow_but_for(typing.get_args(Activation), "gelu"))
def test_each_activation_exports(activation, tmp_path):
    train_here(
        tmp_path / "run",
        "ppo_continuous.gin",
        *TINY,
        *ROLLOUT,
        f"mlp_torso.activation = {activation!r}",
    )
    for _ in range(2):  # the second replaces the first
        export(tmp_path / "run", False, tmp_path / "a.onnx")
    observations = np.float32(np.random.default_rng(0).normal(size=(50, 3)))
    expected = runners.load(tmp_path / "run").policy(observations, deterministic=True)
    assert onnx_actions(tmp_path / "a.onnx", observations) == pytest.approx(expected, abs=1e-6)


def test_nothing_but_an_export_is_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    (tmp_path / "notes.onnx").write_text("mine")
    theirs = onnx.helper.make_model(onnx.helper.make_graph([], "policy", [], []))
    onnx.save(theirs, tmp_path / "theirs.onnx")
    tf.saved_model.save(tf.Module(), str(tmp_path / "model"))
    before = snapshot(tmp_path)
    for out in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(ConfigError, match="exists, and is no .* of Gimlet's"):
            export(DATA / "format1/sac", False, out)
    assert snapshot(tmp_path) == before


def test_the_documented_atari_preprocessing_is_ours():
    page, names = (ROOT / "docs/export.md").read_text(), {}
    code = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1]
    exec(code, names)
    envs = names["env"], create_atari_environment("Pong")
    np.testing.assert_array_equal(*(env.reset(seed=0)[0] for env in envs))
    for action in np.random.default_rng(0).integers(6, size=60):
        np.testing.assert_array_equal(*(env.step(action)[0] for env in envs))


@pytest.mark.slow
def test_the_documented_stack_is_cleared_where_ours_is():
    page, names = (ROOT / "docs/export.md").read_text(), {}
    recipe, cleared = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1:]
    recipe = recipe.replace("Pong", "Breakout").replace(
        "env = wrappers.FrameStackObservation", f"{cleared}env = ClearedStack"
    )
    exec(recipe, names)
    envs = names["env"], create_atari_environment("Breakout", terminal_on_life_loss=True)
    for env in envs:
        env.reset(seed=0)
    blanks = [[env.step(1)[0].any(axis=(0, 1)).sum() for _ in range(35)] for env in envs]
    assert blanks[0] == blanks[1] and 1 in blanks[0][4:]
