import json
import shutil

import pytest

from agents.errors import ConfigError
from runners.reporting import baselines, figures
from runners.reporting.analysis import analyse
from runners.reporting.arms import differing_keys
from tests import synthetic_runs
from tests.synthetic_runs import write_run

FB = {"create_agent.agent": "@FBAgent", "FBAgent.k": 30}


@pytest.fixture
def add(tmp_path):
    """Writes a run into a folder whose name says nothing."""

    def add(*arguments, **options):
        return write_run(tmp_path / f"r{len(list(tmp_path.iterdir())):03}", *arguments, **options)

    return add


@pytest.fixture
def add_arm(add):
    def add_arm(scores, **options):
        return [add(score, seed=seed, **options) for seed, score in enumerate(scores)]

    return add_arm


@pytest.fixture
def report(tmp_path):
    return lambda **options: analyse([tmp_path], **options)


def sizes(report):
    return {arm.label: len(arm.runs) for arm in report.arms}


def iqms(report, task="CartPole-v1"):
    return {result.arm.label: result.iqm.value for result in report.results[task]}


def said(report, *parts):
    return any(all(str(part) in caution for part in parts) for caution in report.cautions)


def test_seed_game_length_and_use_of_the_machine_do_not_split_an_arm(add, report):
    add()
    add([1] * 5, seed=1, config="renamed")
    add(game="Acrobot-v1", settings={"Runner.threads": 8, "Runner.workers": 2})
    add(seed=2, settings={"Runner.checkpoint_seconds": 5.0})
    assert sizes(report()) == {"base": 4}


def test_namesakes_are_labelled_by_the_setting_that_differs(add, report):
    add(settings=FB | {"FBAgent.k": 10})
    add(settings=FB | {"FBAgent.k": 5})
    add()
    labels = ["base, agent=DQNAgent", "base, k=5, agent=FBAgent", "base, k=10, agent=FBAgent"]
    assert [arm.label for arm in report().arms] == labels


def test_labels_differ_even_when_shortened_values_do_not(add, report):
    for middle in "ab":
        add(settings={"DQNAgent.note": repr("x" * 50 + middle + "x" * 50)})
    assert len(sizes(report())) == 2


def test_every_differing_setting_is_listed(add, report):
    add()
    add(config="fb", settings=FB | {"DQNAgent.gamma": 0.9}, seed=1)
    assert differing_keys(report().arms) == ["DQNAgent.gamma", "FBAgent.k", "create_agent.agent"]


def test_an_edited_module_is_another_arm(add, report):
    add(modules={"mine.py": "a" * 64})
    add(modules={"mine.py": "a" * 64}, seed=1)
    add(modules={"mine.py": "b" * 64})
    assert sizes(report()) == {"base, mine.py aaaaaa": 2, "base, mine.py bbbbbb": 1}


def test_an_edit_in_a_clone_is_another_arm_but_an_upgrade_is_not(add, report):
    add(gimlet_commit="a", versions={"gimlet_source": "1"})
    add(gimlet_commit="b", versions={"gimlet_source": "2"}, seed=1)
    assert sizes(report()) == {"base": 2}
    add(gimlet_commit="b-dirty", versions={"gimlet_source": "3"}, seed=1)
    assert sizes(report()) == {"base": 1, "base, Gimlet 2": 1, "base, Gimlet 3": 1}


def test_other_data_is_another_arm(add, report):
    add(data={"Runner.dataset": "a" * 64})
    add(data={"Runner.dataset": "b" * 64}, seed=1)
    assert list(sizes(report())) == ["base, Runner.dataset aaaaaa", "base, Runner.dataset bbbbbb"]


def test_warm_starts_are_told_apart_by_sources_outside_the_report(add, report, tmp_path_factory):
    outside = tmp_path_factory.mktemp("sources")
    for seed, gamma in enumerate([0.5, 0.5, 0.9]):
        source = write_run(outside / str(seed), id=f"s{seed}", settings={"DQNAgent.gamma": gamma})
        add(seed=seed, init_from=f"s{seed}", command=[f"--init_from={source}"])
    assert sorted(sizes(report()).values()) == [1, 2]
    shutil.rmtree(outside)
    assert list(sizes(report()).values()) == [1, 1, 1] and said(report(), "name its source")


def test_one_config_on_atari_and_gymnasium_is_one_arm(add, report):
    for options in ({}, {"config": "fb", "settings": FB}):
        add(game="Pong", **options)
        add(game="CartPole-v1", **options)
        add(game="maze:Maze-v0", modules={"maze.py": "a" * 64}, **options)
    assert sizes(report()) == {"base": 3, "fb": 3}


def test_a_task_does_not_join_one_of_two_protocols_by_chance(add, report):
    add(game="Pong")
    add(game="Pong", settings={"create_atari_environment.sticky_actions": False})
    add(game="CartPole-v1")
    assert list(sizes(report()).values()) == [1, 1, 1]
    assert said(report(), "how it is scored", "sticky_actions")


def test_an_arm_spans_tasks_that_take_different_loops(add, report):
    add(game="LunarLander-v3", settings={"Runner.loop": "'python'"})
    add(game="CartPole-v1", settings={"Runner.loop": "'compiled'"})
    assert sizes(report()) == {"base": 2}


def test_a_warm_start_is_its_own_arm_though_each_seed_has_its_own_source(add, report):
    for seed in range(2):
        add(seed=seed, id=f"source{seed}")
        add(seed=seed, init_from=f"source{seed}")
    assert sizes(report()) == {"base": 2, "base, warm start": 2}
    assert said(report(), "warm start", "not counted") and not said(report(), "share")


def test_a_change_midway_is_its_own_arm_but_an_extension_is_not(add, report):
    change = {"step": 1000, "old": "1", "new": "2"}
    add()
    add(seed=1, changes=[change | {"key": "Runner.num_iterations"}, change | {"key": "versions.x"}])
    add(seed=2, changes=[change | {"key": "DQNAgent.epsilon_train"}])
    assert sizes(report()) == {"base": 2, "base, changed midway": 1}
    assert said(report(), "DQNAgent.epsilon_train: 1 -> 2 at step 1,000")


def test_a_run_found_twice_counts_once(add, tmp_path):
    run = add()
    shutil.copytree(run, tmp_path / "backup")
    (tmp_path / "link").symlink_to(run)
    (tmp_path / "loop").symlink_to(tmp_path)
    report = analyse([tmp_path, run, tmp_path])
    assert sizes(report) == {"base": 1}
    assert len(report.cautions) == 1 and said(report, "is a copy of")


def test_a_seed_run_twice_counts_once_by_its_longer_run(add, report):
    add([100, 100])
    add([1, 1, 1])
    assert iqms(report()) == {"base": 1}
    assert said(report(), "repeats the settings and seed")


def test_a_run_counts_by_its_last_three_evaluations_not_its_best(add, report):
    add([0, 500, 1, 2, None, 6])
    assert iqms(report()) == {"base": 3}


def test_runs_are_compared_at_the_step_that_all_have_reached(add, report):
    add([1, 2, 3, 100, 100])
    short = add([4, 5, 6], config="fb", settings=FB | {"Runner.num_iterations": 5})
    assert iqms(report()) == {"base": 2, "fb": 5}
    assert said(report(), "unequal lengths", "step 3,000", short)
    assert said(report(), "1 unfinished run", short, "3 of 5")
    later = report(step=5000)
    assert iqms(later) == {"base": pytest.approx(203 / 3)}
    assert said(later, "Left out", short)


def test_iterations_rounded_up_to_a_batch_lose_nothing(add, report):
    add([0, 3, 3, 3], steps=5000)
    add([0, 3, 3, 3], steps=5008, config="wide", settings={"Runner.num_envs": 16})
    assert iqms(report()) == {"base": 3, "wide": 3}
    assert not said(report(), "unequal")


def test_training_returns_are_flagged_and_never_set_against_evaluations(add_arm, report):
    add_arm(range(100, 120), training=[1, 2, 3])
    add_arm([[None] * 3] * 20, training=[1, 2, 3], config="blind", settings=FB)
    assert iqms(report()) == {"base": 109.5, "blind": 2}
    assert said(report(), "training returns", "blind")
    assert report().verdict == ["On CartPole-v1: no clear difference."]


def test_missing_seeds_and_tasks_are_flagged(add, add_arm, report):
    add_arm([1, 1, 1])
    add_arm([1, 1, 1], game="Acrobot-v1")
    add(seed=1, config="fb", settings=FB)
    assert said(report(), "fb is missing seeds 0 and 2 on CartPole-v1")
    assert said(report(), "fb is missing from Acrobot-v1")
    assert not said(report(), "base is missing")


def test_different_libraries_are_flagged(add, report):
    add(versions={"tensorflow": "2.22"})
    add(versions={"tensorflow": "2.23"}, seed=1)
    assert said(report(), "tensorflow version: 2.22 and 2.23")


def test_only_normalised_games_that_every_arm_played_are_pooled(add, report):
    for options in ({}, {"config": "fb", "settings": FB}):
        add(14.6, game="Pong", **options)  # the human score
        add(0.1, game="Boxing", **options)  # random play
        add(500, game="CartPole-v1", **options)
    add(1000, game="Breakout")
    assert iqms(report(), "all") == pytest.approx({"base": 0.5, "fb": 0.5})
    assert said(report(), "Not pooled", "Breakout")


def test_raw_scores_are_never_pooled(add, report):
    add()
    add(game="Acrobot-v1")
    assert list(report().results) == ["Acrobot-v1", "CartPole-v1"]


@pytest.mark.parametrize(
    "base, fb, words",
    [
        (range(19), range(100, 119), "too few runs to tell"),
        (range(20), range(100, 120), "“fb” beats “base”"),
        (range(100, 120), range(20), "“base” beats “fb”"),
        (range(20), range(1, 21), "no clear difference"),
        ([500] * 20, [500] * 20, "no clear difference"),
        ([450] * 20, [500] * 16 + [250] * 4, "no clear difference"),
    ],
)
def test_verdict(add_arm, report, base, fb, words):
    add_arm(base)
    add_arm(fb, config="fb", settings=FB)
    assert report().verdict[0] == f"On CartPole-v1: {words}."


def test_games_pooled_can_tell_what_no_single_game_can(add_arm, report):
    # Each game's noise cancels the other's. A point on Boxing is worth three on Pong.
    for game, scores in {"Pong": [0, 6] * 13, "Boxing": [2, 0] * 13}.items():
        add_arm(scores, game=game)
        add_arm([score + 0.3 for score in scores], game=game, config="fb", settings=FB)
    assert report().verdict == [
        "Over the pooled Atari games: “fb” beats “base”.",
        "On Boxing and Pong: no clear difference.",
    ]


def test_a_reference_leaves_fewer_comparisons(add, report):
    for k in range(4):
        add(config=f"k{k}", settings={"FBAgent.k": k})
    assert len(report().comparisons) == 6
    assert [c.second.label for c in report(reference="k2").comparisons] == ["k2"] * 3
    with pytest.raises(ConfigError, match="no arm 'k22'. Did you mean 'k2'"):
        report(reference="k22")


def test_very_many_arms_are_compared_with_the_first(add, report):
    for k in range(21):
        add(settings={"FBAgent.k": k})
    result = report()
    assert len(result.comparisons) == 20 and said(result, "only with the first, base, k=0")


HEADER = synthetic_runs.HEADER + "\n"


@pytest.mark.parametrize(
    "name, text",
    [
        ("run.json", None),
        ("run.json", "{"),
        ("run.json", "[]"),
        ("run.json", '{"format_version": 1}'),
        ("run.json", '{"format_version": 99}'),
        ("config.gin", None),
        ("config.gin", ""),
        ("config.gin", "A.b = ["),
        ("episodes.csv", "\0\0\0"),
        ("iterations.csv", None),
        ("iterations.csv", ""),
        ("iterations.csv", HEADER),
        ("iterations.csv", HEADER + "0,10,1,1\n"),
        ("iterations.csv", HEADER + "0,10,1,1,1,inf,1,1\n"),
        ("iterations.csv", HEADER + "0,10,1,1,1,nan,1,1\n"),
        ("iterations.csv", HEADER + "0,10,0,,0,,1,1\n"),
        ("iterations.csv", HEADER + "0,10,1,1,1,1,1,\n"),
        ("iterations.csv", HEADER + "0,10,1,1,1,1,1,1\n" * 2),
    ],
)
def test_a_damaged_run_is_named_and_skipped(add, report, name, text):
    add()
    damaged = add(seed=1)
    (damaged / name).unlink()
    if text is not None:
        (damaged / name).write_text(text)
    result = report()
    assert sizes(result) == {"base": 1} and said(result, f"Skipped {damaged}")


def test_baselines_are_averaged_over_runs_and_their_protocol_is_compared(add, report, tmp_path):
    add(game="MsPacman", settings={"create_atari_environment.sticky_actions": False})
    add(game="Pong")
    add(game="Boxing")
    rows = [{"Iteration": i, "Value": v, "Agent": "DQN"} for i, v in [(0, 1), (1, 5), (0, 3)]]
    (tmp_path / "mspacman.json").write_text(json.dumps(rows))
    (tmp_path / "pong.json").write_text("[1]")
    result = report(baseline_folder=tmp_path)
    steps, returns = result.baselines["MsPacman"]["DQN"]
    assert (steps.tolist(), returns.tolist()) == ([250_000, 500_000], [2, 5])
    differences = baselines.protocol_differences(result.results, result.baselines)
    assert [row[:3] for row in differences] == [
        ["returns", "training", "evaluation"],
        ["create_atari_environment.sticky_actions", "True", "False"],
    ]
    assert said(result, "Skipped", "pong.json") and said(result, "no baseline for Boxing")


def test_one_run_that_compiled_does_not_shorten_the_curve_against_time(add_arm, report):
    add_arm([[1, 2, 3]] * 3)
    found = report()
    rivals = found.results["CartPole-v1"]
    for run, seconds in zip(rivals[0].runs, ([9, 1, 1], [1, 1, 1], [1, 1, 1]), strict=True):
        run.iterations["seconds"][:] = seconds
    _, by_time = figures.curves(rivals, found.arms, {}).axes
    assert by_time.lines[0].get_xydata().tolist() == [[1, 1], [2, 2], [3, 3]]
