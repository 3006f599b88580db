package sidelock

import (
	"bytes"
	"context"
	"errors"
	"iter"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// Leadership is the [Hold] of an election's leader.
type Leadership struct{ *Hold }

// A Leader is the oldest candidate of an election.
type Leader struct {
	Value        []byte
	FencingToken int64
	// Sidecar is the --id of the leader's sidecar, and empty for another etcd client.
	Sidecar string
}

// Campaign waits to lead the election, as [Client.Lock] waits for a lock. Observers see value.
func (c *Client) Campaign(ctx context.Context, name string, value []byte, opts ...CampaignOption) (*Leadership, error) {
	r := newRequest(name, opts)
	// A release may repeat the value after this call has returned.
	r.isCampaign, r.value = true, bytes.Clone(value)
	hold, err := c.acquire(ctx, r)
	if err != nil {
		return nil, err
	}
	return &Leadership{hold}, nil
}

// Proclaim changes the leader's value without a new election.
func (l *Leadership) Proclaim(ctx context.Context, value []byte) error {
	return l.client.retry(ctx, func(ctx context.Context) error {
		if err := l.loss(); err != nil {
			return err
		}
		_, err := l.client.elections.Proclaim(ctx, &pb.ProclaimRequest{Handle: l.handle(), Value: value})
		return err
	})
}

// Resign gives up the lead. It is another name for [Hold.Unlock].
func (l *Leadership) Resign(ctx context.Context) error { return l.Unlock(ctx) }

// Leader returns the leader of the election, or nil if there is none.
func (c *Client) Leader(ctx context.Context, name string) (*Leader, error) {
	if err := checkText(name); err != nil {
		return nil, err
	}
	var reply *pb.LeaderResponse
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		reply, err = c.elections.Leader(ctx, &pb.LeaderRequest{Name: name})
		return err
	})
	return leaderOf(reply.GetLeader()), err
}

// Observe yields the leader, or nil if there is none, at once and then on every change, until ctx
// ends or the client is closed. [ErrUnavailable] means that nobody can tell for now: forget the
// last leader and keep ranging. Any other error is the last item.
func (c *Client) Observe(ctx context.Context, name string) iter.Seq2[*Leader, error] {
	return func(yield func(*Leader, error) bool) {
		if err := checkText(name); err != nil {
			yield(nil, err)
			return
		}
		wasUnsure := false
		report := func(leader *Leader, err error) bool {
			repeated := wasUnsure && errors.Is(err, ErrUnavailable)
			wasUnsure = err != nil
			return ctx.Err() == nil && (repeated || yield(leader, err))
		}
		for {
			err := c.follow(ctx, name, report)
			if err == nil || !report(nil, err) || !c.pauseAfter(ctx, err) {
				return
			}
		}
	}
}

// follow reports the states on one stream. It returns why that ended, or nil if report said stop.
func (c *Client) follow(ctx context.Context, name string, report func(*Leader, error) bool) error {
	// The session's pings reveal a frozen sidecar, from which this stream would just hear nothing.
	line, hangUp := context.WithCancelCause(ctx)
	s, watcher := c.session, newEntry(ctx, watching)
	// Cancelling calls ctx, which must not happen under the session's mutex.
	watcher.end = func(err error) { go hangUp(err) }
	s.mu.Lock()
	s.add(watcher, uptime(), s.shortPatience)
	s.mu.Unlock()
	defer s.cancel(watcher, context.Canceled)

	states, err := c.elections.Observe(line, &pb.ObserveRequest{Name: name})
	for err == nil {
		var state *pb.ObserveResponse
		if state, err = states.Recv(); err == nil && !report(stateOf(state)) {
			return nil
		}
	}
	if line.Err() != nil {
		return context.Cause(line)
	}
	return translate(err)
}

func stateOf(state *pb.ObserveResponse) (*Leader, error) {
	switch state.State {
	case pb.ElectionState_ELECTION_STATE_LED, pb.ElectionState_ELECTION_STATE_VACANT:
		return leaderOf(state.Leader), nil
	default:
		return nil, errUnsure
	}
}

func leaderOf(leader *pb.Leader) *Leader {
	if leader == nil {
		return nil
	}
	return &Leader{leader.Value, leader.FencingToken, leader.Sidecar}
}
