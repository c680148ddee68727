"""The driver's loop for a table: one environment, in this process, without Ray or torch."""

import math
import time

import numpy as np

from actors.envs.gymenv import MAX_ONE_HOT, GymEnv
from actors.envs.vector import draw_seed
from learner.spec import NetworkSpec, Weights
from learner.tabular import Table
from qfleet.config.resolve import ResolvedConfig
from qfleet.config.schema import TabularRun
from qfleet.errors import QfleetError
from qfleet.monitoring.display import Display
from qfleet.results import Result
from qfleet.storage.checkpoints import Snapshot
from qfleet.storage.run_dir import RunDir
from qfleet.training.run import Progress, Session
from qfleet.training.scheduler import EvalScheduler

_LOG_GAMES = 100  # at least, as in the textbook's plots
_LOG_ROWS = 200  # at most, of a budget of episodes
_CHECKPOINT_SECONDS = 30


def train(config: ResolvedConfig[TabularRun], display: Display, started: float) -> Result:
    settings, spaces = config.settings, config.spaces
    if spaces.states is None:
        raise QfleetError(
            f"{config.env.name} has no discrete states, so it fits no table; "
            "leave out `tabular` to train a network."
        )
    if not spaces.one_hot:
        raise QfleetError(
            f"{config.env.name} has over {MAX_ONE_HOT:,} states, too many for a table."
        )
    network = NetworkSpec([spaces.states], spaces.actions, states=True)
    run = RunDir.choose(settings)
    session = Session(config, network, settings.tabular.gamma, run, display, started)
    with session.opened():
        table = Table(settings.tabular, spaces.states, spaces.actions, settings.seed)
        if start := session.resume():
            table.restore(start.learner)
        method = f"{settings.tabular.rule} rule, {settings.tabular.explore} exploration"
        session.announce({"Table": f"{spaces.states:,} by {spaces.actions}, {method}"})
        _learn(session, settings, table)
        return session.conclude()


def _learn(session: Session, settings: TabularRun, table: Table) -> None:
    tally, evaluator, env = session.tally, session.evaluator, GymEnv(session.config.env)
    env.reset(draw_seed(settings.seed, tally.steps))
    max_steps, saved = settings.steps or math.inf, time.monotonic()
    schedule = EvalScheduler(settings, tally)
    log_games = max(_LOG_GAMES, (settings.episodes or 0) // _LOG_ROWS)

    def weights() -> Weights:
        return {"head.weight": np.ascontiguousarray(table.q_values.T, np.float32)}

    def log() -> None:
        session.update(Progress(tally.steps, updates=tally.steps, samples=tally.steps))
        values = {}
        if settings.tabular.explore == "epsilon":
            values["charts/epsilon"] = table.epsilon(tally.episodes)
        if evaluator.solver:
            values["exact/q_error"] = evaluator.solver.q_error(table.q_values)
        session.log(values, "" if tally.rewarded else "no reward seen yet")

    while not (session.stop or evaluator.reached or tally.spent() or tally.steps >= max_steps):
        score, length = _play(env, table, tally.episodes, settings.lake.hole_penalty)
        tally.steps += length
        tally.rewarded |= bool(score)
        tally.add([(score, length)])
        if tally.episodes % log_games == 0:
            log()
            if schedule.due(evaluator.last_steps):
                policy = session.policy(weights(), tally.steps)
                verdict = evaluator.assess(policy, schedule.begin(lambda: bool(session.stop)))
                schedule.end(verdict.score.steps if verdict else None)
                session.record(verdict)
        if time.monotonic() - saved >= _CHECKPOINT_SECONDS:
            session.saver()(Snapshot(table.state(), None), weights())
            saved = time.monotonic()
    log()
    session.saver()(Snapshot(table.state(), None), weights())


def _play(env: GymEnv, table: Table, episode: int, hole_penalty: float) -> tuple[float, int]:
    """Learn from one episode. Returns its score and length."""
    state, score, length = env.state(env.reset()), 0.0, 0
    while True:
        action = table.choose(state, episode)
        obs, reward, terminated, truncated = env.step(action)
        next_state, score, length = env.state(obs), score + reward, length + 1
        learned = reward - hole_penalty * (terminated and not reward)
        table.update(state, action, learned, next_state, terminated)
        if terminated or truncated:
            return score, length
        state = next_state
