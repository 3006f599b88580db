package io.sidelock;

/**
 * Who a call has to wait for. Others wrote these texts, so escape them before you print them.
 *
 * @param name the name that is taken
 * @param ahead at least this many calls are ahead, holders included
 * @param holder the id of the holder's sidecar; empty for another etcd client
 * @param holderNote the holder's note
 */
public record Queued(String name, int ahead, String holder, String holderNote) {
  static Queued of(io.sidelock.v1.Queued queued) {
    return new Queued(
        queued.getName(), queued.getAhead(), queued.getHolder(), queued.getHolderNote());
  }
}
