"""Compare's verdicts, and the report's, on made-up run folders."""

import csv
import dataclasses

import pytest

from runners import report
from runners.reporting import verdict
from runners.reporting.analysis import analyse
from runners.reporting.answers import answer
from runners.reporting.questions import Question
from runners.storage.folder import divergence_note
from tests.synthetic_runs import write_run

REFERENCE = [200, 210, 220, 230, 240] * 4


@pytest.fixture
def ask(tmp_path):
    """Scores are a number or a curve for each seed, or a dict of those by game.

    None is a run that diverged.
    """

    def ask(arm, reference=REFERENCE, games=("CartPole-v1",), name="idea", **options):
        sides = {name: arm, "base": reference}
        shelves = [[f"{side}-1/{game.replace('/', '_')}" for game in games] for side in sides]
        random_play = [(-200, 0) if "Mountain" in game else (20, 10) for game in games]
        asked = Question(tmp_path, name, "base", list(games), shelves, random_play, 0.1, 1, 30)
        for side, (config, scores) in enumerate(sides.items()):
            own = {"settings": {"DQNAgent.gamma": side / 2}} | (options if side == 0 else {})
            for seed, score in enumerate(scores):
                for game, path in zip(games, asked.runs(seed)[side], strict=True):
                    returns = score[game] if isinstance(score, dict) else score
                    write_run(path, returns or [1], config=config, game=game, seed=seed, **own)
                    if score is None:
                        text = (path / "config.gin").read_text()
                        (path / "config.gin").write_text(f"{text}Runner.num_iterations = 3\n")
                        divergence_note(path).touch()
        asked.save()
        return asked

    return ask


def test_the_answer_is_that_of_the_first_look_that_decides(ask):
    found = answer(ask([320] * 20 + [0.1] * 2, [*REFERENCE, 500, 500]))
    assert (found.verdict, found.seeds) == ("better", 20)
    half = 3.2729 * (200 / 19) ** 0.5  # Student's t at 0.2%, and the standard error
    assert found.effect == pytest.approx(
        [each / 200 for each in (100, 100 - half, 100 + half)], 1e-3
    )


def test_only_seeds_that_both_arms_have_finished_count(ask):
    asked = ask([300, 310, 320, 330, 340])
    unfinished = asked.runs(3)[1][0]
    (unfinished / "returns.png").touch()
    with open(unfinished / "config.gin", "a") as file:
        file.write("Runner.num_iterations = 4\n")
    found = answer(asked)
    assert (found.verdict, found.seeds) == ("undecided", 3)
    said = " ".join(verdict.of_answer(found))
    assert "+0.526 (provisional)" in said  # 100 / 190
    assert "at least 34 more runs, for 20 seeds in all" in said


def test_max_seeds_ends_the_looks(ask):
    assert answer(dataclasses.replace(ask([300] * 5), max_seeds=2)).seeds == 2


def test_the_area_under_the_curve_can_be_the_score(ask):
    asked = ask([[420, 420, 420, 220, 220, 220]] * 20, [[20, 20, 20, 220, 220, 220]] * 20)
    found = answer(asked)
    assert found.verdict == "equivalent"
    assert {name: effect.value for name, effect in found.effects.items()} == pytest.approx(
        {"final score": 0, "area under the curve": 2}
    )
    assert answer(dataclasses.replace(asked, score="auc")).verdict == "better"


def test_a_game_that_neither_arm_learns_cannot_decide(ask):
    games = ("CartPole-v1", "MountainCar-v0")
    arm, reference = (
        [dict(zip(games, both, strict=True))] * 20 for both in ((250, -199.5), (495, -200))
    )
    found = answer(ask(arm, reference, games))
    assert found.verdict == "worse"
    assert found.effect.value == pytest.approx(-245 / 475)
    assert "above random play there: MountainCar-v0" in " ".join(verdict.of_answer(found))


@pytest.mark.parametrize(
    ("score", "reason"), [(None, "both arms diverged"), (19, "Neither arm learns")]
)
def test_there_is_no_verdict_where_nothing_was_learned(ask, score, reason):
    found = answer(ask([score] * 20, [score] * 20))
    assert (found.verdict, found.is_settled) == ("undecided", True)
    assert reason in verdict.of_answer(found)[1]


def test_each_game_has_seeds_of_its_own(ask):
    asked = dataclasses.replace(ask([], [], ("A-v0", "B-v0")), spacing=1000)
    assert [[path.name for path in side] for side in asked.runs(7)] == [["seed7", "seed1007"]] * 2


def test_an_arm_that_diverges_is_worse_and_the_reports_step_stays(ask, tmp_path):
    found = answer(ask([None] * 20))
    assert found.verdict == "worse"
    whole = analyse([tmp_path])
    assert "20 runs of “idea” diverged" in " ".join(whole.verdict)
    assert [cell.step for cell in whole.cells] == [3000]


def test_the_report_gives_compares_verdict_and_no_other(ask, tmp_path):
    """A test for a fixed size would say that one of these beats the other."""
    asked = ask([221, 226] * 10, [224, 219] * 10)
    assert answer(asked).verdict == "equivalent"
    whole = analyse([tmp_path])
    assert whole.verdict == verdict.of_answer(answer(asked))
    assert not whole.comparisons
    assert "Name its --base_dir" in analyse([tmp_path / "idea-1"]).verdict[0]


def test_minatar_is_pooled_and_the_page_opens_with_the_verdict(ask, tmp_path):
    games = ("MinAtar/Breakout-v1", "MinAtar/Freeway-v1")
    ask([30, 31] * 10, [10.1] * 20, games, name="<b>$x^$")
    assert report.main([str(tmp_path), f"--out={tmp_path / 'out'}"]) == 0
    page = (tmp_path / "out/index.html").read_text()
    assert "<b>" not in page
    assert page.index("is better than") < page.index("effects-1.svg") < page.index("MinAtar games")
    with open(tmp_path / "out/summary.csv") as file:
        pooled = {row["arm"]: row for row in csv.DictReader(file) if row["task"] == "all"}
    assert float(pooled["base"]["mean"]) == pytest.approx((1 + 10.1 / 50.3) / 2, abs=0.003)


def test_a_damaged_question_or_run_is_named(ask, tmp_path):
    asked = ask([300] * 5)
    (asked.runs(2)[0][0] / "episodes.csv").write_text("?")
    (tmp_path / "questions/other.json").write_text("{}")
    whole = analyse([tmp_path])
    assert whole.answers[0].seeds == 2
    assert any("other.json: it is damaged" in caution for caution in whole.cautions)
    assert any("seed2 cannot be scored" in caution for caution in whole.cautions)


def test_the_papers_tables_hold_the_verdict(ask, tmp_path):
    ask([320] * 20, name="α_1")
    out = tmp_path / "out"
    assert report.main([str(tmp_path), f"--out={out}"]) == 0
    # The reference's deviation is 14.5, and so its standard error 3.24.
    assert (out / "summary.tex").read_text().splitlines()[1:-1] == [
        r"\toprule",
        r"Arm & Seeds & CartPole-v1 & Effect (interval) & Verdict \\",
        r"\midrule",
        r"base & 20 & 220.0 $\pm$ 3.2 &  & reference \\",
        r"$\alpha$\_1 & 20 & 320 & +0.500 (+0.447 to +0.553) & better \\",
        r"\bottomrule",
    ]
    assert r"DQNAgent.gamma & 0.5 & 0.0 \\" in (out / "settings.tex").read_text()
    with open(out / "comparisons.csv") as file:
        (row,) = csv.DictReader(file)
    assert (row["first"], row["second"], row["effect"], row["verdict"]) == (
        "α_1",
        "base",
        "0.5",
        "better",
    )
    assert "α_1,CartPole-v1,20,3000,320,320,320\n" in (out / "curves.csv").read_text()
    assert b"/MediaBox [ 0 0 234 " in (out / "figures/column-CartPole-v1.pdf").read_bytes()


def test_atari_5_estimates_rainbows_median(tmp_path):
    """Hessel et al. (2018) give these returns, and a median of 223% over the 57 games."""
    returns = {"BattleZone": 62010, "DoubleDunk": -0.3, "NameThisGame": 13136, "Phoenix": 108528.6}
    for game, value in (returns | {"Qbert": 33817.5}).items():
        write_run(tmp_path / game, value, game=game)
    found = analyse([tmp_path])
    assert found.results["all"][0].atari5 == pytest.approx(2.23, 0.01)
    assert "all 57 games at 225% for “base”" in found.verdict[-1]
