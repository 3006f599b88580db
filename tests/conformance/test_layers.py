"""Partitions and once."""

import json
import time
from collections import Counter

import pytest

from servers import DIRECT, PATIENCE, wait_until

MINUTE = 60_000
WORKERS = "g/partitions/workers"


class Worker:
    """Follows what one call of `partitions` says that it runs."""

    def __init__(self, call):
        self.call, self.tokens, self.starts, self.stops = call, {}, Counter(), Counter()

    def running(self):
        while not self.call.is_silent():
            self._hear(*self.call.next())
        return set(self.tokens)

    def wait_for(self, count):
        wait_until(lambda: len(self.running()) == count, f"{count} partitions", limit=90)
        return self.running()

    def leave(self):
        self.call.send("cancel")
        self.wait_until_left()

    def wait_until_left(self):
        while (answer := self.call.next()) != ["cancelled"]:
            self._hear(*answer)
        assert not self.tokens, "the call returned while its work ran"
        self.call = None

    def leave_slowly(self):
        numbers = self.running()
        self.call.send("cancel")
        self.wait_for(0)
        for number in numbers:
            self.call.send("end", str(number))
        self.wait_until_left()

    def _hear(self, word, *rest):
        if word == "queued":
            return
        assert word in ("start", "stop"), f"{word} {' '.join(rest)}"
        number = int(rest[0])
        if word == "start":
            self.tokens[number] = int(rest[1])
            self.starts[number] += 1
        else:
            del self.tokens[number]
            self.stops[number] += 1


@pytest.fixture
def join():
    """Takes the workers away afterwards, or they would join at the next test's sidecar."""
    workers = []

    def start(stage, count, **args):
        workers.append(Worker(stage.start("partitions", "g", count=count, **args)))
        return workers[-1]

    yield start
    for worker in workers:
        if worker.call:
            worker.call.send("cancel")


def settle(workers, count):
    def is_even():
        shares = [worker.running() for worker in workers]
        sizes = [len(share) for share in shares]
        numbers = sorted(number for share in shares for number in share)
        return numbers == list(range(count)) and max(sizes) - min(sizes) <= 1

    wait_until(is_even, "even shares", limit=90)
    return [worker.running() for worker in workers]


def test_a_join_moves_partitions_only_to_the_newcomer_and_a_departure_only_its_own(stage, join):
    first = join(stage, 7)
    first.wait_for(7)
    oldest_token = dict(first.tokens)
    second = join(stage, 7)
    settle([first, second], 7)
    third = join(stage, 7)
    before = settle([first, second, third], 7)
    assert all(token > oldest_token[number] for number, token in third.tokens.items())
    assert (first.starts.total(), second.starts.total(), third.stops.total()) == (7, 3, 0)

    second.leave()

    after = settle([first, third], 7)
    assert after[0] >= before[0] and after[1] >= before[2]
    assert (first.stops.total(), third.stops.total()) == (4, 0)
    first.leave()
    third.wait_for(7)
    third.leave()
    names = [WORKERS, *(f"g/partitions/{number}" for number in range(7))]
    wait_until(lambda: not any(stage.is_held(name) for name in names), "all to be unlocked")


def test_a_partition_moves_only_after_its_work_has_ended(stage, join):
    slow = join(stage, 2, slow=True, ttl=2000)
    slow.wait_for(2)
    newcomer = join(stage, 2)
    (kept,) = slow.wait_for(1)

    time.sleep(2.5)  # Past the ttl, so the hold has to be renewed while its work stops.
    assert newcomer.running() == set()
    slow.call.send("end", str(1 - kept))

    assert newcomer.wait_for(1) == {1 - kept}
    slow.leave_slowly()
    newcomer.wait_for(2)


def test_one_slow_partition_of_a_leaver_does_not_hold_up_its_others(stage, join):
    leaver = join(stage, 4, slow=True)
    leaver.wait_for(4)
    heir = join(stage, 4)
    slowest, other = sorted(leaver.wait_for(2))
    for number in leaver.stops:
        leaver.call.send("end", str(number))
    heir.wait_for(2)

    leaver.call.send("cancel")
    leaver.wait_for(0)
    leaver.call.send("end", str(other))

    assert slowest not in heir.wait_for(3)
    leaver.call.send("end", str(slowest))
    leaver.wait_until_left()
    heir.wait_for(4)


@pytest.mark.parametrize("ending", ["fail", "end"])
def test_work_that_ends_starts_again_after_a_pause_under_the_same_hold(stage, join, ending):
    worker = join(stage, 2)
    worker.wait_for(2)
    tokens, ended = dict(worker.tokens), time.monotonic()

    worker.call.send(ending, "1")

    assert worker.call.expect("start") == f"1 {tokens[1]}"
    assert time.monotonic() - ended > 0.9
    worker.leave()


def test_a_lost_partition_stops_and_is_taken_again(stage, join):
    worker = join(stage, 2)
    worker.wait_for(2)
    tokens = dict(worker.tokens)

    stage.remove_key("g/partitions/1")

    assert worker.call.expect("stop") == "1"
    number, token = map(int, worker.call.expect("start").split())
    assert number == 1 and token > tokens[1]
    worker.leave()


def test_a_lost_membership_stops_all_work_and_the_worker_joins_again(stage, join):
    worker = join(stage, 3)
    worker.wait_for(3)

    stage.remove_key(WORKERS)

    wait_until(lambda: len(worker.running()) == 3 and worker.starts.total() == 6, "a new start")
    assert worker.stops == Counter(range(3))
    worker.leave()


def test_a_worker_that_joins_again_waits_for_its_own_earlier_work(stage, join):
    slow = join(stage, 1, slow=True)
    slow.wait_for(1)
    stage.remove_key("g/partitions/0")
    slow.wait_for(0)

    stage.remove_key(WORKERS)

    wait_until(lambda: stage.is_held("g/partitions/0"), "a new hold")
    time.sleep(1.5)
    assert slow.running() == set()
    slow.call.send("end", "0")
    slow.wait_for(1)
    slow.leave_slowly()


def test_a_partition_that_comes_back_does_not_seem_to_wait_for_itself(app, sidecar, join):
    slow = join(app, 2, slow=True)
    slow.wait_for(2)
    visitor = join(app, 2)
    (kept,) = slow.wait_for(1)

    visitor.leave()

    def owners():
        url = f"http://{sidecar.address}/v1/queue?name=g/partitions/{1 - kept}"
        with DIRECT.open(url, None, PATIENCE) as reply:
            tickets = json.load(reply)["queue"]["tickets"]
        # The visitor's ticket may outlast its call, and has another note.
        return [it["owner"] for it in tickets if it["note"] == tickets[0]["note"]]

    wait_until(lambda: len(owners()) == 2, "the worker to queue behind its own hold")
    assert len(set(owners())) == 2
    slow.call.send("end", str(1 - kept))
    slow.wait_for(2)
    slow.leave_slowly()


def test_a_spare_outlasts_an_outage_that_is_longer_than_its_patience(app, sidecar, join):
    active = join(app, 1, ttl=MINUTE)
    active.wait_for(1)
    app.hold("warm-up", patience=1000, wait=MINUTE).unlock()
    spare = join(app, 1, ttl=2000, patience=1000, on_queued=True)
    spare.call.expect("queued")

    sidecar.kill()
    time.sleep(2)
    sidecar.start()

    active.leave()
    spare.wait_for(1)
    spare.leave()


def test_a_worker_with_another_count_waits_for_the_group_to_leave(stage, join):
    old = join(stage, 2)
    old.wait_for(2)

    new = join(stage, 3, on_queued=True)

    new.call.expect("queued")
    assert (old.running(), new.running()) == ({0, 1}, set())
    old.leave()
    new.wait_for(3)
    new.leave()


@pytest.mark.parametrize("count", [0, 16_385])
def test_a_bad_count_is_refused(stage, count):
    assert "partitions" in stage.start("partitions", "g", count=count).expect("refused")


def test_a_worker_that_cannot_join_at_first_fails(app, spare_port):
    call = app.start("partitions", "g", count=2, addr=spare_port.address, patience=300)

    call.expect("unavailable")


def test_work_goes_on_through_a_restart_of_the_sidecar_and_shares_still_move(app, sidecar, join):
    first = join(app, 4, ttl=MINUTE)
    first.wait_for(4)

    sidecar.kill()
    sidecar.start()
    second = join(app, 4)

    settle([first, second], 4)
    assert (first.starts.total(), first.stops.total()) == (4, 2)
    first.leave()
    second.leave()


def once(stage, **args):
    return stage.start("once", "job", **{"keep": MINUTE, **args})


def running(call):
    call.expect("running")
    return call


def test_one_caller_runs_and_all_get_its_result(stage):
    runner = running(once(stage))
    waiters = [once(stage, on_queued=True) for _ in range(2)]
    for waiter in waiters:
        waiter.expect("queued")

    assert runner.send("return", "42").expect("ran") == "42"

    assert [waiter.expect("done") for waiter in waiters] == ["42", "42"]
    wait_until(lambda: not stage.is_held("job"), "the lock to be free")
    with stage.taken("job"):
        assert once(stage).expect("done") == "42"


def test_after_a_failure_the_next_caller_runs(stage):
    runner, waiter = running(once(stage)), once(stage, on_queued=True)
    waiter.expect("queued")

    runner.send("fail").expect("failed")

    assert running(waiter).send("return", "second").expect("ran") == "second"


def test_work_that_has_lost_its_lock_is_not_recorded(stage):
    runner = running(once(stage))

    stage.remove_key("job")

    runner.expect("was_lost")
    running(once(stage)).send("return", "again").expect("ran")


def test_work_that_was_cancelled_is_not_recorded(stage):
    runner = running(once(stage, cancellable=True))

    runner.send("cancel").expect("cancelled")

    running(once(stage)).send("return", "again").expect("ran")


def test_the_work_runs_again_after_keep(stage):
    running(once(stage, keep=500)).send("return", "old").expect("ran")

    stage.advance(600)

    assert running(once(stage)).send("return", "new").expect("ran") == "new"
    assert once(stage).expect("done") == "new"


def test_a_caller_can_give_up_waiting(stage):
    runner = running(once(stage))

    once(stage, wait=0).expect("busy")

    runner.send("return", "x").expect("ran")


def test_a_wait_bounds_an_outage_as_it_does_for_a_lock(app, sidecar):
    for client in ({}, {"patience": 1000}):
        app.hold("warm-up", wait=MINUTE, **client).unlock()
    sidecar.kill()
    started = time.monotonic()

    impatient, patient = once(app, wait=2000, patience=1000), once(app, wait=0)

    impatient.expect("unavailable")
    assert time.monotonic() - started > 2.9
    patient.expect("unavailable")
    assert 4.9 < time.monotonic() - started < 25


@pytest.mark.parametrize("size", [0, 4096])
def test_a_result_has_up_to_4_kib(stage, size):
    assert running(once(stage)).send("return_bytes", str(size)).expect("ran") == "x" * size

    assert once(stage).expect("done") == "x" * size


def test_work_with_too_large_a_result_fails_for_all_and_does_not_run_again(stage):
    assert "result" in running(once(stage)).send("return_bytes", "100000").expect("refused")

    assert "result" in once(stage).expect("refused")


@pytest.mark.parametrize("keep", [0, 367 * 24 * 60 * MINUTE])
def test_a_bad_keep_is_refused_before_the_work(stage, keep):
    assert "keep" in once(stage, keep=keep).expect("refused")


def test_work_that_ends_during_a_restart_of_the_sidecar_is_recorded(app, sidecar):
    runner = running(once(app, ttl=MINUTE))

    sidecar.kill()
    runner.send("return", "kept")
    sidecar.start()

    assert runner.expect("ran") == "kept"
    assert once(app).expect("done") == "kept"
