"""PacMan-Maze: learn to see the actor, the goal and the enemies from pixels and the reward at the end of a game."""

import copy
import random
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import pecten
from examples import training
from examples.pacman.maze import CELL, CELLS, Maze

HORIZON = 15  # Moves after the first, as in the program.


def scorer(provenance: str, *outputs: str) -> pecten.Module:
    somewhere = pecten.InputMapping(CELLS, disjunctive=True)
    step = pecten.InputMapping({0: range(HORIZON), 1: range(4)}, disjunctive_dim=1)
    return pecten.Module(
        file=Path(__file__).with_name("pacman.scl"),
        provenance=provenance,
        input_mappings={"actor": somewhere, "goal": somewhere, "enemy": CELLS, "step": step},
        output_mappings=dict.fromkeys(outputs, range(4)),
    )


class Agent(nn.Module):
    def __init__(self, provenance: str | None) -> None:
        super().__init__()
        # Each output sees one cell. Standardising over the maze stops "no enemy anywhere" from being learnt.
        features = [nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.AvgPool2d(3), nn.InstanceNorm2d(16)]
        self.see = nn.Sequential(*features, nn.Conv2d(16, 3, 1, bias=False))
        nn.init.zeros_(self.see[-1].weight)  # A confident first guess, such as an enemy for the actor, would stay.
        self.optimiser = torch.optim.Adam(self.parameters(), 1e-2)
        self.all_walks = scorer(provenance or "diffaddmultprob", "next_action", "caught")
        self.best_walk = scorer("diffmaxmultprob", "next_action")

    def _score(self, logic: pecten.Module, images: Tensor, step: float) -> Any:
        actor, goal, enemy = self.see(images).flatten(2).unbind(1)
        steps = torch.full((len(images), HORIZON, 4), step)
        return logic(actor=actor.softmax(1), goal=goal.softmax(1), enemy=(2 * enemy - 2).sigmoid(), step=steps)

    def loss(self, befores: Tensor, actions: Tensor, afters: Tensor, rewards: Tensor) -> Tensor:
        """Over all walks, `next_action` is the chance of winning by a move and random ones after it."""
        with torch.no_grad():
            later = self._score(self.all_walks, afters, 0.25)["next_action"].mean(1)
        scores, moves = self._score(self.all_walks, befores, 0.25), (torch.arange(len(actions)), actions)
        error = training.cross_entropy(scores["next_action"][moves], torch.where(rewards == 0, later, rewards > 0))
        # Wins alone are too few to show who the actor is; random play is caught five times as often.
        return error + training.cross_entropy(scores["caught"][moves], rewards < 0)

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
    return sum(game.reward > 0 for game in games) / len(games)


def learn(train: list[Maze], validation: list[Maze], provenance: str | None) -> tuple[Agent, training.Run]:
    agent, run, capable = Agent(provenance), training.Run(), False
    # Winning and losing moves are rare and carry all the signal, so each kind is replayed as often as the others.
    memories: dict[int, list[Any]] = {1: [], -1: [], 0: []}
    for episode, maze in enumerate(training.progress(train, "Playing"), 1):
        with run.timed():
            after = maze.image()
            while not maze.over:
                before, explores = after, not capable or random.random() < 0.2
                action = random.randrange(4) if explores else agent.choose(before[None])[0]
                maze.act(action)
                after = maze.image()
                memories[maze.reward].append((before, action, after, maze.reward))
            for _ in range(4 if min(map(len, memories.values())) >= 5 else 0):
                moves = [move for kind in memories.values() for move in random.choices(kind, k=10)]
                run.descend(agent.optimiser, agent.loss(*torch.utils.data.default_collate(moves)))
        if episode % 100 == 0:
            # An agent that has mistaken who is who seldom recovers. A new one learns from the same memories.
            score = won(play(agent, validation))
            print(f"Episode {episode}: validation {score:.1%}", flush=True)
            capable = score >= 0.5
            if not capable and episode + 100 <= len(train):
                print("The network starts afresh")
                agent = Agent(provenance)
    return agent, run


def main(arguments: list[str] | None = None) -> list[training.Run]:
    options = training.parser(__doc__, train=500, validation=100, test=1_000).parse_args(arguments)
    train, validation, test = training.splits(options, lambda count, split: [Maze(split) for _ in range(count)])
    agent, run = learn(train, validation, options.provenance)
    games = play(agent, test)
    if options.picture:
        with training.picture(options.picture, 4, size=(8, 2.3)) as columns:
            for axes, maze, game in zip(columns, test, games):
                outcome = f"{'won' if game.reward > 0 else 'lost'} at move {len(game.trail) - 1}"
                training.show(axes, maze.image().permute(1, 2, 0).clamp(0, 1), outcome)
                axes.plot(*(torch.tensor(game.trail).T + 0.45) * CELL, "w.-")
    result = f"won {won(games):.1%} of {len(games):,} {options.scored} games after {len(train)} episodes"
    return [run.report("PacMan-Maze", result)]


if __name__ == "__main__":
    main()
