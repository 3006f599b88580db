package sidelockgocron

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"sidelock.invalid/sidelock"
)

const campaignPause = time.Second

// ErrNotLeader is why an [Elector] has its scheduler skip a run.
var ErrNotLeader = errors.New("sidelock: not the leader")

// An Elector gives all jobs to the scheduler that leads an election.
type Elector struct {
	stop context.CancelFunc
	// Closed once the first campaign has an outcome, and once the last has ended.
	decided, stopped chan struct{}

	mu   sync.Mutex
	lead *sidelock.Leadership
	// failure is why the last campaign failed.
	failure error
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector is for [gocron.WithDistributedElector]. It campaigns in the background, and again
// after every loss, until [Elector.Close]. Observers see value. Failures go to [slog.Default],
// because gocron drops them.
func NewElector(client *sidelock.Client, election string, value []byte, opts ...sidelock.CampaignOption) *Elector {
	ctx, stop := context.WithCancel(context.Background())
	e := &Elector{stop: stop, decided: make(chan struct{}), stopped: make(chan struct{})}
	campaign := func(extra ...sidelock.CampaignOption) (*sidelock.Leadership, error) {
		lead, err := client.Campaign(ctx, election, value, slices.Concat(opts, extra)...)
		if isFailure(ctx, err) {
			slog.Error("sidelock: no job runs here, because the campaign failed", "election", election, "error", err)
		}
		e.record(lead, err)
		return lead, err
	}
	go func() {
		defer close(e.stopped)
		// The first only tries, so that a follower also knows at once what it is.
		lead, _ := campaign(sidelock.Wait(0))
		close(e.decided)
		for serve(ctx, lead); ctx.Err() == nil; serve(ctx, lead) {
			var err error
			if lead, err = campaign(); err != nil {
				select {
				case <-ctx.Done():
				case <-time.After(campaignPause):
				}
			}
		}
	}()
	return e
}

// serve keeps a lead, if there is one, until it or ctx ends.
func serve(ctx context.Context, lead *sidelock.Leadership) {
	if lead == nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-lead.Context().Done():
	}
	if err := lead.Resign(ctx); err != nil {
		slog.Warn("sidelock: the lead did not end cleanly", "hold", lead.String(), "error", err)
	}
}

// IsLeader is nil for the leader. Otherwise it matches [ErrNotLeader], and also the error of the
// last campaign if that failed. It waits for the first campaign's outcome, because gocron never
// repeats a run that it has skipped.
func (e *Elector) IsLeader(ctx context.Context) error {
	select {
	case <-e.decided:
	case <-ctx.Done():
	}
	if lead := e.Lead(); lead != nil && lead.Err() == nil {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure != nil {
		return fmt.Errorf("%w: %w", ErrNotLeader, e.failure)
	}
	return ErrNotLeader
}

// Lead gives a job its fencing token, and a context that ends with a loss: gocron itself stops no
// job. It is the latest lead, which may have ended, and nil before the first.
func (e *Elector) Lead() *sidelock.Leadership {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.lead
}

// Close resigns, or leaves the queue. Shut the scheduler down first.
func (e *Elector) Close() {
	e.stop()
	<-e.stopped
}

func (e *Elector) record(lead *sidelock.Leadership, failure error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure = failure; errors.Is(failure, sidelock.ErrBusy) {
		e.failure = nil
	}
	if lead != nil {
		e.lead = lead
	}
}
