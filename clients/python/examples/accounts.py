import contextlib

import bank
import psycopg
from fastapi import FastAPI, HTTPException

import sidelock.aio

app, locks = FastAPI(), sidelock.aio.Client()

CLAIM = """
    INSERT INTO accounts (id, balance, token) VALUES (%s, 0, %s)
    ON CONFLICT (id) DO UPDATE SET token = excluded.token WHERE accounts.token <= excluded.token
    RETURNING balance
"""
WRITE = "UPDATE accounts SET balance = %s WHERE id = %s AND token = %s"


@app.post("/accounts/{account}/deposits", status_code=204)
async def deposit(account: int, amount: int) -> None:
    is_written = False
    # After a loss, the database has the last word on whether the deposit counts.
    with contextlib.suppress(sidelock.LostError, sidelock.BusyError, sidelock.UnavailableError):
        async with locks.lock(f"account/{account}", wait=10) as hold:
            is_written = await add(account, amount, hold.fencing_token)
    if not is_written:
        raise HTTPException(503, "nothing was written; try again")


async def add(account: int, amount: int, token: int) -> bool:
    async with await psycopg.AsyncConnection.connect(autocommit=True) as db:
        claimed = await (await db.execute(CLAIM, (account, token))).fetchone()
        if claimed is None:
            return False
        await bank.approve(amount)  # Too slow to keep a transaction open for.
        return (await db.execute(WRITE, (claimed[0] + amount, account, token))).rowcount == 1
