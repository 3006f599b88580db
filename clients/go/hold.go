package sidelock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// A Hold is a lock that is held, and renewed in the background. Always call [Hold.Unlock].
type Hold struct {
	name  string
	token int64
	guard Guard
	// A closure, so that no formatting verb can print the handle.
	handle func() string
	client *Client
	rpc    calls
	ctx    context.Context
	end    context.CancelCauseFunc
	hangUp func()

	mu       sync.Mutex
	deadline time.Time
	timer    *time.Timer
	unlocked bool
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
func (h *Hold) Context() context.Context { return h.ctx }

// Err is nil while the hold is live, and then the cause of [Hold.Context]. It reads the clock, so
// it is right even in the instant after a pause.
func (h *Hold) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.errLocked()
}

// Unlock frees the lock, even if ctx is already cancelled, within 5 s. Stop the work first.
// [ErrLost] means that the work was not protected to its end. After [ErrUnavailable] it was, and
// the lock frees itself within its TTL. Further calls do nothing.
func (h *Hold) Unlock(ctx context.Context) error {
	h.mu.Lock()
	loss, repeated := h.errLocked(), h.unlocked
	h.unlocked = true
	h.end(nil)
	h.timer.Stop()
	h.mu.Unlock()
	if repeated {
		return nil
	}
	// Hanging up first would count as a disconnect, and start a LockDelay.
	defer h.hangUp()

	limit, attempts, wasHeld := shortPatience, 0, false
	if loss != nil {
		limit = grace
	}
	err := h.client.retry(context.WithoutCancel(ctx), limit, func(ctx context.Context) (err error) {
		attempts++
		wasHeld, err = h.rpc.release(ctx, h.handle())
		return err
	})
	// On a retry, it may be the earlier attempt that freed the lock.
	if loss == nil && err == nil && !wasHeld && attempts == 1 {
		return errEnded
	}
	if loss != nil {
		return loss
	}
	return err
}

// String names the lock and its token.
func (h *Hold) String() string {
	return fmt.Sprintf("hold of %q with token %d", h.name, h.token)
}

func newHold(ctx context.Context, client *Client, name string, grant *pb.Grant, rpc calls, hangUp func()) *Hold {
	h := &Hold{
		name:     name,
		token:    grant.FencingToken,
		guard:    Guard{grant.Guard.GetKeys(), grant.Guard.GetCreateRevision()},
		handle:   grant.GetHandle,
		client:   client,
		rpc:      rpc,
		hangUp:   hangUp,
		deadline: time.Now().Add(validity(grant)),
	}
	h.ctx, h.end = context.WithCancelCause(context.WithoutCancel(ctx))
	h.timer = time.AfterFunc(time.Until(h.deadline), func() { _ = h.Err() })
	return h
}

// keep follows renewals, and takes the hold over on a new stream whenever one breaks.
func (h *Hold) keep(line context.Context, next stream) {
	var err error
	for {
		for err == nil {
			var grant *pb.Grant
			if grant, err = next(); grant != nil {
				h.renew(grant)
			}
		}
		if err = translate(err); !h.client.pauseAfter(h.ctx, err) || h.Err() != nil {
			break
		}
		next, err = h.rpc.resume(line, h.handle())
	}
	if !errors.Is(err, ErrLost) {
		err = fmt.Errorf("%w: %v", ErrLost, err)
	}
	h.end(err)
}

func (h *Hold) renew(grant *pb.Grant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A late renewal must not revive a hold whose timer has yet to run.
	if h.errLocked() == nil {
		h.deadline = time.Now().Add(validity(grant))
		h.timer.Reset(time.Until(h.deadline))
	}
}

func (h *Hold) errLocked() error {
	if h.ctx.Err() == nil && !time.Now().Before(h.deadline) {
		h.end(errExpired)
		h.hangUp()
	}
	return context.Cause(h.ctx)
}
