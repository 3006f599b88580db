"""What partitions and once do beyond the conformance suite: threads, tasks and signals."""

import asyncio
import contextvars
import threading

import pytest

import sidelock
from sidelock.testing import FakeSidecar

WORKERS = "g/partitions/workers"


@pytest.fixture
def fake():
    with FakeSidecar() as fake:
        yield fake


def test_ctrl_c_keeps_a_partition_until_its_work_has_returned(run, dev_address):
    program = """
        client, held = sidelock.Client(), []

        def work(partition):
            held.append(partition.fencing_token)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            partition.stopped.wait()
            time.sleep(0.2)
            print(client.check("g/partitions/0", held[0]))

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            client.partitions("g", 1, work)
        except KeyboardInterrupt:
            print(client.check("g/partitions/0", held[0]))
    """
    assert run(dev_address, program) == ["True", "False"]


def test_partitions_run_as_greenlets_under_gevent(run, dev_address):
    program = """
        import gevent.monkey
        gevent.monkey.patch_all(ssl=False)
        stop, threads = threading.Event(), []

        def work(partition):
            threads.append(threading.get_native_id())
            if len(threads) == 50:
                stop.set()
            partition.stopped.wait()

        sidelock.Client().partitions("g", 50, work, stop=stop)
        print(len(threads), set(threads) == {os.getpid()})
    """
    assert run(dev_address, program) == ["50", "True"]


def test_closing_the_client_ends_a_worker_without_an_error(fake):
    client, errors, stops = fake.client(patience=60), [], []

    def work(partition):
        client.close()
        stops.append(partition.stopped.wait(60))

    client.partitions("g", 1, work, on_error=errors.append)

    assert (stops, errors) == ([True], [])
    with pytest.raises(sidelock.UnavailableError, match="closed"):
        client.partitions("g", 1, work)


def test_a_worker_outlives_a_callback_that_fails(fake, caplog):
    stop, errors = threading.Event(), []

    def work(_):
        if not errors:
            raise SystemExit("first")
        stop.set()

    def on_error(error):
        errors.append(str(error))
        raise ValueError("broken")

    fake.client(patience=60).partitions("g", 1, work, stop=stop, on_error=on_error)

    assert errors == ["first"] and "broken" in caplog.text


def test_each_start_of_the_work_has_a_signal_of_its_own(fake):
    stop, signals, seen = threading.Event(), [], []

    def work(partition):
        signals.append(partition.stopped)
        if len(signals) == 2:
            seen.extend(signal.is_set() for signal in signals)
            stop.set()

    fake.client(patience=60).partitions("g", 1, work, stop=stop)

    assert seen == [True, False]


def test_errors_are_logged_by_default(fake, caplog):
    stop = threading.Event()

    def work(_):
        stop.set()
        raise ValueError("no such tenant")

    fake.client(patience=60).partitions("g", 1, work, stop=stop)

    assert "g/partitions/0" in caplog.text and "no such tenant" in caplog.text


def test_tasks_have_the_callers_context_and_clean_up_through_repeated_cancellation(fake):
    tenant, seen = contextvars.ContextVar("tenant"), []

    async def main():
        async def work(partition):
            try:
                worker.cancel()
                await asyncio.Event().wait()
            finally:
                for _ in range(3):
                    worker.cancel()
                    await asyncio.sleep(0.01)
                partition.check()
                seen.append(tenant.get())

        tenant.set("shop")
        worker = asyncio.create_task(fake.aio_client(patience=60).partitions("g", 1, work))
        with pytest.raises(asyncio.CancelledError):
            await worker
        assert seen == ["shop"]

    asyncio.run(main())
    assert not fake.is_held("g/partitions/0") and not fake.is_held(WORKERS)


async def coroutine(_):
    raise AssertionError


def generator(_):
    yield


@pytest.mark.parametrize("work", [None, coroutine, generator])
def test_work_that_would_not_run_is_refused(fake, work):
    with pytest.raises(TypeError):
        fake.client().partitions("g", 1, work)
    with pytest.raises(TypeError):
        fake.client().once("job", 60, work)


@pytest.mark.parametrize("work", [coroutine, generator])
def test_work_that_has_not_run_is_not_recorded(fake, work):
    client = fake.client(patience=60)
    with pytest.raises(TypeError, match="after the call returns"):
        client.once("job", 60, lambda hold: work(hold))

    assert client.once("job", 60, lambda _: "é") == sidelock.Outcome(True, "é".encode())


def test_work_with_a_result_of_another_type_does_not_run_again(fake):
    client = fake.client(patience=60)
    with pytest.raises(TypeError, match="recorded as done"):
        client.once("job", 60, lambda _: {"sent": 3})

    assert client.once("job", 60, print) == sidelock.Outcome(False, b"")


def test_once_takes_no_option_that_would_let_work_run_twice(fake):
    with pytest.raises(TypeError, match="mode"):
        fake.client().once("job", 60, print, mode="shared")


def test_work_is_recorded_although_a_cancellation_follows_it(fake):
    client, callers = fake.aio_client(patience=60), []

    async def work(_):
        fake.unavailable(True)
        asyncio.get_running_loop().call_later(0.2, fake.unavailable, False)
        asyncio.get_running_loop().call_soon(callers[0].cancel)
        return "sent"

    async def main():
        callers.append(asyncio.current_task())
        await client.once("job", 60, work)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())

    assert asyncio.run(client.once("job", 60, work)) == sidelock.Outcome(False, b"sent")


def test_work_is_recorded_although_ctrl_c_follows_it(run):
    program = """
        from sidelock.testing import FakeSidecar
        fake = FakeSidecar()
        client, main = fake.client(patience=60), threading.main_thread().ident

        def interrupt():
            while sys._current_frames()[main].f_code.co_name != "get":
                time.sleep(0.01)
            signal.pthread_kill(main, signal.SIGINT)
            time.sleep(0.2)
            fake.unavailable(False)

        def work(_):
            fake.unavailable(True)
            threading.Thread(target=interrupt).start()
            return "sent"

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            client.once("job", 60, work)
        except KeyboardInterrupt:
            print(client.once("job", 60, print).result.decode())
    """
    assert run("", program) == ["sent"]
