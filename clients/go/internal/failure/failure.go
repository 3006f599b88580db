// Package failure turns a session's failures into the statuses that other calls have.
package failure

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// Status is nil only for a nil failure.
func Status(f *pb.Failure) error {
	if f == nil {
		return nil
	}
	info := &errdetails.ErrorInfo{Reason: f.Reason, Domain: "sidelock", Metadata: f.Metadata}
	detailed, err := status.New(codes.Code(f.Code), f.Message).WithDetails(info)
	if err != nil {
		return status.Error(codes.Unknown, f.Message)
	}
	return detailed.Err()
}
