package sidelock

import (
	"testing"
	"time"
)

func TestAPauseOfTheAppIsNotHeldAgainstTheSidecar(t *testing.T) {
	p := patience{limit: 30 * time.Second, since: time.Second}

	if end := p.end(43*time.Second, 40*time.Second, 0); end != 71*time.Second {
		t.Error("it ends at", end)
	}
}

func TestAnAppThatIsAlwaysLateStillGivesUp(t *testing.T) {
	const late = 2 * punctual
	p := patience{limit: time.Second}
	now, looks := p.limit, 0

	for ; looks < 100 && p.end(now+late, late, 0) > now+late; looks++ {
		now = p.since + p.limit
	}

	if looks != maxReprieves {
		t.Error("it looked again", looks, "times")
	}
}
