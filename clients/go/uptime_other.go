//go:build !linux

package sidelock

import "time"

var started = time.Now()

// uptime is the clock of validities. It is never zero, which stands for no time.
func uptime() time.Duration { return time.Since(started) + 1 }
