"""PacMan-Maze: learn to see the actor, the goal and the enemies from pixels and the reward at the end of a game."""

import copy
import random
from pathlib import Path

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.pacman.maze import CELL, CELLS, Maze


def scorer(provenance: str) -> pecten.Module:
    return pecten.Module(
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

    def _score(self, logic: pecten.Module, images: Tensor, step: float) -> Tensor:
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


def play(agent: Agent, mazes: list[Maze]) -> list[Maze]:
    """Play a copy of each maze to its end."""
    games = copy.deepcopy(mazes)
    while playing := [game for game in games if not game.over]:
        for game, action in zip(playing, agent.choose(torch.stack([game.image() for game in playing]))):
            game.act(action)
    return games


def won(games: list[Maze]) -> float:
    return sum(game.reward for game in games) / len(games)


def learn(agent: Agent, train: list[Maze], validation: list[Maze]) -> training.Run:
    episodes = len(train)
    run, optimiser = training.Run(episodes), torch.optim.Adam(agent.parameters(), 5e-3)
    # Winning and losing moves are rare and carry all the signal, so each kind is replayed as often as the others.
    wins, losses, others = [], [], []
    for episode, maze in enumerate(training.progress(train, "Playing")):
        with run.timed():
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
        if (episode + 1) % 100 == 0:
            print(f"Episode {episode + 1}: validation {won(play(agent, validation)):.1%}", flush=True)
    return run


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, train=300, validation=100, test=1_000).parse_args(arguments)
    train, validation, test = training.splits(options, lambda count, split: [Maze(split) for _ in range(count)])
    agent = Agent()
    run = learn(agent, train, validation)
    games = play(agent, test)
    if options.picture:
        with training.picture(options.picture, 4, size=(8, 2.3)) as columns:
            for axes, maze, game in zip(columns, test, games):
                outcome = f"{'won' if game.reward else 'lost'} at move {len(game.trail) - 1}"
                training.show(axes, maze.image().permute(1, 2, 0).clamp(0, 1), outcome)
                axes.plot(*(torch.tensor(game.trail).T + 0.45) * CELL, "w.-")
    result = f"won {won(games):.1%} of {len(games):,} {options.scored} games after {len(train)} episodes"
    return [run.report("PacMan-Maze", result)]


if __name__ == "__main__":
    main()
