"""Makes the transfers on its standard input, one to a line: KEY PAYER PAYEE AMOUNT."""

import os
import sys

import psycopg

import sidelock

FIND = "SELECT FROM transfers WHERE (key, payer, payee, amount) = (%s, %s, %s, %s)"
COVERS = "SELECT FROM accounts WHERE id = %s AND balance >= %s"
RECORD = "INSERT INTO transfers VALUES (%s, %s, %s, %s)"
ADD = "UPDATE accounts SET balance = balance + %s WHERE id = %s"

locks = sidelock.Client()


def transfer(key: str, payer: str, payee: str, amount: int) -> bool:
    """Whether the payer could pay. After an exception, call it again with the same key."""
    first, second = f"account/{payer}", f"account/{payee}"
    with (
        locks.lock(first, extra_names=[second], ttl=2, wait=10) as hold,
        psycopg.connect(os.environ["DATABASE_URL"]) as db,  # Commits before the unlock.
    ):
        db.execute("SELECT fence(%s, %s, %s)", (hold.fencing_token, first, second))
        if db.execute(FIND, (key, payer, payee, amount)).rowcount:
            return True
        if not db.execute(COVERS, (payer, amount)).rowcount:
            return False
        db.execute(RECORD, (key, payer, payee, amount))
        db.execute(ADD, (-amount, payer))
        db.execute(ADD, (amount, payee))
        return True


if __name__ == "__main__":
    for line in sys.stdin:
        key, payer, payee, amount = line.split()
        try:
            print("paid" if transfer(key, payer, payee, int(amount)) else "declined", flush=True)
        except (sidelock.SidelockError, psycopg.Error) as error:
            print(error, file=sys.stderr)
            print("unknown", flush=True)
