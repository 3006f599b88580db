//go:build !linux

package sidelock

import "time"

// uptime is the clock of validities.
func uptime() time.Duration { return time.Since(started) }
