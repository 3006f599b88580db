package sidelock_test

import (
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/internal/devsidecar"
	"sidelock.invalid/sidelock/sidelockv1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A sidecar is the real binary, in memory.
type sidecar struct {
	*testing.T
	addr    string
	inspect sidelockv1.InspectServiceClient
}

func startSidecar(t *testing.T) sidecar {
	addr := devsidecar.Start(t)
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	return sidecar{t, addr, sidelockv1.NewInspectServiceClient(conn)}
}

func (s sidecar) client() *sidelock.Client {
	client := must(sidelock.New(s.addr))
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s sidecar) awaitTickets(name string, count int) {
	s.Helper()
	eventually(s.T, "the tickets of "+name, func() bool {
		queue := must(s.inspect.GetQueue(s.Context(), &sidelockv1.GetQueueRequest{Name: name}))
		return len(queue.GetQueue().GetTickets()) == count
	})
}

func (s sidecar) awaitNoLocks() {
	s.Helper()
	eventually(s.T, "every lock to be free", func() bool {
		return len(must(s.inspect.ListLocks(s.Context(), &sidelockv1.ListLocksRequest{})).Locks) == 0
	})
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
