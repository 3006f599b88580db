package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"sidelock.invalid/sidelock"
)

var errFailed = errors.New("the work failed")

func (c call) partitions(ctx context.Context, client *sidelock.Client) {
	var endings sync.Map
	go func() {
		for words := range c.commands {
			number, _ := strconv.Atoi(words[1])
			if ending, isRunning := endings.LoadAndDelete(number); isRunning {
				ending.(chan error) <- map[string]error{"fail": errFailed}[words[0]]
			}
		}
	}()
	count, _ := strconv.Atoi(c.args["count"])
	err := client.Partitions(ctx, c.args["name"], count, func(ctx context.Context, p sidelock.Partition) error {
		ending := make(chan error, 1)
		endings.Store(p.Number, ending)
		fmt.Println(c.id, "start", p.Number, p.FencingToken)
		select {
		case err := <-ending:
			return err
		case <-ctx.Done():
		}
		if fmt.Println(c.id, "stop", p.Number); c.args["slow"] != "" {
			return <-ending
		}
		return nil
	}, options[sidelock.PartitionsOption](c)...)
	if err != nil {
		c.report(err)
	} else {
		fmt.Println(c.id, "cancelled")
	}
}

func (c call) once(ctx context.Context, client *sidelock.Client) {
	outcome, err := client.Once(ctx, c.args["name"], span(c.args["keep"]), func(ctx context.Context, token int64) ([]byte, error) {
		fmt.Println(c.id, "running", token)
		select {
		case <-ctx.Done():
			return []byte("late"), nil
		case words := <-c.commands:
			switch words[0] {
			case "return":
				return []byte(words[1]), nil
			case "return_bytes":
				size, _ := strconv.Atoi(words[1])
				return []byte(strings.Repeat("x", size)), nil
			}
			return nil, errFailed
		}
	}, options[sidelock.Option](c)...)
	switch {
	case err == errFailed:
		fmt.Println(c.id, "failed")
	case err != nil:
		c.report(err)
	default:
		fmt.Println(c.id, map[bool]string{true: "ran", false: "done"}[outcome.Ran], string(outcome.Result))
	}
}
