package sidelock

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// Enough for the sidecar to see that a result is too large, and to record the work without it.
const maxSentResultBytes = 4097

// An Outcome is what [Client.Once] gives every caller.
type Outcome struct {
	// Ran is true if this call did the work, and false if it was already done.
	Ran bool
	// Result is what the work returned, whoever did it.
	Result []byte
}

// Once runs work unless it has succeeded within the last keep, and waits for whoever is running it
// now. work runs as under [Client.WithLock], and returns up to 4,096 bytes for all callers. If it
// fails, or its context ends before it returns, nothing is recorded and the next caller runs it.
//
// It takes [TTL], [Wait], [MaxHold], [Note], [Owner] and [OnQueued].
func (c *Client) Once(ctx context.Context, name string, keep time.Duration, work func(ctx context.Context, token int64) ([]byte, error), opts ...Option) (Outcome, error) {
	r := newRequest(name, opts)
	if err := checkText(name); err != nil {
		return Outcome{}, err
	}
	if !proto.Equal(&r.LockRequest, &pb.LockRequest{Name: name, Ttl: r.Ttl, Wait: r.Wait, MaxHold: r.MaxHold, Note: r.Note}) {
		return Outcome{}, status.Error(codes.InvalidArgument, "Once takes only TTL, Wait, MaxHold, Note, Owner and OnQueued")
	}
	wait, began := r.Wait, uptime()
	waitLeft := func() *durationpb.Duration {
		if spanOf(wait) == 0 {
			return wait
		}
		return durationpb.New(max(spanOf(wait)-(uptime()-began), 0))
	}
	if done, err := c.recorded(ctx, name, keep, wait); done != nil || err != nil {
		return Outcome{Result: done.GetResult()}, err
	}
	r.Guard, r.Wait = true, waitLeft()
	hold, err := c.acquire(ctx, r)
	if err != nil {
		return Outcome{}, err
	}

	var outcome *Outcome
	err = hold.run(ctx, func(ctx context.Context) error {
		// The last holder may have done the work.
		done, err := c.recorded(ctx, name, keep, waitLeft())
		if done != nil {
			outcome = &Outcome{Result: done.Result}
		}
		if done != nil || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		result, err := work(ctx, hold.token)
		if err != nil {
			return err
		}
		// Work that was told to stop may have returned normally, halfway.
		if err := cmp.Or(hold.loss(), ctx.Err()); err != nil {
			return err
		}
		if err := hold.finish(context.WithoutCancel(ctx), keep, result); err != nil {
			return err
		}
		outcome = &Outcome{Ran: true, Result: result}
		return nil
	})
	if outcome == nil {
		return Outcome{}, err
	}
	return *outcome, nil // Once the work is recorded, a loss no longer matters.
}

// recorded returns nil unless the work is done.
func (c *Client) recorded(ctx context.Context, name string, keep time.Duration, wait *durationpb.Duration) (*pb.OnceRecord, error) {
	var reply *pb.GetRecordResponse
	err := c.retryFor(ctx, c.patienceOf(wait), func(ctx context.Context) (err error) {
		request := &pb.GetRecordRequest{Name: name, Keep: durationpb.New(keep)}
		reply, err = pb.NewOnceServiceClient(c.conn).GetRecord(ctx, request)
		return err
	})
	return reply.GetRecord(), err
}

// finish records the work as done.
func (h *Hold) finish(ctx context.Context, keep time.Duration, result []byte) error {
	request := &pb.FinishRequest{Handle: h.handle(), Keep: durationpb.New(keep), Result: result[:min(len(result), maxSentResultBytes)]}
	return h.client.retry(ctx, func(ctx context.Context) error {
		_, err := pb.NewOnceServiceClient(h.client.conn).Finish(ctx, request)
		return err
	})
}
