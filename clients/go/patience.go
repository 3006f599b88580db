package sidelock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	// A timer that is later than this shows that the process was paused or starved.
	punctual     = 50 * time.Millisecond
	maxReprieves = 5
)

// A patience is how long a call gives the sidecar. Time in which this process did not run is not
// the sidecar's.
type patience struct {
	limit, since time.Duration
	// A calm call rightly hears nothing, so only an unanswered ping counts against the sidecar.
	isCalm    bool
	outage    error
	reprieves int
}

// lateness is how long the process must have been paused for a timer to fire only now.
func lateness(now, due time.Duration) time.Duration {
	if due == 0 || now-due <= punctual {
		return 0
	}
	return now - due
}

func (p *patience) calmDown(now time.Duration) {
	*p = patience{limit: p.limit, since: now, isCalm: true}
}

// suffer starts an outage, unless there is one already.
func (p *patience) suffer(outage error, now, unanswered time.Duration) {
	if p.outage = outage; p.isCalm {
		p.isCalm, p.since = false, max(p.since, cmp.Or(unanswered, now))
	}
}

// end says when to give up. paused is how late the timer is that asks.
func (p *patience) end(now, paused, unanswered time.Duration) time.Duration {
	if p.isCalm && unanswered == 0 {
		return forever
	}
	if p.isCalm {
		p.since = max(p.since, unanswered)
	} else {
		p.since = min(p.since+paused, now)
	}
	// The answer may be in a buffer.
	if now >= p.since+p.limit && paused > 0 && p.reprieves < maxReprieves {
		p.reprieves++
		p.since = now + min(paused, grace) - p.limit
	}
	return p.since + p.limit
}

func (p *patience) failure() error { return cmp.Or(p.outage, errNoAnswer) }

// retry repeats a call of its own while the sidecar is unavailable, for the client's patience.
func (c *Client) retry(ctx context.Context, call func(context.Context) error) error {
	return c.retryFor(ctx, c.patience, call)
}

// patienceOf is how long from now a call goes on through an outage, given what is left of its wait.
func (c *Client) patienceOf(wait *durationpb.Duration) time.Duration {
	if wait == nil {
		return c.patience
	}
	return max(spanOf(wait)+grace, c.session.shortPatience)
}

func spanOf(wait *durationpb.Duration) time.Duration { return min(max(wait.AsDuration(), 0), longest) }

func (c *Client) retryFor(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	go giveUp(bounded, cancel, limit)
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
		case c.life.Err() != nil:
			return errClosed
		case bounded.Err() != nil:
			return outage
		}
		outage = err
		c.pauseAfter(bounded, err)
	}
}

func giveUp(ctx context.Context, cancel func(), limit time.Duration) {
	defer cancel()
	now := uptime()
	p := patience{limit: limit, since: now}
	for end := now + limit; now < end; {
		due := min(end, now+pingPause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(due - now):
		}
		now = uptime()
		end = p.end(now, lateness(now, due), 0)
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
