package sidelock

import (
	"time"

	"golang.org/x/sys/unix"
)

var started = time.Now()

// uptime is the clock of validities. Unlike Go's monotonic clock, it counts a suspend.
func uptime() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &now); err != nil {
		return time.Since(started)
	}
	return time.Duration(now.Nano())
}
