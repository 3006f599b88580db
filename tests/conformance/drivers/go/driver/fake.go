package main

import (
	"fmt"
	"log"
	"testing"

	"sidelock.invalid/sidelock/sidelocktest"
)

var fakes = map[string]*sidelocktest.FakeSidecar{}

// An endlessTest keeps its fakes for as long as the driver runs.
type endlessTest struct{ testing.TB }

func (endlessTest) Helper()           {}
func (endlessTest) Cleanup(func())    {}
func (endlessTest) Fatal(args ...any) { log.Fatal(args...) }

func fakeCalled(name string) *sidelocktest.FakeSidecar {
	if fakes[name] == nil {
		fakes[name] = sidelocktest.NewFakeSidecar(endlessTest{})
	}
	return fakes[name]
}

func (c call) steer(fake *sidelocktest.FakeSidecar) {
	answer := "ok"
	switch name := c.args["name"]; c.args["do"] {
	case "busy":
		fake.Busy(name)
	case "free":
		fake.Free(name)
	case "lose":
		fake.Lose(name, c.args["cause"])
	case "advance":
		fake.Advance(span(c.args["ms"]))
	case "unavailable":
		fake.Unavailable(c.args["on"] == "1")
	case "is_held":
		answer = map[bool]string{true: "held", false: "not_held"}[fake.IsHeld(name)]
	default:
		answer = "refused"
	}
	fmt.Println(c.id, answer)
}
