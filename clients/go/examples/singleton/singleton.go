// Package singleton is a recipe: copy it.
package singleton

import (
	"context"
	"errors"
	"log/slog"

	"sidelock.invalid/sidelock"
)

// Run has one of all the processes that call it do the work, until ctx ends or the work returns.
// The work must stop when its context does.
func Run(ctx context.Context, locks *sidelock.Client, work func(ctx context.Context, token int64) error) error {
	for {
		err := locks.WithLock(ctx, "mailer", work)
		if ctx.Err() != nil || !errors.Is(err, sidelock.ErrLost) {
			return err
		}
		slog.Warn("standing by again", "error", err)
	}
}
