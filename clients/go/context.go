package sidelock

import "context"

// A checkedContext answers by the clock, because after a pause the app may run before any timer.
type checkedContext struct {
	context.Context
	// check cancels Context if the hold is lost.
	check func()
}

func (c *checkedContext) Done() <-chan struct{} {
	c.check()
	return c.Context.Done()
}

// Err also answers for [context.Cause].
func (c *checkedContext) Err() error {
	c.check()
	return c.Context.Err()
}
