package sidelock

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// A session carries all of a client's locks on one stream, as docs/clients/session.md describes.
// Methods that do not take mu need it.
type session struct {
	service pb.SessionServiceClient
	life    context.Context
	// The limit for a release, and the least that a call with Wait gives the sidecar.
	shortPatience time.Duration

	// Never run the app's code under mu, or call its context: that may be a hold's, and take mu.
	mu      sync.Mutex
	entries map[uint64]*entry
	lastID  uint64
	// decided wakes checks that wait for a late renewal, and Close.
	decided  sync.Cond
	isClosed bool

	// stream counts the streams that were opened.
	stream    int
	isRunning bool
	// outbox has the entries that owe a command, each at most once.
	outbox   list.List
	owesPing bool
	// hasMail wakes the writer. It is nil between streams.
	hasMail chan struct{}

	timer *time.Timer
	// These are zero if the timer is not set, and if every ping has had an answer.
	sweepAt, unanswered time.Duration
	nextPing            time.Duration
}

func newSession(life context.Context, service pb.SessionServiceClient, shortPatience time.Duration) *session {
	s := &session{service: service, life: life, shortPatience: shortPatience, entries: map[uint64]*entry{}}
	s.decided.L = &s.mu
	s.timer = time.AfterFunc(forever, s.sweep)
	s.timer.Stop()
	return s
}

// add puts an entry in the table, sends its command, and gives it up after limit.
func (s *session) add(e *entry, now, limit time.Duration) {
	if s.isClosed && e.state != releasing {
		s.finish(e, errClosed)
		return
	}
	if e.id == 0 {
		s.lastID++
		e.id = s.lastID
	}
	s.entries[e.id] = e
	e.patience = patience{limit: limit, since: now, isCalm: e.state == watching}
	s.wakeAt(now+min(limit, pingPause), now)
	s.send(e)
	if !s.isRunning {
		s.isRunning = true
		go s.run()
	}
}

// send does nothing between streams, because a new one starts from the table.
func (s *session) send(e *entry) {
	if e.retryAt = 0; e.place == nil && s.hasMail != nil {
		e.place = s.outbox.PushBack(e)
		signal(s.hasMail)
	}
}

func (s *session) ping(now time.Duration) {
	s.owesPing, s.nextPing, s.unanswered = true, now+pingPause, cmp.Or(s.unanswered, now)
	signal(s.hasMail)
}

// close ends every call but the releases, and gives those a moment.
func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	for _, e := range s.entries {
		if e.state == held {
			s.finish(e, errAbandoned)
		} else if e.state != releasing {
			s.fail(e, errClosed)
		}
	}
	defer time.AfterFunc(grace, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, e := range s.entries {
			s.finish(e, errClosed)
		}
	}).Stop()
	for len(s.entries) > 0 {
		s.decided.Wait()
	}
	s.timer.Stop()
}

// run opens streams for as long as the table has entries.
func (s *session) run() {
	for s.survive(s.read()) {
		select {
		case <-s.life.Done():
		case <-time.After(retryPause):
		}
	}
}

// read follows one stream to its end.
func (s *session) read() error {
	ctx, hangUp := context.WithCancel(s.life)
	var writer sync.WaitGroup
	defer writer.Wait()
	defer hangUp()
	stream, err := s.service.Session(ctx)
	if err != nil {
		return err
	}
	hasMail := s.begin()
	writer.Add(1)
	go func() {
		defer writer.Done()
		s.write(ctx, stream, hasMail)
	}()
	for event := new(pb.Event); ; {
		if err := stream.RecvMsg(event); err != nil {
			return err
		}
		s.mu.Lock()
		s.unanswered = 0 // A busy sidecar sends its pong last.
		if e := s.entries[event.Id]; e != nil {
			s.hear(e, event)
		}
		s.mu.Unlock()
	}
}

// write has a goroutine of its own, because sending to a frozen sidecar blocks.
func (s *session) write(ctx context.Context, stream pb.SessionService_SessionClient, hasMail chan struct{}) {
	for {
		if command := s.nextCommand(); command != nil {
			if stream.Send(command) != nil {
				return // The reader learns why.
			}
			continue
		}
		select {
		case <-hasMail:
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) nextCommand() (command *pb.Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outbox.Len() == 0 && !s.owesPing {
		return nil
	}
	now := uptime()
	for command == nil && s.outbox.Len() > 0 {
		command = s.command(s.takeMail(), now)
	}
	if command == nil && s.owesPing {
		command, s.owesPing = &pb.Command{Action: &pb.Command_Ping{Ping: &pb.Ping{}}}, false
	}
	if command != nil {
		command.Seq = uint64(now)
	}
	return command
}

func (s *session) takeMail() *entry {
	e := s.outbox.Remove(s.outbox.Front()).(*entry)
	e.place = nil
	return e
}

// begin has a new stream carry the whole table.
func (s *session) begin() (hasMail chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stream++
	s.hasMail, s.owesPing = make(chan struct{}, 1), s.unanswered != 0
	for _, e := range slices.SortedFunc(maps.Values(s.entries), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(a.id, b.id))
	}) {
		s.send(e)
	}
	return s.hasMail
}

// survive deals with the end of a stream, and reports whether another is needed.
func (s *session) survive(end error) bool {
	end = translateEnd(end)
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.hasMail = nil; s.outbox.Len() > 0; {
		s.takeMail()
	}
	now := uptime()
	for _, e := range s.entries {
		switch {
		case errors.Is(end, ErrUnavailable):
			if e.state != watching { // Its own stream shows a break.
				e.patience.suffer(end, now, s.unanswered)
			}
		case e.state == waiting && end == errTooOld && e.firstStream >= s.stream:
			s.finish(e, end) // It has nothing to release.
		case e.state == waiting || e.state == watching:
			s.fail(e, end)
		}
	}
	s.isRunning = len(s.entries) > 0
	return s.isRunning
}
