import numpy as np
import torch

from covey.envs import Worlds, make_game
from covey.policies.search.models import RulesModel
from covey.policies.search.networks import Predictor


def test_in_a_game_of_turns_the_movers_view_gives_every_value_from_its_own_on():
    game = make_game("classic/tictactoe_v3")
    predictor, worlds = Predictor(game, [], {}, by_mover=True), Worlds(game, 1, seed=0)
    with torch.no_grad():
        predictor.values[0].weight.zero_()
        predictor.values[0].bias.copy_(torch.tensor([0.75, -0.25]))
    model, shown = RulesModel(game, predictor), []
    predictor.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0][0].numpy()))
    assert model.evaluate(worlds.state).value.tolist() == [[0.75, -0.25]]
    worlds.step([[4, 0]])
    assert model.evaluate(worlds.state).value.tolist() == [[-0.25, 0.75]]
    np.testing.assert_array_equal(shown[1], game.observe(worlds.state, [0], [1])[None])
