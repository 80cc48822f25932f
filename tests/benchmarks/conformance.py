"""How long an exam takes. With --full, also whether correct components pass seed after seed."""

from tests.benchmarks.timing import Row, best_time
from tests.leastfav.testing import correct


def measure(full=False):
    for case, exam in [
        ("check_model: a Laplace likelihood and simulator", correct.MODELS[0]),
        ("check_model: a normal model with nearly every ability", correct.MODELS[2]),
    ]:
        yield Row(case, best_time(lambda exam=exam: exam.varied().run()))
    for exam in (correct.MODELS + correct.OTHERS) * full:
        alarms = sum(bool(exam.varied(seed=seed).run().failed) for seed in range(100))
        print(f"{exam.name}: {alarms} false alarms in 100 seeds")
