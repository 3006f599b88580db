module sidelock.invalid/sidelock/sidelockgocron

go 1.24.0

require (
	github.com/go-co-op/gocron/v2 v2.19.0
	github.com/google/uuid v1.6.0
	sidelock.invalid/sidelock v0.0.0
)

require (
	github.com/jonboulle/clockwork v0.5.0 // indirect
	github.com/robfig/cron/v3 v3.0.1 // indirect
	golang.org/x/net v0.35.0 // indirect
	golang.org/x/sys v0.30.0 // indirect
	golang.org/x/text v0.22.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20250218202821-56aae31c358a // indirect
	google.golang.org/grpc v1.72.0 // indirect
	google.golang.org/protobuf v1.36.5 // indirect
)

replace sidelock.invalid/sidelock => ../
