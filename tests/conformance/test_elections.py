def campaign(app, value, **args):
    return app.start("campaign", "e", value=value, **args)


def next_leader(observer):
    """Skips a vacancy between two leaders, which an observer may or may not see."""
    while (answer := observer.next()) == ["vacant"]:
        pass
    return answer


def test_observers_follow_campaigns_proclamations_and_resignations(app, sidecar):
    app.start("leader", "e").expect("vacant")  # First, as an observer is unsure until it connects.
    observer = app.start("observe", "e")
    observer.expect("vacant")

    first = campaign(app, "one").granted()
    assert observer.expect("led") == f"one {first.token} {sidecar.id}"
    campaign(app, "late", wait=0).expect("busy")

    first.send("proclaim", "uno").expect("ok")
    assert observer.expect("led") == f"uno {first.token} {sidecar.id}"
    assert app.start("leader", "e").expect("led") == f"uno {first.token} {sidecar.id}"

    second = campaign(app, "two")
    sidecar.wait_for_tickets("e", 2)
    first.unlock()
    assert next_leader(observer) == ["led", "two", str(second.granted().token), sidecar.id]

    second.unlock()
    observer.expect("vacant")


def test_an_observer_is_unsure_while_the_sidecar_is_gone_and_the_lead_survives(app, sidecar):
    leader = campaign(app, "one", ttl=8000).granted()
    observer = app.start("observe", "e")
    observer.expect("led")

    sidecar.kill()
    observer.expect("unsure")
    sidecar.start()

    assert observer.expect("led") == f"one {leader.token} {sidecar.id}"
    campaign(app, "late", wait=8500).expect("busy")
    leader.send("proclaim", "still").expect("ok")
    leader.unlock()


def test_a_deposed_leader_is_told_and_cannot_proclaim(app, sidecar):
    leader = campaign(app, "one").granted()
    [key] = sidecar.tickets("e")

    sidecar.etcd.delete(key)

    leader.expect("lost")
    leader.send("proclaim", "again").expect("was_lost")
    leader.send("unlock").expect("was_lost")


def test_a_bad_election_name_is_refused_and_not_retried(app, sidecar):
    assert "name" in app.start("leader", "").expect("refused")
    assert "name" in app.start("observe", "").expect("refused")
