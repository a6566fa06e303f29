import pytest
from own_games import Unseeded
from PIL import Image
from ray.rllib.algorithms.ppo import PPOConfig

from covey.callbacks import Recording
from covey.envs.halite.replays import read_replay
from covey.training import configure


def evaluated(folder, interval=1):
    config = PPOConfig().env_runners(num_env_runners=0).callbacks(Recording(folder=folder))
    config.training(train_batch_size_per_learner=16, minibatch_size=16, num_epochs=1)
    return config.evaluation(evaluation_interval=interval, evaluation_duration=1)


def test_each_evaluation_leaves_a_gif_and_a_replay_and_overwrites_none(build, tmp_path):
    (tmp_path / "iteration_000002.json.gz").write_text("an earlier run's")
    algorithm = build(
        configure(evaluated(tmp_path), "Halite-v0", arrays=True, size=5, episode_steps=6)
    )
    result = [algorithm.train() for _ in range(2)][-1]
    assert result["evaluation"]["recording"] == str(tmp_path / "iteration_000002_2.gif")
    assert (tmp_path / "iteration_000002.json.gz").read_text() == "an earlier run's"
    assert len(list(tmp_path.iterdir())) == 5
    assert Image.open(tmp_path / "iteration_000001.gif").n_frames > 1
    assert read_replay(tmp_path / "iteration_000001.json.gz").difference is None


def test_mistakes_fail_before_training(tmp_path):
    with pytest.raises(ValueError, match="set evaluation_interval"):
        configure(evaluated(tmp_path, None), "Pursuit-v0")
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="file: Recording cannot write there"):
        configure(evaluated(tmp_path / "file" / "gifs"), "Pursuit-v0")
    with pytest.raises(ValueError, match="does not repeat itself"):
        configure(evaluated(tmp_path), Unseeded)
