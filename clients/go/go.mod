module sidelock.invalid/sidelock

go 1.24.0

// These are the oldest that are tested, because an app is moved up to whatever is listed here.
require (
	go.uber.org/goleak v1.3.0
	golang.org/x/sys v0.30.0
	google.golang.org/genproto/googleapis/rpc v0.0.0-20250218202821-56aae31c358a
	google.golang.org/grpc v1.72.0
	google.golang.org/protobuf v1.36.5
)

require (
	golang.org/x/net v0.35.0 // indirect
	golang.org/x/text v0.22.0 // indirect
)
