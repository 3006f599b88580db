package sidelocktest

import (
	"cmp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	// Longer than any test, so a hold survives a breakpoint, and only the fake's clock ends it.
	validity = 365 * day
	// A session ends if its client leaves this many events unread.
	maxBacklog = 1 << 16
)

type sessionService struct {
	pb.UnimplementedSessionServiceServer
	fake *FakeSidecar
}

// A session is one stream. The fake's mutex guards it.
type session struct {
	fake     *FakeSidecar
	seq      uint64
	claims   map[uint64]*claim
	unsent   []*pb.Event
	hasEnded bool
}

func (service sessionService) Session(stream pb.SessionService_SessionServer) error {
	f := service.fake
	s := &session{fake: f, claims: map[uint64]*claim{}}
	defer f.change(s.end)
	go func() {
		for command, err := stream.Recv(); err == nil; command, err = stream.Recv() {
			f.change(func() { s.obey(command) })
		}
		f.change(s.end)
	}()
	for {
		f.mu.Lock()
		events, hasEnded, changed := s.unsent, s.hasEnded, f.changed
		s.unsent = nil
		f.mu.Unlock()
		if len(events) >= maxBacklog {
			return status.Error(codes.ResourceExhausted, "this session has too many unread events")
		}
		for _, event := range events {
			if err := stream.Send(event); err != nil {
				return err
			}
		}
		if hasEnded {
			return nil
		}
		<-changed
	}
}

func (s *session) end() {
	s.hasEnded = true
	for _, c := range s.claims {
		s.hangUp(c)
	}
}

func (s *session) hangUp(c *claim) {
	if c.detach(s.fake.now); c.ticket.phase == waiting || c.isFragile {
		s.fake.drop(c, false)
	}
}

func (s *session) obey(command *pb.Command) {
	if s.hasEnded {
		return
	}
	s.seq = command.Seq
	var failure *pb.Failure
	switch action := command.Action.(type) {
	case *pb.Command_Lock:
		failure = s.lock(command, action.Lock)
	case *pb.Command_Campaign:
		c := action.Campaign
		failure = s.lock(command, &pb.LockRequest{
			Name: c.Name, Ttl: c.Ttl, Wait: c.Wait, RequestId: c.RequestId, ReleaseOnDisconnect: c.ReleaseOnDisconnect,
		})
	case *pb.Command_Resume:
		failure = s.fake.withHandle(action.Resume, func(c *claim) *pb.Failure {
			s.attach(c, command.Id)
			return nil
		})
	case *pb.Command_Extend:
		failure = s.extend(command.Id, action.Extend)
	case *pb.Command_Release:
		s.send(command.Id, &pb.Event{Event: &pb.Event_Released{Released: s.release(command.Id, action.Release)}})
	case *pb.Command_Abandon:
		if c := s.claims[command.Id]; c != nil {
			s.hangUp(c)
		}
	case *pb.Command_Ping:
		s.send(0, &pb.Event{Event: &pb.Event_Pong{Pong: &pb.Pong{}}})
	default:
		failure = invalid("action", "is missing")
	}
	if failure != nil {
		s.send(command.Id, eventOf(failure))
	}
}

func (s *session) lock(command *pb.Command, r *pb.LockRequest) *pb.Failure {
	f, candidate := s.fake, command.GetCampaign()
	if failure := cmp.Or(checkLock(r), atMost("value", len(candidate.GetValue()), maxValueBytes), f.outage()); failure != nil {
		return failure
	}
	if r.Partitions > 0 {
		r.Name, r.Mode, r.Limit = r.Name+groupFolder+groupWorkers, pb.Mode_MODE_SEMAPHORE, r.Partitions
	}
	c := f.withRequestID(r.RequestId)
	if c == nil {
		t, failure := f.outerHold(r)
		if failure != nil {
			return failure
		}
		if t == nil {
			t = f.enqueue(r)
			t.owner, t.isCandidate, t.value = command.Owner, candidate != nil, candidate.GetValue()
		}
		c = t.claim(r)
	}
	c.isFragile = r.ReleaseOnDisconnect
	s.attach(c, command.Id)
	return nil
}

func (s *session) attach(c *claim, id uint64) {
	c.end(lost("detached"), s.fake.now)
	c.session, c.id, s.claims[id] = s, id, c
	if c.ticket.phase == holding {
		c.tellGrant()
	}
}

func (s *session) extend(id uint64, r *pb.ExtendRequest) *pb.Failure {
	if failure := cmp.Or(within("ttl", r.Ttl, shortest, day), within("min_hold", r.MinHold, 0, month)); failure != nil {
		return failure
	}
	return s.fake.withHandle(r.Handle, func(c *claim) *pb.Failure {
		t := c.ticket
		if failure := cmp.Or(
			refuseIf(t.isCandidate, "handle", "is a candidate's, whose durations cannot be changed"),
			refuseIf(t.request.Unfair && r.MinHold.AsDuration() > 0, "min_hold", "cannot be given to an unfair hold; take the lock fairly"),
		); failure != nil {
			return failure
		}
		if t.ttl = cmp.Or(r.Ttl.AsDuration(), t.ttl); r.MinHold != nil {
			t.minHoldEnd = s.fake.now + r.MinHold.AsDuration()
		}
		s.send(id, &pb.Event{Event: &pb.Event_Valid{Valid: s.validity()}})
		return nil
	})
}

func (s *session) release(id uint64, r *pb.Release) *pb.Released {
	f := s.fake
	c := cmp.Or(
		s.claims[id],
		f.findClaim(func(c *claim) bool { return c.handle == r.GetHandle() }),
		f.withRequestID(cmp.Or(r.GetLock().GetRequestId(), r.GetCampaign().GetRequestId())),
	)
	if c == nil {
		return &pb.Released{}
	}
	t := c.ticket
	wasHeld := t.phase == holding
	if wasHeld && !r.Unused && f.isUnavailable {
		c.detach(f.now)
		return &pb.Released{Error: outage}
	}
	// A re-entered hold shares its min_hold with callers who may be at work.
	if r.Unused && t.request.ReentryKey == "" {
		t.minHoldEnd = 0
	}
	f.drop(c, true)
	return &pb.Released{WasHeld: wasHeld}
}

func (s *session) validity() *pb.Validity {
	return &pb.Validity{Seq: s.seq, ValidFor: durationpb.New(validity)}
}

func (s *session) send(id uint64, event *pb.Event) {
	if event.Id = id; len(s.unsent) < maxBacklog {
		s.unsent = append(s.unsent, event)
	}
}

func (c *claim) tell(event *pb.Event) {
	if c.session != nil {
		c.session.send(c.id, event)
	}
}

func (c *claim) tellGrant() {
	t := c.ticket
	grant := &pb.Grant{Handle: c.handle, FencingToken: t.token, ValidFor: durationpb.New(t.ttl), Guard: t.guard()}
	c.tell(&pb.Event{Event: &pb.Event_Granted{Granted: &pb.Granted{Grant: grant, Validity: c.session.validity()}}})
}

// end sends the last event of the claim's command.
func (c *claim) end(failure *pb.Failure, now time.Duration) {
	c.tell(eventOf(failure))
	c.detach(now)
}

// detach stops renewing the claim.
func (c *claim) detach(now time.Duration) {
	if c.session != nil {
		delete(c.session.claims, c.id)
		c.session, c.expiry = nil, now+c.ticket.ttl
	}
}

func eventOf(failure *pb.Failure) *pb.Event {
	if failure.Reason == "LOCK_LOST" {
		return &pb.Event{Event: &pb.Event_Lost{Lost: failure}}
	}
	return &pb.Event{Event: &pb.Event_Error{Error: failure}}
}

func (f *FakeSidecar) outage() *pb.Failure {
	if f.isUnavailable {
		return outage
	}
	return nil
}

func (f *FakeSidecar) withRequestID(id string) *claim {
	return f.findClaim(func(c *claim) bool { return id != "" && c.requestID == id })
}

func (f *FakeSidecar) withHandle(handle string, use func(*claim) *pb.Failure) *pb.Failure {
	if f.isUnavailable {
		return outage
	}
	if c := f.findClaim(func(c *claim) bool { return c.handle == handle }); c != nil {
		return use(c)
	}
	return lost("ended")
}
