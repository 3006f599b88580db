package sidelock

import (
	"context"
	"errors"
	"sync"
	"time"
)

// retry repeats call while the sidecar is unavailable, for at most limit.
func (c *Client) retry(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	giveUp := alarm{ring: cancel}
	giveUp.set(limit)
	defer giveUp.stop()
	outage := errNoAnswer
	for {
		err := translate(call(bounded))
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !errors.Is(err, ErrUnavailable):
			return err
		case c.isClosed():
			return errClosed
		case bounded.Err() != nil:
			return outage
		}
		outage = err
		c.pauseAfter(bounded, err)
	}
}

// pauseAfter reports whether to try again after err, and if so waits a moment first.
func (c *Client) pauseAfter(ctx context.Context, err error) bool {
	if !errors.Is(err, ErrUnavailable) {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-c.life.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

const (
	// A timer that is later than this shows that the process was paused or starved.
	punctual     = 50 * time.Millisecond
	maxReprieves = 5
)

// An alarm rings when the sidecar has had its time. Time in which this process did not run is not
// the sidecar's, so an alarm that comes due late first gives it a little more.
type alarm struct {
	ring func()

	mu        sync.Mutex
	timer     *time.Timer
	due       time.Time
	reprieves int
}

func (a *alarm) set(after time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reprieves = 0
	a.setLocked(after)
}

func (a *alarm) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.due = (time.Time{}); a.timer != nil {
		a.timer.Stop()
	}
}

func (a *alarm) setLocked(after time.Duration) {
	if a.due = time.Now().Add(after); a.timer == nil {
		a.timer = time.AfterFunc(after, a.comeDue)
	} else {
		a.timer.Reset(after)
	}
}

func (a *alarm) comeDue() {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch late := time.Since(a.due); {
	case a.due.IsZero() || late < 0: // Stopped or set again meanwhile.
	case late > punctual && a.reprieves < maxReprieves:
		a.reprieves++
		a.setLocked(min(late, grace))
	default:
		a.ring()
	}
}
