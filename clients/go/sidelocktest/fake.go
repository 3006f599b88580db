// Package sidelocktest lets a test make a lock busy, lost or unavailable, with no sidecar to run.
package sidelocktest

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"sidelock.invalid/sidelock"
	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	// As large as a real token, so that a test shows a column or a type that is too narrow.
	tokenBase = 1_900_000_000_000_000
	pipeBytes = 64 << 10
)

// A FakeSidecar serves all of a client's calls from memory. It refuses what a sidecar refuses, and
// keeps every option. Its clock runs with real time, and [FakeSidecar.Advance] adds to it.
type FakeSidecar struct {
	client *sidelock.Client
	addr   func() string

	mu sync.Mutex
	queues
	started       time.Time
	advanced      time.Duration
	timer         *time.Timer
	isUnavailable bool
	// changed is closed and replaced on every change.
	changed chan struct{}
}

// NewFakeSidecar starts a fake that stops with the test.
func NewFakeSidecar(t testing.TB) *FakeSidecar {
	t.Helper()
	f := &FakeSidecar{queues: queues{lastToken: tokenBase}, started: time.Now(), changed: make(chan struct{})}
	f.timer = time.AfterFunc(never, func() { f.change(func() {}) })
	t.Cleanup(func() { f.timer.Stop() })

	server := grpc.NewServer(grpc.WaitForHandlers(true))
	pb.RegisterSessionServiceServer(server, sessionService{fake: f})
	pb.RegisterElectionServiceServer(server, electionService{fake: f})
	pb.RegisterInspectServiceServer(server, inspectService{fake: f})
	pb.RegisterPartitionServiceServer(server, partitionService{fake: f})
	pb.RegisterOnceServiceServer(server, onceService{fake: f, records: map[string]record{}})
	serve := func(listener net.Listener) { _ = server.Serve(listener) } // It ends with Stop.
	t.Cleanup(server.Stop)
	f.addr = sync.OnceValue(func() string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		go serve(listener)
		return listener.Addr().String()
	})

	pipe := bufconn.Listen(pipeBytes)
	go serve(pipe)
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }
	var err error
	if f.client, err = (sidelock.Config{Patience: time.Second, Dial: dial}).New("unix:fake"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.client.Close() })
	return f
}

// Client is a real client of the fake, with a patience of one second.
func (f *FakeSidecar) Client() *sidelock.Client { return f.client }

// Addr serves the fake on a loopback port too, for code that makes its own client.
func (f *FakeSidecar) Addr() string { return f.addr() }

// Busy has a rival take the name, behind any calls that are already there, until [FakeSidecar.Free].
func (f *FakeSidecar) Busy(name string) {
	f.change(func() { f.enqueue(&pb.LockRequest{Name: name}).isRival = true })
}

// Free undoes [FakeSidecar.Busy].
func (f *FakeSidecar) Free(name string) {
	f.change(func() {
		f.tickets = slices.DeleteFunc(f.tickets, func(t *ticket) bool { return t.isRival && t.has(name) })
	})
}

// Lose ends the holds of the name with a cause, such as "key_removed". The holder hears of it a
// moment later, so wait for its context.
func (f *FakeSidecar) Lose(name, cause string) {
	f.change(func() {
		for _, t := range slices.Clone(f.tickets) {
			if t.holds(name) {
				f.lose(t, cause)
			}
		}
	})
}

// Unavailable makes new calls fail, as when etcd is out of reach. Holds stay live.
func (f *FakeSidecar) Unavailable(isUnavailable bool) {
	f.change(func() { f.isUnavailable = isUnavailable })
}

// IsHeld reports whether a client holds the name. The rival of [FakeSidecar.Busy] does not count,
// and neither does a MinHold or LockDelay after the hold.
func (f *FakeSidecar) IsHeld(name string) (isHeld bool) {
	f.change(func() { isHeld = f.find(func(t *ticket) bool { return t.holds(name) }) != nil })
	return isHeld
}

// Advance moves the fake's clock, by which Wait, MaxHold, MinHold, LockDelay and the keep of Once
// end. A hold that is still being renewed survives it, and one whose client has gone runs out by
// its TTL.
func (f *FakeSidecar) Advance(by time.Duration) {
	f.change(func() { f.advanced += max(by, 0) })
}

func (f *FakeSidecar) change(apply func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	elapsed := time.Since(f.started)
	f.runUntil(elapsed + f.advanced)
	apply()
	f.timer.Reset(f.runUntil(elapsed+f.advanced) - f.now)
	close(f.changed)
	f.changed = make(chan struct{})
}
