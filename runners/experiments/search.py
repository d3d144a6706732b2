"""What Optuna decides: the next points to try, and which trials are hopeless.

Its study is rebuilt from the trials for each decision, so a resume needs no database.
"""

import optuna
from optuna.trial import FrozenTrial, TrialState

from runners.experiments.space import Space, rounded
from runners.experiments.trials import Stage, Trial, Trials

_RANDOM_TRIALS = 8
_UNPRUNED_TRIALS = 4
_DRAWS = 100

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(trials: Trials, space: Space) -> Trial:
    """The first few are random. The Tree-structured Parzen Estimator chooses the rest.

    A repeat would train the same seed again, so a random point takes its place.
    """
    number, tried = len(trials.all), [trial.point for trial in trials.all]
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=number)
    study, at_random = _study(trials, space, sampler), optuna.samplers.RandomSampler(number)
    for _ in range(_DRAWS):
        point = {key: rounded(value, space[key]) for key, value in study.ask(space).params.items()}
        if point not in tried:
            break
        study.sampler = at_random
    return Trial(number, point)


def is_hopeless(trial: Trial, trials: Trials, space: Space) -> bool:
    """Whether its early score is below the median of the finished trials' early scores."""
    pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS)
    return pruner.prune(_study(trials, space), _frozen(trial, trials, space))


def _study(
    trials: Trials, space: Space, sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.add_trials(_frozen(trial, trials, space) for trial in trials.all)
    return study


def _frozen(trial: Trial, trials: Trials, space: Space) -> FrozenTrial:
    """A trial that diverged or could not be built counts as pruned, and so as bad."""
    states = {Stage.OPEN.value: TrialState.RUNNING, Stage.FINISHED.value: TrialState.COMPLETE}
    return optuna.trial.create_trial(
        state=states.get(trial.stage, TrialState.PRUNED),
        params=trial.point,
        distributions=space,
        value=trials.worth(trial.finals)[0] if trial.stage == Stage.FINISHED else None,
        intermediate_values={1: trials.worth([trial.early])[0]} if trial.early else {},
    )
