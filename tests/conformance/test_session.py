"""What a client sends on its stream, by the rules of docs/clients/session.md."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from protocol import SESSION_PATH, kind
from servers import wait_until

# Nothing of this length runs out during a test.
LONG = 120_000


def test_all_calls_share_one_stream(app, relay):
    first = app.hold("a", addr=relay.address)
    second = app.lock("a", addr=relay.address, on_queued=True)
    second.expect("queued")
    app.lock("a", wait=0, addr=relay.address).expect("busy")
    app.lock("b", ttl=1, addr=relay.address).expect("refused")
    app.start("campaign", "e", value="v", addr=relay.address).granted().unlock()
    first.send("extend", f"ttl={LONG}").expect("ok")
    first.unlock()
    second.granted().unlock()
    app.hold("after-a-rest", addr=relay.address).unlock()

    assert relay.paths == [SESSION_PATH]
    assert len({it.lock.request_id for it in relay.sent("lock")} - {""}) == 5


def test_a_release_is_repeated_with_its_handle_and_no_resume_follows(app, sidecar, relay):
    holder = app.hold("a", ttl=LONG, addr=relay.address)
    entry = relay.entry("a")
    relay.cut()
    entry.wait_for("granted", 2)

    with relay.stalled():
        holder.send("unlock")
        entry.wait_for("released")
        relay.cut()

    # The repeat finds no hold, which is no loss.
    holder.expect("ok")
    app.hold("b", addr=relay.address).unlock()
    assert entry.actions() == ["lock", "resume", "release", "release"]
    handle = entry.wait_for("granted").grant.handle
    releases = [it.release for it in entry.sent("release")]
    assert [(it.handle, it.unused) for it in releases] == [(handle, False)] * 2


def test_a_release_without_a_grant_is_repeated_with_its_request(app, sidecar, warm_relay):
    relay = warm_relay
    with relay.stalled():
        waiter = app.lock("a", ttl=LONG, min_hold=LONG, addr=relay.address, cancellable=True)
        entry = relay.entry("a")
        entry.wait_for("granted")
        with relay.muted():
            waiter.send("cancel").expect("cancelled")
            entry.wait_for("release")
            relay.cut()

    sidecar.wait_for_tickets("a", 0)
    repeat = entry.wait_for("release", 2)
    assert repeat.unused
    assert repeat.lock.request_id == entry.wait_for("lock").request_id
    assert entry.actions() == ["lock", "release", "release"]


def test_a_grant_that_crosses_a_cancellation_is_freed_with_its_min_hold(app, sidecar, warm_relay):
    with warm_relay.stalled():
        waiter = app.lock("a", ttl=LONG, min_hold=LONG, addr=warm_relay.address, cancellable=True)
        entry = warm_relay.entry("a")
        entry.wait_for("granted")

        waiter.send("cancel").expect("cancelled")

        sidecar.wait_for_tickets("a", 0)
    assert entry.wait_for("release").unused


def test_a_new_stream_has_releases_then_resumes_then_locks(app, sidecar, relay):
    with sidecar.taken("waiting"):
        waiter = app.lock("waiting", addr=relay.address, on_queued=True)
        waiter.expect("queued")
        held, freed = (app.hold(name, ttl=LONG, addr=relay.address) for name in ("held", "freed"))
        with relay.muted():
            freed.send("unlock")
            relay.entry("freed").wait_for("release")
            relay.cut()
        freed.expect("ok")
        relay.entry("waiting").wait_for("lock", 2)

        ids = [relay.entry(name).id for name in ("waiting", "held", "freed")]
        actions = [kind(it) for it in relay.sessions[-1].commands if it.id in ids]
        assert actions == ["release", "resume", "lock"]
    waiter.granted().unlock()
    held.unlock()


def test_an_extend_has_its_own_id_and_is_repeated_after_a_break(app, relay):
    holder = app.hold("a", ttl=LONG, addr=relay.address)

    with relay.muted():
        holder.send("extend", f"ttl={2 * LONG}")
        wait_until(lambda: relay.sent("extend"), "the extend")
        relay.cut()

    holder.expect("ok")
    assert [it.extend.ttl.ToMilliseconds() for it in relay.sent("extend")] == [2 * LONG] * 2
    assert relay.entry("a").sent("extend") == []
    holder.unlock()


def test_a_hold_that_expires_on_the_client_is_abandoned_and_the_others_go_on(app, sidecar, relay):
    kept = app.hold("kept", ttl=LONG, release_on_disconnect=True, addr=relay.address)
    expiring = app.hold("a", ttl=1500, addr=relay.address)

    with relay.stalled():
        assert expiring.expect("lost") == "expired"
        sidecar.wait_for_tickets("a", 0)

    # The work may still be running, so only the app's unlock may free the name early.
    assert relay.entry("a").actions() == ["lock", "abandon"]
    expiring.send("unlock").expect("was_lost")
    relay.entry("a").wait_for("release")
    kept.send("check").expect("ok")
    kept.unlock()
    assert relay.paths == [SESSION_PATH]
    assert max(it.seq for it in relay.sent("ping")) > relay.entry("a").sent("lock")[0].seq


def test_a_sidecar_without_sessions_is_called_too_old(app):
    # A server with no services answers UNIMPLEMENTED, as such a sidecar does.
    server = grpc.server(ThreadPoolExecutor(1))
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        assert "too old" in app.lock("a", addr=address).expect("refused")
    finally:
        server.stop(None).wait()
