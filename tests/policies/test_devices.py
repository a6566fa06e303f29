"""On torch's "meta" device, which like a GPU refuses to mix its tensors with the CPU's."""

import pytest
import torch

from covey.envs import make_game
from covey.envs.adapters.rllib import masked_space
from covey.policies import MCTSModule
from covey.policies.networks.modules import GameModule


def blank(*shape, dtype=torch.float32):
    return torch.zeros(shape, dtype=dtype, device="meta")


def build(kind, game, /, **settings):
    group = game.groups[0]
    spaces = {"observation_space": masked_space(group), "action_space": group.action_space()}
    return kind(**spaces, model_config=dict(group.network) | settings).to("meta")


@pytest.mark.parametrize("id", ["Pursuit-v0", "Flatland-v0", "Battle-v0"])
def test_the_ppo_network_follows_its_device(id):
    game = make_game(id)
    module, group = build(GameModule, game), game.groups[0]
    seen = {
        "observation": blank(2, *group.observation_space.shape),
        "action_mask": blank(2, group.choices),
    }
    logits = module.forward_train({"obs": seen})["action_dist_inputs"]
    assert logits.is_meta and module.compute_values({"obs": seen}).is_meta


@pytest.mark.parametrize("model", ["rules", "learned"])
@pytest.mark.parametrize("id", ["Pursuit-v0", "classic/connect_four_v3"])
def test_the_search_networks_follow_their_device(id, model):
    game = make_game(id).full
    module = build(MCTSModule, game, game=game, mcts={"teams": game.teams[:1], "model": model})
    agents, alone = len(game.agents), module.predictor.by_mover
    batch = {
        "views": {
            g.name: blank(2, 1 if alone else len(g.agents), *g.observation_space.shape)
            for g in game.groups
        },
        "present": blank(2, agents),
        "movers": blank(2, dtype=torch.int64),
        "actions": blank(2, 3, agents, 1, dtype=torch.int64),
    }
    assert all(output.is_meta for output in module.forward_train(batch).values())
    assert module.predictor.members.is_meta  # a search sends its inputs there
