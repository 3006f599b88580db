package io.sidelock.testing;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.google.protobuf.ByteString;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Mode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;

/** A place in the fake's queues. Its times are nanoseconds on the fake's clock. */
final class Ticket {
  static final long NEVER = Long.MAX_VALUE;

  /** One call's share in a ticket. Re-entry makes several. */
  static final class Claim {
    final Ticket ticket;
    final LockRequest request;
    final String handle = UUID.randomUUID().toString();

    /** The session that last asked for it, and its id there. */
    FakeSession session;

    long id;
    boolean isRenewed;
    long waitUntil = NEVER;
    long validUntil;
    long renewAt;

    Claim(Ticket ticket, LockRequest request) {
      this.ticket = ticket;
      this.request = request;
    }

    /** When it ends unless somebody acts. */
    long end() {
      if (!ticket.isGranted) {
        return waitUntil;
      }
      return isRenewed ? ticket.maxHoldUntil : validUntil;
    }
  }

  final LockRequest request;
  final List<String> names;
  final String owner;
  final long token;

  /** Empty once it has ended, after which it may linger. */
  final List<Claim> claims = new ArrayList<>();

  /** Null unless it is a candidate. */
  ByteString value;

  boolean isGranted;
  long ttl;
  long minHoldUntil;
  long maxHoldUntil = NEVER;
  long delayUntil;

  /** The handles that were recalled, and have not been unlocked. */
  final List<String> recalled = new ArrayList<>();

  long recalledUntil;

  /** If it is a worker: its partitions, and the group among which those were dealt. */
  List<Integer> share = List.of();

  List<Ticket> sharedWith = List.of();

  Ticket(LockRequest request, ByteString value, String owner, long token) {
    this.request = request;
    this.names =
        Stream.concat(Stream.of(request.getName()), request.getExtraNamesList().stream()).toList();
    this.value = value;
    this.owner = owner;
    this.token = token;
    this.ttl = firstTtl();
  }

  void grant(long now) {
    isGranted = true;
    minHoldUntil = now + nanos(request.getMinHold());
    maxHoldUntil = request.hasMaxHold() ? now + nanos(request.getMaxHold()) : NEVER;
  }

  boolean isHeld() {
    return isGranted && !claims.isEmpty();
  }

  long lingersUntil() {
    return Math.max(Math.max(minHoldUntil, delayUntil), recalled.isEmpty() ? 0 : recalledUntil);
  }

  boolean sharesWith(Ticket other) {
    return permits() > 1 && hasModeOf(other);
  }

  int permits() {
    return request.getMode() == Mode.MODE_SHARED
        ? Integer.MAX_VALUE
        : Math.max(request.getLimit(), 1);
  }

  boolean hasKeyOf(Ticket call) {
    String key = request.getReentryKey();
    return isHeld() && !key.isEmpty() && key.equals(call.request.getReentryKey());
  }

  boolean isReenteredBy(Ticket call) {
    return hasKeyOf(call)
        && Set.copyOf(names).equals(Set.copyOf(call.names))
        && hasModeOf(call)
        && firstTtl() == call.firstTtl();
  }

  void checkReentry(LockRequest asked) {
    unmet("max_hold", asked.hasMaxHold() && !asked.getMaxHold().equals(request.getMaxHold()));
    unmet("min_hold", nanos(asked.getMinHold()) > nanos(request.getMinHold()));
    unmet("lock_delay", nanos(asked.getLockDelay()) > nanos(request.getLockDelay()));
    unmet("guard", asked.getGuard() && !request.getGuard());
  }

  static long nanos(com.google.protobuf.Duration span) {
    return nanos(Limits.span(span));
  }

  /** At most 73 years, so that sums do not overflow. */
  static long nanos(Duration span) {
    return Math.min(NANOSECONDS.convert(span), NEVER / 4);
  }

  private long firstTtl() {
    return request.hasTtl() ? nanos(request.getTtl()) : nanos(Duration.ofSeconds(10));
  }

  private boolean hasModeOf(Ticket other) {
    return permits() == other.permits() && request.getLimit() == other.request.getLimit();
  }

  private static void unmet(String field, boolean isUnmet) {
    if (isUnmet) {
      throw Refusal.invalid(
          field, "asks for what the hold being re-entered does not have; set it on the outer call");
    }
  }
}
