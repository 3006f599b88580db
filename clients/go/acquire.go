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

// A stream gives the grant in its next message, or nil for a message without one.
type stream func() (*pb.Grant, error)

type message interface {
	GetGranted() *pb.Grant
	GetRenewed() *pb.Grant
}

func adapt[M message](call interface{ Recv() (M, error) }, err error) (stream, error) {
	return func() (*pb.Grant, error) {
		event, err := call.Recv()
		if renewed := event.GetRenewed(); renewed != nil {
			return renewed, err
		}
		return event.GetGranted(), err
	}, err
}

func (c *Client) acquire(ctx context.Context, name string, wait *durationpb.Duration, rpc calls) (*Hold, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The stream outlives ctx once the lock is granted.
	line, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	detach := context.AfterFunc(ctx, hangUp)
	grant, next, err := c.awaitGrant(line, hangUp, wait, rpc)
	if detach() && err == nil {
		hold := newHold(ctx, c, name, grant, rpc, hangUp)
		go hold.keep(line, next)
		return hold, nil
	}
	if line.Err() != nil || ctx.Err() != nil {
		go withdraw(rpc)
	}
	hangUp()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, err
}

// awaitGrant asks until it has a live grant. It calls hangUp when it runs out of patience.
func (c *Client) awaitGrant(line context.Context, hangUp func(), wait *durationpb.Duration, rpc calls) (*pb.Grant, stream, error) {
	due := time.Now().Add(wait.AsDuration())
	giveUp := time.AfterFunc(max(time.Until(due.Add(grace)), shortPatience), hangUp)
	defer giveUp.Stop()
	// Without a wait, the timer runs only during an outage.
	if wait == nil {
		giveUp.Stop()
	}
	outage := errNoAnswer
	for {
		if wait != nil {
			wait = durationpb.New(max(time.Until(due), 0))
		}
		next, err := rpc.ask(line, wait, false)
		for err == nil {
			var grant *pb.Grant
			if grant, err = next(); err != nil {
				break
			}
			// A grant that went stale in a buffer is followed by a renewal or an error.
			if grant != nil && validity(grant) > 0 {
				giveUp.Stop()
				if line.Err() == nil {
					return grant, next, nil
				}
			}
			outage = errNoAnswer
			if wait == nil {
				giveUp.Stop()
			}
		}
		if line.Err() != nil {
			return nil, nil, outage
		}
		if wait == nil && outage == errNoAnswer {
			giveUp.Reset(patience)
		}
		if outage = translate(err); !c.pauseAfter(line, outage) {
			return nil, nil, outage
		}
	}
}

// withdraw frees a grant that crossed a cancellation, which would otherwise stay for its TTL.
func withdraw(rpc calls) {
	ctx, cancel := context.WithTimeout(context.Background(), shortPatience)
	defer cancel()
	next, err := rpc.ask(ctx, durationpb.New(0), true)
	for err == nil {
		var grant *pb.Grant
		if grant, err = next(); grant != nil {
			_, _ = rpc.release(ctx, grant.Handle) // If this fails, hanging up frees it.
			return
		}
	}
}

// validity is what is left of a grant. ValidFor caps it in case the wall clock was set back.
func validity(grant *pb.Grant) time.Duration {
	return min(time.Until(grant.ExpireTime.AsTime()), grant.ValidFor.AsDuration())
}
