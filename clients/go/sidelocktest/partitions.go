package sidelocktest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"sidelock.invalid/sidelock/internal/failure"
	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	maxPartitions = 16384
	groupFolder   = "/partitions/"
	groupWorkers  = "workers"
)

type partitionService struct {
	pb.UnimplementedPartitionServiceServer
	fake *FakeSidecar
}

func (s partitionService) WatchShare(r *pb.WatchShareRequest, out pb.PartitionService_WatchShareServer) error {
	var last *pb.WatchShareResponse
	for {
		share, changed := s.share(r.Handle)
		if share == nil {
			return failure.Status(lost("ended"))
		}
		if !proto.Equal(share, last) {
			_ = out.Send(share) // It fails only once the context has ended.
		}
		last = share
		select {
		case <-changed:
		case <-out.Context().Done():
			return out.Context().Err()
		}
	}
}

// share is nil unless the handle is a worker's.
func (s partitionService) share(handle string) (_ *pb.WatchShareResponse, changed <-chan struct{}) {
	s.fake.mu.Lock()
	defer s.fake.mu.Unlock()
	c := s.fake.findClaim(func(c *claim) bool { return c.handle == handle })
	if c == nil || c.ticket.request.Partitions == 0 {
		return nil, nil
	}
	name, count := c.ticket.request.Name, c.ticket.request.Partitions
	deal(int(count), slices.DeleteFunc(slices.Clone(s.fake.tickets), func(t *ticket) bool { return !t.holds(name) }))
	return &pb.WatchShareResponse{
		Partitions: slices.Clone(c.ticket.share),
		NamePrefix: strings.TrimSuffix(name, groupWorkers),
		Note:       fmt.Sprintf("1 of %d, for worker %d", count, c.ticket.token),
	}, s.fake.changed
}

// deal evens out the shares, and moves only what it has to. The oldest get the odd partitions.
func deal(count int, workers []*ticket) {
	quota := func(rank int) int { return (count + len(workers) - 1 - rank) / len(workers) }
	isTaken := make([]bool, count)
	for rank, t := range workers {
		t.share = t.share[:min(len(t.share), quota(rank))]
		for _, number := range t.share {
			isTaken[number] = true
		}
	}
	var next uint32
	for rank, t := range workers {
		for ; len(t.share) < quota(rank); next++ {
			if !isTaken[next] {
				t.share = append(t.share, next)
			}
		}
		slices.Sort(t.share)
	}
}

func checkGroup(r *pb.LockRequest) *pb.Failure {
	if r.Partitions == 0 {
		return nil
	}
	return cmp.Or(
		refuseIf(r.Partitions > maxPartitions, "partitions", "is %d, and a group has 1 to %d partitions", r.Partitions, maxPartitions),
		atMost("name", len(r.Name), maxNameBytes-len(groupFolder+groupWorkers)),
	)
}
