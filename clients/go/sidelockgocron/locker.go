// Package sidelockgocron lets gocron schedulers in several processes run each job once.
package sidelockgocron

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"sidelock.invalid/sidelock"
)

// A Locker gives each run of a job to the scheduler that asks first. The lock has the job's name.
// Failures go to [slog.Default], because gocron drops them.
type Locker struct {
	client *sidelock.Client
	opts   []sidelock.Option
	prefix string
	holds  sync.Map
}

var _ gocron.Locker = (*Locker)(nil)

// NewLocker is for [gocron.WithDistributedLocker]. A run keeps its name taken for at least minHold,
// so that a scheduler whose clock is behind does not repeat it. Choose more than the hosts' clocks
// differ, and less than the job's interval. A [gocron.DurationJob] also needs [Aligned].
func NewLocker(client *sidelock.Client, minHold time.Duration, opts ...sidelock.Option) *Locker {
	return &Locker{client: client, opts: slices.Concat([]sidelock.Option{sidelock.Wait(0), sidelock.MinHold(minHold)}, opts)}
}

// WithPrefix returns a locker that puts prefix before each job's name. That keeps the jobs of two
// services apart: one without a name is called after its function, such as "main.main.func1".
func (l *Locker) WithPrefix(prefix string) *Locker {
	return &Locker{client: l.client, opts: l.opts, prefix: l.prefix + prefix}
}

// Aligned has a [gocron.DurationJob] of this interval run at the same moments on every scheduler.
// Otherwise each counts from its own start, and the job runs once for each scheduler.
func Aligned(interval time.Duration) gocron.JobOption {
	return gocron.WithStartAt(gocron.WithStartDateTimePast(time.Now().Truncate(interval)))
}

// Lock fails with [sidelock.ErrBusy] if another scheduler has this run, which gocron then skips.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	hold, err := l.client.Lock(ctx, l.prefix+job, l.opts...)
	if isFailure(ctx, err) {
		slog.Error("sidelock: a run is skipped, because its lock failed", "job", job, "error", err)
	}
	if err != nil {
		return nil, err
	}
	l.holds.Store(job, hold)
	return run{l, job, hold}, nil
}

// Hold gives a running job its fencing token, and a context that ends with a loss: gocron itself
// stops no job. It is nil while the job is not running here.
func (l *Locker) Hold(job string) *sidelock.Hold {
	found, _ := l.holds.Load(job)
	hold, _ := found.(*sidelock.Hold)
	return hold
}

type run struct {
	locker *Locker
	job    string
	hold   *sidelock.Hold
}

func (r run) Unlock(ctx context.Context) error {
	r.locker.holds.CompareAndDelete(r.job, r.hold)
	err := r.hold.Unlock(ctx)
	if err != nil {
		slog.Warn("sidelock: a run's lock did not end cleanly", "job", r.job, "error", err)
	}
	return err
}

// isFailure is false if it is another scheduler's turn, or if ours is stopping.
func isFailure(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, sidelock.ErrBusy)
}
