import random
import re

import pytest

from agents import ConfigError
from runners.config import files
from runners.config.bindings import Config
from runners.run.experiment import default_base_dir
from tests.support import build, slow_but_for

MINE = "import my_variants"


def gin_file(tmp_path, text, name="mine.gin"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("DQNAgnet.gamma = 0.9", "no configurable DQNAgnet. Did you mean DQNAgent?"),
        ("DQNAgent.gama = 0.9", "Did you mean DQNAgent.gamma?"),
        ("DQNAgent.batch_size = 8", "Did you mean ReplayBuffer.batch_size?"),
        ("DQNAgent.task = 1", "no parameter 'task'"),
        ("train/DQNAgent.gamma = 0.9", "no scope 'train'"),
        ("create_agent.agent = @FBAgnet", "Did you mean FBAgent?"),
        ("create_agent.agent = 'FBAgent'", "Try: create_agent.agent = @FBAgent"),
        ("create_agent.agent = FBAgent", "Write: create_agent.agent = @FBAgent"),
        ("create_agent.agent = @FBAgent()", "Try: create_agent.agent = @FBAgent"),
        ("create_agent.variants = @FBAgent", "must be"),
        ("create_agent.variants = [@SACAgent]", "cannot go on top of DQNAgent"),
        ("q_network.torso = @mlp_torso()", "Try: q_network.torso = @mlp_torso"),
        ("q_network.head = @mlp_torso", "must be"),
        ("DQNAgent.network = @mlp_torso", "must be @q_network or"),
        ("DQNAgent.optimizer = @UniformSampler()", "must be"),
        ("DQNAgent.optimizer = 'adam'", "must be"),
        ("FBAgent.k = 10", "nothing in this run uses FBAgent.k"),
        ("FBAgent.gamma = 0.5", "Did you mean DQNAgent.gamma?"),
        ("Adam.learning_rate = 0.1", "Did you mean FusedAdam.learning_rate?"),
        ("gamma = 0.9", "Did you mean DQNAgent.gamma?"),
        ("DQNAgent.gamma = %missing", "no macro %missing"),
        ('DQNAgent.sync_at_start = "False"', "Try: DQNAgent.sync_at_start = False"),
        ("DQNAgent.sync_at_start = true", "Write: DQNAgent.sync_at_start = True"),
        ("DQNAgent.gamma = 1.5", "at least 0 and at most 1. Try: DQNAgent.gamma = 1"),
        ("DQNAgent.gamma = 0,9", "Write: DQNAgent.gamma = 0.9"),
        ("DQNAgent.update_period = 0", "Try: DQNAgent.update_period = 1"),
        ("DQNAgent.update_period = 2.5", "a whole number"),
        ("DQNAgent.update_period = True", "a whole number"),
        ("DQNAgent.loss_reduction = 'men'", "Try: DQNAgent.loss_reduction = 'mean'"),
        ("FusedAdam.learning_rate = -1", "at least 0"),
        ("mlp_torso.hidden = [64, 0]", "at least 1"),
        ("mlp_torso.initializer = 'glorot'", "Try: mlp_torso.initializer = 'glorot_"),
        ("ReplayBuffer.replay_capacity = 8", "Use a capacity of at least 32"),
        ("ReplayBuffer.replay_capacity = 1,000,000", "capacity = 1_000_000"),
        ("create_gym_environment.game_name = Acrobot-v1", "= 'Acrobot-v1'"),
        ("create_gym_environment.game_name = “Acrobot-v1”", '= "Acrobot-v1"'),
        ("create_gym_environment.game_name = 'CartPol-v1'", "Did you mean CartPole-v1?"),
        ("mlp_torso.hidden = [64, 64", "never closed"),
        ("mlp_torso.hidden = " + "[" * 999 + "]" * 999, "limit of 16"),
        ("include 'cartpol.gin'", "Did you mean cartpole.gin?"),
        ("include 'mine.gin'", "cycle, mine.gin -> mine.gin"),
        ("import my_varients", "Did you mean my_variants?"),
    ],
    ids=lambda text: text[:40],
)  # fmt: skip
def test_a_mistake_is_refused_with_its_line_and_a_fix(tmp_path, line, message):
    with pytest.raises(ConfigError) as error:
        build(gin_file(tmp_path, f"include 'cartpole.gin'\n\n{line}\n"))
    assert "mine.gin:3: " in str(error.value)
    assert message in str(error.value)


KERAS = "DQNAgent.optimizer = @keras.optimizers.Adam()"
DECAY = "FusedAdam.learning_rate = @CosineDecay()\nCosineDecay.decay_steps = 9"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (f"{KERAS}\nAdam.learning_rate = -0.001", "Adam.learning_rate is -0.001, but must be at"),
        (f"{KERAS}\nAdam.beta_2 = 1.5", "Adam.beta_2 is 1.5, but must be at least 0 and below 1"),
        (
            f"{KERAS}\nAdam.clipnorm = 1\nAdam.clipvalue = 1",
            "Keras refuses keras.optimizers.Adam.c",
        ),
        (f"{DECAY}\nCosineDecay.initial_learning_rate = -1", "initial_learning_rate is -1"),
        ("Runner.num_envs = 1e6", "at most 100000"),
        ("mlp_torso.hidden = [64, 1e12]", "Make mlp_torso.hidden smaller"),
    ],
)
def test_a_setting_that_cannot_work_is_named(lines, message):
    with pytest.raises(ConfigError, match=f"^--gin_bindings.*{re.escape(message)}"):
        build("cartpole.gin", lines)


@pytest.mark.parametrize(
    ("config", "key", "last_that_acts"),
    [
        ("cartpole.gin", "DQNAgent.min_replay_history", 399_999),
        ("cartpole.gin", "DQNAgent.update_period", 400_000),
        ("cartpole.gin", "DQNAgent.target_update_period", 400_000),
        ("tuned/pendulum.gin", "ContinuousAgent.min_replay_history", 12_000),
    ],
)
def test_a_warm_up_or_period_that_outlasts_the_run_gets_a_warning(config, key, last_that_acts):
    assert build(config, f"{key} = {last_that_acts}").agent.notes == []
    (warning,) = build(config, f"{key} = {last_that_acts + 1}").agent.notes
    assert warning.startswith(f"{key} would first act at step")


@pytest.mark.parametrize(
    ("config", "game", "message"),
    [
        ("cartpole.gin", "Pendulum-v1", "Try gin_configs/tuned/pendulum.gin"),
        ("fb.gin", "CartPole-v1", "Try gin_configs/cartpole.gin"),
        ("d3qn.gin", "Pong", "Try gin_configs/base.gin"),
        ("pendulum.gin", "CartPole-v1", "Try gin_configs/cartpole.gin"),
        ("fb.gin", "Pnog", "Did you mean Pong?"),
        ("fb.gin", "ALE/Brakout-v5", "Did you mean Breakout?"),
        ("fb.gin", "", "There is no game"),
        ("fb.gin", "no_such_module:Env-v0", "no module 'no_such_module'"),
        ("fb.gin", "joust", "ends the emulator's process"),
    ],
)
def test_a_game_that_does_not_fit_is_refused(config, game, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        build(config, game=game)


def test_files_past_the_limits_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="limit of 1 MiB"):
        files.read([gin_file(tmp_path, "#" * (2**20 + 1))])
    for depth in range(20):
        gin_file(tmp_path, f"include '{depth + 1}.gin'", f"{depth}.gin")
    with pytest.raises(ConfigError, match=r"16\.gin:1: includes nest deeper than the limit of 16"):
        files.read([tmp_path / "0.gin"])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_from_any_editor_work(tmp_path, encoding, newline):
    lines = [
        "# café “x”",
        "include 'cartpole.gin'",
        "\t\tDQNAgent.gamma\t=\t0.5",
        " ReplayBuffer.replay_capacity = 1e6",
    ]
    (path := tmp_path / "é x.gin").write_bytes(newline.join(lines).encode(encoding))
    config = Config([path])
    assert config.value("DQNAgent.gamma") == 0.5
    assert repr(config.value("ReplayBuffer.replay_capacity")) == "1000000"


@pytest.mark.parametrize("padding", ["", " "])
@pytest.mark.parametrize(
    ("comment", "encoding"),
    [("学習率の設定", "shift_jis"), ("скорость", "cp1251"), ("学习率", "gbk")],
)
def test_a_comment_in_another_code_page_is_harmless(comment, encoding, padding):
    rest = (files.SHIPPED / "fb.gin").read_text()
    assert files.decode(f"# {comment}{padding}\n{rest}".encode(encoding)).endswith(rest)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
def test_a_file_that_would_be_misread_is_refused(tmp_path, encoding):
    (path := tmp_path / "a.gin").write_bytes("X = '€'".encode(encoding))
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        files.read_statements(path)


def test_text_comes_back_as_it_was_typed():
    rng, lines = random.Random(0), (files.SHIPPED / "base.gin").read_text().splitlines()
    for _ in range(100):
        own = rng.choice(["A.b = 'données'", "# Müller – naïve", "A.b = “x”", "X = '€'"])
        text = "\n".join([own, *rng.sample(lines, rng.choice([0, 2, 20]))])
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
            assert files.decode(text.encode(encoding)) == text, encoding


def test_macros_blocks_and_scopes_work(tmp_path):
    text = """include 'pendulum.gin'
RATE = 0.25
ContinuousAgent:
\tactor_optimizer = @actor/FusedAdam()
\tgamma = %RATE
actor/FusedAdam.learning_rate = %RATE
"""
    agent = build(gin_file(tmp_path, text)).agent
    rates = (agent.actor_optimizer.learning_rate, agent.critic_optimizer.learning_rate)
    assert (agent.gamma, *rates) == (0.25, 0.25, 1e-3)


def test_the_command_line_beats_a_file_that_binds_a_subclass(tmp_path):
    path = gin_file(
        tmp_path, "include 'cartpole.gin'\ninclude 'variants/fb.gin'\nFBAgent.gamma = 0.5"
    )
    assert build(path).agent.gamma == 0.5
    assert build(path, "DQNAgent.gamma = 0.25").agent.gamma == 0.25


def test_a_base_binding_reaches_a_subclass_that_declares_it_again():
    assert build("cartpole.gin", MINE, "create_agent.agent = @Opinionated").agent.gamma == 0.99


def test_a_configurable_that_a_hook_calls_later_counts_as_used():
    experiment = build(
        "cartpole.gin", MINE, "create_agent.agent = @CallsLate", "late_bonus.size = 2"
    )
    assert experiment.settings["late_bonus.size"] == "2.0"


def test_a_file_is_included_once_so_dc_and_fb_keep_both(tmp_path):
    gin_file(tmp_path, "include 'dc.gin'\nDQNAgent.gamma = 0.5")
    experiment = build([tmp_path / "mine.gin", "gin_configs/fb.gin"])
    assert experiment.settings["q_network.feature_loss"] == "@decorrelation"
    assert (experiment.agent.k, experiment.agent.gamma, experiment.agent.notes) == (30, 0.5, [])


def test_an_include_is_looked_for_beside_its_file_first(tmp_path):
    gin_file(tmp_path, "DQNAgent.gamma = 0.125", "base.gin")
    assert Config([gin_file(tmp_path, "include 'base.gin'")]).value("DQNAgent.gamma") == 0.125


@pytest.mark.parametrize(
    ("override", "dropped"),
    [
        ("DQNAgent.optimizer = @keras.optimizers.Adam()", "FusedAdam.learning_rate"),
        ("ReplayBuffer.sampler = @UniformSampler", "PrioritizedSampler.beta"),
        (
            "create_agent.agent = @EvolutionAgent\nRunner.training_steps = 0",
            "ReplayBuffer.batch_size",
        ),
    ],
)
def test_a_binding_that_an_override_orphaned_is_dropped_with_a_note(override, dropped):
    experiment = build("d3qn.gin", override)
    assert dropped in " ".join(experiment.notes) and dropped not in experiment.settings
    with pytest.raises(ConfigError, match=f"nothing in this run uses {dropped}"):
        build("d3qn.gin", override, f"{dropped} = 1")


def test_the_note_names_the_override_that_orphaned_the_binding():
    overrides = ("create_agent.agent = @FBAgent", "DQNAgent.optimizer = @FusedRMSProp()")
    (note,) = build("cartpole.gin", *overrides).notes
    assert note.startswith("Dropped FusedAdam.learning_rate, because DQNAgent.optimizer is")


def test_evolution_refuses_runner_settings_that_it_would_ignore():
    with pytest.raises(ConfigError, match="nothing in this run uses Runner.num_envs"):
        build("es.gin", "Runner.num_envs = 4")


def test_the_evaluation_setting_that_is_bound_later_counts():
    steps, episodes = "Runner.evaluation_steps = 7", "Runner.evaluation_episodes = 3"
    for order, expected in (([steps, episodes], (None, 3)), ([episodes, steps], (7, None))):
        runner = build("cartpole.gin", *order).runner
        assert (runner.evaluation_steps, runner.evaluation_episodes) == expected


WHOLE_CONFIGS = [file for file in files.shipped_files() if "variants/" not in file]


def test_every_shipped_file_but_the_variants_picks_its_environment():
    """One that does not would silently train on the default, Pong."""
    for name in WHOLE_CONFIGS:
        bound = {each.parameter for each in files.read([name]).bindings}
        assert bound & {"game_name", "create_environment_fn"}, name


@pytest.mark.parametrize("name", slow_but_for(WHOLE_CONFIGS, "/fb.gin", "es.gin", "/pendulum.gin"))
def test_every_shipped_config_builds_and_its_effective_config_repeats_it(name, tmp_path):
    experiment = build(name)
    lacks_data = ["Runner.dataset is not bound, so CQL learns from its own play."]
    assert experiment.notes == [] and experiment.agent.notes == lacks_data * ("/cql.gin" in name)
    again = build(gin_file(tmp_path, experiment.config_text))
    assert (again.config_text, again.notes) == (experiment.config_text, [])


def test_the_default_folder_changes_with_a_setting_and_nothing_else():
    def folder(*bindings, game=None, seed=None):
        return default_base_dir(["fb.gin"], Config(["fb.gin"], bindings, game, seed), None)

    plain = folder()
    assert re.fullmatch(r"runs/fb-[0-9a-f]{8}/Pong/seed0", plain.as_posix())
    free = ("Runner.num_iterations = 3", "Runner.threads = 1", "Runner.checkpoint_seconds = 1")
    assert folder(*free, "ReplayBuffer.replay_capacity = 1e6", game="PongNoFrameskip-v4") == plain
    assert folder(game="ms_pacman", seed=3) == plain.parent.parent / "MsPacman/seed3"
    assert folder("FBAgent.k = 31").parts[1] != plain.parts[1]


def test_state_that_cannot_be_saved_is_refused_at_start_up():
    with pytest.raises(ConfigError, match=r"cannot save agent\.lines.*transient = \('lines',\)"):
        build("cartpole.gin", MINE, "create_agent.agent = @Unsaveable")


JUNK = [*"@%()[]{}'\"=.,:/#\\-\t\n\x00é“ 0", "None", "True", "1e999", "-1", "include ", "import "]
VALUES = ["None", "True", "-1", "0", "1", "0.5", "'x'", "[]", "[[1]]", "{}", "{[]: 1}", "()", "1j"]
VALUES += ["@FBAgent", "@mlp_torso", "@FusedAdam()", "@a/dueling_head", "%earlier", "@huber_loss"]


def mutate(text, rng):
    lines = text.splitlines()
    for _ in range(rng.randint(1, 2)):
        i = rng.randrange(len(lines))
        at, kind = rng.randint(0, len(lines[i])), rng.randrange(5)
        if kind == 0:
            lines[i] = lines[i][:at] + rng.choice(JUNK) + lines[i][at:]
        elif kind == 1:
            lines[i] = lines[i][:at] + lines[i][at + rng.randint(1, 9) :]
        elif kind == 2:
            lines[i] = rng.choice(lines).partition("=")[0] + "=" + lines[i].partition("=")[2]
        else:
            lines[i] = f"{lines[i].partition('=')[0]}= {rng.choice(VALUES)}"
    return "\n".join(lines)


@pytest.mark.parametrize("name", ["d3qn.gin", "tuned/pendulum.gin"])
@pytest.mark.slow
def test_a_mutated_file_loads_or_is_refused_cleanly(name, tmp_path):
    rng, text, loaded, refusals = random.Random(0), (files.SHIPPED / name).read_text(), 0, []
    for _ in range(400):
        path = gin_file(tmp_path, mutate(text, rng))
        try:
            Config([path])
            loaded += 1
            if loaded <= 15:
                build(path)
        except ConfigError as error:
            refusals.append(str(error))
    assert loaded > 15 and len(refusals) > 100
    assert not any("\n" in message for message in refusals)
