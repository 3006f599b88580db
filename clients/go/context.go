package sidelock

import (
	"cmp"
	"context"
	"errors"
)

// run runs work under the hold and unlocks, as [Client.WithLock] describes.
func (h *Hold) run(ctx context.Context, work func(context.Context) error) (err error) {
	defer func() {
		if loss := h.Unlock(ctx); errors.Is(loss, ErrLost) && !errors.Is(err, loss) {
			err = errors.Join(loss, err)
		}
	}()
	working, stop := h.protect(ctx)
	defer stop()
	return work(working)
}

// protect returns a context that ends with ctx and with the hold.
func (h *Hold) protect(ctx context.Context) (context.Context, context.CancelFunc) {
	working, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(h.ctx, func() { cancel(context.Cause(h.ctx)) })
	check := func() {
		if working.Err() != nil {
			return
		}
		end := h.Err()
		if ctx.Err() != nil { // It may be that of an enclosing hold.
			end = cmp.Or(end, context.Cause(ctx))
		}
		if errors.Is(end, ErrLost) {
			cancel(end)
		}
	}
	return &checkedContext{working, check}, func() {
		check() // So that a loss stays the cause.
		cancel(nil)
		detach()
	}
}

// A checkedContext answers by the clock, because after a pause the app may run before any timer.
type checkedContext struct {
	context.Context
	// check cancels Context if the hold is lost.
	check func()
}

func (c *checkedContext) Done() <-chan struct{} {
	c.check()
	return c.Context.Done()
}

func (c *checkedContext) Err() error {
	c.check()
	return c.Context.Err()
}

// Value checks for [context.Cause], which before Go 1.25 asks only for the cancellable context.
func (c *checkedContext) Value(key any) any {
	value := c.Context.Value(key)
	if value == c.Context {
		c.check()
	}
	return value
}
