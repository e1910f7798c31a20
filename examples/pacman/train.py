"""PacMan-Maze: learn to see the actor, the goal and the enemies from pixels and the reward at the end of a game."""

import random
from pathlib import Path

import torch
from rich.progress import track
from torch import Tensor, nn

from examples import training
from examples.pacman.maze import CELL, CELLS, Maze


def scorer(provenance: str) -> training.Logic:
    return training.Logic(
        file=Path(__file__).with_name("pacman.scl"),
        provenance=provenance,
        input_mappings={"actor": CELLS, "goal": CELLS, "enemy": CELLS, "step": ()},
        output_relation="next_action",
        output_mapping=range(4),
    )


class Agent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 3, 3), nn.ReLU(), nn.Conv2d(32, 3, 1)]
        # Each output sees one cell. Standardising them over the maze stops "no enemy anywhere" from being learnt.
        self.see = nn.Sequential(*layers, nn.InstanceNorm2d(3, affine=True))
        self.all_walks, self.best_walk = scorer("diffaddmultprob"), scorer("diffmaxmultprob")

    def _score(self, logic: training.Logic, images: Tensor, step: float) -> Tensor:
        actor, goal, enemy = self.see(images).flatten(2).unbind(1)
        steps = torch.full((len(images),), step)
        return logic(actor=actor.softmax(1), goal=goal.softmax(1), enemy=(2 * enemy - 2).sigmoid(), step=steps)

    def values(self, images: Tensor) -> Tensor:
        """The chance of winning by each move and random ones after it. Every cell gets a gradient from this."""
        return self._score(self.all_walks, images, 0.25)

    @torch.no_grad()
    def choose(self, images: Tensor) -> list[int]:
        """The first move of the shortest safe walk."""
        return self._score(self.best_walk, images, 0.8).argmax(1).tolist()


def learn(agent: Agent, episodes: int) -> training.Run:
    run, optimiser = training.Run(episodes), torch.optim.Adam(agent.parameters(), 5e-3)
    # Winning and losing moves are rare and carry all the signal, so each kind is replayed as often as the others.
    wins, losses, others = [], [], []
    for episode in track(range(episodes), "Playing", transient=True):
        with run.timed():
            maze = Maze(for_testing=False)
            after = maze.image()
            while not maze.over:
                before, explores = after, random.random() < max(0.2, 1 - 2 * episode / episodes)
                action = random.randrange(4) if explores else agent.choose(before[None])[0]
                maze.act(action)
                after = maze.image()
                kind = wins if maze.reward else losses if maze.decided else others
                kind.append((before, action, after, maze.reward, maze.decided))
            for _ in range(4 if min(len(wins), len(losses), len(others)) >= 5 else 0):
                moves = [move for kind in (wins, losses, others) for move in random.choices(kind, k=10)]
                befores, actions, afters, rewards, decided = torch.utils.data.default_collate(moves)
                with torch.no_grad():
                    targets = torch.where(decided, rewards, agent.values(afters).mean(1))
                values = agent.values(befores).gather(1, actions[:, None])[:, 0]
                run.descend(optimiser, training.cross_entropy(values, targets))
    return run


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, episodes=300, test=1_000).parse_args(arguments)
    training.start(options.seed)
    agent = Agent()
    run = learn(agent, options.episodes)
    mazes = [Maze(for_testing=True) for _ in range(options.test)]
    starts = [maze.image() for maze in mazes[:4]]
    while playing := [maze for maze in mazes if not maze.over]:
        for maze, action in zip(playing, agent.choose(torch.stack([maze.image() for maze in playing]))):
            maze.act(action)
    if options.picture:
        with training.picture(options.picture, 4, size=(8, 2.3)) as columns:
            for axes, maze, image in zip(columns, mazes, starts):
                outcome = f"{'won' if maze.reward else 'lost'} at move {len(maze.trail) - 1}"
                training.show(axes, image.permute(1, 2, 0).clamp(0, 1), outcome)
                axes.plot(*(torch.tensor(maze.trail).T + 0.45) * CELL, "w.-")
    won = sum(maze.reward for maze in mazes) / len(mazes)
    return [run.report("PacMan-Maze", f"won {won:.1%} of {len(mazes):,} games after {options.episodes} episodes")]


if __name__ == "__main__":
    main()
