// Package sidelocktest lets a test make a lock busy, lost or unavailable, with no sidecar to run.
package sidelocktest

import (
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"sidelock.invalid/sidelock"
	pb "sidelock.invalid/sidelock/sidelockv1"
)

// As large as a real token, so that a test shows a column or a type that is too narrow.
const tokenBase = 1_900_000_000_000_000

// A FakeSidecar serves locks and elections from memory, on a loopback port. It keeps queues, modes,
// extra names and re-entry. A hold lasts until it is unlocked, lost or its client hangs up: TTL,
// MaxHold, MinHold, LockDelay and WithGuard have no effect.
type FakeSidecar struct {
	addr   string
	client *sidelock.Client

	mu            sync.Mutex
	tickets       []*ticket
	lastToken     int64
	isUnavailable bool
	// changed is closed and replaced on every change.
	changed chan struct{}
}

// NewFakeSidecar starts a fake that stops with the test.
func NewFakeSidecar(t testing.TB) *FakeSidecar {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &FakeSidecar{addr: listener.Addr().String(), lastToken: tokenBase, changed: make(chan struct{})}
	server := grpc.NewServer()
	pb.RegisterLockServiceServer(server, lockService{fake: f})
	pb.RegisterElectionServiceServer(server, electionService{fake: f})
	pb.RegisterInspectServiceServer(server, inspectService{fake: f})
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)

	if f.client, err = (sidelock.Config{Patience: time.Second}).New(f.addr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.client.Close() })
	return f
}

// Client is a real client of the fake, with a patience of one second.
func (f *FakeSidecar) Client() *sidelock.Client { return f.client }

// Addr is for code that makes its own client.
func (f *FakeSidecar) Addr() string { return f.addr }

// Busy has a rival take the name, behind any calls that are already there, until [FakeSidecar.Free].
func (f *FakeSidecar) Busy(name string) {
	f.change(func() { f.enqueue(&pb.LockRequest{Name: name}, nil).isRival = true })
}

// Free undoes [FakeSidecar.Busy].
func (f *FakeSidecar) Free(name string) {
	f.change(func() { f.remove(nil, func(t *ticket) bool { return t.isRival && t.has(name) }) })
}

// Lose ends the holds of the name with a cause, such as "key_removed". The holder hears of it a
// moment later, so wait for its context.
func (f *FakeSidecar) Lose(name, cause string) {
	f.change(func() { f.remove(lost(cause), func(t *ticket) bool { return f.holds(t, name) }) })
}

// Unavailable makes new calls fail, as when etcd is out of reach. Holds stay live.
func (f *FakeSidecar) Unavailable(isUnavailable bool) {
	f.change(func() { f.isUnavailable = isUnavailable })
}

// IsHeld reports whether a client holds the name. The rival of [FakeSidecar.Busy] does not count.
func (f *FakeSidecar) IsHeld(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(f.tickets, func(t *ticket) bool { return f.holds(t, name) })
}

func (f *FakeSidecar) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	apply()
	close(f.changed)
	f.changed = make(chan struct{})
}

// serve runs a new call.
func (f *FakeSidecar) serve(call func() error) (err error) {
	f.change(func() {
		if f.isUnavailable {
			err = status.Error(codes.Unavailable, "the fake sidecar is set to be unavailable")
		} else {
			err = call()
		}
	})
	return err
}

func lost(cause string) error {
	info := &errdetails.ErrorInfo{Reason: "LOCK_LOST", Domain: "sidelock", Metadata: map[string]string{"cause": cause}}
	loss, err := status.New(codes.FailedPrecondition, "the lock is lost: "+cause).WithDetails(info)
	if err != nil {
		return err
	}
	return loss.Err()
}
