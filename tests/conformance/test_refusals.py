"""A call that the sidecar cannot grant fails with the sidecar's reason, and harms no hold."""


def test_a_call_that_would_wait_for_its_own_hold_is_refused(app, sidecar):
    holder = app.hold("a", reentry_key="job", ttl=60_000)

    assert "wait for itself" in app.lock("a", reentry_key="job", ttl=30_000).expect("refused")

    holder.send("check").expect("ok")
    holder.unlock()
    assert sidecar.tickets("a") == {}


def test_a_sidecar_that_can_give_no_token_is_an_outage_that_says_why(app, sidecar):
    app.hold("warm-up", patience=2000).unlock()
    offset = f"{sidecar.prefix}offset"
    sidecar.etcd.put(offset)

    assert "no fencing token" in app.lock("a", patience=2000).expect("unavailable")

    waiter = app.lock("a")
    sidecar.etcd.delete(offset)
    waiter.granted().unlock()
