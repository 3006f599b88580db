// Package devsidecar runs the real binary, in memory, for the tests of these modules.
package devsidecar

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Start runs $SIDELOCK until the test ends, and returns its address.
func Start(t *testing.T) string {
	if os.Getenv("SIDELOCK") == "" {
		t.Fatal("SIDELOCK is not set; run scripts/test go")
	}
	// The test's own directory can exceed the length limit of a socket's path.
	directory, err := os.MkdirTemp("", "sidelock")
	if err != nil {
		t.Fatal(err)
	}
	addr := "unix:" + filepath.Join(directory, "socket")
	process := exec.Command(os.Getenv("SIDELOCK"), "serve", "--dev", "--allow-release", "--listen", addr)
	logs, err := process.StderrPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// Not with the test's context, which ends before the clean-ups that still need the sidecar.
		_ = process.Process.Kill()
		_ = process.Wait()
		_ = os.RemoveAll(directory)
	})
	for lines := bufio.NewScanner(logs); !strings.Contains(lines.Text(), "listening"); {
		if !lines.Scan() {
			t.Fatal("the sidecar did not start")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, logs) }()
	return addr
}
