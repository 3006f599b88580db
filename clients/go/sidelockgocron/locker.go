// Package sidelockgocron lets gocron schedulers in several processes run each job once.
package sidelockgocron

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"sidelock.invalid/sidelock"
)

// A Locker gives each run of a job to the scheduler that asks first. The lock has the job's name.
type Locker struct {
	client *sidelock.Client
	opts   []sidelock.Option
	holds  sync.Map
}

var _ gocron.Locker = (*Locker)(nil)

// NewLocker is for [gocron.WithDistributedLocker]. A run keeps its name taken for at least minHold,
// so that a scheduler whose clock is behind does not repeat it. Choose more than the hosts' clocks
// differ, and less than the job's interval.
func NewLocker(client *sidelock.Client, minHold time.Duration, opts ...sidelock.Option) *Locker {
	return &Locker{client: client, opts: slices.Concat([]sidelock.Option{sidelock.Wait(0), sidelock.MinHold(minHold)}, opts)}
}

// Lock fails with [sidelock.ErrBusy] if another scheduler has this run, which gocron then skips.
func (l *Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	hold, err := l.client.Lock(ctx, job, l.opts...)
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
	return r.hold.Unlock(ctx)
}
