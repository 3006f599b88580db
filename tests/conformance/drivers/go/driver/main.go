// The Go client's driver. tests/conformance/README.md has the protocol.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"sidelock.invalid/sidelock"
)

type call struct {
	id       string
	args     map[string]string
	commands chan []string
}

func main() {
	clients, calls, cancels := map[string]*sidelock.Client{}, map[string]call{}, map[string]func(){}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		id, verb := words[0], words[1]
		if verb == "cancel" {
			cancels[id]()
			continue
		}
		if open, found := calls[id]; found {
			open.commands <- words[1:]
			continue
		}
		c := call{id, parse(words[2:]), make(chan []string, 16)}
		key := c.args["addr"] + " " + c.args["patience"] + " " + c.args["fake"]
		client, err := clients[key], error(nil)
		if verb == "fake" {
			c.steer(fakeCalled(c.args["fake"]))
			continue
		} else if c.args["fake"] != "" {
			client = fakeCalled(c.args["fake"]).Client()
		} else if client == nil {
			if client, err = (sidelock.Config{Patience: span(c.args["patience"])}).New(c.args["addr"]); err != nil {
				c.report(err)
				continue
			}
		}
		ctx, cancel := context.WithCancel(context.Background())
		clients[key], calls[id], cancels[id] = client, c, cancel
		go c.run(ctx, client, verb)
	}
}

func parse(words []string) map[string]string {
	args := map[string]string{}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		args[key] = value
	}
	return args
}

func (c call) run(ctx context.Context, client *sidelock.Client, verb string) {
	name := c.args["name"]
	switch verb {
	case "lock":
		if c.args["with_lock"] != "" {
			c.report(client.WithLock(ctx, name, c.work, options[sidelock.Option](c)...))
			return
		}
		hold, err := client.Lock(ctx, name, options[sidelock.Option](c)...)
		c.hold(ctx, &sidelock.Leadership{Hold: hold}, err)
	case "campaign":
		lead, err := client.Campaign(ctx, name, []byte(c.args["value"]), options[sidelock.CampaignOption](c)...)
		c.hold(ctx, lead, err)
	case "leader":
		c.state(client.Leader(ctx, name))
	case "observe":
		for leader, err := range client.Observe(ctx, name) {
			if errors.Is(err, sidelock.ErrUnavailable) {
				fmt.Println(c.id, "unsure")
			} else {
				c.state(leader, err)
			}
		}
	case "check_token":
		token, _ := strconv.ParseInt(c.args["token"], 10, 64)
		if held, err := client.Check(ctx, name, token); err != nil {
			c.report(err)
		} else {
			fmt.Println(c.id, map[bool]string{true: "held", false: "not_held"}[held])
		}
	case "partitions":
		c.partitions(ctx, client)
	case "once":
		c.once(ctx, client)
	case "close":
		c.report(client.Close())
	}
}

func (c call) hold(ctx context.Context, hold *sidelock.Leadership, err error) {
	if err != nil {
		c.report(err)
		return
	}
	fmt.Println(c.id, "granted", hold.FencingToken())
	held := hold.Context()
	context.AfterFunc(held, func() {
		if loss, ok := errors.AsType[*sidelock.LostError](context.Cause(held)); ok {
			fmt.Println(c.id, "lost", loss.Cause)
		}
	})
	for words := range c.commands {
		switch words[0] {
		case "check":
			if strings.HasPrefix(c.args["way"], "ctx.") {
				c.report(c.check(held))
			} else {
				c.report(hold.Err())
			}
		case "show":
			fmt.Printf("%s shown %v %+[2]v %#[2]v %#v\n", c.id, hold, hold.Hold)
		case "guard":
			fmt.Println(c.id, "guard", hold.Guard().CreateRevision, strings.Join(hold.Guard().Keys, " "))
		case "extend":
			c.report(hold.Extend(ctx, options[sidelock.Option](call{args: parse(words[1:])})...))
		case "proclaim":
			c.report(hold.Proclaim(ctx, []byte(words[1])))
		case "unlock":
			c.report(hold.Unlock(ctx))
			return
		}
	}
}

func (c call) work(ctx context.Context, token int64) error {
	fmt.Println(c.id, "granted", token)
	for (<-c.commands)[0] == "check" {
		c.report(c.check(ctx))
	}
	return nil
}

func (c call) check(ctx context.Context) error {
	switch c.args["way"] {
	case "ctx.Cause":
		return context.Cause(ctx)
	case "ctx.derive":
		step, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return context.Cause(step)
	case "ctx.Done":
		select {
		case <-ctx.Done():
		default:
			return nil
		}
	default:
		if ctx.Err() == nil {
			return nil
		}
	}
	return context.Cause(ctx)
}

func (c call) state(leader *sidelock.Leader, err error) {
	switch {
	case err != nil:
		c.report(err)
	case leader == nil:
		fmt.Println(c.id, "vacant")
	default:
		fmt.Println(c.id, "led", string(leader.Value), leader.FencingToken, leader.Sidecar)
	}
}

func (c call) report(err error) {
	outcome := "refused"
	for word, kind := range map[string]error{
		"ok": nil, "busy": sidelock.ErrBusy, "was_lost": sidelock.ErrLost,
		"unavailable": sidelock.ErrUnavailable, "cancelled": context.Canceled,
	} {
		if errors.Is(err, kind) {
			outcome = word
		}
	}
	fmt.Println(c.id, outcome, err)
}

func (c call) queued(queued sidelock.Queued) error {
	fmt.Println(c.id, "queued", queued.Ahead, queued.Holder)
	return nil
}

func span(milliseconds string) time.Duration {
	number, _ := strconv.Atoi(milliseconds)
	return time.Duration(number) * time.Millisecond
}

func options[T any](c call) (chosen []T) {
	for key, value := range c.args {
		number, _ := strconv.Atoi(value)
		span := span(value)
		option, found := map[string]sidelock.Option{
			"ttl":                   sidelock.TTL(span),
			"wait":                  sidelock.Wait(span),
			"release_on_disconnect": sidelock.ReleaseOnDisconnect(),
			"note":                  sidelock.Note(value),
			"shared":                sidelock.Shared(),
			"semaphore":             sidelock.Semaphore(uint32(number)),
			"extra_names":           sidelock.ExtraNames(strings.Split(value, ",")...),
			"reentry_key":           sidelock.ReentryKey(value),
			"max_hold":              sidelock.MaxHold(span),
			"min_hold":              sidelock.MinHold(span),
			"lock_delay":            sidelock.LockDelay(span),
			"on_queued":             sidelock.OnQueued(c.queued),
			"owner":                 sidelock.Owner(value),
			"guard":                 sidelock.WithGuard(),
			"unfair":                sidelock.Unfair(),
		}[key]
		if found {
			chosen = append(chosen, option.(T))
		}
	}
	return chosen
}
