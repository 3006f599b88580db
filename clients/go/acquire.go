package sidelock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
)

var errCallbackLeft = errors.New("sidelock: the OnQueued callback did not return")

func (c *Client) acquire(ctx context.Context, r *request) (*Hold, error) {
	if err := cmp.Or(checkText(r.Name, r.Note, r.ReentryKey), checkText(r.ExtraNames...)); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s, e, now := c.session, newEntry(ctx, waiting), uptime()
	e.request, r.RequestId, r.owner = r, rand.Text(), ownerOf(ctx, r.owner)
	if r.Wait != nil {
		r.waitEnd = now + spanOf(r.Wait)
	}
	limit := c.patienceOf(r.Wait)
	s.mu.Lock()
	s.add(e, now, limit)
	s.mu.Unlock()

	err := errCallbackLeft // Stays if it panics.
	defer func() {
		if err != nil {
			s.cancel(e, err)
		}
	}()
	hold, err := c.await(ctx, e)
	return hold, err
}

// await runs the callback and takes the grant, both on the calling goroutine.
func (c *Client) await(ctx context.Context, e *entry) (*Hold, error) {
	s, notify := c.session, e.request.onQueued
	for {
		select {
		case <-e.wake:
		case <-ctx.Done():
		}
		if notify != nil {
			s.mu.Lock()
			q := e.queued
			s.mu.Unlock()
			if q != nil {
				if err := notify(Queued{q.Name, int(q.Ahead), q.Holder, q.HolderNote, q.HolderOwner, q.OtherLimit}); err != nil {
					return nil, err
				}
				notify = nil
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if hold, err := c.take(ctx, e, notify != nil); hold != nil || err != nil {
			return hold, err
		}
	}
}

// take returns nothing while the call has to wait on.
func (c *Client) take(ctx context.Context, e *entry, owesNotice bool) (*Hold, error) {
	s := c.session
	s.mu.Lock()
	defer s.mu.Unlock()
	switch now := uptime(); {
	case owesNotice && e.queued != nil: // That came just now, with a wake of its own.
	case e.state != waiting:
		return nil, e.outcome
	case e.isFresh(now):
		hold := newHold(ctx, c, e)
		e.state, e.name, e.request = held, e.request.Name, nil
		s.wakeAt(now+e.left(now), now)
		return hold, nil
	case e.grant != nil:
		s.ping(now)
	}
	return nil, nil
}

// cancel ends a call that is not a hold, unless it has ended.
func (s *session) cancel(e *entry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.state != releasing && e.state != done {
		s.fail(e, err)
	}
}
