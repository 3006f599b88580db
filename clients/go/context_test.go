package sidelock

import (
	"context"
	"testing"
)

// A keySpy learns the private key by which [context.Cause] looks up a cause.
type keySpy struct {
	context.Context
	key any
}

func (spy *keySpy) Value(key any) any {
	spy.key = key
	return nil
}

// That lookup is all that context.Cause does in Go 1.24.
func TestLookingUpTheCauseChecksTheHoldAndOtherValuesDoNot(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	spy, checks := &keySpy{Context: ctx}, 0
	_ = context.Cause(spy)
	checked := &checkedContext{ctx, func() { checks++ }}

	if checked.Value(ownerKey{}); checks != 0 {
		t.Error("an ordinary value checked the hold")
	}
	if checked.Value(spy.key); checks != 1 {
		t.Error("the cause did not check the hold")
	}
}
