"""The same counter as Celery tasks, and tasks that are cut off while they take locks."""

import os
import time

import counter
from celery import Celery
from celery.exceptions import SoftTimeLimitExceeded

app = Celery(broker=os.environ["BROKER"])
# The gevent pool has no soft limit. Its hard one raises in the task, as a soft one does.
LIMIT = {"time_limit" if os.environ["POOL"] == "gevent" else "soft_time_limit": 0.3}

add = app.task(name="add")(counter.add)


@app.task(name="overrun", **LIMIT)
def overrun(pause):
    try:
        while True:
            with counter.client.lock("counter", ttl=counter.TTL):
                time.sleep(pause)
    except SoftTimeLimitExceeded:
        pass
    finally:
        with open(counter.COUNTER.with_name("overruns"), "a") as overruns:
            overruns.write("x")
