"""The slow step of examples/accounts.py. A test can stall the approval of one amount."""

import asyncio
from pathlib import Path


async def approve(amount: int) -> None:
    Path(f"asked-{amount}").touch()
    await asyncio.sleep(0.005)
    while Path(f"stall-{amount}").exists():
        await asyncio.sleep(0.02)
