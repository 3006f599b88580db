import random

from sidelock._clock import SidecarClock
from sidelock.v1.lock_pb2 import Grant


def test_no_offset_delay_or_step_gives_a_deadline_later_than_the_true_one():
    for seed in range(200):
        dice, clock, now = random.Random(seed), SidecarClock(), 1000.0
        offset = 1.8e9
        for _ in range(50):
            offset += dice.choice([0, 0, 0, -60, -8, 8, 60])
            waited, buffered = dice.choice([0.001, 30]), dice.choice([0.001, 5])
            asked_at, sent = now, now + waited
            now = sent + buffered
            grant = Grant()
            grant.valid_for.FromSeconds(10)
            grant.expire_time.FromNanoseconds(int((sent + offset + 10) * 1e9))
            known_ahead = clock._most_ahead

            deadline, is_fresh = clock.date(grant, asked_at, now)

            # A step forward that a delay hides entirely cannot be seen by anyone.
            if not 0 < offset - known_ahead <= buffered:
                assert deadline <= sent + 10 + 1e-5, f"seed {seed}"
            assert deadline <= now + 10 + 1e-5, f"seed {seed}"
            assert is_fresh or waited + buffered > 1, f"seed {seed}"
