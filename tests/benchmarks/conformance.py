"""How long an exam takes, and whether correct components pass it seed after seed."""

import time

from tests.benchmarks.timing import Row, best_time, within
from tests.leastfav.testing import correct


def false_alarms(exam, seeds):
    start = time.perf_counter()
    alarms = sum(bool(exam.varied(seed=seed).run().failed) for seed in range(seeds))
    case = f"{exam.name}, mean of {seeds} seeds: {alarms} false alarms"
    return Row(case, (time.perf_counter() - start) / seeds, target="no false alarm", met=not alarms)


def measure(full=False):
    for case, exam in [
        ("check_model: a Laplace likelihood and simulator", correct.MODELS[0]),
        ("check_model: a normal model with nearly every ability", correct.MODELS[2]),
    ]:
        yield within(case, best_time(lambda exam=exam: exam.varied().run()), 10)
    for exam in correct.MODELS + correct.OTHERS:
        yield false_alarms(exam, 100 if full else 3)
