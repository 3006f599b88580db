package io.sidelock;

import io.sidelock.v1.Command;
import io.sidelock.v1.Event;
import io.sidelock.v1.Validity;
import java.util.concurrent.locks.Condition;

/** A row in the table of a {@link Session}, which calls these methods with its lock held. */
abstract class Entry {
  /** In the order in which a new stream hears of them. */
  enum Kind {
    RELEASING,
    HELD,
    EXTENDING,
    WAITING,
    OBSERVING
  }

  final Session session;
  final Kind kind;
  final long id;

  /** Wakes the app's thread. */
  final Condition changed;

  /** When to send the command again on the same stream. */
  long retryAt = Time.NEVER;

  /** These two say how it ended. A check of a live hold reads them without the lock. */
  volatile boolean isOver;

  volatile SidelockException failure;

  private final Stopwatch outage = new Stopwatch();
  // Null while the sidecar is merely silent.
  private SidelockException outageCause;

  Entry(Session session, Kind kind, long id) {
    this.session = session;
    this.kind = kind;
    this.id = id;
    this.changed = session.lock.newCondition();
  }

  /** Sends its command: the first time, on each new stream, and at {@link #retryAt}. */
  abstract void send(Link link);

  abstract void hear(Event event);

  /** Acts on the time that has passed, and returns when to look again. */
  abstract long review(long now);

  /** Ends the entry, with a failure or null, and wakes the app. The first end counts. */
  final void end(SidelockException why) {
    if (!isOver) {
      failure = why;
      isOver = true;
      changed.signalAll();
      leave();
    }
  }

  /** Follows the end. */
  void leave() {
    session.remove(this);
  }

  void streamEnded(SidelockException why) {
    outageCause = why;
  }

  void clientClosed() {
    end(Sidecar.closed());
  }

  final Command.Builder command() {
    retryAt = Time.NEVER;
    return Command.newBuilder().setId(id);
  }

  /** Sends the command again after a moment if the failure is an outage, and fails otherwise. */
  final void retryOrFail(SidelockException why) {
    if (why instanceof UnavailableException) {
      outageCause = why;
      retryAt = Time.now() + Sidecar.RETRY_PAUSE;
      session.wakeBy(retryAt);
    } else {
      end(why);
    }
  }

  /** Counts an outage, fails if that has lasted for the patience, and returns when to go on. */
  final long endure(long patience, long now) {
    if (outage.read() >= (outageCause == null ? Math.max(patience, Sidecar.GRACE) : patience)) {
      end(outageCause == null ? Sidecar.silence() : outageCause);
    }
    return now + Stopwatch.PERIOD;
  }

  final void endOutage() {
    outage.reset();
    outageCause = null;
  }

  /** Of a {@code lost} or an {@code error}. */
  static SidelockException failure(Event event) {
    return SidelockException.of(event.hasLost() ? event.getLost() : event.getError());
  }

  static long deadline(Validity validity) {
    return validity.getSeq() + Time.nanos(validity.getValidFor());
  }
}
