"""Each twin against the real package, step by step, with the same actions and random draws."""

import inspect
import math
import sys
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from runners.environments import create_gym_environment
from runners.environments.tensor import twin_of

NOTHING, LEFT, UP, RIGHT, DOWN, FIRE = range(6)


class Dealer:
    """Stands in for a real game's generator, and deals out the draws that its twin is given."""

    COLUMNS = {
        "act": [-1],
        "reset": [0],
        "_spawn_entity": [0, 1, 2],
        "_spawn_enemy": [0, 2, 1],
        "_spawn_diver": [3, 4],
    }

    def deal(self, draws):
        self.draws, self.left = draws, {name: iter(each) for name, each in self.COLUMNS.items()}
        return draws

    def _next(self):
        return self.draws[next(self.left[sys._getframe(2).f_code.co_name])]

    def rand(self, lanes=None):
        return float(self._next()) if lanes is None else (self.draws[:lanes] * 10).astype(int) / 9

    def randint(self, low, high=None, lanes=None):
        if lanes:
            return 1 + (self.draws[:lanes] * 10).astype(int) % 5
        low, high = (0, low) if high is None else (low, high)
        return low + int(self._next() * (high - low))

    def uniform(self, low, high, size=None):
        return low + (high - low) * (self.draws if size else self.draws[0]).astype(float)


def rules_of(env):
    game = env.unwrapped
    return game._env.game.env if hasattr(game, "_env") else game


def record(env, draws, policy, steps, seed, forgiven):
    """Plays the real game, where a reset counts as a step. An end may be `forgiven(rules)`."""
    random, dealer, rules = np.random.default_rng(seed), Dealer(), rules_of(env)
    if classic := rules is env.unwrapped:
        rules.np_random, keys = dealer, list(range(env.action_space.n))
    else:
        env.unwrapped._env.game.random = rules.random = dealer
        keys = env.unwrapped._env.action_set
    log, restart = defaultdict(list), True
    for _ in range(steps):
        log["restart"].append(restart)
        log["draws"].append(dealer.deal(random.random(draws, np.float32)))
        if restart:
            observation, action, reward, over, truncated = env.reset()[0], 0, 0, False, False
        else:
            key = policy(rules, random)
            action = random.integers(len(keys)) if key is None else keys.index(key)
            observation, reward, over, truncated, _ = env.step(action)
        log["actions"].append(np.int32(action))
        log["state"].append(np.array(rules.state if classic else [], float))
        log["seen"].append(observation)
        log["rewards"].append(np.float32(reward))
        log["over"].append(over)
        restart = truncated or (over and not forgiven(rules))
        if over and not restart:
            rules.terminal = False
    return log


def stacked(logs):
    return {name: np.stack([log[name] for log in logs], axis=1) for name in logs[0]}


def require_same(twin, real):
    """Plays the record's actions and draws, as one batch under XLA."""
    results = ("seen", "rewards", "over")

    def step(carried, now):
        state, rewards, over = twin.step(carried[0], now["actions"], now["draws"])
        state = tf.nest.map_structure(
            partial(tf.where, now["restart"][:, None]), twin.reset(now["draws"]), state
        )
        seen = twin.observe(state)
        if now["state"].shape[1]:  # rounding errors grow, and Acrobot starts in float32
            state = tf.where(now["restart"][:, None] | (now["step"] % 50 == 0), now["state"], state)
        return state, (seen, tf.where(now["restart"], 0.0, rewards), over & ~now["restart"])

    @tf.function(jit_compile=True, autograph=False)
    def replay(given):
        first = twin.reset(given["draws"][0]), tuple(given[name][0] for name in results)
        return tf.scan(step, given, first)[1]

    played = replay(real | {"step": np.arange(len(real["over"]))})
    for name, ours in zip(results, played, strict=True):
        assert (ours.dtype, ours.shape) == (real[name].dtype, real[name].shape)
        ours = ours.numpy()
        wrong = np.abs(ours - real[name]) > 1e-6 if ours.dtype == np.float32 else ours != real[name]
        assert not wrong.any(), f"{name} differs first at step, copy, ...: {np.argwhere(wrong)[0]}"


def compare(make, policies, steps, forgiven=lambda rules: False, seed=0):
    """One real game for each policy, against one batch of twins. Gives the record."""
    twin, _ = twin_of(make())
    logs = [
        record(make(), twin.draws, policy, steps, (seed, i), forgiven)
        for i, policy in enumerate(policies)
    ]
    real = stacked(logs)
    require_same(twin, real)
    return real


def at_random(rules, random):
    return None


def sloppy(policy, share):
    return lambda rules, random: None if random.random() < share else policy(rules, random)


def toward(place, goal, less, more):
    return NOTHING if place == goal else less if goal < place else more


# Classic control


def balance(lean):
    return lambda game, _: int(game.state[2] + 0.3 * game.state[3] > lean)


def pump(game, _):
    return 2 * int(game.state[-1] > 0)


def changed(game_name, options=None, **attributes):
    def make():
        env = create_gym_environment(game_name, options=options)
        vars(env.unwrapped).update(attributes)
        return env

    return make


def test_cartpole_falls_and_leaves_on_both_sides_and_lasts():
    real = compare(changed("CartPole-v1"), [at_random, *map(balance, (-0.05, 0, 0.05))], 1200)
    x, _, angle, _ = real["seen"][real["over"]].T
    assert x.min() < -2.4 < 2.4 < x.max() and angle.min() < -0.2095 < 0.2095 < angle.max()
    assert (real["restart"][1:] & ~real["over"][:-1]).any()


def test_mountain_car_meets_the_wall_and_the_flag():
    real = compare(changed("MountainCar-v0"), [at_random, pump], 1000)
    assert real["over"].any() and (real["seen"] == np.float32([-1.2, 0])).all(axis=-1).any()


def test_acrobot_swings_over_and_up():
    real = compare(changed("Acrobot-v1"), [at_random, pump], 600)
    elbow = np.arctan2(real["seen"][..., 3], real["seen"][..., 2])
    wraps = np.abs(np.diff(elbow, axis=0))[~real["restart"][1:]] > math.pi
    assert real["over"].any() and wraps.any()


def test_a_changed_cartpole_has_a_changed_twin():
    attributes = {"gravity": 3, "length": 0.7, "tau": 0.03, "kinematics_integrator": "semi"}
    make = changed("CartPole-v0", {"sutton_barto_reward": True}, **attributes)
    assert set(compare(make, [at_random], 200)["rewards"].flat) == {0, -1}


@pytest.mark.slow
@pytest.mark.parametrize("book", ["book", "nips"])
def test_a_changed_acrobot_has_a_changed_twin_which_meets_its_speed_limits(book):
    sizes = {"LINK_MASS_1": 0.8, "LINK_MASS_2": 1.1, "LINK_LENGTH_1": 0.9, "LINK_MOI": 1.2}
    sizes |= {"LINK_COM_POS_1": 0.4, "LINK_COM_POS_2": 0.6, "MAX_VEL_1": 2, "MAX_VEL_2": 4}
    drive = {"torque_noise_max": 0.3, "AVAIL_TORQUE": [-2, 0.1, 3], "book_or_nips": book}
    real = compare(changed("Acrobot-v1", **sizes, **drive), [at_random, pump], 2000)
    spins = real["seen"][..., 4:]
    assert spins.max(axis=(0, 1)).tolist() == [2, 4] == (-spins).max(axis=(0, 1)).tolist()


@pytest.mark.slow
def test_a_changed_mountain_car_has_a_changed_twin_which_meets_its_limits():
    make = changed("MountainCar-v0", {"goal_velocity": 0.025}, force=0.002, max_speed=0.02)
    x, speed = compare(make, [at_random, pump], 3000)["seen"].T
    assert (x.max(), speed.min(), speed.max()) == pytest.approx((0.6, -0.02, 0.02))


# MinAtar


def breakout(game, _):
    return toward(game.pos, game.ball_x + (1 if game.ball_dir in (1, 2) else -1), LEFT, RIGHT)


def freeway(game, _):
    return UP


def asterix(game, _):
    """Keeps to a corner, so that the lanes fill."""
    return UP if game.player_y > 1 else LEFT


def space_invaders(game, random):
    columns = np.flatnonzero(game.alien_map.any(axis=0))
    return FIRE if game.shot_timer == 0 else toward(game.pos, random.choice(columns), LEFT, RIGHT)


def seaquest(game, random):
    """Brings up a full load. After that, surfacing is free, and takes the game to its top level."""
    if game.diver_count == 6 or (game.diver_count < 0 and game.ramp_index < 19):
        return UP if game.sub_y else DOWN
    if game.ramp_index < 19 and game.divers:
        x, y = game.divers[-1][:2]
        return toward(game.sub_y, y, UP, DOWN) or toward(game.sub_x, x, LEFT, RIGHT)
    return random.choice([LEFT, RIGHT, DOWN, FIRE, FIRE, UP if game.sub_y > 1 else DOWN])


def diving(game, random):
    return random.choice([LEFT, RIGHT, DOWN, FIRE, UP if game.sub_y > 2 else DOWN])


def pacing(game, random):
    return random.choice([NOTHING, NOTHING, LEFT, RIGHT])


def forgiving(share):
    """Most deaths do not end the game, so that its late rules are reached."""
    random = np.random.default_rng(0)

    def forgiven(game):
        final = hasattr(game, "ball_x") or hasattr(game, "cars") or getattr(game, "sub_y", 1) == 0
        return not final and random.random() < share

    return forgiven


POLICIES = {
    "Asterix": [at_random, asterix, sloppy(asterix, 0.5)],
    "Breakout": [at_random, breakout, sloppy(breakout, 0.01)],
    "Freeway": [at_random, freeway, sloppy(freeway, 0.5)],
    "Seaquest": [diving, seaquest, sloppy(seaquest, 0.1)],
    "SpaceInvaders": [at_random, space_invaders, lambda game, _: LEFT],
}


@pytest.mark.parametrize("game", POLICIES)
def test_minatar(game):
    real = compare(changed(f"MinAtar/{game}-v1"), POLICIES[game], 1000, forgiving(0.99))
    assert real["rewards"].sum() > 10


class Coverage:
    """Which lines of a real game's rules have run."""

    def __init__(self, rules):
        skipped = ("__init__", "difficulty_ramp", "minimal_action_set", "state_shape")
        methods = inspect.getmembers(type(rules), inspect.isfunction)
        self.codes = {method.__code__ for name, method in methods if name not in skipped}
        self.missed = {
            line
            for code in self.codes
            for _, _, line in code.co_lines()
            if line and line != code.co_firstlineno
        }
        self.source = inspect.getsource(inspect.getmodule(rules)).splitlines()

    def __enter__(self):
        self._before = sys.gettrace()
        sys.settrace(lambda frame, *_: self._line if frame.f_code in self.codes else None)
        return self

    def __exit__(self, *_):
        sys.settrace(self._before)

    def _line(self, frame, *_):
        self.missed.discard(frame.f_lineno)
        return self._line


@pytest.mark.slow
@pytest.mark.parametrize("game", POLICIES)
def test_long_play_of_minatar_reaches_every_rule(game):
    make, levels = changed(f"MinAtar/{game}-v0"), set()

    def watched(policy):
        return lambda rules, random: levels.add(rules.difficulty_ramp()) or policy(rules, random)

    with Coverage(rules_of(make())) as coverage:
        compare(make, [watched(each) for each in POLICIES[game]], 12_000, forgiving(0.999))
        calm = changed(f"MinAtar/{game}-v0", {"sticky_action_prob": 0.01})
        compare(calm, [at_random, POLICIES[game][1]], 6000, seed=1)
    # No play reaches these: a step after the end, and a search for an alien when there is none.
    missed = [coverage.source[line - 1].strip() for line in sorted(coverage.missed)]
    assert missed == ["return r, self.terminal"] + ["return None"] * (game == "SpaceInvaders")
    top = {"Asterix": 9, "Seaquest": 19, "SpaceInvaders": 6}.get(game)
    assert top in levels


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Asterix", "Seaquest", "SpaceInvaders"])
def test_minatar_without_its_ramp_or_sticky_actions(game):
    options = {"difficulty_ramping": False, "sticky_action_prob": 0}
    real = compare(changed(f"MinAtar/{game}-v1", options), POLICIES[game], 3000, forgiving(1))
    assert real["rewards"].sum() > 10


@pytest.mark.slow
def test_seaquests_slots_hold_its_largest_crowds():
    crowds = []

    def watch(game, random):
        crowds.append(len(game.e_fish + game.e_subs))
        return seaquest(game, random) if game.ramp_index < 19 else NOTHING

    compare(changed("MinAtar/Seaquest-v1"), [watch] * 2, 4000, forgiving(1))
    assert max(crowds) > 20


@pytest.mark.slow
def test_seaquest_breaks_ties_as_the_real_one_does():
    """Play seldom puts a shot, the player and several enemies or divers in one cell."""
    count, random = 400, np.random.default_rng(0)
    make = changed("MinAtar/Seaquest-v1")
    twin, _ = twin_of(make())
    start, held = twin.reset(tf.zeros([count, twin.draws]))
    s, logs = tf.nest.map_structure(np.array, start), []
    s.y[:], s.aboard[:], s.arrivals[:, 0] = 3, 5, random.integers(32, size=count)
    for i in range(count):
        rules = rules_of(env := make())
        rules.sub_y, rules.diver_count, rules.surface, rules.reset = 3, 5, False, lambda: None
        for slot, rightward in enumerate(random.permutation(2).tolist()):  # the newer is first
            s.divers.lines[i, slot], s.divers.rows[i, slot] = 1 << 5, 3
            s.divers.rightward[i, slot] = rightward
            rules.divers.insert(0, [5, 3, rightward, 5])
        x, rightward = random.integers([2, 0], [8, 2]).tolist()
        s.shots.lines[i, 0], s.shots.rows[i, 0], s.shots.rightward[i, 0] = 1 << x, 3, rightward
        rules.f_bullets.append([x, 3, rightward])
        s.reload_wait[i], rules.shot_timer, rightward = 9, 9, random.integers(2)
        for slot in (s.arrivals[i] + np.arange(-5, 0)) % 32:  # the oldest is first
            x, armed, wait, reload = random.integers([3, 0, 0, 0], [8, 2, 3, 11]).tolist()
            s.enemies.lines[i, slot], s.enemies.rows[i, slot] = 1 << x, 3
            s.enemies.rightward[i, slot], s.armed[i, slot] = rightward, armed
            s.move_waits[i, slot], s.torpedo_waits[i, slot] = wait, reload
            enemy = [x, 3, rightward, wait, reload]
            (rules.e_subs if armed else rules.e_fish).append(enemy if armed else enemy[:4])
        logs.append(record(env, twin.draws, pacing, 12, i, lambda rules: True))
    twin.reset = lambda random: (tf.nest.map_structure(tf.constant, s), held)
    require_same(twin, stacked(logs))
