package sidelock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	// After a pause, how long the renewals that arrived meanwhile may take to be read.
	catchUpLimit = 500 * time.Millisecond
	// Timers stand still while the machine is suspended, so none runs longer than this.
	longestTimer = time.Second
)

// A Hold is a lock that is held, and renewed in the background. Always call [Hold.Unlock].
type Hold struct {
	name  string
	token int64
	guard Guard
	// A closure, so that no formatting verb can print the handle.
	handle  func() string
	client  *Client
	rpc     calls
	ctx     context.Context
	checked checkedContext
	end     context.CancelCauseFunc
	line    context.Context
	hangUp  func()

	mu       sync.Mutex
	validity validity
	timer    *time.Timer
	// revived exists while somebody waits for a renewal of an overdue hold.
	revived  chan struct{}
	isAsking bool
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
// Its Err and Done read the clock, as [Hold.Err] does.
func (h *Hold) Context() context.Context { return &h.checked }

// Err is nil while the hold is live, and then the cause of [Hold.Context]. It reads the clock, so
// it is right even in the instant after a pause, when it may take up to 500 ms to read the
// renewals that arrived meanwhile.
func (h *Hold) Err() error {
	if h.client.isClosed() {
		h.lose(errAbandoned)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if late := h.validity.overdue(); late >= 0 && h.ctx.Err() == nil {
		h.awaitRenewal(min(late, catchUpLimit))
		h.expireIfOverdue()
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
	return h.whileLive(ctx, func(ctx context.Context) error {
		asked := uptime()
		reply, err := h.client.locks.Extend(ctx, change)
		if err == nil {
			h.answered(reply.GetGrant(), asked)
		}
		return err
	})
}

// Unlock frees the lock, even if ctx is already cancelled, within 5 s. Stop the work first.
// [ErrLost] means that the work was not protected to its end. After [ErrUnavailable] it was, and
// the lock frees itself within its TTL. Further calls do nothing.
func (h *Hold) Unlock(ctx context.Context) error {
	_ = h.Err() // Notices a loss whose timer has yet to run.
	h.mu.Lock()
	repeated := h.unlocked
	h.unlocked = true
	h.end(nil)
	h.timer.Stop()
	h.mu.Unlock()
	if repeated {
		return nil
	}
	// Hanging up first would count as a disconnect, and start a LockDelay.
	defer h.hangUp()

	var loss error
	limit, attempts, wasHeld := h.client.shortPatience, 0, false
	if cause := context.Cause(h.ctx); errors.Is(cause, ErrLost) {
		loss = cause
		limit = min(limit, grace)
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

func newHold(ctx context.Context, a *acquisition) *Hold {
	h := &Hold{
		name:     a.request.Name,
		token:    a.grant.FencingToken,
		guard:    Guard{a.grant.Guard.GetKeys(), a.grant.Guard.GetCreateRevision()},
		handle:   a.grant.GetHandle,
		client:   a.client,
		rpc:      a.rpc,
		line:     a.line,
		hangUp:   a.hangUp,
		validity: a.validity,
	}
	h.ctx, h.end = context.WithCancelCause(context.WithoutCancel(ctx))
	h.checked = checkedContext{h.ctx, func() { _ = h.Err() }}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(min(-h.validity.overdue(), longestTimer), h.watch)
	go h.keep(a.events)
	return h
}

func (h *Hold) watch() {
	for h.Err() == nil {
		h.mu.Lock()
		isSet := h.moveTimer()
		h.mu.Unlock()
		if isSet {
			return
		}
	}
}

// whileLive repeats call through an outage, but never once the hold has ended.
func (h *Hold) whileLive(ctx context.Context, call func(context.Context) error) error {
	return h.client.retry(ctx, h.client.patience, func(ctx context.Context) error {
		if err := h.Err(); errors.Is(err, ErrLost) {
			return err
		} else if err != nil {
			return errEnded
		}
		return call(ctx)
	})
}

// keep follows renewals, and takes the hold over on a new stream whenever one breaks.
func (h *Hold) keep(events stream) {
	defer h.timer.Stop()
	var asked time.Duration
	var err error
	for {
		for err == nil {
			var event event
			if event, err = events(); event.GetGranted() != nil {
				h.answered(event.GetGranted(), asked)
			} else if event.GetRenewed() != nil {
				h.renewed(event.GetRenewed())
			}
		}
		// After Unlock the stream ends, and hanging up is Unlock's to do.
		if h.ctx.Err() != nil {
			return
		}
		if err = translate(err); !h.client.pauseAfter(h.ctx, err) {
			break
		}
		h.mu.Lock()
		h.expireIfOverdue() // Nothing more can be in a buffer.
		h.mu.Unlock()
		if h.ctx.Err() != nil {
			return
		}
		asked = uptime()
		events, err = h.rpc.resume(h.line, h.handle())
	}
	if h.client.isClosed() {
		err = errAbandoned
	} else if !errors.Is(err, ErrLost) {
		err = &LostError{"ended", err.Error()}
	}
	h.lose(err)
}

func (h *Hold) answered(grant *pb.Grant, asked time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.validity.answered(grant, asked)
	h.moveTimer()
}

func (h *Hold) renewed(grant *pb.Grant) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.validity.renewed(grant) && !h.isAsking {
		h.isAsking = true
		go h.askAgain()
	}
	h.moveTimer()
}

// askAgain settles a doubt about the sidecar's clock. A failure shows on the stream as well.
func (h *Hold) askAgain() {
	asked := uptime()
	if reply, err := h.client.locks.KeepAlive(h.ctx, &pb.KeepAliveRequest{Handle: h.handle()}); err == nil {
		h.answered(reply.GetGrant(), asked)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isAsking = false
}

// moveTimer needs mu. It leaves the timer alone if the hold is overdue or has ended.
func (h *Hold) moveTimer() (isSet bool) {
	left := -h.validity.overdue()
	if left <= 0 || h.ctx.Err() != nil {
		return false
	}
	h.timer.Reset(min(left, longestTimer))
	if h.revived != nil {
		close(h.revived)
		h.revived = nil
	}
	return true
}

// awaitRenewal needs mu, and lets go of it while it waits.
func (h *Hold) awaitRenewal(limit time.Duration) {
	if h.revived == nil {
		h.revived = make(chan struct{})
	}
	revived := h.revived
	h.mu.Unlock()
	defer h.mu.Lock()
	select {
	case <-revived:
	case <-h.ctx.Done():
	case <-time.After(limit):
	}
}

// expireIfOverdue needs mu.
func (h *Hold) expireIfOverdue() {
	if h.validity.overdue() >= 0 {
		h.lose(errExpired)
	}
}

// lose does nothing to a hold that has ended.
func (h *Hold) lose(loss error) {
	if h.end(loss); context.Cause(h.ctx) == loss {
		h.hangUp()
	}
}
