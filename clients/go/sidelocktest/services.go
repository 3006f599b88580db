package sidelocktest

import (
	"context"

	"google.golang.org/protobuf/proto"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

type lockService struct {
	pb.UnimplementedLockServiceServer
	fake *FakeSidecar
}

func (s lockService) Hold(r *pb.HoldRequest, out pb.LockService_HoldServer) error {
	return s.fake.hold(out.Context(), r.GetLock(), nil, func(queued *pb.Queued, grant *pb.Grant) error {
		if grant == nil {
			return out.Send(&pb.HoldResponse{Event: &pb.HoldResponse_Queued{Queued: queued}})
		}
		return out.Send(&pb.HoldResponse{Event: &pb.HoldResponse_Granted{Granted: grant}})
	})
}

func (s lockService) KeepAlive(_ context.Context, r *pb.KeepAliveRequest) (*pb.KeepAliveResponse, error) {
	reply := &pb.KeepAliveResponse{}
	return reply, s.fake.withHandle(r.Handle, func(t *ticket) { reply.Grant = t.grant() })
}

func (s lockService) Extend(_ context.Context, r *pb.ExtendRequest) (*pb.ExtendResponse, error) {
	reply := &pb.ExtendResponse{}
	return reply, s.fake.withHandle(r.Handle, func(t *ticket) { reply.Grant = t.grant() })
}

func (s lockService) Unlock(_ context.Context, r *pb.UnlockRequest) (*pb.UnlockResponse, error) {
	wasHeld, err := s.fake.release(r.Handle)
	return &pb.UnlockResponse{WasHeld: wasHeld}, err
}

type electionService struct {
	pb.UnimplementedElectionServiceServer
	fake *FakeSidecar
}

func (s electionService) Campaign(r *pb.CampaignRequest, out pb.ElectionService_CampaignServer) error {
	var request *pb.LockRequest
	if candidate := r.GetCandidate(); candidate != nil {
		request = &pb.LockRequest{Name: candidate.Name, Wait: candidate.Wait}
	}
	return s.fake.hold(out.Context(), request, r.GetCandidate().GetValue(), func(queued *pb.Queued, grant *pb.Grant) error {
		if grant == nil {
			return out.Send(&pb.CampaignResponse{Event: &pb.CampaignResponse_Queued{Queued: queued}})
		}
		return out.Send(&pb.CampaignResponse{Event: &pb.CampaignResponse_Granted{Granted: grant}})
	})
}

func (s electionService) Proclaim(_ context.Context, r *pb.ProclaimRequest) (*pb.ProclaimResponse, error) {
	return &pb.ProclaimResponse{}, s.fake.withHandle(r.Handle, func(t *ticket) { t.value = r.Value })
}

func (s electionService) Resign(_ context.Context, r *pb.ResignRequest) (*pb.ResignResponse, error) {
	wasHeld, err := s.fake.release(r.Handle)
	return &pb.ResignResponse{WasHeld: wasHeld}, err
}

func (s electionService) Leader(_ context.Context, r *pb.LeaderRequest) (*pb.LeaderResponse, error) {
	reply := &pb.LeaderResponse{}
	return reply, s.fake.serve(func() error {
		reply.Leader = s.fake.leader(r.Name)
		return nil
	})
}

func (s electionService) Observe(r *pb.ObserveRequest, out pb.ElectionService_ObserveServer) error {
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
	return reply, s.fake.serve(func() error {
		reply.Held = s.fake.find(func(t *ticket) bool { return t.token == r.FencingToken && s.fake.holds(t, r.Name) }) != nil
		return nil
	})
}

func (f *FakeSidecar) withHandle(handle string, use func(*ticket)) error {
	return f.serve(func() error {
		t := f.find(func(t *ticket) bool { return t.handle == handle })
		if t == nil {
			return lost("ended")
		}
		use(t)
		return nil
	})
}

func (f *FakeSidecar) release(handle string) (wasHeld bool, err error) {
	err = f.serve(func() error {
		wasHeld = f.remove(nil, func(t *ticket) bool { return t.handle == handle })
		return nil
	})
	return wasHeld, err
}
