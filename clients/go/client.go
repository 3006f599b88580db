// Package sidelock takes fair, fenced locks and runs elections through a sidelock sidecar.
package sidelock

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	retryPause = 100 * time.Millisecond
	// How long a call without Wait bears an unavailable sidecar.
	patience = 30 * time.Second
	// The limit for Unlock, and the least that a call with Wait gives the sidecar.
	shortPatience = 5 * time.Second
	// How long an answer that is due may take.
	grace = time.Second
)

// A Client talks to one sidecar. It is safe for concurrent use; make one per process.
type Client struct {
	conn      *grpc.ClientConn
	locks     pb.LockServiceClient
	elections pb.ElectionServiceClient
}

// New returns a client of the sidecar at addr, which is "host:port" or "unix:PATH". An empty addr
// means $SIDELOCK_ADDR, or else localhost:7420. The sidecar need not be running yet.
func New(addr string) (*Client, error) {
	target := strings.TrimSpace(cmp.Or(addr, os.Getenv("SIDELOCK_ADDR"), "localhost:7420"))
	if !strings.HasPrefix(target, "unix:") {
		hostPort := strings.TrimSuffix(strings.TrimPrefix(target, "http://"), "/")
		if _, _, err := net.SplitHostPort(hostPort); err != nil || strings.Contains(hostPort, "/") {
			return nil, fmt.Errorf("sidelock: address %q is not host:port or unix:PATH", target)
		}
		target = "passthrough:///" + hostPort
	}
	conn, err := grpc.NewClient(target,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithAuthority("localhost"),
		grpc.WithNoProxy(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1, MaxDelay: retryPause},
			MinConnectTimeout: shortPatience,
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("sidelock: %w", err)
	}
	return &Client{conn, pb.NewLockServiceClient(conn), pb.NewElectionServiceClient(conn)}, nil
}

// Close ends all calls. Holds that are still live are lost, not unlocked.
func (c *Client) Close() error {
	return c.conn.Close()
}

// Lock waits for the lock, and keeps it renewed until [Hold.Unlock]. ctx bounds only the wait: do
// the work under [Hold.Context].
func (c *Client) Lock(ctx context.Context, name string, opts ...Option) (*Hold, error) {
	lock := &pb.LockRequest{Name: name, RequestId: rand.Text()}
	for _, opt := range opts {
		opt.apply(lock)
	}
	if err := checkText(append([]string{name, lock.Note, lock.ReentryKey}, lock.ExtraNames...)...); err != nil {
		return nil, err
	}
	hold := func(ctx context.Context, request *pb.HoldRequest) (stream, error) {
		return adapt(c.locks.Hold(ctx, request))
	}
	return c.acquire(ctx, name, lock.Wait, calls{
		ask: func(ctx context.Context, wait *durationpb.Duration, withdrawing bool) (stream, error) {
			attempt := proto.CloneOf(lock)
			attempt.Wait = wait
			attempt.ReleaseOnDisconnect = lock.ReleaseOnDisconnect || withdrawing
			return hold(ctx, &pb.HoldRequest{Target: &pb.HoldRequest_Lock{Lock: attempt}})
		},
		resume: func(ctx context.Context, handle string) (stream, error) {
			return hold(ctx, &pb.HoldRequest{Target: &pb.HoldRequest_Handle{Handle: handle}})
		},
		release: func(ctx context.Context, handle string) (bool, error) {
			reply, err := c.locks.Unlock(ctx, &pb.UnlockRequest{Handle: handle})
			return reply.GetWasHeld(), err
		},
	})
}
