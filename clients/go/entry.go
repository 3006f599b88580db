package sidelock

import (
	"container/list"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"sidelock.invalid/sidelock/internal/failure"
	pb "sidelock.invalid/sidelock/sidelockv1"
)

// The order is that of their commands on a new stream, so that holders go first.
type state int

const (
	releasing state = iota
	held
	extending
	waiting
	// watching is an observer, which needs only to hear of a frozen sidecar.
	watching
	// done is out of the table. A lost hold comes back to be released.
	done
)

// An entry is one call of the app. The session's mutex guards it. Times are by [uptime].
type entry struct {
	id    uint64
	state state
	// wake tells the calling goroutine to look at the entry again.
	wake chan struct{}
	// outcome is the first failure.
	outcome error

	request     *request
	traceparent string
	queued      *pb.Queued
	// firstStream is the number of the stream that first carried the request, or 0.
	firstStream int

	// name outlasts the request.
	name string
	// A closure, so that nothing that prints a Hold can reach the handle.
	grant func() *pb.Grant
	// deadline is zero once the hold has ended. Checks read it without the mutex.
	deadline   atomic.Int64
	catchUpEnd time.Duration
	// end cancels the context of a hold or of an observer.
	end        context.CancelCauseFunc
	isUnlocked bool
	releases   int

	extension *pb.ExtendRequest
	extended  *entry

	place   *list.Element
	retryAt time.Duration
	// farewell is sent after the entry is done, unless the stream breaks first.
	farewell *pb.Command
	patience patience
}

func newEntry(ctx context.Context, state state) *entry {
	return &entry{state: state, wake: make(chan struct{}, 1), traceparent: traceparentOf(ctx)}
}

func (e *entry) left(now time.Duration) time.Duration { return time.Duration(e.deadline.Load()) - now }

// isFresh reports whether there is a grant with enough validity to hand it to the app.
func (e *entry) isFresh(now time.Duration) bool {
	return e.grant != nil && e.left(now) > e.grant().GetValidFor().AsDuration()/2
}

// command is made at the last moment, so it is right for the entry's present state. It may be nil.
func (s *session) command(e *entry, now time.Duration) *pb.Command {
	c := &pb.Command{Id: e.id, Traceparent: e.traceparent}
	switch e.state {
	case waiting:
		e.grant = nil // The retry may get another.
		e.deadline.Store(0)
		if e.firstStream == 0 {
			e.firstStream = s.stream
		}
		if c.Owner = e.request.owner; e.request.Wait != nil {
			e.request.Wait = durationpb.New(max(e.request.waitEnd-now, 0))
		}
		if e.request.isCampaign {
			c.Action = &pb.Command_Campaign{Campaign: e.request.candidate()}
		} else {
			c.Action = &pb.Command_Lock{Lock: &e.request.LockRequest}
		}
	case held:
		if e.left(now) <= 0 {
			return nil
		}
		c.Action = &pb.Command_Resume{Resume: e.grant().GetHandle()}
	case extending:
		if e.extended.left(now) <= 0 {
			s.retry(e, errNoAnswer) // The hold may yet turn out to be renewed.
			return nil
		}
		c.Action = &pb.Command_Extend{Extend: e.extension}
	case releasing:
		e.releases++
		release := &pb.Release{Unused: !e.isUnlocked}
		switch {
		case e.grant != nil:
			release.Target = &pb.Release_Handle{Handle: e.grant().GetHandle()}
		case e.firstStream == s.stream: // The id finds it.
		case e.request.isCampaign:
			release.Target = &pb.Release_Campaign{Campaign: e.request.candidate()}
		default:
			release.Target = &pb.Release_Lock{Lock: &e.request.LockRequest}
		}
		c.Action = &pb.Command_Release{Release: release}
	default:
		return e.farewell
	}
	return c
}

func (s *session) hear(e *entry, event *pb.Event) {
	if e.state == releasing {
		if released := event.GetReleased(); released != nil {
			s.hearReleased(e, released)
		}
		return
	}
	switch event := event.Event.(type) {
	case *pb.Event_Queued:
		if e.state == waiting {
			e.queued = event.Queued
			if e.request.Wait == nil {
				e.patience.calmDown(uptime())
			}
			if e.request.onQueued != nil {
				signal(e.wake)
			}
		}
	case *pb.Event_Granted:
		e.grant = event.Granted.GetGrant
		s.raise(e, event.Granted.GetValidity())
	case *pb.Event_Valid:
		if e.state == extending {
			s.raise(e.extended, event.Valid)
			s.finish(e, nil)
		} else {
			s.raise(e, event.Valid)
		}
	case *pb.Event_Lost:
		if e.state == held && event.Lost.GetMetadata()["cause"] == "recalled" {
			// The app's handler may block, and the session's mutex is held here.
			go slog.Warn("sidelock: an operator has recalled a lock: stop the work and unlock", "name", e.name)
		}
		// A recalled grant keeps its name until it is released.
		s.fail(e, translate(failure.Status(event.Lost)))
	case *pb.Event_Error:
		switch err := translate(failure.Status(event.Error)); {
		case errors.Is(err, ErrUnavailable):
			s.retry(e, err)
		case e.state == held:
			s.finish(e, &LostError{"ended", err.Error()})
		default:
			s.finish(e, err)
		}
	}
}

func (s *session) hearReleased(e *entry, released *pb.Released) {
	switch err := translate(failure.Status(released.Error)); {
	case errors.Is(err, ErrUnavailable):
		s.retry(e, err)
	// On a repeat, it may be the earlier attempt that freed the lock.
	case err == nil && !released.WasHeld && e.releases == 1:
		s.finish(e, errEnded)
	default:
		s.finish(e, err)
	}
}

func (s *session) raise(e *entry, validity *pb.Validity) {
	if e.state != waiting && e.state != held {
		return
	}
	deadline := time.Duration(validity.GetSeq()) + validity.GetValidFor().AsDuration()
	e.deadline.Store(max(e.deadline.Load(), int64(deadline)))
	if e.state == waiting {
		signal(e.wake)
	} else if e.catchUpEnd != 0 && e.left(uptime()) > 0 {
		e.catchUpEnd = 0
		s.decided.Broadcast()
	}
}

func (s *session) retry(e *entry, outage error) {
	now := uptime()
	e.patience.suffer(outage, now, s.unanswered)
	e.retryAt = now + retryPause
	s.wakeAt(e.retryAt, now)
}

// fail ends the app's call. One that waits is also released, as a grant may be on its way.
func (s *session) fail(e *entry, err error) {
	if e.state != waiting || e.firstStream == 0 {
		s.finish(e, err)
		return
	}
	e.outcome = err
	signal(e.wake)
	s.release(e, uptime())
}

func (s *session) release(e *entry, now time.Duration) {
	e.state, e.farewell = releasing, nil
	e.deadline.Store(0)
	s.add(e, now, s.shortPatience)
}

// finish takes the entry out of the table. For a hold, err is its loss.
func (s *session) finish(e *entry, err error) {
	if e.outcome == nil {
		e.outcome = err
	}
	e.state = done
	e.deadline.Store(0)
	delete(s.entries, e.id)
	if e.farewell != nil {
		s.send(e)
	} else if e.place != nil {
		s.outbox.Remove(e.place)
		e.place = nil
	}
	if e.end != nil {
		e.end(err)
	}
	signal(e.wake)
	if e.catchUpEnd != 0 || s.isClosed {
		s.decided.Broadcast()
	}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
