// Package sidelock takes fair, fenced locks and runs elections through a sidelock sidecar.
package sidelock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	retryPause      = 100 * time.Millisecond
	defaultPatience = 30 * time.Second
	// A running sidecar answers within this, if only to say that etcd does not.
	answerLimit = 5 * time.Second
	// How long an answer that is due may take.
	grace = time.Second
)

// A Client talks to one sidecar. It is safe for concurrent use; make one per process.
type Client struct {
	conn      *grpc.ClientConn
	locks     pb.LockServiceClient
	elections pb.ElectionServiceClient
	patience  time.Duration
	// The limit for Unlock, and the least that a call with Wait gives the sidecar.
	shortPatience      time.Duration
	waiters, observers *pulse

	life  context.Context
	close context.CancelFunc
	// Counts the calls that may leave a grant behind. mu keeps Add from racing with Close.
	asking sync.WaitGroup
	mu     sync.Mutex
}

// A Config makes clients. Its zero value has the defaults.
type Config struct {
	// Patience is how long a call goes on while the sidecar or etcd is out of reach. Zero means 30 s.
	Patience time.Duration
}

// New returns a client of the sidecar at addr, which is "host:port" or "unix:PATH". An empty addr
// means $SIDELOCK_ADDR, or else localhost:7420. The sidecar need not be running yet.
func New(addr string) (*Client, error) { return Config{}.New(addr) }

// New is [New] with these settings.
func (config Config) New(addr string) (*Client, error) {
	if config.Patience < 0 {
		return nil, fmt.Errorf("sidelock: patience %v is negative", config.Patience)
	}
	target, err := targetOf(strings.TrimSpace(cmp.Or(addr, os.Getenv("SIDELOCK_ADDR"), "localhost:7420")))
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient(target,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithAuthority("localhost"),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1, MaxDelay: retryPause},
			MinConnectTimeout: answerLimit,
		}),
	)
	if err != nil {
		return nil, fmt.Errorf("sidelock: %w", err)
	}
	c := &Client{
		conn:      conn,
		locks:     pb.NewLockServiceClient(conn),
		elections: pb.NewElectionServiceClient(conn),
		patience:  cmp.Or(config.Patience, defaultPatience),
	}
	c.life, c.close = context.WithCancel(context.Background())
	c.shortPatience = min(c.patience, answerLimit)
	c.waiters, c.observers = newPulse(c, c.patience), newPulse(c, c.shortPatience)
	return c, nil
}

// Close ends all calls. Holds that are still live are lost, not unlocked. It takes up to a second
// to free grants that were on their way to calls that have ended.
func (c *Client) Close() error {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	settled := make(chan struct{})
	go func() {
		c.asking.Wait()
		close(settled)
	}()
	select {
	case <-settled:
	case <-time.After(grace):
	}
	return c.conn.Close()
}

// Lock waits for the lock, and keeps it renewed until [Hold.Unlock]. ctx bounds only the wait: do
// the work under [Hold.Context].
func (c *Client) Lock(ctx context.Context, name string, opts ...Option) (*Hold, error) {
	r := newRequest(name)
	for _, opt := range opts {
		opt.apply(r)
	}
	hold := func(ctx context.Context, request *pb.HoldRequest) (stream, error) {
		return adapt(c.locks.Hold(ctx, request))
	}
	return c.acquire(ctx, r, calls{
		ask: func(ctx context.Context, wait *durationpb.Duration, withdrawing bool) (stream, error) {
			attempt := proto.CloneOf(r.LockRequest)
			attempt.Wait = wait
			attempt.ReleaseOnDisconnect = r.ReleaseOnDisconnect || withdrawing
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

// WithLock runs work under the lock, and unlocks however work ends, also in a panic. The context
// of work ends with ctx and with the hold. A loss is in the result, together with the error of
// work. An unlock that could not reach the sidecar is not, because the work was protected.
func (c *Client) WithLock(ctx context.Context, name string, work func(ctx context.Context, token int64) error, opts ...Option) (err error) {
	hold, err := c.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	defer func() {
		if loss := hold.Unlock(ctx); errors.Is(loss, ErrLost) && !errors.Is(err, loss) {
			err = errors.Join(loss, err)
		}
	}()
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(hold.ctx, func() { stop(context.Cause(hold.ctx)) })()
	check := func() {
		// ctx may be that of an enclosing hold.
		for _, end := range []error{context.Cause(ctx), hold.Err()} {
			if errors.Is(end, ErrLost) {
				stop(end)
			}
		}
	}
	return work(&checkedContext{working, check}, hold.token)
}

// Check reports whether the token holds the lock now. The hold can end right after the answer.
func (c *Client) Check(ctx context.Context, name string, token int64) (bool, error) {
	if err := checkText(name); err != nil {
		return false, err
	}
	var reply *pb.CheckTokenResponse
	err := c.retry(ctx, c.patience, func(ctx context.Context) (err error) {
		request := &pb.CheckTokenRequest{Name: name, FencingToken: token}
		reply, err = pb.NewInspectServiceClient(c.conn).CheckToken(ctx, request)
		return err
	})
	return reply.GetHeld(), err
}

func (c *Client) isClosed() bool { return c.life.Err() != nil }

func targetOf(addr string) (string, error) {
	if path, isSocket := strings.CutPrefix(addr, "unix:"); isSocket && path != "" {
		return addr, nil
	}
	hostPort := strings.TrimSuffix(strings.TrimPrefix(addr, "http://"), "/")
	_, port, _ := net.SplitHostPort(hostPort)
	if number, _ := net.LookupPort("tcp", port); number == 0 || strings.Contains(hostPort, "/") {
		return "", fmt.Errorf("sidelock: address %q is not host:port or unix:PATH", addr)
	}
	return "passthrough:///" + hostPort, nil
}
