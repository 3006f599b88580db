package sidelock

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// An Option changes what [Client.Lock] asks for.
type Option interface {
	apply(*request)
}

// A CampaignOption is an [Option] that [Client.Campaign] takes too.
type CampaignOption interface {
	Option
	PartitionsOption
	fitsCampaign()
}

// TTL is how long the hold outlives its last renewal: 100 ms to 24 h, by default 10 s.
func TTL(ttl time.Duration) CampaignOption {
	return campaignOption{func(r *request) { r.Ttl = durationpb.New(ttl) }}
}

// Wait fails the call with [ErrBusy] after this long. Zero tries once.
func Wait(wait time.Duration) CampaignOption {
	return campaignOption{func(r *request) { r.Wait = durationpb.New(wait) }}
}

// ReleaseOnDisconnect frees the lock the moment the connection breaks, even if the work goes on.
func ReleaseOnDisconnect() CampaignOption {
	return campaignOption{func(r *request) { r.ReleaseOnDisconnect = true }}
}

// OnQueued calls notify, at most once and on the calling goroutine, if the call has to wait. An
// error from notify ends the wait and becomes the call's.
func OnQueued(notify func(Queued) error) CampaignOption {
	return campaignOption{func(r *request) { r.onQueued = notify }}
}

// Queued says who a call is waiting for.
type Queued struct {
	// Name is the name that is taken.
	Name string
	// Ahead is the least number of calls ahead, holders included.
	Ahead int
	// Holder is the --id of the sidecar at the front of the queue, and empty for another etcd client.
	Holder      string
	HolderNote  string
	HolderOwner string
	// OtherLimit is that of a semaphore call ahead that differs from ours, and so excludes us. Or 0.
	OtherLimit uint32
}

// Owner names the work that makes this call, in place of the default that [WithOwner] describes.
func Owner(owner string) CampaignOption {
	return campaignOption{func(r *request) { r.owner = owner }}
}

// Note is shown to whoever inspects or waits for the lock.
func Note(note string) Option {
	return option(func(r *request) { r.Note = note })
}

// Shared holds the name together with other shared holders.
func Shared() Option {
	return option(func(r *request) { r.Mode = pb.Mode_MODE_SHARED })
}

// Semaphore takes one of limit permits.
func Semaphore(limit uint32) Option {
	return option(func(r *request) { r.Mode, r.Limit = pb.Mode_MODE_SEMAPHORE, limit })
}

// ExtraNames takes up to 15 more names with the first: all or none.
func ExtraNames(names ...string) Option {
	return option(func(r *request) { r.ExtraNames = append(r.ExtraNames, names...) })
}

// ReentryKey re-enters a live hold of this sidecar that has the same key, names, mode and TTL.
func ReentryKey(key string) Option {
	return option(func(r *request) { r.ReentryKey = key })
}

// MaxHold ends the hold this long after the grant.
func MaxHold(limit time.Duration) Option {
	return option(func(r *request) { r.MaxHold = durationpb.New(limit) })
}

// MinHold keeps the name taken this long after the grant, even past Unlock.
func MinHold(least time.Duration) Option {
	return option(func(r *request) { r.MinHold = durationpb.New(least) })
}

// LockDelay keeps the name taken this long after a hold ends without Unlock.
func LockDelay(delay time.Duration) Option {
	return option(func(r *request) { r.LockDelay = durationpb.New(delay) })
}

// WithGuard makes [Hold.Guard] available.
func WithGuard() Option {
	return option(func(r *request) { r.Guard = true })
}

// Unfair trades order between pods for speed: the sidecar passes the lock among its own unfair
// calls for about 50 ms, with no trip to etcd.
func Unfair() Option {
	return option(func(r *request) { r.Unfair = true })
}

// A request is a call's terms for the sidecar, and those that the client serves itself.
type request struct {
	pb.LockRequest
	onQueued func(Queued) error
	owner    string
	waitEnd  time.Duration

	isCampaign bool
	value      []byte
}

func newRequest[O Option](name string, opts []O) *request {
	r := &request{LockRequest: pb.LockRequest{Name: name}}
	for _, opt := range opts {
		opt.apply(r)
	}
	return r
}

func (r *request) candidate() *pb.Candidate {
	return &pb.Candidate{
		Name:                r.Name,
		Value:               r.value,
		Ttl:                 r.Ttl,
		Wait:                r.Wait,
		RequestId:           r.RequestId,
		ReleaseOnDisconnect: r.ReleaseOnDisconnect,
	}
}

func extendRequest(handle string, durations []Option) (*pb.ExtendRequest, error) {
	rest := newRequest("", durations)
	change := &pb.ExtendRequest{Handle: handle, Ttl: rest.Ttl, MinHold: rest.MinHold}
	rest.Ttl, rest.MinHold = nil, nil
	if proto.Size(&rest.LockRequest) > 0 || rest.onQueued != nil || rest.owner != "" {
		return nil, status.Error(codes.InvalidArgument, "Extend takes only TTL and MinHold")
	}
	return change, nil
}

type option func(*request)

func (o option) apply(r *request) { o(r) }

type campaignOption struct{ option }

func (campaignOption) fitsCampaign() {}
