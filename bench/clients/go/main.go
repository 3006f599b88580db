// Measures lock and unlock cycles of one caller: through the client, bare stubs or redsync.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/sidelockv1"
)

const name = "bench"

type cycle func(context.Context) error

var peers = map[string]func(addr string) (cycle, error){"client": client, "stubs": stubs, "redis": redisLock}

func main() {
	if len(os.Args) != 4 || peers[os.Args[1]] == nil {
		log.Fatal("usage: run client|stubs|redis ADDRESS SECONDS")
	}
	span, badSpan := time.ParseDuration(os.Args[3] + "s")
	once, badAddr := peers[os.Args[1]](os.Args[2])
	if err := errors.Join(badSpan, badAddr); err != nil {
		log.Fatal(err)
	}
	rate(once, span/4) // A warm-up.
	fmt.Printf("%.0f\n", rate(once, span))
}

func rate(once cycle, span time.Duration) float64 {
	started, cycles := time.Now(), 0.0
	for ; time.Since(started) < span; cycles++ {
		if err := once(context.Background()); err != nil {
			log.Fatal(err)
		}
	}
	return cycles / time.Since(started).Seconds()
}

func client(addr string) (cycle, error) {
	locks, err := sidelock.New(addr)
	return func(ctx context.Context) error {
		hold, err := locks.Lock(ctx, name)
		if err != nil {
			return err
		}
		return hold.Unlock(ctx)
	}, err
}

func stubs(addr string) (cycle, error) {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	locks := sidelockv1.NewLockServiceClient(conn)
	return func(ctx context.Context) error {
		reply, err := locks.Lock(ctx, &sidelockv1.LockRequest{Name: name})
		if err == nil {
			_, err = locks.Unlock(ctx, &sidelockv1.UnlockRequest{Handle: reply.Grant.Handle})
		}
		return err
	}, err
}

func redisLock(addr string) (cycle, error) {
	mutex := redsync.New(goredis.NewPool(redis.NewClient(&redis.Options{Addr: addr}))).NewMutex(name)
	return func(ctx context.Context) error {
		err := mutex.LockContext(ctx)
		if err == nil {
			_, err = mutex.UnlockContext(ctx)
		}
		return err
	}, nil
}
