package sidelocktest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

// The limits that the protos state.
const (
	maxNameBytes       = 512
	maxNoteBytes       = 1024
	maxValueBytes      = 4096
	maxReentryKeyBytes = 256
	maxExtraNames      = 15
	maxPermits         = 1000
	maxReentries       = 1000

	shortest = 100 * time.Millisecond
	day      = 24 * time.Hour
	month    = 30 * day
)

var outage = &pb.Failure{Code: int32(codes.Unavailable), Reason: "STORE_UNAVAILABLE", Message: "the fake sidecar is set to be unavailable"}

// checkLock finds the same fault as a sidecar does, if there are several.
func checkLock(r *pb.LockRequest) *pb.Failure {
	return cmp.Or(
		atMost("note", len(r.Note), maxNoteBytes),
		atMost("reentry_key", len(r.ReentryKey), maxReentryKeyBytes),
		checkUnfair(r),
		checkNames(r),
		within("ttl", r.Ttl, shortest, day),
		checkMode(r),
		within("max_hold", r.MaxHold, shortest, month),
		within("min_hold", r.MinHold, 0, month),
		within("lock_delay", r.LockDelay, 0, day),
		checkGroup(r),
	)
}

func checkUnfair(r *pb.LockRequest) *pb.Failure {
	conflict := func(field string, isUsed bool) *pb.Failure {
		return refuseIf(r.Unfair && isUsed, "unfair", "cannot go with this `%s`; leave one of them out", field)
	}
	return cmp.Or(
		conflict("mode", r.Mode == pb.Mode_MODE_SHARED || r.Mode == pb.Mode_MODE_SEMAPHORE),
		conflict("extra_names", len(r.ExtraNames) > 0),
		conflict("reentry_key", r.ReentryKey != ""),
		conflict("min_hold", r.MinHold.AsDuration() != 0),
		conflict("lock_delay", r.LockDelay.AsDuration() != 0),
		conflict("guard", r.Guard),
	)
}

func checkNames(r *pb.LockRequest) *pb.Failure {
	count, names := len(r.ExtraNames), namesOf(r)
	fault := cmp.Or(
		refuseIf(count > maxExtraNames, "extra_names", "has %d names, and the most is %d", count, maxExtraNames),
		checkName("name", r.Name),
	)
	for at, name := range r.ExtraNames {
		isRepeat := slices.Contains(names[:at+1], name)
		fault = cmp.Or(fault, checkName("extra_names", name),
			refuseIf(isRepeat, "extra_names", "repeats %q, so the call would wait for itself", name))
	}
	return fault
}

func checkName(field, name string) *pb.Failure {
	return cmp.Or(
		refuseIf(name == "", field, "must not be empty"),
		atMost(field, len(name), maxNameBytes),
		refuseIf(strings.ContainsFunc(name, unicode.IsControl), field, "must not contain control characters"),
	)
}

func checkMode(r *pb.LockRequest) *pb.Failure {
	if r.Mode == pb.Mode_MODE_SEMAPHORE {
		return refuseIf(r.Limit < 1 || r.Limit > maxPermits, "limit", "is %d, and a semaphore needs 1 to %d permits", r.Limit, maxPermits)
	}
	return refuseIf(r.Limit != 0, "limit", "needs MODE_SEMAPHORE: no other mode counts permits")
}

func checkReentry(r *pb.LockRequest, outer *ticket) *pb.Failure {
	if len(outer.claims) >= maxReentries {
		return &pb.Failure{Code: int32(codes.ResourceExhausted), Reason: "MAX_REENTRIES", Message: "the hold has too many handles; unlock some"}
	}
	const problem = "asks for what the hold being re-entered does not have; set it on the outer call"
	held := outer.request
	return cmp.Or(
		refuseIf(r.MaxHold != nil && r.MaxHold.AsDuration() != held.MaxHold.AsDuration(), "max_hold", problem),
		refuseIf(r.MinHold.AsDuration() > held.MinHold.AsDuration(), "min_hold", problem),
		refuseIf(r.LockDelay.AsDuration() > held.LockDelay.AsDuration(), "lock_delay", problem),
		refuseIf(r.Guard && !held.Guard, "guard", problem),
	)
}

func within(field string, given *durationpb.Duration, least, most time.Duration) *pb.Failure {
	if given == nil {
		return nil
	}
	span := given.AsDuration()
	return cmp.Or(
		refuseIf(span < least, field, "is %v, and the least is %v", span, least),
		refuseIf(span > most, field, "is %v, and the most is %v", span, most),
	)
}

func atMost(field string, bytes, most int) *pb.Failure {
	return refuseIf(bytes > most, field, "has %d bytes, and the most is %d", bytes, most)
}

func refuseIf(isBad bool, field, format string, args ...any) *pb.Failure {
	if !isBad {
		return nil
	}
	return invalid(field, format, args...)
}

func invalid(field, format string, args ...any) *pb.Failure {
	message := "`" + field + "` " + fmt.Sprintf(format, args...)
	return &pb.Failure{Code: int32(codes.InvalidArgument), Reason: strings.ToUpper(field), Message: message}
}

func busy(blocker *pb.Queued) *pb.Failure {
	message := fmt.Sprintf("%q is held by %q", blocker.Name, blocker.Holder)
	if blocker.HolderNote != "" {
		message += fmt.Sprintf(" (%q)", blocker.HolderNote)
	}
	return &pb.Failure{Code: int32(codes.Aborted), Reason: "LOCK_BUSY", Message: message, Metadata: map[string]string{
		"name": blocker.Name, "ahead": strconv.Itoa(int(blocker.Ahead)), "holder": blocker.Holder, "holder_note": blocker.HolderNote,
	}}
}

func lost(cause string) *pb.Failure {
	return &pb.Failure{
		Code: int32(codes.FailedPrecondition), Reason: "LOCK_LOST", Message: "the lock is lost: " + cause,
		Metadata: map[string]string{"cause": cause},
	}
}
