package io.sidelock.testing;

import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Mode;
import io.sidelock.v1.WatchShareResponse;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** Shares the partitions of the fake's groups. Their workers are its tickets. */
final class FakeGroups {
  private static final int MAX_PARTITIONS = 16_384;
  private static final int MAX_NAME_BYTES = 493;
  private static final String WORKERS = "workers";

  private FakeGroups() {}

  static LockRequest membership(LockRequest request) {
    long count = Integer.toUnsignedLong(request.getPartitions());
    if (count > MAX_PARTITIONS) {
      String problem = "is " + count + ", and a group has 1 to " + MAX_PARTITIONS + " partitions";
      throw Refusal.invalid("partitions", problem);
    }
    Limits.atMost("name", request.getNameBytes(), MAX_NAME_BYTES);
    return request.toBuilder()
        .setName(request.getName() + "/partitions/" + WORKERS)
        .setMode(Mode.MODE_SEMAPHORE)
        .setLimit(request.getPartitions())
        .build();
  }

  static WatchShareResponse share(String handle, FakeLocks locks) {
    Ticket worker = locks.live(handle).ticket;
    String name = worker.request.getName();
    int count = worker.request.getPartitions();
    List<Ticket> group = locks.queues.holders(name);
    if (!group.equals(worker.sharedWith)) {
      deal(group, count);
    }
    return WatchShareResponse.newBuilder()
        .addAllPartitions(worker.share)
        .setNamePrefix(name.substring(0, name.length() - WORKERS.length()))
        .setNote("1 of " + count + ", for worker " + worker.token)
        .build();
  }

  /** Each worker keeps what it may, so only the newcomer's or the leaver's partitions move. */
  private static void deal(List<Ticket> group, int count) {
    var taken = new BitSet();
    int[] quotas = new int[group.size()];
    for (int rank = 0; rank < quotas.length; rank++) {
      Ticket worker = group.get(rank);
      quotas[rank] = count / quotas.length + (rank < count % quotas.length ? 1 : 0);
      worker.share = new ArrayList<>(worker.share.stream().limit(quotas[rank]).toList());
      worker.share.forEach(taken::set);
    }
    for (int rank = 0, free = -1; rank < quotas.length; rank++) {
      Ticket worker = group.get(rank);
      while (worker.share.size() < quotas[rank]) {
        free = taken.nextClearBit(free + 1);
        worker.share.add(free);
      }
      worker.share.sort(null);
      worker.sharedWith = group;
    }
  }
}
