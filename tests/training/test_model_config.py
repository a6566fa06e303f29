"""Each key of `model_config` shapes the network, or is refused."""

import pytest
import torch
from configs import runner_of, small_mcts, small_ppo
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from torch import nn

from covey.envs.registry import GAMES
from covey.policies.export import read_trained, write_export
from covey.policies.networks.layers import keys_of
from covey.policies.networks.modules import Weights
from covey.policies.policy_set import PolicySet
from covey.training import ImitationConfig, MCTSConfig, configure

NETWORKS = {
    "flat": (small_ppo, "Flatland-v0"),
    "graph": (small_ppo, "Pursuit-v0"),
    "view": (small_ppo, "Battle-v0"),
    "board": (small_ppo, "Halite-v0"),
    "search": (small_mcts, "Battle-v0"),
}


def configured(network, model):
    small, id = NETWORKS[network]
    return configure(small().rl_module(model_config=model), id, arrays=True, **GAMES[id].small)


def module_of(config):
    return next(iter(runner_of(config).module.values()))


def styled(parts):
    """Each part gets an activation and initial values by which its layers can be told."""
    model = {"fcnet_hiddens": [12], "head_fcnet_hiddens": [7]}
    for number, (part, activation) in enumerate(parts.items(), 1):
        model[f"{part}_activation"] = activation
        if part != "conv":
            model[f"{part}_use_layernorm"] = True
        for kind, sign in (("kernel", 1), ("bias", -1)):
            model[f"{part}_{kind}_initializer"] = "constant_"
            model[f"{part}_{kind}_initializer_kwargs"] = {"val": sign * number / 8}
    assert model.keys() == {key for part in parts for key in keys_of(part)}
    return model


@pytest.mark.parametrize("network", NETWORKS)
def test_every_key_that_is_taken_shapes_the_network_and_its_export(ray_running, network, tmp_path):
    parts = {"fcnet": "tanh", "head_fcnet": "elu"}
    parts |= {} if network in ("flat", "graph") else {"conv": "silu"}
    runner = runner_of(configured(network, styled(parts)))
    name, module = next(iter(runner.module.items()))
    layers = list(module.modules())
    activations = {type(layer) for layer in layers} & {nn.ReLU, nn.Tanh, nn.ELU, nn.SiLU}
    assert activations == {nn.Tanh, nn.ELU, *[nn.SiLU] * ("conv" in parts)}
    assert {n.normalized_shape for n in layers if isinstance(n, nn.LayerNorm)} == {(12,), (7,)}
    for layer in (layer for layer in layers if isinstance(layer, nn.Linear | nn.Conv2d)):
        sizes = layer.weight.shape[:2]
        number = 2 if 7 in sizes else 1 if sizes[0] == 12 else 3
        assert (layer.weight == number / 8).all() and (layer.bias == -number / 8).all()
    assert runner.sample(num_timesteps=2)[0].env_steps() >= 2

    agents = [a for a, p in zip(runner.game.agents, runner.policy_of, strict=True) if p == name]
    write_export(PolicySet(runner.game, {name: module}, {name: agents}), tmp_path / "policy")
    assert str(read_trained(tmp_path / "policy").modules[name]) == str(module)


@pytest.mark.parametrize(
    ("network", "model", "message"),
    [
        ("flat", {"use_attention": True}, "use_attention=True would not change"),
        ("flat", {"lstm_cell_size": 8}, "add use_lstm=True"),
        ("flat", {"use_lstm": True, "max_seq_len": 0}, "'max_seq_len': input should be"),
        ("flat", {"use_lstm": True, "lstm_use_prev_action": True}, "prev_action=True would not"),
        ("flat", {"use_lstm": True, "lstm_bias_initializer": "eye_"}, "initializer that fails"),
        ("flat", {"central_critic": "yes"}, "'central_critic': input should be"),
        ("search", {"use_lstm": True}, "use_lstm=True would not change"),
        ("flat", {"fcnet_hidens": [8]}, "did you mean 'fcnet_hiddens'"),
        ("flat", {"conv_filters": [[8, 3, 1]]}, "conv_filters=.* would not change"),
        ("flat", {"board": {"channels": 4}}, "board=.* would not change"),
        ("flat", {"head_fcnet_use_layernorm": True}, "add head_fcnet_hiddens"),
        ("flat", {"fcnet_kernel_initializer": "orthogonal"}, "did you mean 'orthogonal_'"),
        ("flat", {"fcnet_bias_initializer": "orthogonal_"}, "initializer that fails"),
        ("flat", {"fcnet_kernel_initializer_kwargs": {"gain": 2}}, "no effect without"),
        ("flat", {"temperature": -1}, "'temperature': input should be"),
        ("graph", DefaultModelConfig(free_log_std=True), "free_log_std=True would not"),
        ("graph", {"graph": {}}, "unknown model_config key 'graph'"),
        ("board", {"vf_share_layers": False}, "vf_share_layers=False would not"),
        ("board", {"board": {"chanels": 4}}, "did you mean 'channels'"),
        ("search", {"vf_share_layers": False}, "vf_share_layers=False would not"),
        ("search", {"temperature": 0}, "give it to search"),
        ("search", {"use_attention": True}, "use_attention=True would not change"),
    ],
)
def test_any_other_key_is_refused_before_and_after_configure(network, model, message):
    with pytest.raises(ValueError, match=message):
        configured(network, model)
    config = configured(network, {}).rl_module(model_config=model)
    with pytest.raises(ValueError, match=message):
        config.validate()


def test_the_keys_of_a_memory_shape_it(ray_running):
    model = {"use_lstm": True, "lstm_cell_size": 6, "lstm_bias_initializer": "zeros_"}
    model |= {"lstm_kernel_initializer": "constant_", "lstm_kernel_initializer_kwargs": {"val": 2}}
    memories = module_of(configured("graph", model)).memories
    assert list(memories) == ["actor", "critic"] and memories["actor"].lstm.hidden_size == 6
    for name, values in memories["actor"].lstm.named_parameters():
        assert (values == (2 if name.startswith("weight") else 0)).all()
    shared = module_of(configured("graph", DefaultModelConfig(use_lstm=True)))
    assert list(shared.memories) == ["actor"]


def test_imitation_checks_its_keys_too():
    with pytest.raises(ValueError, match="use_attention"):
        configure(ImitationConfig().rl_module(model_config={"use_attention": True}), "Halite-v0")


def test_rllibs_dataclass_is_read_and_a_later_board_counts(ray_running):
    module = module_of(configured("graph", DefaultModelConfig(fcnet_hiddens=[9])))
    assert module.actor.width == 9 and module.critic is None
    later = configured("board", {}).rl_module(model_config={"board": {"channels": 3}})
    assert module_of(later).network.stem.out_features == 3


IGNORED_ONCE = {"head_fcnet_hiddens": [8], "fcnet_use_layernorm": True, "use_attention": True}


@pytest.mark.parametrize("network", ["graph", "board", "search"])
def test_a_stored_network_with_no_version_is_built_as_it_was(ray_running, network):
    module = module_of(configured(network, {}))
    stored = {k: v for k, v in module.model_config.items() if k != "version"} | IGNORED_ONCE
    stored |= {"fcnet_activation": "tanh"} if network == "board" else {}
    spaces = {"observation_space": module.observation_space, "action_space": module.action_space}
    assert str(type(module)(**spaces, model_config=stored)) == str(module)


def test_a_stored_config_goes_on_without_what_it_passed_over():
    config = configure(small_mcts(), "Pursuit-v0").env_runners(num_gpus_per_env_runner=1)
    state = config.rl_module(model_config={"fcnet_hiddens": [5]} | IGNORED_ONCE).get_state()
    del state["covey_setup"]
    restored = MCTSConfig.from_state(state | {"train_batch_size": 32})
    restored.validate()
    assert restored.model_config == {"fcnet_hiddens": [5]}
    assert restored.total_train_batch_size == 16


def test_weights_of_another_network_are_refused(ray_running):
    weights = Weights(module_of(configured("graph", {})).get_state())
    with pytest.raises(ValueError, match="weights are of another network"):
        module_of(configured("graph", {"head_fcnet_hiddens": [8], "weights": weights}))


def test_a_frozen_policy_keeps_its_own_network(ray_running, tmp_path):
    runner = runner_of(configured("graph", {}))
    module, agents = runner.module["defenders"], list(runner.game.agents)
    write_export(PolicySet(runner.game, {"p": module}, {"p": agents}), tmp_path / "policy")

    def against_it(config):
        frozen = {"defenders": tmp_path / "policy"}
        return configure(config, "Pursuit-v0", attacker=None, frozen=frozen)

    config = against_it(small_ppo().rl_module(model_config={"fcnet_activation": "tanh"}))
    modules = runner_of(config).module
    assert config.policies_to_train == ["attacker"] and "Tanh" in str(modules["attacker"])
    assert str(modules["defenders"]) == str(module)
    torch.testing.assert_close(modules["defenders"].state_dict(), module.state_dict())
    with pytest.raises(ValueError, match="'defenders', which is frozen"):
        against_it(small_ppo().multi_agent(policies_to_train=["defenders"]))
