import threading

import pytest

from workbench.backends.protocol import Progress
from workbench.runs.jobs import Job, Jobs
from workbench.types.errors import InputError


def test_a_job_is_listed_with_its_progress_until_it_is_stopped():
    jobs, job, seen, halfway = Jobs(), Job("count"), [], threading.Event()

    def work(stop):
        yield Progress("Counting", 0.5)
        halfway.set()
        stop.wait(30)
        yield "what it had"

    jobs.start(job, work, seen.append, lambda: seen.append("end"))
    assert halfway.wait(30)
    assert (jobs.running, job.progress.fraction) == ([job], 0.5)
    jobs.stop(job.id)
    assert job.wait(30)
    assert (seen[1:], jobs.running, job.error) == (["what it had", "end"], [], None)


@pytest.mark.parametrize(("raised", "code"), [(InputError("bad"), ""), (KeyError("bug"), "page.crashed")])
def test_a_failure_ends_the_job_and_closes_its_work(raised, code):
    jobs, job, closed = Jobs(), Job("fail"), []

    def work(_stop):
        try:
            yield 1
        finally:
            closed.append(True)

    def fail(_event):
        raise raised

    jobs.start(job, work, fail, lambda: None)
    assert job.wait(30)
    assert (job.error.code, closed, jobs.running) == (code, [True], [])
