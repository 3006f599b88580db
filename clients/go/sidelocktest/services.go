package sidelocktest

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"sidelock.invalid/sidelock/internal/failure"
	pb "sidelock.invalid/sidelock/sidelockv1"
)

type electionService struct {
	pb.UnimplementedElectionServiceServer
	fake *FakeSidecar
}

func (s electionService) Proclaim(_ context.Context, r *pb.ProclaimRequest) (*pb.ProclaimResponse, error) {
	return &pb.ProclaimResponse{}, s.fake.serve(atMost("value", len(r.Value), maxValueBytes), func() *pb.Failure {
		return s.fake.withHandle(r.Handle, func(c *claim) *pb.Failure {
			c.ticket.value = r.Value
			return nil
		})
	})
}

func (s electionService) Leader(_ context.Context, r *pb.LeaderRequest) (*pb.LeaderResponse, error) {
	reply := &pb.LeaderResponse{}
	return reply, s.fake.serve(checkName("name", r.Name), func() *pb.Failure {
		reply.Leader = s.fake.leader(r.Name)
		return nil
	})
}

func (s electionService) Observe(r *pb.ObserveRequest, out pb.ElectionService_ObserveServer) error {
	if refusal := checkName("name", r.Name); refusal != nil {
		return failure.Status(refusal)
	}
	var last *pb.ObserveResponse
	for {
		state, changed := s.state(r.Name)
		if !proto.Equal(state, last) {
			_ = out.Send(state) // It fails only once the context has ended.
		}
		last = state
		select {
		case <-changed:
		case <-out.Context().Done():
			return out.Context().Err()
		}
	}
}

func (s electionService) state(name string) (_ *pb.ObserveResponse, changed <-chan struct{}) {
	s.fake.mu.Lock()
	defer s.fake.mu.Unlock()
	state := &pb.ObserveResponse{State: pb.ElectionState_ELECTION_STATE_VACANT}
	if s.fake.isUnavailable {
		state.State = pb.ElectionState_ELECTION_STATE_UNSURE
	} else if state.Leader = s.fake.leader(name); state.Leader != nil {
		state.State = pb.ElectionState_ELECTION_STATE_LED
	}
	return state, s.fake.changed
}

type inspectService struct {
	pb.UnimplementedInspectServiceServer
	fake *FakeSidecar
}

func (s inspectService) CheckToken(_ context.Context, r *pb.CheckTokenRequest) (*pb.CheckTokenResponse, error) {
	reply := &pb.CheckTokenResponse{}
	refusal := cmp.Or(
		checkName("name", r.Name),
		refuseIf(r.FencingToken < 1, "fencing_token", "must be positive; pass the token of a grant"),
	)
	return reply, s.fake.serve(refusal, func() *pb.Failure {
		reply.Held = s.fake.find(func(t *ticket) bool { return t.token == r.FencingToken && t.holds(r.Name) }) != nil
		return nil
	})
}

// serve runs a call of its own, unless that is refused or the fake is unavailable.
func (f *FakeSidecar) serve(refusal *pb.Failure, call func() *pb.Failure) error {
	f.change(func() {
		if refusal = cmp.Or(refusal, f.outage()); refusal == nil {
			refusal = call()
		}
	})
	return failure.Status(refusal)
}
