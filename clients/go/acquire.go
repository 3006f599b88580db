package sidelock

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// calls are the RPCs behind a hold, which differ between a lock and an election.
type calls struct {
	// ask carries the same request id every time.
	ask     func(ctx context.Context, wait *durationpb.Duration, withdrawing bool) (stream, error)
	resume  func(ctx context.Context, handle string) (stream, error)
	release func(ctx context.Context, handle string) (wasHeld bool, err error)
}

// A stream gives the next event of a Hold or Campaign call.
type stream func() (event, error)

type event interface {
	GetQueued() *pb.Queued
	GetGranted() *pb.Grant
	GetRenewed() *pb.Grant
}

func adapt[E event](call interface{ Recv() (E, error) }, err error) (stream, error) {
	return func() (event, error) { return call.Recv() }, err
}

// An acquisition is a call from its start until the app has the grant.
type acquisition struct {
	client  *Client
	request *request
	rpc     calls
	// line carries the streams, and outlives the caller's context once the lock is granted.
	line   context.Context
	hangUp func()

	// When Wait ends, and when an answer to that is overdue.
	due, overdue time.Time
	giveUp       alarm
	isQueued     bool
	// refusal is the error of the OnQueued callback.
	refusal error

	grant    *pb.Grant
	validity validity
	events   stream
}

func (c *Client) acquire(ctx context.Context, r *request, rpc calls) (hold *Hold, err error) {
	if err := checkText(append([]string{r.Name, r.Note, r.ReentryKey}, r.ExtraNames...)...); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !c.startAsking() {
		return nil, errClosed
	}
	a := &acquisition{client: c, request: r, rpc: rpc}
	a.line, a.hangUp = context.WithCancel(withOwnerHeader(context.WithoutCancel(ctx), r.owner))
	a.giveUp.ring = a.hangUp
	// Deferred, because the OnQueued callback may panic.
	defer func() {
		if hold == nil {
			a.abandon(err)
		} else {
			c.asking.Done()
		}
	}()

	switch err := a.awaitGrant(ctx); {
	case err == nil:
		return newHold(ctx, a), nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.isClosed():
		return nil, errClosed
	default:
		return nil, err
	}
}

func (c *Client) startAsking() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed() {
		return false
	}
	c.asking.Add(1)
	return true
}

// awaitGrant succeeds only with a live grant on an open line.
func (a *acquisition) awaitGrant(ctx context.Context) error {
	ignoreCaller := context.AfterFunc(ctx, a.hangUp)
	defer ignoreCaller()
	ignoreClose := context.AfterFunc(a.client.life, a.hangUp)
	defer ignoreClose()
	defer a.giveUp.stop()

	if wait := a.request.Wait; wait != nil {
		a.due = time.Now().Add(wait.AsDuration())
		limit := max(time.Until(a.due.Add(grace)), a.client.shortPatience)
		a.overdue = time.Now().Add(limit)
		a.giveUp.set(limit)
	} else {
		a.giveUp.set(a.client.patience)
	}
	outage := errNoAnswer
	for {
		a.isQueued = false
		err := a.attempt()
		if err == nil {
			a.giveUp.stop()
			if ignoreCaller() && ignoreClose() && a.line.Err() == nil {
				return nil
			}
			return errNoAnswer
		}
		if a.isQueued {
			outage = errNoAnswer
		}
		if a.refusal != nil {
			return a.refusal
		}
		if a.line.Err() != nil {
			return outage
		}
		if a.isQueued && a.request.Wait == nil {
			a.giveUp.set(a.client.patience)
		}
		if outage = translate(err); !a.client.pauseAfter(a.line, outage) {
			return outage
		}
	}
}

// attempt follows one stream up to its grant.
func (a *acquisition) attempt() (err error) {
	var wait *durationpb.Duration
	if a.request.Wait != nil {
		wait = durationpb.New(max(time.Until(a.due), 0))
	}
	asked := uptime()
	if a.events, err = a.rpc.ask(a.line, wait, false); err != nil {
		return err
	}
	for {
		event, err := a.events()
		if err != nil {
			return err
		}
		if grant := event.GetGranted(); grant != nil {
			return a.accept(grant, asked)
		}
		if queued := event.GetQueued(); queued != nil && !a.isQueued {
			a.isQueued = true
			a.giveUp.stop()
			if a.refusal = a.announce(queued); a.refusal != nil {
				return a.refusal
			}
			if wait != nil {
				// The callback's time was not the sidecar's.
				a.giveUp.set(max(time.Until(a.overdue), grace))
			} else {
				defer a.client.waiters.watch(a.hangUp)()
			}
		}
	}
}

func (a *acquisition) announce(queued *pb.Queued) error {
	notify := a.request.onQueued
	if notify == nil {
		return nil
	}
	a.request.onQueued = nil
	return notify(Queued{queued.Name, int(queued.Ahead), queued.Holder, queued.HolderNote, queued.HolderOwner, queued.OtherLimit})
}

// accept makes sure that a grant is live. One that took long may have been sent at any time since
// the request, so it takes a KeepAlive to tell.
func (a *acquisition) accept(grant *pb.Grant, asked time.Duration) error {
	a.grant, a.validity = grant, validity{}
	a.validity.answered(grant, asked)
	for isSure := isPrompt(grant, asked); !isSure; isSure = a.validity.overdue() < 0 {
		asked = uptime()
		reply, err := a.client.locks.KeepAlive(a.line, &pb.KeepAliveRequest{Handle: grant.Handle})
		if err != nil {
			return err
		}
		a.validity.answered(reply.GetGrant(), asked)
	}
	return nil
}

// abandon leaves the queue, and frees a grant that the app never got, which would otherwise stay
// for its TTL. err is nil in a panic.
func (a *acquisition) abandon(err error) {
	// Unless we ended the call, the sidecar did, and nothing is on its way.
	mayBeGranted := a.grant != nil || a.line.Err() != nil || a.refusal != nil || err == nil
	a.hangUp()
	if !mayBeGranted {
		a.client.asking.Done()
		return
	}
	go func() {
		defer a.client.asking.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(a.line), answerLimit)
		defer cancel()
		a.withdraw(ctx)
	}()
}

// withdraw ignores failures, as the sidecar then frees the ticket on the disconnect or by its TTL.
func (a *acquisition) withdraw(ctx context.Context) {
	if a.grant != nil {
		a.giveBack(ctx, a.grant.Handle)
		return
	}
	events, err := a.rpc.ask(ctx, durationpb.New(0), true)
	for err == nil {
		var event event
		if event, err = events(); event.GetGranted() != nil {
			a.giveBack(ctx, event.GetGranted().Handle)
			return
		}
	}
}

// giveBack frees a grant under which no work was done, so its MinHold must not make others skip.
func (a *acquisition) giveBack(ctx context.Context, handle string) {
	// A re-entered hold shares its MinHold with callers who may be at work.
	if a.request.MinHold != nil && a.request.ReentryKey == "" {
		_, _ = a.client.locks.Extend(ctx, &pb.ExtendRequest{Handle: handle, MinHold: durationpb.New(0)})
	}
	_, _ = a.rpc.release(ctx, handle)
}
