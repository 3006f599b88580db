package sidelock

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"
)

const longestProbePause = time.Second

// A pulse reveals a frozen sidecar to calls that may rightly hear nothing for hours. HTTP/2 pings
// would do that by closing the connection, which triggers every ReleaseOnDisconnect on it.
type pulse struct {
	client *Client
	limit  time.Duration

	mu        sync.Mutex
	watchers  map[*func()]struct{}
	isRunning bool
}

func newPulse(client *Client, limit time.Duration) *pulse {
	return &pulse{client: client, limit: limit, watchers: map[*func()]struct{}{}}
}

// watch calls onSilence whenever a probe has gone unanswered for the limit, until stop.
func (p *pulse) watch(onSilence func()) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers[&onSilence] = struct{}{}
	if !p.isRunning {
		p.isRunning = true
		go p.run()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watchers, &onSilence)
	}
}

func (p *pulse) run() {
	for p.isWatchedAfterPause() {
		if p.isAnswered() {
			continue
		}
		p.mu.Lock()
		for onSilence := range p.watchers {
			(*onSilence)()
		}
		p.mu.Unlock()
	}
}

func (p *pulse) isWatchedAfterPause() bool {
	select {
	case <-p.client.life.Done():
		return false
	case <-time.After(min(p.limit/4, longestProbePause)):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isRunning = len(p.watchers) > 0
	return p.isRunning
}

// isAnswered counts an error as an answer: the watchers' own streams show a broken connection.
func (p *pulse) isAnswered() bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	giveUp := alarm{ring: cancel}
	giveUp.set(p.limit)
	defer giveUp.stop()
	_, _ = grpc_health_v1.NewHealthClient(p.client.conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return ctx.Err() == nil
}
