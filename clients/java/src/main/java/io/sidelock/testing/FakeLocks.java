package io.sidelock.testing;

import static io.sidelock.testing.Ticket.NEVER;
import static io.sidelock.testing.Ticket.nanos;

import com.google.protobuf.ByteString;
import com.google.rpc.Code;
import io.sidelock.testing.Ticket.Claim;
import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Queued;
import java.util.List;
import java.util.Optional;

/** What becomes of the fake's tickets. Use it only within {@link FakeClock#run}. */
final class FakeLocks {
  private static final int MAX_REENTRIES = 1000;

  final FakeQueues queues = new FakeQueues();
  boolean isUnavailable;
  long now;

  // As large as a real token, so that a test shows a column or a type that is too narrow.
  private long lastToken = 1_900_000_000_000_000L;

  void requireAvailable() {
    if (isUnavailable) {
      throw Refusal.unavailable();
    }
  }

  void lock(FakeSession session, long id, LockRequest request, ByteString value, String owner) {
    requireAvailable();
    Claim claim =
        byRequest(request.getRequestId())
            .orElseGet(() -> enqueue(new Ticket(request, value, owner, ++lastToken)));
    claim.waitUntil = request.hasWait() ? now + nanos(request.getWait()) : NEVER;
    attach(claim, session, id);
    if (!claim.ticket.isGranted && claim.waitUntil > now) {
      queues.blocker(claim.ticket).ifPresent(blocker -> session.queued(id, blocker));
    }
  }

  void attach(Claim claim, FakeSession session, long id) {
    if (claim.isRenewed) {
      claim.session.failed(claim.id, Refusal.lost("detached"));
    }
    claim.session = session;
    claim.id = id;
    claim.isRenewed = true;
    if (claim.ticket.isGranted) {
      session.granted(claim, renew(claim));
    }
  }

  /** As when its stream breaks. */
  void detach(Claim claim) {
    claim.isRenewed = false;
    if (!claim.ticket.isGranted || claim.request.getReleaseOnDisconnect()) {
      drop(claim);
    }
  }

  /** Returns the new validity. */
  long extend(ExtendRequest request) {
    requireAvailable();
    Claim claim = live(request.getHandle());
    Ticket ticket = claim.ticket;
    if (ticket.value != null) {
      throw Refusal.invalid(
          "handle",
          "belongs to a candidate, whose ttl is part of its key; campaign again with another");
    }
    if (ticket.request.getUnfair() && nanos(request.getMinHold()) > 0) {
      throw Refusal.invalid("min_hold", "cannot be given to an unfair hold; take the lock fairly");
    }
    ticket.ttl = request.hasTtl() ? nanos(request.getTtl()) : ticket.ttl;
    if (request.hasMinHold()) {
      ticket.minHoldUntil = now + nanos(request.getMinHold());
    }
    long validFor = renew(claim);
    if (claim.isRenewed) {
      claim.session.valid(claim.id, validFor);
    }
    return validFor;
  }

  void unlock(Claim claim, boolean isUnused) {
    if (isUnused && claim.request.getReentryKey().isEmpty()) {
      claim.ticket.minHoldUntil = 0;
    }
    claim.ticket.claims.remove(claim);
  }

  void acknowledgeRecall(String handle) {
    queues.tickets().forEach(ticket -> ticket.recalled.remove(handle));
  }

  void lose(Ticket ticket, String cause) {
    for (Claim claim : List.copyOf(ticket.claims)) {
      if (cause.equals("recalled")) {
        ticket.recalled.add(claim.handle);
        ticket.recalledUntil = Math.max(ticket.recalledUntil, claim.validUntil);
        ticket.minHoldUntil = 0;
        ticket.claims.remove(claim);
      } else {
        drop(claim);
      }
      claim.session.failed(claim.id, Refusal.lost(cause));
    }
    // Nothing can linger without its key.
    if (List.of("key_removed", "lease_gone", "restored").contains(cause)) {
      queues.remove(ticket);
    }
  }

  Claim live(String handle) {
    return byHandle(handle).orElseThrow(() -> Refusal.lost("ended"));
  }

  Optional<Claim> byHandle(String handle) {
    return queues.claims(it -> it.handle.equals(handle)).stream().findFirst();
  }

  Optional<Claim> byRequest(String id) {
    var claims = queues.claims(it -> !id.isEmpty() && it.request.getRequestId().equals(id));
    return claims.stream().findFirst();
  }

  /** Ends and grants what is due now. A ticket depends only on older ones, so one pass will do. */
  void settle() {
    for (Ticket ticket : queues.tickets()) {
      if (!ticket.isGranted && !ticket.claims.isEmpty()) {
        grantOrRefuse(ticket.claims.get(0));
      }
      for (Claim claim : List.copyOf(ticket.claims)) {
        if (claim.end() <= now) {
          drop(claim);
          // Also if it was abandoned: the client's own clock knows nothing of an advance.
          String cause = ticket.maxHoldUntil <= now ? "max_hold" : "expired";
          claim.session.failed(claim.id, Refusal.lost(cause));
        } else if (ticket.isGranted && claim.isRenewed && claim.renewAt <= now) {
          claim.session.valid(claim.id, renew(claim));
        }
      }
      if (ticket.claims.isEmpty() && ticket.lingersUntil() <= now) {
        queues.remove(ticket);
      }
    }
  }

  /** When the next claim or ticket ends by itself. */
  long nextEnd() {
    long next = NEVER;
    for (Ticket ticket : queues.tickets()) {
      var ends = ticket.claims.stream().mapToLong(Claim::end);
      next = Math.min(next, ends.min().orElse(ticket.lingersUntil()));
    }
    return next;
  }

  long nextRenewal() {
    var renewed = queues.claims(it -> it.isRenewed && it.ticket.isGranted);
    return renewed.stream().mapToLong(it -> it.renewAt).min().orElse(NEVER);
  }

  private Claim enqueue(Ticket call) {
    var own = queues.tickets().stream().filter(it -> it.hasKeyOf(call)).toList();
    Ticket ticket = own.stream().filter(it -> it.isReenteredBy(call)).findFirst().orElse(call);
    if (ticket == call) {
      own.forEach(hold -> refuseToWaitFor(hold, call));
      queues.add(call);
    } else {
      ticket.checkReentry(call.request);
    }
    if (ticket.claims.size() >= MAX_REENTRIES) {
      String message = "the hold already has " + MAX_REENTRIES + " handles; unlock some";
      throw new Refusal(Code.RESOURCE_EXHAUSTED, "MAX_REENTRIES", message);
    }
    var claim = new Claim(ticket, call.request);
    ticket.claims.add(claim);
    return claim;
  }

  private static void refuseToWaitFor(Ticket hold, Ticket call) {
    for (String name : call.names) {
      if (hold.names.contains(name) && !hold.sharesWith(call)) {
        String problem =
            "is that of a hold on \"%s\" with another ttl, mode or set of names, so this call would"
                + " wait for itself; ask for the same, or unlock first";
        throw Refusal.invalid("reentry_key", problem.formatted(name));
      }
    }
  }

  private void grantOrRefuse(Claim waiter) {
    Optional<Queued> blocker = queues.blocker(waiter.ticket);
    if (blocker.isEmpty()) {
      waiter.ticket.grant(now);
      waiter.session.granted(waiter, renew(waiter));
    } else if (waiter.waitUntil <= now) {
      drop(waiter);
      String note = blocker.get().getHolderNote();
      String message =
          "\"%s\" is held by \"%s\"%s; wait longer or try again later"
              .formatted(
                  blocker.get().getName(),
                  FakeQueues.SIDECAR,
                  note.isEmpty() ? "" : " (\"" + note + "\")");
      waiter.session.failed(waiter.id, new Refusal(Code.ABORTED, "LOCK_BUSY", message));
    }
  }

  /** Returns for how long it is valid. */
  private long renew(Claim claim) {
    Ticket ticket = claim.ticket;
    claim.validUntil = Math.max(claim.validUntil, Math.min(now + ticket.ttl, ticket.maxHoldUntil));
    claim.renewAt = now + ticket.ttl / 3;
    return claim.validUntil - now;
  }

  /** Ends it without an unlock. */
  private void drop(Claim claim) {
    Ticket ticket = claim.ticket;
    ticket.claims.remove(claim);
    if (ticket.isGranted) {
      ticket.delayUntil = now + nanos(ticket.request.getLockDelay());
    }
  }
}
