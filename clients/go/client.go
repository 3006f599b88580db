// Package sidelock takes fair, fenced locks and runs elections through a sidelock sidecar.
package sidelock

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	retryPause      = 100 * time.Millisecond
	defaultPatience = 30 * time.Second
	// A running sidecar answers within this, if only to say that etcd does not.
	answerLimit = 5 * time.Second
	// How long an answer that is due may take.
	grace = time.Second
	// Longer durations are cut to this, so that no sum of times overflows.
	longest = 100 * 365 * 24 * time.Hour
	forever = time.Duration(math.MaxInt64)
	// A fixed window saves the pings by which gRPC sizes one, and has room for renewals in a pause.
	windowBytes = 16 << 20
)

// A Client talks to one sidecar. It is safe for concurrent use; make one per process.
type Client struct {
	conn      *grpc.ClientConn
	session   *session
	elections pb.ElectionServiceClient
	patience  time.Duration

	life  context.Context
	close context.CancelFunc
}

// A Config makes clients. Its zero value has the defaults.
type Config struct {
	// Patience is how long a call goes on while the sidecar or etcd is out of reach. Zero means 30 s.
	Patience time.Duration
	// Dial, if set, makes the connections to the sidecar.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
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
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithAuthority("localhost"),
		grpc.WithNoProxy(),
		grpc.WithInitialWindowSize(windowBytes),
		grpc.WithInitialConnWindowSize(windowBytes),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retryPause, Multiplier: 1, MaxDelay: retryPause},
			MinConnectTimeout: answerLimit,
		}),
	}
	if config.Dial != nil {
		options = append(options, grpc.WithContextDialer(config.Dial))
	}
	conn, err := grpc.NewClient(target, options...)
	if err != nil {
		return nil, fmt.Errorf("sidelock: %w", err)
	}
	c := &Client{
		conn:      conn,
		elections: pb.NewElectionServiceClient(conn),
		patience:  min(cmp.Or(config.Patience, defaultPatience), longest),
	}
	c.life, c.close = context.WithCancel(context.Background())
	c.session = newSession(c.life, pb.NewSessionServiceClient(conn), min(c.patience, answerLimit))
	return c, nil
}

// Close ends all calls. Holds that are still live are lost, not unlocked. It takes up to a second
// to finish unlocks, and to free grants that were on their way to calls that have ended.
func (c *Client) Close() error {
	c.session.close()
	c.close()
	return c.conn.Close()
}

// Lock waits for the lock, and keeps it renewed until [Hold.Unlock]. ctx bounds only the wait: do
// the work under [Hold.Context].
func (c *Client) Lock(ctx context.Context, name string, opts ...Option) (*Hold, error) {
	return c.acquire(ctx, newRequest(name, opts))
}

// WithLock runs work under the lock, and unlocks however work ends, also in a panic. The context
// of work ends with ctx and with the hold. A loss is in the result, together with the error of
// work. An unlock that could not reach the sidecar is not, because the work was protected.
func (c *Client) WithLock(ctx context.Context, name string, work func(ctx context.Context, token int64) error, opts ...Option) error {
	hold, err := c.Lock(ctx, name, opts...)
	if err != nil {
		return err
	}
	return hold.run(ctx, func(ctx context.Context) error { return work(ctx, hold.token) })
}

// Check reports whether the token holds the lock now. The hold can end right after the answer.
func (c *Client) Check(ctx context.Context, name string, token int64) (bool, error) {
	if err := checkText(name); err != nil {
		return false, err
	}
	var reply *pb.CheckTokenResponse
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		request := &pb.CheckTokenRequest{Name: name, FencingToken: token}
		reply, err = pb.NewInspectServiceClient(c.conn).CheckToken(ctx, request)
		return err
	})
	return reply.GetHeld(), err
}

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
