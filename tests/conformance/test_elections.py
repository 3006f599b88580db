def campaign(app, value, **args):
    return app.start("campaign", "e", value=value, **args)


def next_leader(observer):
    """Skips a vacancy between two leaders, which an observer may or may not see."""
    while (answer := observer.next()) == ["vacant"]:
        pass
    return answer


def test_observers_follow_campaigns_proclamations_and_resignations(stage):
    # First, as an observer is unsure until it connects.
    stage.start("leader", "e").expect("vacant")
    observer = stage.start("observe", "e")
    observer.expect("vacant")

    first = campaign(stage, "one").granted()
    assert observer.next()[:3] == ["led", "one", str(first.token)]
    campaign(stage, "late", wait=0).expect("busy")

    first.send("proclaim", "uno").expect("ok")
    assert observer.next()[:3] == ["led", "uno", str(first.token)]
    assert stage.start("leader", "e").next()[:3] == ["led", "uno", str(first.token)]

    second = campaign(stage, "two", on_queued=True)
    second.expect("queued")
    first.unlock()
    assert next_leader(observer)[:3] == ["led", "two", str(second.granted().token)]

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


def test_a_deposed_leader_is_told_and_cannot_proclaim(stage):
    leader = campaign(stage, "one").granted()

    stage.remove_key("e")

    leader.expect("lost")
    leader.send("proclaim", "again").expect("was_lost")
    leader.send("unlock").expect("was_lost")


def test_a_bad_election_name_is_refused_and_not_retried(stage):
    assert "name" in stage.start("leader", "").expect("refused")
    assert "name" in stage.start("observe", "").expect("refused")
