package singleton

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"sidelock.invalid/sidelock"
	"sidelock.invalid/sidelock/internal/devsidecar"
)

type term struct {
	ctx     context.Context
	replica int
	token   int64
}

func TestOneReplicaWorksAndALoserStandsByAgain(t *testing.T) {
	addr, terms := devsidecar.Start(t), make(chan term, 3)
	var stops [2]context.CancelFunc
	ends := make(chan error)
	for replica := range stops {
		locks, err := sidelock.New(addr)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = locks.Close() })
		var ctx context.Context
		ctx, stops[replica] = context.WithCancel(t.Context())
		go func() {
			ends <- Run(ctx, locks, func(ctx context.Context, token int64) error {
				terms <- term{ctx, replica, token}
				<-ctx.Done()
				return ctx.Err()
			})
		}()
	}
	stop := func(replica int) {
		stops[replica]()
		if err := <-ends; !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}

	first := <-terms
	release := exec.Command(os.Getenv("SIDELOCK"), "release", "--force", "--addr", addr, "mailer", "--token", strconv.FormatInt(first.token, 10))
	if output, err := release.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	<-first.ctx.Done()
	second := <-terms
	stop(second.replica)
	third := <-terms
	stop(third.replica)

	// Both replicas had a turn after the loss, so the one that lost had stood by again.
	if second.replica == third.replica || first.token >= second.token || second.token >= third.token {
		t.Fatal(first, second, third)
	}
}
