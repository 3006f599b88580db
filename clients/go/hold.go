package sidelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// A Hold is a lock that is held, and renewed in the background. Always call [Hold.Unlock].
type Hold struct {
	name  string
	token int64
	guard Guard
	// A closure, so that no formatting verb can print the handle.
	handle  func() string
	client  *Client
	entry   *entry
	ctx     context.Context
	checked checkedContext
}

// A Guard is what to compare in your own etcd transaction: each key must still have this create
// revision.
type Guard struct {
	Keys           []string
	CreateRevision int64
}

// FencingToken is higher than the token of every earlier hold of the name.
func (h *Hold) FencingToken() int64 { return h.token }

// Guard is empty unless the lock was taken [WithGuard].
func (h *Hold) Guard() Guard { return h.guard }

// Context is cancelled when the hold ends. After a loss, its [context.Cause] matches [ErrLost].
// It has the values of the context that asked for the lock, but not its deadline.
// Its Err and Done read the clock, as [Hold.Err] does.
func (h *Hold) Context() context.Context { return &h.checked }

// Err is nil while the hold is live, and then the cause of [Hold.Context]. It reads the clock, so
// it is right even in the instant after a pause, when it may take up to 500 ms to read the
// renewals that arrived meanwhile.
func (h *Hold) Err() error {
	s, e := h.client.session, h.entry
	if e.left(uptime()) > 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for now := uptime(); e.state == held && e.left(now) <= 0; now = uptime() {
		if next := s.watchDeadline(e, now); e.state == held {
			s.wakeAt(next, now)
			s.decided.Wait()
		}
	}
	return context.Cause(h.ctx)
}

// Extend gives the hold a new [TTL], a [MinHold] from now, or both, and returns once etcd has
// recorded that. MinHold(0) gives up the rest of an earlier one. Any other option is an error.
func (h *Hold) Extend(ctx context.Context, durations ...Option) error {
	change, err := extendRequest(h.handle(), durations)
	if err != nil {
		return err
	}
	if err := cmp.Or(ctx.Err(), h.loss()); err != nil {
		return err
	}
	s, e := h.client.session, newEntry(ctx, extending)
	e.extension, e.extended = change, h.entry
	s.mu.Lock()
	s.add(e, uptime(), h.client.patience)
	s.mu.Unlock()
	select {
	case <-e.wake:
	case <-ctx.Done():
		s.cancel(e, ctx.Err())
	case <-h.ctx.Done():
		s.cancel(e, h.loss())
	}
	return e.outcome
}

// Unlock frees the lock, even if ctx is already cancelled, within 5 s. Stop the work first.
// [ErrLost] means that the work was not protected to its end. After [ErrUnavailable] it was, and
// the lock frees itself within its TTL. Further calls do nothing.
func (h *Hold) Unlock(ctx context.Context) error {
	_ = h.Err() // Notices a loss whose timer has yet to run.
	s, e, traceparent := h.client.session, h.entry, traceparentOf(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.isUnlocked {
		return nil
	}
	e.isUnlocked, e.traceparent = true, traceparent
	if e.end(nil); !s.isClosed {
		s.release(e, uptime())
	}
	if e.catchUpEnd != 0 {
		s.decided.Broadcast()
	}
	for e.state != done {
		s.mu.Unlock()
		<-e.wake
		s.mu.Lock()
	}
	return e.outcome
}

// String names the lock and its token.
func (h *Hold) String() string {
	return fmt.Sprintf("hold of %q with token %d", h.name, h.token)
}

func newHold(ctx context.Context, c *Client, e *entry) *Hold {
	grant := e.grant()
	h := &Hold{
		name:   e.request.Name,
		token:  grant.GetFencingToken(),
		guard:  Guard{grant.GetGuard().GetKeys(), grant.GetGuard().GetCreateRevision()},
		handle: grant.GetHandle,
		client: c,
		entry:  e,
	}
	h.ctx, e.end = context.WithCancelCause(context.WithoutCancel(ctx))
	h.checked = checkedContext{h.ctx, func() { _ = h.Err() }}
	return h
}

// loss is [Hold.Err] for a call that needs the hold, to which an unlock is a loss too.
func (h *Hold) loss() error {
	if err := h.Err(); err == nil || errors.Is(err, ErrLost) {
		return err
	}
	return errEnded
}
