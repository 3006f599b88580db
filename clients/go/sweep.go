package sidelock

import (
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	// Timers stand still while the machine is suspended, so this also bounds how late a loss is told.
	pingPause = time.Second
	// After a pause, how long the renewals that arrived meanwhile may take to be read.
	catchUpLimit = 500 * time.Millisecond
)

// wakeAt only brings the one timer forward, so a quick lock and unlock never touch it.
func (s *session) wakeAt(at, now time.Duration) {
	if s.sweepAt == 0 || at < s.sweepAt {
		s.sweepAt = at
		s.timer.Reset(at - now)
	}
}

// sweep does whatever is due.
func (s *session) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := uptime()
	paused := lateness(now, s.sweepAt)
	if s.sweepAt = 0; len(s.entries) == 0 {
		return
	}
	if s.unanswered != 0 {
		s.unanswered = min(s.unanswered+paused, now)
	}
	if now >= s.nextPing {
		s.ping(now)
	}
	next := s.nextPing
	for _, e := range s.entries {
		if e.retryAt != 0 && now >= e.retryAt {
			s.send(e)
		}
		if e.state == held {
			next = min(next, s.watchDeadline(e, now))
		} else {
			next = min(next, s.watchPatience(e, now, paused))
		}
		if e.retryAt != 0 {
			next = min(next, e.retryAt)
		}
	}
	// A large table whose times all differ must not keep this running.
	s.wakeAt(max(next, now+time.Duration(len(s.entries))*time.Microsecond), now)
}

// watchDeadline loses a hold that has run out, and returns when to look again.
func (s *session) watchDeadline(e *entry, now time.Duration) time.Duration {
	left := e.left(now)
	if left > 0 {
		return now + left
	}
	if e.catchUpEnd == 0 {
		e.catchUpEnd = now + min(-left, catchUpLimit)
	}
	if now < e.catchUpEnd {
		return e.catchUpEnd
	}
	e.farewell = &pb.Command{Id: e.id, Action: &pb.Command_Abandon{Abandon: &pb.Abandon{}}}
	s.finish(e, errExpired)
	return forever
}

// watchPatience gives up a call that has waited enough, and returns when to look again.
func (s *session) watchPatience(e *entry, now, paused time.Duration) time.Duration {
	if end := e.patience.end(now, paused, s.unanswered); now < end {
		return end
	}
	if e.isFresh(now) {
		return forever // It is the app that is slow, in OnQueued.
	}
	if e.state == releasing && e.place != nil {
		e.farewell = s.command(e, now) // Or a sidecar that thaws would renew it for ever.
	}
	s.fail(e, e.patience.failure())
	return forever
}
