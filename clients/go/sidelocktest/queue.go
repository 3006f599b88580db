package sidelocktest

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	fakeID = "fake"
	// Longer than any test, so nothing needs renewing.
	validity = 24 * time.Hour
)

// A ticket is one call's place in the queues of its names.
type ticket struct {
	request *pb.LockRequest
	value   []byte
	handle  string
	token   int64
	isRival bool
	// ended gets what the call ends with.
	ended chan error
}

func (t *ticket) has(name string) bool {
	return t.request.Name == name || slices.Contains(t.request.ExtraNames, name)
}

func (t *ticket) grant() *pb.Grant {
	return &pb.Grant{
		Handle:       t.handle,
		FencingToken: t.token,
		ValidFor:     durationpb.New(validity),
		ExpireTime:   timestamppb.New(time.Now().Add(validity)),
	}
}

// hold serves a Hold or Campaign call. It sends one of a place in the queue and a grant at a time.
func (f *FakeSidecar) hold(ctx context.Context, request *pb.LockRequest, value []byte, send func(*pb.Queued, *pb.Grant) error) error {
	if request == nil {
		return lost("ended") // A hold ends with its stream, so there is none to take over.
	}
	var own *ticket
	if err := f.serve(func() error { own = f.enqueue(request, value); return nil }); err != nil {
		return err
	}
	defer f.change(func() { f.remove(nil, func(t *ticket) bool { return t == own }) })

	var waitEnds <-chan time.Time
	if request.Wait != nil {
		waitEnds = time.After(request.Wait.AsDuration())
	}
	busy := status.Errorf(codes.Aborted, "%q is held by %q", request.Name, fakeID)
	for isFirst := true; ; isFirst = false {
		f.mu.Lock()
		queued, changed := f.blocker(own), f.changed
		f.mu.Unlock()
		// A send fails only once ctx has ended.
		switch {
		case queued == nil:
			_ = send(nil, own.grant())
			waitEnds, changed = nil, nil
		case request.Wait != nil && request.Wait.AsDuration() == 0:
			return busy
		case isFirst:
			_ = send(queued, nil)
		}
		select {
		case <-changed:
		case <-waitEnds:
			return busy
		case err := <-own.ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// The rest needs mu.

func (f *FakeSidecar) enqueue(request *pb.LockRequest, value []byte) *ticket {
	f.lastToken++
	own := &ticket{request: request, value: value, handle: rand.Text(), token: f.lastToken, ended: make(chan error, 1)}
	if outer := f.find(func(t *ticket) bool {
		return request.ReentryKey != "" && t.request.ReentryKey == request.ReentryKey && f.holds(t, request.Name)
	}); outer != nil {
		own.token = outer.token
	}
	f.tickets = append(f.tickets, own)
	return own
}

func (f *FakeSidecar) find(matches func(*ticket) bool) *ticket {
	if at := slices.IndexFunc(f.tickets, matches); at >= 0 {
		return f.tickets[at]
	}
	return nil
}

func (f *FakeSidecar) remove(outcome error, matches func(*ticket) bool) (found bool) {
	var kept []*ticket
	for _, t := range f.tickets {
		if matches(t) {
			t.ended <- outcome
			found = true
		} else {
			kept = append(kept, t)
		}
	}
	f.tickets = kept
	return found
}

func (f *FakeSidecar) holds(t *ticket, name string) bool {
	return !t.isRival && t.has(name) && f.blocker(t) == nil
}

// blocker is nil for a ticket that holds.
func (f *FakeSidecar) blocker(own *ticket) *pb.Queued {
	mode, limit := own.request.Mode, own.request.Limit
	for _, name := range append([]string{own.request.Name}, own.request.ExtraNames...) {
		var ahead []*ticket
		areAlike := true
		for _, t := range f.tickets {
			if t.token < own.token && t.has(name) {
				ahead = append(ahead, t)
				areAlike = areAlike && t.request.Mode == mode && t.request.Limit == limit
			}
		}
		hasRoom := mode == pb.Mode_MODE_SHARED || len(ahead) < int(limit)
		if len(ahead) > 0 && !(areAlike && hasRoom) {
			return &pb.Queued{Name: name, Ahead: uint32(len(ahead)), Holder: fakeID, HolderNote: ahead[0].request.Note}
		}
	}
	return nil
}

func (f *FakeSidecar) leader(name string) *pb.Leader {
	if t := f.find(func(t *ticket) bool { return t.has(name) }); t != nil {
		return &pb.Leader{Value: t.value, FencingToken: t.token, Sidecar: fakeID}
	}
	return nil
}
