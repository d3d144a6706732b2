"""A few steps of training, with no run folder."""

import collections
import copy
import tempfile
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from agents.protocol import Agent
from agents.task import Actor, Observations
from runners.environments.pool import EnvironmentPool
from runners.run.stepping import catch_up, train_step
from runners.storage.checkpoints import CheckpointStore
from runners.storage.tracker import Tracker
from runners.system import global_generators
from runners.system.messages import warn

_MOST_SEEN = 64


class Trial:
    """An agent and its environments, which save and resume as a run's do.

    `reward_noise` is the deviation of seeded noise on each reward, added after any clipping.
    """

    def __init__(
        self,
        agent: Agent,
        pool: EnvironmentPool,
        reward_noise: float = 0.0,
        clip_rewards: bool = False,
    ) -> None:
        self._clip_rewards = clip_rewards
        self._reward_noise = reward_noise
        self.agent = agent
        self.pool = pool
        self.tracker = Tracker(agent, "agent")
        self.seen = collections.deque[Observations](maxlen=_MOST_SEEN)
        self._actions = 0  # a checksum of all so far
        global_generators.seed(agent.task.seed)
        pool.reset()

    def run(self, steps: int) -> None:
        """One iteration."""
        agent, noise = self.agent, self._noise if self._reward_noise else None
        while env_ids := agent.active_envs(steps):
            ids, values, first, infos = self.pool.observe(env_ids)
            self.seen.append(Observations(ids, values.copy(), first, copy.deepcopy([*infos])))
            transitions, _ = train_step(agent, self.pool, env_ids, self._clip_rewards, noise)
            if transitions is not None:
                self._actions = zlib.crc32(transitions.actions.tobytes(), self._actions)
            steps -= len(env_ids)
        catch_up(agent)
        agent.end_iteration()

    def result(self) -> tuple[int, list[bytes]]:
        """Equal for two trials that have acted and learned alike."""
        weights = self.agent.policy_network.get_weights()
        return self._actions, [np.asarray(weight).tobytes() for weight in weights]

    def save(self, store: CheckpointStore) -> None:
        run = {
            "environments": self.pool.get_state(),
            "global_generators": global_generators.get_state(),
            "actions": self._actions,
        }
        store.write({"agent": self.tracker.capture(), "run": run})

    def resume(self, store: CheckpointStore) -> None:
        saved = store.read(None, warn)
        self.tracker.restore(saved["agent"], settings_changed=False)
        self.pool.set_state(saved["run"]["environments"])
        global_generators.set_state(saved["run"]["global_generators"])
        self._actions = saved["run"]["actions"]

    def evaluation_actions(self) -> list[bytes]:
        """What the evaluation policy makes of `seen`."""
        policy, actions = Actor.of(self.agent.policy(np.random.default_rng(0))), []
        for observations in self.seen:
            actions.append(np.asarray(policy.act(observations)).tobytes())
        return actions

    def close(self) -> None:
        self.pool.close()

    def _noise(self, count: int) -> np.ndarray:
        return self._reward_noise * np.random.default_rng(self._actions).normal(size=count)


def unfaithful_policy(live: Trial, make: Callable[[], Trial]) -> str | None:
    """Why a policy that is stored and loaded differs from the one that was evaluated."""
    weights, state = live.agent.policy_network.get_weights(), live.tracker.capture_policy()
    expected = live.evaluation_actions()
    with closing(make()) as loaded:
        loaded.agent.load_policy(weights)
        loaded.tracker.restore_policy(state)
        loaded.seen = live.seen
        if loaded.evaluation_actions() == expected:
            return None
    return (
        "`evaluate` and `runners.load` would choose other actions than the run's own evaluation."
        " Likely cause: evaluation reads the replay, an optimizer or a `transient` attribute, or"
        " draws from something other than turn.rng."
    )


def inexact_resume(
    unbroken: Trial, make: Callable[[], Trial], steps: tuple[int, int]
) -> str | None:
    """Why a trial that is stopped between its two iterations differs from one that was not."""
    with tempfile.TemporaryDirectory() as folder:
        store = CheckpointStore(Path(folder))
        with closing(make()) as stopped:
            stopped.run(steps[0])
            stopped.save(store)
            with closing(make()) as resumed:
                resumed.resume(store)
                if resumed.pool.inexact:
                    return (
                        "The environment does not replay from its seed. Likely cause: it draws"
                        " from something other than its np_random."
                    )
                resumed.run(steps[1])
                if resumed.result() == unbroken.result():
                    return None
            stopped.resume(store)  # the global generators have moved since
            stopped.run(steps[1])
            if stopped.result() == unbroken.result():
                return (
                    "A resumed run differs from an unbroken one. Likely cause: state that no"
                    " checkpoint reaches, in a closure, a `transient` attribute, or a plain"
                    " attribute of a Keras layer. Keep it in an attribute of the agent."
                )
    return (
        "Two runs with one seed differ. Likely cause: an unseeded generator, the clock, or state in"
        " a global or on the class. Draw from self.rng, and keep state in the agent's attributes."
    )
