"""Forks, signals, gevent, the GIL and sheer numbers, each in a process of its own."""

import pytest

from servers import Port


def test_a_forked_child_neither_frees_nor_has_its_parents_hold(run, sidecar):
    program = """
        client = sidelock.Client()
        with client.lock("x") as hold:
            if not os.fork():
                try:
                    hold.check()
                except sidelock.LostError as loss:
                    print(loss.cause, hold.lost.is_set())
                with client.lock("old"), sidelock.Client().lock("new"):
                    print("locked")
                sys.exit()
            print(os.wait()[1], client.check("x", hold.fencing_token))
    """
    assert run(sidecar.address, program) == ["forked", "True", "locked", "0", "True"]


def test_a_child_does_not_hide_its_parents_death(run, sidecar):
    program = """
        with sidelock.Client().lock("x", ttl=600, release_on_disconnect=True):
            if os.fork():
                os._exit(0)
            signal.pause()
    """
    run(sidecar.address, program)
    sidecar.wait_for_tickets("x", 0)


@pytest.mark.parametrize("is_lone", [False, True])
def test_an_interrupt_at_any_line_leaves_no_lock(run, dev_address, is_lone):
    """Every error is kept with its traceback, as an error tracker would."""
    program = f"""
        import itertools
        client, errors = sidelock.Client(), []

        def trace(frame, event, _):
            global left
            if not frame.f_globals["__name__"].startswith("sidelock"):
                return None
            if (left := left - 1) < 0:
                raise KeyboardInterrupt
            return trace

        for step in itertools.count():
            if {is_lone}:  # A thread that has just unlocked uses the socket itself.
                for _ in range(3):
                    with client.lock("x"):
                        pass
            else:
                client.check("x", 1)
            left = step
            try:
                sys.settrace(trace)
                with client.lock("x", ttl=600) as hold:
                    pass
                break
            except KeyboardInterrupt as error:
                errors.append(error)
            finally:
                sys.settrace(None)
            with client.lock("x", wait=20):
                pass
        print(len(errors))
    """
    assert int(run(dev_address, program)[0]) > 100


def test_signals_at_random_moments_leave_no_lock(run, dev_address):
    program = """
        import random
        dice, client, errors = random.Random(1), sidelock.Client(), []
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        while len(errors) < 200:
            try:
                signal.setitimer(signal.ITIMER_REAL, dice.uniform(1e-5, 5e-3))
                for _ in range(50):  # Python drops an exception that lands in a finalizer.
                    with client.lock("x", ttl=600) as hold:
                        pass
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt as error:
                errors.append(error)
        with client.lock("x", wait=20):
            print("free")
    """
    assert run(dev_address, program) == ["free"]


@pytest.mark.parametrize("before_the_patch", ["", "sidelock.Client().leader('x')"])
def test_greenlets_take_turns_and_hear_of_a_loss(run, dev_address, before_the_patch):
    program = f"""
        {before_the_patch}
        import gevent.monkey
        gevent.monkey.patch_all(ssl=False)
        client, count, told = sidelock.Client(), 0, threading.Event()

        @client.lock("x", wait=60)
        def add():
            global count
            seen = count
            time.sleep(0.001)
            count = seen + 1

        gevent.joinall([gevent.spawn(add) for _ in range(50)], raise_error=True)
        try:
            with client.lock("x", max_hold=1, on_lost=lambda _: told.set()) as hold:
                print(count, hold.lost.wait(30), told.wait(30))
        except sidelock.LostError:
            print("lost")
    """
    assert run(dev_address, program) == ["50", "True", "True", "lost"]


def test_three_hundred_tasks_take_turns_beside_one_thread(run, dev_address):
    program = """
        client, count, threads = sidelock.aio.Client(), 0, set()

        async def add():
            global count
            async with client.lock("x"):
                seen = count
                threads.update(os.listdir("/proc/self/task"))
                await asyncio.sleep(0)
                count = seen + 1

        async def main():
            await asyncio.gather(*(add() for _ in range(300)))

        asyncio.run(main())
        print(count, len(threads) <= 20)
    """
    assert run(dev_address, program) == ["300", "True"]


@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.slow)])
def test_many_holds_are_taken_kept_and_freed_with_few_threads(run, dev_address, count):
    ttl = 4 if count < 1000 else 20
    program = f"""
        import contextlib
        client = sidelock.Client()
        with contextlib.ExitStack() as stack:
            holds = [stack.enter_context(client.lock(str(n), ttl={ttl})) for n in range({count})]
            time.sleep({ttl})
            for hold in holds:
                hold.check()
            print(len(os.listdir("/proc/self/task")))
        print(any(client.check(str(n), holds[n].fencing_token) for n in range(0, {count}, 50)))
    """
    threads, is_any_held = run(dev_address, program, limit=600)
    assert int(threads) <= 20 and is_any_held == "False"


@pytest.mark.parametrize(("ttl", "pause"), [(3, 4), pytest.param(10, 13, marks=pytest.mark.slow)])
def test_renewals_that_arrive_while_c_code_keeps_the_gil_count(run, sidecar, ttl, pause):
    program = f"""
        import ctypes
        with sidelock.Client().lock("x", ttl={ttl}) as hold:
            ctypes.PyDLL(None).sleep({pause})
            hold.check()
    """
    run(sidecar.address, program)
    assert sidecar.tickets("x") == {}


def test_a_pause_of_the_app_does_not_use_up_its_patience(run):
    program = """
        import ctypes
        threading.Timer(0.1, ctypes.PyDLL(None).sleep, [1]).start()
        started = time.monotonic()
        try:
            sidelock.Client(patience=1).lock("x")(print)()
        except sidelock.UnavailableError:
            print(time.monotonic() - started)
    """
    nobody = Port()
    assert float(run(nobody.address, program)[0]) > 1.7


def test_an_exit_waits_for_the_unlock_of_a_dropped_hold(run, sidecar):
    run(sidecar.address, 'sidelock.Client().lock("x", ttl=600).__enter__()')
    sidecar.wait_for_tickets("x", 0)


def test_a_hold_that_is_collected_on_the_clients_own_thread_stops_nothing(run, dev_address):
    program = """
        import gc
        from sidelock._reactor import current_reactor
        client = sidelock.Client()

        def work():
            with client.lock("x", ttl=600):
                yield

        gc.disable()
        cycle = [work()]
        next(cycle[0])
        cycle.append(cycle)
        del cycle
        current_reactor().post(gc.collect)
        with client.lock("x", wait=20):
            print("free")
    """
    assert run(dev_address, program, limit=60) == ["free"]


def test_a_lock_can_be_taken_while_the_interpreter_exits(run, dev_address):
    program = """
        import atexit
        job = sidelock.Client().lock("x", wait=0)(lambda: print("ran"))
        job()
        atexit.register(job)
    """
    assert run(dev_address, program) == ["ran", "ran"]


def test_the_lost_event_needs_neither_the_clients_thread_nor_the_loop_to_have_run(run, dev_address):
    program = """
        async def main():
            blocking = sidelock.Client().lock("x", max_hold=1).__enter__()
            in_loop = await sidelock.aio.Client().lock("y", max_hold=1).__aenter__()
            # No other thread gets the GIL until this one waits.
            sys.setswitchinterval(60)
            end = time.monotonic() + 1
            time.sleep(0.1)
            while time.monotonic() < end:
                pass
            print(blocking.lost.is_set(), in_loop.lost.is_set())

        asyncio.run(main())
    """
    assert run(dev_address, program) == ["True", "True"]


def test_the_stubs_work_beside_the_client(run, dev_address):
    program = """
        import grpc
        from sidelock.v1 import election_pb2_grpc, lock_pb2, lock_pb2_grpc
        with sidelock.Client().lock("x") as hold:
            options = [("grpc.enable_http_proxy", 0)]
            with grpc.insecure_channel(os.environ["SIDELOCK_ADDR"], options) as channel:
                reply = lock_pb2_grpc.LockServiceStub(channel).Lock(lock_pb2.LockRequest(name="y"))
        print(reply.grant.fencing_token > hold.fencing_token)
    """
    assert run(dev_address, program) == ["True"]
