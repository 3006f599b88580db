"""A call that the sidecar cannot grant fails with the sidecar's reason, and harms no hold."""

DAY = 24 * 3_600_000
# The field at fault, the name, and the options.
BAD_REQUESTS = [
    ("name", "", {}),
    ("name", "é" * 257, {}),
    ("name", "a\x01b", {}),
    ("ttl", "a", {"ttl": 99}),
    ("ttl", "a", {"ttl": DAY + 1}),
    ("max_hold", "a", {"max_hold": 99}),
    ("min_hold", "a", {"min_hold": 30 * DAY + 1}),
    ("lock_delay", "a", {"lock_delay": DAY + 1}),
    ("limit", "a", {"semaphore": 1001}),
    ("extra_names", "a", {"extra_names": "b,a"}),
    ("extra_names", "a", {"extra_names": ",".join("bcdefghijklmnopq")}),
    ("note", "a", {"note": "n" * 1025}),
    ("reentry_key", "a", {"reentry_key": "k" * 257}),
    ("unfair", "a", {"unfair": True, "shared": True}),
    ("unfair", "a", {"unfair": True, "min_hold": 1000}),
]


def test_a_bad_request_is_refused_with_its_field(stage):
    holder = stage.hold("kept")

    for field, name, options in BAD_REQUESTS:
        assert field in stage.lock(name, **options).expect("refused"), options
    assert "value" in stage.start("campaign", "e", value="v" * 4097).expect("refused")

    holder.send("check").expect("ok")
    holder.unlock()


def test_a_request_at_the_limits_is_granted(stage):
    most = {"ttl": DAY, "max_hold": 30 * DAY, "lock_delay": DAY, "semaphore": 1000}
    longest = {"note": "n" * 1024, "extra_names": ",".join("bcdefghijklmnop")}

    stage.hold("é" * 256, **most, **longest).unlock()


def test_a_bad_address_is_refused(app):
    assert "nonsense/" in app.lock("a", addr="nonsense/x:y").expect("refused")


def test_a_call_that_would_wait_for_its_own_hold_is_refused(stage):
    holder = stage.hold("a", reentry_key="job", ttl=60_000)

    assert "wait for itself" in stage.lock("a", reentry_key="job", ttl=30_000).expect("refused")

    holder.send("check").expect("ok")
    holder.unlock()
    assert not stage.is_held("a")


def test_a_sidecar_that_can_give_no_token_is_an_outage_that_says_why(app, sidecar):
    app.hold("warm-up", patience=2000).unlock()
    offset = f"{sidecar.prefix}offset"
    sidecar.etcd.put(offset)

    assert "no fencing token" in app.lock("a", patience=2000).expect("unavailable")

    waiter = app.lock("a")
    sidecar.etcd.delete(offset)
    waiter.granted().unlock()
