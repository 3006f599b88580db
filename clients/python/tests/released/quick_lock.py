import sidelock

client = sidelock.Client()  # $SIDELOCK_ADDR, or else localhost:7420

with client.lock("report", wait=60) as hold:
    for page in range(3):
        hold.check()  # Raises LostError once the lock is gone.
        print(f"writing page {page} with token {hold.fencing_token}")
