"""PPO in plain torch on covey's batch of Pursuit: what the array path could do without RLlib."""

from common import Work  # isort: skip

import numpy as np
import torch
from torch import Tensor, nn

from covey.envs import Worlds, make_game

GAMMA, CLIP = 0.99, 0.3


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs)
    )


def bare_ppo(count: int, env_steps: int, minibatch: int, epochs: int) -> Work:
    """Each call samples a batch and learns from it. It keeps no metrics and has no KL term."""
    worlds = Worlds(make_game("Pursuit-v0"), count, seed=0)
    (group,) = worlds.game.groups
    size = group.observation_space.shape[0]
    actor, critic = mlp(size, group.choices), mlp(size, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 5e-5, fused=True)

    def look() -> tuple[Tensor, Tensor]:
        seen = torch.from_numpy(worlds.observe()[group.name]).flatten(0, 1)
        return seen, torch.from_numpy(~worlds.legal()).view(len(seen), -1)

    def log_policy(seen: Tensor, illegal: Tensor) -> Tensor:
        return actor(seen).masked_fill(illegal, -1e9).log_softmax(1)

    @torch.no_grad()
    def sample() -> list[Tensor]:
        steps = []
        for _ in range(env_steps // count):
            seen, illegal = look()
            logp = log_policy(seen, illegal)
            actions = torch.multinomial(logp.softmax(1), 1)
            rewards, ended = worlds.step(actions.numpy().reshape(count, -1))
            going = np.repeat(~worlds.over, len(group.agents))
            worlds.reset(ended)
            outcome = (torch.from_numpy(x.ravel()).float() for x in (rewards, going))
            steps.append((seen, illegal, actions, logp.gather(1, actions)[:, 0], *outcome))
        seen, illegal, actions, old, rewards, going = map(torch.stack, zip(*steps, strict=True))
        targets, later = torch.empty_like(rewards), critic(look()[0])[:, 0]
        for step in reversed(range(len(steps))):
            later = targets[step] = rewards[step] + GAMMA * going[step] * later
        gains = targets - critic(seen)[..., 0]
        columns = seen, illegal, actions, old, targets, (gains - gains.mean()) / gains.std()
        return [column.flatten(0, 1) for column in columns]

    def work() -> int:
        batch = sample()
        for _ in range(epochs):
            for rows in torch.randperm(len(batch[0])).split(minibatch):
                seen, illegal, actions, old, targets, gains = (column[rows] for column in batch)
                logp = log_policy(seen, illegal)
                ratio = (logp.gather(1, actions)[:, 0] - old).exp()
                surrogate = torch.minimum(gains * ratio, gains * ratio.clamp(1 - CLIP, 1 + CLIP))
                loss = (critic(seen)[:, 0] - targets).square().mean() - surrogate.mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return len(batch[0])

    return work
