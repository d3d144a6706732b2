"""base, fb and miim against a recording made on Dopamine. Every setting comes from the file."""

import json

import gin
import keras
import numpy as np
import pytest

from agents import DCAgent, FBAgent, MIIMAgent, create_agent
from tests.support import DATA, transitions, vector_task

RECORDING = json.loads((DATA / "dqn_traces.json").read_text())
AGENTS = {"base": DCAgent, "fb": FBAgent, "miim": MIIMAgent}


def recorded_agent(name, variants=()):
    settings, initial = RECORDING["settings"], RECORDING["initial_weights"]
    sizes = [len(bias) for bias in initial["online"][1::2]]
    observation = np.float32([settings["observation"]])
    shared = ("gamma", "min_replay_history", "update_period", "target_update_period")
    gin.parse_config(
        [f"DQNAgent.{key} = {settings[key]}" for key in shared]
        + [
            "DQNAgent.sync_at_start = False",
            f"FusedRMSProp.learning_rate = {settings['learning_rate']}",
            f"FBAgent.k = {settings['fb_k']}",
            f"FBAgent.alpha = {settings['fb_alpha']}",
            "q_network.torso = @mlp_torso",
            f"mlp_torso.hidden = {sizes[:-1]}",
        ]
    )
    agent = create_agent(vector_task(observation.shape[1], sizes[-1]), AGENTS[name], variants)
    networks = {"online": agent.online_network, "target": agent.target_network}
    for role, network in networks.items():
        network.set_weights([np.array(weight) for weight in initial[role]])
    return agent


@pytest.mark.parametrize("name", RECORDING["traces"])
def test_agent_reproduces_the_traces(name):
    agent, settings = recorded_agent(name), RECORDING["settings"]
    observation = np.float32([settings["observation"]])
    networks = {"online": agent.online_network, "target": agent.target_network}
    rows = len(RECORDING["traces"][name]["online_q"])
    assert rows >= settings["steps"]
    for t in range(rows):
        if t:
            agent.observe(transitions(observation[0], settings["action"], settings["reward"]))
            agent.learn()
        for role, network in networks.items():
            q = keras.ops.convert_to_numpy(network(observation))[0]
            expected = RECORDING["traces"][name][f"{role}_q"][t]
            np.testing.assert_allclose(q, expected, rtol=0, atol=1e-4, err_msg=f"{role}, step {t}")
