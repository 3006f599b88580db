package sidelockgocron

import (
	"context"
	"errors"
	"fmt"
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
	stop    context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	lead *sidelock.Leadership
	// failure is why the last campaign failed.
	failure error
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector is for [gocron.WithDistributedElector]. It campaigns in the background, and again
// after every loss, until [Elector.Close]. Observers see value.
func NewElector(client *sidelock.Client, election string, value []byte, opts ...sidelock.CampaignOption) *Elector {
	ctx, stop := context.WithCancel(context.Background())
	e := &Elector{stop: stop}
	e.running.Go(func() {
		for ctx.Err() == nil {
			lead, err := client.Campaign(ctx, election, value, opts...)
			if e.record(lead, err); err != nil {
				select {
				case <-ctx.Done():
				case <-time.After(campaignPause):
				}
				continue
			}
			select {
			case <-ctx.Done():
			case <-lead.Context().Done():
			}
			_ = lead.Resign(ctx) // If this fails, the lead ends with its TTL.
		}
	})
	return e
}

// IsLeader is nil for the leader. Otherwise it matches [ErrNotLeader], and also the error of the
// last campaign if that failed.
func (e *Elector) IsLeader(context.Context) error {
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
	e.running.Wait()
}

func (e *Elector) record(lead *sidelock.Leadership, failure error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure = failure; lead != nil {
		e.lead = lead
	}
}
