import multiprocessing
import os
import threading
from concurrent.futures import CancelledError

import pytest

import lincls_jax as lc
from lincls_jax.backend import threads


def in_child(call, answers):
    try:
        call()
    except RuntimeError as error:
        answers.put(str(error))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("job", ["fit", "predict", "summary", "sweep"])
def test_a_forked_child_raises_at_once_and_names_spawn(job):
    exam, context = lc.data.exam_scores(), multiprocessing.get_context("fork")
    fitted, answers = lc.LogisticRegression().fit(exam.X, exam.y), context.Queue()
    call = {
        "fit": lambda: lc.GDA().fit(exam.X, exam.y),
        "predict": lambda: fitted.predict(exam.X),
        "summary": fitted.summary,
        "sweep": lambda: lc.sweep({"data": "exam_scores", "solvers": "newton"}),
    }[job]
    child = context.Process(target=in_child, args=(call, answers), daemon=True)
    child.start()
    assert "spawn" in answers.get(timeout=60)
    child.join()


def test_an_error_in_one_thread_stops_the_others_at_their_next_piece_of_work(monkeypatch):
    monkeypatch.setattr(threads, "n_cores", lambda: 2)
    started, stopped = threading.Event(), threading.Event()

    def work(i):
        if i == 0:
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        with pytest.raises(CancelledError):
            while True:
                threads.require_go_ahead()
        stopped.set()

    with pytest.raises(KeyboardInterrupt):
        list(threads.in_parallel(work, [0, 1]))
    assert stopped.is_set()
