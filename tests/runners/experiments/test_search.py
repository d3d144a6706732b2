import math
from types import SimpleNamespace

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from agents.errors import ConfigError
from runners.experiments import search
from runners.experiments.trials import Stage, Trial, Trials

SPACE = {"A.b": FloatDistribution(1e-6, 1, log=True)}


def trials_on(folder, *games):
    recipes = [SimpleNamespace(game=game, random_play=(20, 10)) for game in games]
    return Trials(folder, recipes, "final")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("A.b=log(1e-5,1e-2)", FloatDistribution(1e-5, 1e-2, log=True)),
        (" A.b = log (16, 1_024) ", IntDistribution(16, 1024, log=True)),
        ("A.b=range(-1,5)", IntDistribution(-1, 5)),
        ("A.b=range(0,1.0)", FloatDistribution(0, 1)),
        (
            "A.b=[@x, 'log(1,2)', [8, 8], @x]",
            CategoricalDistribution(["@x", "'log(1,2)'", "[8, 8]"]),
        ),
    ],
)
def test_a_search_is_read(text, values):
    assert search.parse([text]) == {"A.b": values}


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("A.b=log(0,1)", "above 0"),
        ("A.b=range(2,1)", "lower end first"),
        ("A.b=range(1,9,2)", "two numbers"),
        ("A.b=range(5)", "two numbers"),
        ("A.b=uniform(0,1)", "log(1e-5,1e-2)"),
        ("A.b=(0,1)", "no range or list"),
        ("A.b=[]", "no range or list"),
        ("A.b", "log(1e-5,1e-2)"),
        ("Runner.seed=[1,2]", "no setting to tune"),
    ],
)
def test_a_wrong_search_is_named(text, phrase):
    with pytest.raises(ConfigError) as caught:
        search.parse([text])
    assert phrase in str(caught.value)


def test_the_first_trials_cover_the_space(tmp_path):
    trials, space = trials_on(tmp_path, "Mine-v0"), search.parse(["A.b=range(0,8.0)"])
    for _ in range(8):
        trials.all.append(search.propose(trials, space))
    values = [trial.point["A.b"] for trial in trials.all]
    assert sorted(value // 2 for value in values[:4]) == [0, 1, 2, 3]
    assert sorted(value // 1 for value in values) == list(range(8))


def test_the_parameters_type_decides_between_whole_numbers_and_fractions():
    space = search.parse(["A.b=log(1,100)", "A.c=log(1,100)"])
    assert list(search.typed(space, [[1.0, 1], [100.0, 100]]).values()) == [
        FloatDistribution(1, 100, log=True),
        IntDistribution(1, 100, log=True),
    ]


def test_the_search_closes_in_and_survives_a_resume(tmp_path):
    def median_miss(optimum):
        folder = tmp_path / str(optimum)
        folder.mkdir()
        for _ in range(30):
            trials = trials_on(folder, "Mine-v0")
            trial = search.propose(trials, SPACE)
            miss = abs(math.log10(trial.point["A.b"]) + optimum)
            trial.stage, trial.finals = Stage.FINISHED, [[-miss]]
            trials.all.append(trial)
            trials.save()
        return sorted(-trial.finals[0][0] for trial in trials.all[15:])[7]

    assert sum(map(median_miss, range(1, 6))) / 5 < 0.75  # random trials miss by 1.5 or more


def test_no_setting_is_tried_twice_while_others_are_left(tmp_path):
    grid = search.parse(["A.b=[1,2,3]", "A.c=range(1,4)"])
    trials = trials_on(tmp_path, "Mine-v0")
    for _ in range(13):
        trial = search.propose(trials, grid)
        trial.stage, trial.finals = Stage.FINISHED, [[trial.point["A.c"]]]
        trials.all.append(trial)
    assert len({tuple(trial.point.values()) for trial in trials.all[:12]}) == 12


def test_a_trial_below_the_median_is_pruned_once_four_have_finished(tmp_path):
    trials = trials_on(tmp_path, "Mine-v0")

    def pruned(early):
        return search.is_hopeless(Trial(9, {"A.b": 0.1}, early=[early]), trials, SPACE)

    for number, early in enumerate([10, 20, 40, 1000]):
        assert not pruned(0)
        trials.all.append(Trial(number, {"A.b": 0.1}, Stage.FINISHED, [], [early], [[500]]))
    assert [pruned(29), pruned(31)] == [True, False]


def test_games_weigh_the_same_and_a_divergence_is_worst(tmp_path):
    trials = trials_on(tmp_path, "Small-v0", "Large-v0")
    trials.all = [Trial(0, {}, finals=[[120, 520]]), Trial(1, {}, finals=[[70, 1020]])]
    assert trials.worth([[120, 520], [70, 1020], [None, 1020]]) == pytest.approx([0.75, 0.75, 0.45])
