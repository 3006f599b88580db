package sidelocktest

import (
	"cmp"
	"context"
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	maxResultBytes = 4096
	maxKeep        = 366 * day
)

type onceService struct {
	pb.UnimplementedOnceServiceServer
	fake *FakeSidecar
	// By name. The fake's mutex guards them.
	records map[string]record
}

type record struct {
	result []byte
	end    time.Duration
}

func (s onceService) GetRecord(_ context.Context, r *pb.GetRecordRequest) (*pb.GetRecordResponse, error) {
	reply := &pb.GetRecordResponse{}
	return reply, s.fake.serve(cmp.Or(checkName("name", r.Name), within("keep", r.Keep, shortest, maxKeep)), func() *pb.Failure {
		done := s.records[r.Name]
		if s.fake.now >= done.end {
			return nil
		}
		reply.Record = &pb.OnceRecord{Result: done.result}
		return checkResult(done.result)
	})
}

func (s onceService) Finish(_ context.Context, r *pb.FinishRequest) (*pb.FinishResponse, error) {
	return &pb.FinishResponse{}, s.fake.serve(within("keep", r.Keep, shortest, maxKeep), func() *pb.Failure {
		return s.fake.withHandle(r.Handle, func(c *claim) *pb.Failure {
			s.records[c.ticket.request.Name] = record{r.Result, s.fake.now + r.Keep.AsDuration()}
			return checkResult(r.Result)
		})
	})
}

func checkResult(result []byte) *pb.Failure {
	return refuseIf(len(result) > maxResultBytes, "result", "was over %d bytes and is not kept, but the work is done", maxResultBytes)
}
