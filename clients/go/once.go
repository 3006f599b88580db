package sidelock

import (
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
// fails or its lock is lost, nothing is recorded and the next caller runs it. A nil error counts as
// success even if ctx has ended, so work that stops early must return an error.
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
	if done, err := c.recorded(ctx, name, keep); done != nil || err != nil {
		return Outcome{Result: done.GetResult()}, err
	}
	r.Guard = true
	hold, err := c.acquire(ctx, r)
	if err != nil {
		return Outcome{}, err
	}

	var outcome *Outcome
	err = hold.run(ctx, func(ctx context.Context) error {
		// The last holder may have done the work.
		done, err := c.recorded(ctx, name, keep)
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
func (c *Client) recorded(ctx context.Context, name string, keep time.Duration) (*pb.OnceRecord, error) {
	var reply *pb.GetRecordResponse
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		request := &pb.GetRecordRequest{Name: name, Keep: durationpb.New(keep)}
		reply, err = pb.NewOnceServiceClient(c.conn).GetRecord(ctx, request)
		return err
	})
	return reply.GetRecord(), err
}

// finish records the work as done, unless a loss may have cut it short.
func (h *Hold) finish(ctx context.Context, keep time.Duration, result []byte) error {
	if err := h.loss(); err != nil {
		return err
	}
	request := &pb.FinishRequest{Handle: h.handle(), Keep: durationpb.New(keep), Result: result[:min(len(result), maxSentResultBytes)]}
	return h.client.retry(ctx, func(ctx context.Context) error {
		_, err := pb.NewOnceServiceClient(h.client.conn).Finish(ctx, request)
		return err
	})
}
