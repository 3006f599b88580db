package io.sidelock;

import java.util.OptionalInt;

/**
 * Who a call has to wait for. Others wrote these texts, so escape them before you print them.
 *
 * @param name the name that is taken
 * @param ahead at least this many calls are ahead, holders included
 * @param holder the id of the holder's sidecar; empty for another etcd client
 * @param holderNote the holder's note
 * @param holderOwner the holder's owner
 * @param otherLimit the limit of a semaphore call ahead, if it differs from this call's and so
 *     excludes it
 */
public record Queued(
    String name,
    int ahead,
    String holder,
    String holderNote,
    String holderOwner,
    OptionalInt otherLimit) {
  static Queued of(io.sidelock.v1.Queued queued) {
    return new Queued(
        queued.getName(),
        queued.getAhead(),
        queued.getHolder(),
        queued.getHolderNote(),
        queued.getHolderOwner(),
        queued.getOtherLimit() == 0 ? OptionalInt.empty() : OptionalInt.of(queued.getOtherLimit()));
  }
}
