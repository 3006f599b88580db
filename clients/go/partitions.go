package sidelock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// Before work, a lock or a join that has ended is tried again.
const restartPause = time.Second

// A Partition is one that this worker owns.
type Partition struct {
	// Number counts from 0.
	Number int
	// FencingToken is higher than that of every earlier owner of the partition.
	FencingToken int64
	// Held is the [Hold.Context] of the partition's lock. It outlasts a request to stop, so use it
	// for a last write before the partition moves.
	Held context.Context
}

// A PartitionsOption is [TTL], [OnQueued] or [OnError].
type PartitionsOption interface {
	applyToWorker(*worker)
}

// OnError hears of each loss or failure, after which [Client.Partitions] tries again by itself. It
// may be called on several goroutines at once. By default they go to [slog.Default].
func OnError(notify func(error)) PartitionsOption { return onError(notify) }

// Partitions joins a group of workers who share count partitions, and runs work on a goroutine for
// each that this one owns. The context of work ends when its partition has to move or is lost, and
// the partition stays locked until work returns. Work that returns earlier, or panics, is started
// again after a second.
//
// It fails only if it cannot join at first. To leave, end ctx: it returns nil once all work has
// returned and all is unlocked. It also returns nil if the client is closed meanwhile.
func (c *Client) Partitions(ctx context.Context, name string, count int, work func(ctx context.Context, p Partition) error, opts ...PartitionsOption) error {
	w := &worker{client: c, work: work, onError: logError}
	for _, opt := range opts {
		opt.applyToWorker(w)
	}
	terms := newRequest(name, w.opts)
	if terms.Wait != nil || terms.ReleaseOnDisconnect || terms.owner != "" {
		return status.Error(codes.InvalidArgument, "Partitions takes only TTL, OnQueued and OnError")
	}
	if count < 1 || int64(count) > math.MaxUint32 {
		return status.Errorf(codes.InvalidArgument, "a group cannot have %d partitions", count)
	}
	w.opts = append(w.opts, option(func(r *request) { r.Partitions = uint32(count) }))
	w.ttl = option(func(r *request) { r.Ttl = terms.Ttl })
	if c.life.Err() != nil {
		return errClosed
	}

	defer w.tasks.Wait()
	// Partitions run side by side, so an owner that they shared would show false deadlocks.
	ctx, leave := context.WithCancel(WithOwner(ctx, ""))
	defer leave()
	defer context.AfterFunc(c.life, leave)()

	var refusal error
	hasJoined := false
	// A spare has joined too, and must outlast an outage as the others do.
	w.opts = append(w.opts, OnQueued(func(queued Queued) (err error) {
		if terms.onQueued != nil {
			err = terms.onQueued(queued)
		}
		hasJoined = hasJoined || err == nil
		return err
	}))
	w.repeat(ctx, name, func() error {
		membership, err := c.Lock(ctx, name, w.opts...)
		switch {
		case err == nil:
			hasJoined = true
			return w.serve(ctx, membership)
		case hasJoined || ctx.Err() != nil:
			return err
		}
		refusal = err
		leave()
		return nil
	})
	return refusal
}

// A worker is one call of [Client.Partitions], as docs/clients/session.md describes it.
type worker struct {
	client  *Client
	work    func(context.Context, Partition) error
	opts    []Option
	ttl     Option
	onError func(error)

	tasks sync.WaitGroup
	// running has the numbers whose work has not returned.
	running sync.Map
}

// serve keeps a task for each partition of the share. It tells them all to stop, and then unlocks.
func (w *worker) serve(ctx context.Context, membership *Hold) error {
	return membership.run(ctx, func(watching context.Context) error {
		stops := map[uint32]context.CancelFunc{}
		take := func(share *pb.WatchShareResponse) {
			for number, stop := range stops {
				if _, isKept := slices.BinarySearch(share.GetPartitions(), number); !isKept {
					stop()
					delete(stops, number)
				}
			}
			for _, number := range share.GetPartitions() {
				if stops[number] == nil {
					stops[number] = w.start(ctx, membership, share, int(number))
				}
			}
		}
		defer take(nil)
		for {
			err := w.watch(watching, membership, take)
			if !errors.Is(err, ErrUnavailable) {
				return err
			}
			if !w.client.pauseAfter(watching, err) {
				return nil
			}
		}
	})
}

// watch follows one stream of shares, and returns why it ended.
func (w *worker) watch(ctx context.Context, membership *Hold, take func(*pb.WatchShareResponse)) error {
	request := &pb.WatchShareRequest{Handle: membership.handle()}
	shares, err := pb.NewPartitionServiceClient(w.client.conn).WatchShare(ctx, request)
	for err == nil {
		var share *pb.WatchShareResponse
		if share, err = shares.Recv(); err == nil {
			take(share)
		}
	}
	return translate(err)
}

// start has a task lock the partition and work on it, until it is stopped or the membership ends.
func (w *worker) start(ctx context.Context, membership *Hold, share *pb.WatchShareResponse, number int) context.CancelFunc {
	name, note := fmt.Sprint(share.NamePrefix, number), Note(share.Note)
	ctx, stop := membership.protect(ctx)
	w.tasks.Add(1)
	go func() {
		defer w.tasks.Done()
		w.repeat(ctx, name, func() error {
			hold, err := w.client.Lock(ctx, name, w.ttl, note)
			if err != nil {
				return err
			}
			return hold.run(ctx, func(ctx context.Context) error {
				w.repeat(ctx, name, func() error { return w.attempt(ctx, hold, number) })
				return nil
			})
		})
	}()
	return stop
}

func (w *worker) attempt(ctx context.Context, hold *Hold, number int) (err error) {
	// No lock keeps out this worker's own earlier work, if that has lost its hold and is slow to stop.
	if _, isRunning := w.running.LoadOrStore(number, true); isRunning {
		return errors.New("sidelock: the partition's earlier work has not stopped yet")
	}
	defer w.running.Delete(number)
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	// What one attempt leaves running must not go on beside the next.
	ctx, stop := hold.protect(ctx)
	defer stop()
	return w.work(ctx, Partition{number, hold.token, hold.Context()})
}

// repeat runs step until ctx ends, with a pause after each time.
func (w *worker) repeat(ctx context.Context, name string, step func() error) {
	for ctx.Err() == nil {
		if err := step(); err != nil && !isStop(ctx, err) {
			w.onError(fmt.Errorf("%q: %w", name, err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(restartPause):
		}
	}
}

// isStop reports whether err only repeats that ctx has ended, or that the client is closed.
func isStop(ctx context.Context, err error) bool {
	return errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx)) || errors.Is(err, errAbandoned) || errors.Is(err, errClosed)
}

func logError(err error) { slog.Error("sidelock: a worker will try again", "error", err) }

type onError func(error)

func (notify onError) applyToWorker(w *worker) {
	if notify != nil {
		w.onError = notify
	}
}

func (o campaignOption) applyToWorker(w *worker) { w.opts = append(w.opts, o) }
