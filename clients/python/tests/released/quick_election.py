import asyncio

import sidelock.aio


async def main():
    async with sidelock.aio.Client() as client:
        async with client.campaign("scheduler", "starting") as lead:
            await lead.proclaim("10.0.0.7:8080")

            async for seen in client.observe("scheduler"):
                if seen.leader:  # seen.state is "led", "vacant" or "unsure".
                    print(f"{seen.leader.value} leads with token {seen.leader.fencing_token}")
                    break


asyncio.run(main())
