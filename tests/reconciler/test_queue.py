"""The work queue's promises."""

import asyncio
from collections import Counter

from reconciler import metrics
from reconciler.queue import WorkQueue, aside
from tests.reconciler.kube.support import running, until


async def test_a_key_has_one_pass_at_a_time_and_one_more_if_added_meanwhile():
    queue, passes, go_on = WorkQueue("test"), [], asyncio.Event()

    async def handler(key):
        passes.append(key)
        if key == "a":
            await go_on.wait()

    queue.add("a")
    queue.add("a")
    async with running(queue.run(handler, workers=4)):
        await until(lambda: passes)
        for key in "aab":
            queue.add(key)
        await until(lambda: passes == ["a", "b"])
        go_on.set()
        await until(lambda: len(passes) == 3)
        queue.add("c")
        await until(lambda: passes == ["a", "b", "a", "c"])


async def test_the_earliest_request_wins_and_a_handler_can_ask_for_another_pass():
    queue, passes = WorkQueue("test"), Counter()

    async def handler(key):
        passes[key] += 1
        return 0.01 if key == "again" and passes[key] < 3 else None

    for key, delay in (("a", 3600), ("a", 0.01), ("b", 0.01), ("b", 3600), ("later", 3600), ("again", 0)):
        queue.add(key, delay)
    async with running(queue.run(handler)):
        await until(lambda: passes == {"a": 1, "b": 1, "again": 3})


async def test_a_failing_key_backs_off_and_holds_up_no_other(caplog):
    queue, passes = WorkQueue("failing"), []

    async def handler(key):
        passes.append(key)
        if key == "bad" and passes.count(key) < 3:
            raise RuntimeError("boom")

    queue.add("bad")
    queue.add("good")
    async with running(queue.run(handler)):
        await until(lambda: passes == ["bad", "good", "bad", "bad"])

    assert caplog.messages == ["bad: boom; retrying in 0.25 s", "bad: boom; retrying in 0.5 s"]
    assert (
        metrics.REGISTRY.get_sample_value("flink_reconciler_reconcile_errors_total", {"queue": "failing"})
        == 2
    )


async def test_passes_that_step_aside_free_their_workers_and_then_take_turns_again():
    queue, done, answer = WorkQueue("test"), [], asyncio.Event()
    working = most = 0

    async def slow_call():
        async with aside():
            await answer.wait()

    async def handler(key):
        nonlocal working, most
        if key != "quick":
            await asyncio.gather(slow_call(), slow_call())
        working += 1
        most = max(most, working)
        await asyncio.sleep(0.01)
        working -= 1
        done.append(key)

    for key in (*range(10), "quick"):
        queue.add(key)
    async with running(queue.run(handler, workers=2)):
        await until(lambda: done == ["quick"])
        answer.set()
        await until(lambda: len(done) == 11)

    assert most == 2


async def test_urgent_keys_and_follow_ups_go_ahead_of_a_backlog_and_cannot_starve_it():
    queue, passes = WorkQueue("test"), []

    async def handler(key):
        passes.append(key)
        return 0 if key == "a" and passes.count(key) < 3 else None

    for key in "abcde":
        queue.add(key)
    queue.add("e", urgent=True)
    async with running(queue.run(handler)):
        await until(lambda: len(passes) == 7)
    assert "".join(passes) == "eaabacd"


async def test_an_urgent_pass_does_not_wait_for_a_backlog_of_passes_that_step_aside():
    queue, steps, marks = WorkQueue("test"), [], []

    async def handler(key):
        if key == 100:
            queue.add("edit", urgent=True)
            marks.append(len(steps))
        for _ in range(3):
            steps.append(key)
            async with aside():
                await asyncio.sleep(0)
        if key == "edit":
            marks.append(len(steps))

    for key in range(1000):
        queue.add(key)
    async with running(queue.run(handler, workers=50)):
        await until(lambda: len(marks) == 2)
    assert marks[1] - marks[0] < 20
