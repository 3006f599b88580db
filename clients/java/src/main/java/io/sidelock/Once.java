package io.sidelock;

import com.google.protobuf.ByteString;
import io.sidelock.v1.FinishRequest;
import io.sidelock.v1.GetRecordRequest;
import io.sidelock.v1.OnceServiceGrpc;
import java.time.Duration;

/** Work that runs once, as docs/clients/session.md describes it. */
record Once(Sidelock client, Sidecar sidecar, String name, Duration keep) {
  /** Enough for the sidecar to see that a result is too large. */
  private static final int MOST_SENT = 4097;

  <E extends Exception> Outcome run(Job<E> job, Options options) throws E, InterruptedException {
    var others = options.request.toBuilder().clearTtl().clearWait().clearNote().clearMaxHold();
    if (!others.clearGuard().getAllFields().isEmpty()) {
      throw new IllegalArgumentException(
          "once takes only ttl, waitAtMost, note, maxHold, guard, onQueued and owner");
    }
    long began = Time.now();
    Outcome outcome = recordOrNull(options);
    if (outcome != null) {
      return outcome;
    }
    try (Hold hold = client.lock(name, withWaitLeft(options, began).guard())) {
      // The last holder may have done the work.
      outcome = recordOrNull(withWaitLeft(options, began));
      if (outcome == null) {
        hold.check();
        byte[] result = job.run(hold);
        // Work that was told to stop may have returned normally, halfway.
        hold.check();
        if (Thread.interrupted()) {
          throw new InterruptedException();
        }
        outcome = finish(hold, result == null ? ByteString.EMPTY : ByteString.copyFrom(result));
      }
    } catch (LostException loss) {
      // Once the work is recorded, a loss that the unlock finds changes nothing.
      if (outcome == null) {
        throw loss;
      }
    }
    return outcome;
  }

  private static Options withWaitLeft(Options options, long began) {
    long wait = Time.nanos(options.request.getWait());
    long left = Math.max(wait - (Time.now() - began), 0);
    return wait > 0 ? options.waitAtMost(Duration.ofNanos(left)) : options;
  }

  /** It bears an outage for as long as a lock with these options would. */
  private Outcome recordOrNull(Options options) throws InterruptedException {
    long patience =
        options.request.hasWait()
            ? Math.max(Time.nanos(options.request.getWait()) + Sidecar.GRACE, sidecar.shortPatience)
            : sidecar.patience;
    var request = GetRecordRequest.newBuilder().setName(name).setKeep(Time.toProto(keep)).build();
    var reply = sidecar.call(OnceServiceGrpc.getGetRecordMethod(), () -> request, patience);
    return reply.hasRecord() ? new Outcome(false, reply.getRecord().getResult()) : null;
  }

  /** An interrupt is kept for later, or work that has succeeded would run again. */
  private Outcome finish(Hold hold, ByteString result) {
    var request =
        FinishRequest.newBuilder()
            .setHandle(hold.held.grant.getHandle())
            .setKeep(Time.toProto(keep))
            .setResult(result.substring(0, Math.min(result.size(), MOST_SENT)))
            .build();
    boolean wasInterrupted = false;
    try {
      while (true) {
        try {
          sidecar.call(OnceServiceGrpc.getFinishMethod(), () -> request);
          return new Outcome(true, result);
        } catch (InterruptedException interrupt) {
          wasInterrupted = true;
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
