package sidelock

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// An Option changes what [Client.Lock] asks for.
type Option interface {
	apply(*pb.LockRequest)
}

// A CampaignOption is an [Option] that [Client.Campaign] takes too.
type CampaignOption interface {
	Option
	fitsCampaign()
}

// TTL is how long the hold outlives its last renewal: 100 ms to 24 h, by default 10 s.
func TTL(ttl time.Duration) CampaignOption {
	return campaignOption{func(r *pb.LockRequest) { r.Ttl = durationpb.New(ttl) }}
}

// Wait fails the call with [ErrBusy] after this long. Zero tries once.
func Wait(wait time.Duration) CampaignOption {
	return campaignOption{func(r *pb.LockRequest) { r.Wait = durationpb.New(wait) }}
}

// ReleaseOnDisconnect frees the lock the moment the connection breaks, even if the work goes on.
func ReleaseOnDisconnect() CampaignOption {
	return campaignOption{func(r *pb.LockRequest) { r.ReleaseOnDisconnect = true }}
}

// Note is shown to whoever inspects or waits for the lock.
func Note(note string) Option {
	return option(func(r *pb.LockRequest) { r.Note = note })
}

// Shared holds the name together with other shared holders.
func Shared() Option {
	return option(func(r *pb.LockRequest) { r.Mode = pb.Mode_MODE_SHARED })
}

// Semaphore takes one of limit permits.
func Semaphore(limit uint32) Option {
	return option(func(r *pb.LockRequest) { r.Mode, r.Limit = pb.Mode_MODE_SEMAPHORE, limit })
}

// ExtraNames takes up to 15 more names with the first: all or none.
func ExtraNames(names ...string) Option {
	return option(func(r *pb.LockRequest) { r.ExtraNames = append(r.ExtraNames, names...) })
}

// ReentryKey re-enters a live hold of this sidecar that has the same key, names, mode and TTL.
func ReentryKey(key string) Option {
	return option(func(r *pb.LockRequest) { r.ReentryKey = key })
}

// MaxHold ends the hold this long after the grant.
func MaxHold(limit time.Duration) Option {
	return option(func(r *pb.LockRequest) { r.MaxHold = durationpb.New(limit) })
}

// MinHold keeps the name taken this long after the grant, even past Unlock.
func MinHold(least time.Duration) Option {
	return option(func(r *pb.LockRequest) { r.MinHold = durationpb.New(least) })
}

// LockDelay keeps the name taken this long after a hold ends without Unlock.
func LockDelay(delay time.Duration) Option {
	return option(func(r *pb.LockRequest) { r.LockDelay = durationpb.New(delay) })
}

// WithGuard makes [Hold.Guard] available.
func WithGuard() Option {
	return option(func(r *pb.LockRequest) { r.Guard = true })
}

type option func(*pb.LockRequest)

func (o option) apply(r *pb.LockRequest) { o(r) }

type campaignOption struct{ option }

func (campaignOption) fitsCampaign() {}
