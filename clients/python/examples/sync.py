import inventory
from celery import Celery

import sidelock

app, locks = Celery(), sidelock.Client()
app.conf.beat_schedule = {"sync": {"task": "sync.sync", "schedule": inventory.SYNC_SECONDS}}


@app.task
def sync() -> str:
    try:
        with locks.lock("inventory/sync", wait=0) as hold:
            for page in inventory.pages():
                hold.check()
                inventory.save(page, hold.fencing_token)
    except sidelock.BusyError:
        return "skipped"
    return "synced"
