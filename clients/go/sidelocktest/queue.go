package sidelocktest

import (
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	fakeID     = "fake"
	defaultTTL = 10 * time.Second
	never      = time.Duration(math.MaxInt64)
)

// queues has all tickets in their order. Times count from the fake's start.
type queues struct {
	tickets   []*ticket
	lastToken int64
	now       time.Duration
}

type phase int

const (
	waiting phase = iota
	holding
	// lingering keeps the name for a min_hold or lock_delay.
	lingering
)

// A ticket is a place in the queues of its names.
type ticket struct {
	request *pb.LockRequest
	names   []string
	owner   string
	token   int64
	ttl     time.Duration

	isRival, isCandidate, isAnnounced bool
	value                             []byte
	// share has the partitions of a group's worker.
	share []uint32

	phase phase
	// due is when the phase ends.
	due, minHoldEnd time.Duration
	// There are several only after a re-entry.
	claims []*claim
}

// A claim is one call's share of a ticket.
type claim struct {
	ticket            *ticket
	handle, requestID string
	isFragile         bool
	// It is renewed while it has a session, and otherwise ends at expiry.
	session *session
	id      uint64
	expiry  time.Duration
}

func (t *ticket) has(name string) bool { return slices.Contains(t.names, name) }

func (t *ticket) holds(name string) bool { return t.phase == holding && !t.isRival && t.has(name) }

func (t *ticket) claim(request *pb.LockRequest) *claim {
	c := &claim{ticket: t, handle: rand.Text(), requestID: request.RequestId}
	t.claims = append(t.claims, c)
	return c
}

func (q *queues) enqueue(request *pb.LockRequest) *ticket {
	q.lastToken++
	t := &ticket{request: request, names: namesOf(request), token: q.lastToken, ttl: ttlOf(request), due: never}
	if request.Wait != nil {
		t.due = q.now + min(request.Wait.AsDuration(), never-q.now)
	}
	q.tickets = append(q.tickets, t)
	return t
}

func (q *queues) find(matches func(*ticket) bool) *ticket {
	if at := slices.IndexFunc(q.tickets, matches); at >= 0 {
		return q.tickets[at]
	}
	return nil
}

func (q *queues) findClaim(matches func(*claim) bool) *claim {
	for _, t := range q.tickets {
		if at := slices.IndexFunc(t.claims, matches); at >= 0 {
			return t.claims[at]
		}
	}
	return nil
}

// runUntil does all that is due by then, each at its own time, and returns when more is.
func (q *queues) runUntil(end time.Duration) time.Duration {
	for {
		for _, t := range slices.Clone(q.tickets) {
			q.step(t)
		}
		next := never
		for _, t := range q.tickets {
			next = min(next, t.due)
			for _, c := range t.claims {
				if c.session == nil {
					next = min(next, c.expiry)
				}
			}
		}
		if q.now = max(q.now, min(next, end)); next > end {
			return next
		}
	}
}

func (q *queues) step(t *ticket) {
	if t.phase == waiting {
		q.stepWaiter(t)
	}
	for _, c := range slices.Clone(t.claims) {
		if c.session == nil && q.now >= c.expiry {
			q.drop(c, false)
		}
	}
	if t.phase == holding && q.now >= t.due {
		q.lose(t, "max_hold")
	}
	if t.phase == lingering && q.now >= t.due {
		q.tickets = slices.DeleteFunc(q.tickets, func(other *ticket) bool { return other == t })
	}
}

func (q *queues) stepWaiter(t *ticket) {
	switch blocker := q.blocker(t); {
	case blocker == nil:
		t.phase, t.due, t.minHoldEnd = holding, never, q.now+t.request.MinHold.AsDuration()
		if t.request.MaxHold != nil {
			t.due = q.now + t.request.MaxHold.AsDuration()
		}
		for _, c := range t.claims {
			c.tellGrant()
		}
	case t.isRival:
	case q.now >= t.due:
		t.claims[0].end(busy(blocker), q.now)
		q.drop(t.claims[0], true)
	case !t.isAnnounced:
		t.isAnnounced = true
		t.claims[0].tell(&pb.Event{Event: &pb.Event_Queued{Queued: blocker}})
	}
}

// drop ends a claim, and with the last one its ticket.
func (q *queues) drop(c *claim, isUnlock bool) {
	t := c.ticket
	c.detach(q.now)
	if t.claims = slices.DeleteFunc(t.claims, func(other *claim) bool { return other == c }); len(t.claims) > 0 {
		return
	}
	if t.due = t.minHoldEnd; t.phase == holding && !isUnlock {
		t.due = max(t.due, q.now+t.request.LockDelay.AsDuration())
	}
	t.phase = lingering
}

func (q *queues) lose(t *ticket, cause string) {
	for _, c := range slices.Clone(t.claims) {
		// A recalled hold keeps its name until it is unlocked.
		if c.end(lost(cause), q.now); cause != "recalled" {
			q.drop(c, false)
		}
	}
	if cause == "key_removed" || cause == "lease_gone" || cause == "restored" {
		t.due = q.now // No key is left to keep the name.
	}
}

// blocker is nil if the ticket may hold.
func (q *queues) blocker(own *ticket) *pb.Queued {
	for _, name := range own.names {
		var ahead []*ticket
		var otherLimit uint32
		areAlike := true
		for _, t := range q.tickets {
			if t.token < own.token && t.has(name) {
				ahead = append(ahead, t)
				areAlike = areAlike && canShare(t.request, own.request)
				if t.request.Limit != 0 && own.request.Limit != 0 && t.request.Limit != own.request.Limit {
					otherLimit = t.request.Limit
				}
			}
		}
		hasRoom := own.request.Mode == pb.Mode_MODE_SHARED || len(ahead) < int(own.request.Limit)
		if len(ahead) > 0 && !(areAlike && hasRoom) {
			return &pb.Queued{
				Name: name, Ahead: uint32(len(ahead)), OtherLimit: otherLimit,
				Holder: fakeID, HolderNote: ahead[0].request.Note, HolderOwner: ahead[0].owner,
			}
		}
	}
	return nil
}

// outerHold is the hold that the request re-enters, if any.
func (q *queues) outerHold(r *pb.LockRequest) (*ticket, *pb.Failure) {
	names := slices.Sorted(slices.Values(namesOf(r)))
	isOwn := func(t *ticket) bool {
		return r.ReentryKey != "" && t.phase == holding && t.request.ReentryKey == r.ReentryKey
	}
	if outer := q.find(func(t *ticket) bool {
		return isOwn(t) && t.request.Mode == r.Mode && t.request.Limit == r.Limit &&
			ttlOf(t.request) == ttlOf(r) && slices.Equal(slices.Sorted(slices.Values(t.names)), names)
	}); outer != nil {
		return outer, checkReentry(r, outer)
	}
	for _, name := range names {
		if q.find(func(t *ticket) bool { return isOwn(t) && t.has(name) && !canShare(t.request, r) }) != nil {
			return nil, invalid("reentry_key", "is that of a hold on %q with another ttl, mode or set of names, "+
				"so this call would wait for itself; ask for the same, or unlock first", name)
		}
	}
	return nil, nil
}

func (q *queues) leader(name string) *pb.Leader {
	if t := q.find(func(t *ticket) bool { return t.phase == holding && t.has(name) }); t != nil {
		return &pb.Leader{Value: t.value, FencingToken: t.token, Sidecar: fakeID}
	}
	return nil
}

func (t *ticket) guard() *pb.Guard {
	if !t.request.Guard {
		return nil
	}
	guard := &pb.Guard{CreateRevision: t.token - tokenBase}
	for _, name := range t.names {
		guard.Keys = append(guard.Keys, fmt.Sprintf("%s/%s/%x", fakeID, name, t.token))
	}
	return guard
}

func canShare(a, b *pb.LockRequest) bool {
	return a.Mode == b.Mode && a.Limit == b.Limit && (a.Mode == pb.Mode_MODE_SHARED || a.Limit > 1)
}

func namesOf(r *pb.LockRequest) []string { return append([]string{r.Name}, r.ExtraNames...) }

func ttlOf(r *pb.LockRequest) time.Duration {
	if r.Ttl == nil {
		return defaultTTL
	}
	return r.Ttl.AsDuration()
}
