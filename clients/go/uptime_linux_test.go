package sidelock

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

// A time namespace can set the two clocks as far apart as a long suspend would.
func TestUptimeCountsASuspend(t *testing.T) {
	if os.Getenv("SUSPENDED") != "" {
		if now := uptime(); now < 2e9*time.Second {
			t.Error("the uptime is only", now)
		}
		return
	}
	again := exec.Command("unshare", "--map-root-user", "--time", "--boottime=2000000000", "--fork",
		"env", "SUSPENDED=1", "GORACE=atexit_sleep_ms=0", os.Args[0], "-test.run="+t.Name())
	if output, err := again.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}
