package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.sidelock.v1.Command;
import io.sidelock.v1.Event;
import io.sidelock.v1.Ping;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The table of a client's calls, their stream and their timer, as in docs/clients/session.md.
 *
 * <p>One lock guards it and its entries, and callers hold that. The app's threads send their own
 * commands, and gRPC's thread applies the events, so a call wakes no third thread.
 */
final class Session {
  private static final long PING_PERIOD = Time.SECOND;

  /** Lets events in between two reviews, when thousands of deadlines follow each other. */
  private static final long SHORTEST_TIMER = 2 * Time.MILLISECOND;

  final Sidecar sidecar;
  final ReentrantLock lock = new ReentrantLock();
  final AtomicLong lastId = new AtomicLong();

  private final Map<Long, Entry> table = new LinkedHashMap<>();
  private final Condition emptied = lock.newCondition();
  // Null between two streams.
  private Link link;
  private long connectAt;
  private long pingAt;
  private volatile long silentSince = Time.NEVER;
  private Future<?> timer;
  private long timerAt = Time.NEVER;

  Session(Sidecar sidecar) {
    this.sidecar = sidecar;
  }

  void locked(Runnable step) {
    lock.lock();
    try {
      step.run();
    } finally {
      lock.unlock();
    }
  }

  /** Takes in a new call of the app. */
  void start(Entry entry) {
    sidecar.requireOpen();
    add(entry);
  }

  /** Replaces any entry with the same id. */
  void add(Entry entry) {
    table.put(entry.id, entry);
    long now = Time.now();
    wakeBy(now + Sidecar.RETRY_PAUSE);
    if (isOpen()) {
      entry.send(link);
    } else {
      connectIfDue(now);
    }
  }

  /** For an entry that has sent what it needs. */
  void replace(Entry entry, long due) {
    table.put(entry.id, entry);
    wakeBy(due);
  }

  void remove(Entry entry) {
    if (table.remove(entry.id, entry) && table.isEmpty() && sidecar.isClosed()) {
      hangUp();
      emptied.signalAll();
    }
  }

  /** The stream, or null while none takes commands. */
  Link openLink() {
    return isOpen() ? link : null;
  }

  void ping() {
    long now = Time.now();
    pingAt = now + PING_PERIOD;
    silentSince = Math.min(silentSince, now);
    if (isOpen() && !link.isCongested()) {
      link.send(Command.newBuilder().setPing(Ping.getDefaultInstance()));
    }
  }

  /** Since when a ping has had no answer, or {@link Time#NEVER}. It needs no lock. */
  long silentSince() {
    return silentSince;
  }

  void opened(Link opened) {
    if (opened == link) {
      var entries = table.values().stream().sorted(Comparator.comparing(it -> it.kind));
      entries.toList().forEach(entry -> entry.send(opened));
    }
  }

  void heard(Link from, Event event) {
    if (from == link) {
      silentSince = Time.NEVER;
      Entry entry = table.get(event.getId());
      if (entry != null) {
        entry.hear(event);
      }
    }
  }

  void broke(Link broken, SidelockException why) {
    if (broken == link) {
      link = null;
      connectAt = Time.now() + Sidecar.RETRY_PAUSE;
      wakeBy(connectAt);
      sidecar.reconnect();
      List.copyOf(table.values()).forEach(entry -> entry.streamEnded(why));
    }
  }

  void close() {
    if (sidecar.markClosed()) {
      List.copyOf(table.values()).forEach(Entry::clientClosed);
      // An interrupted call is often followed by this, and has just begun to free its grant.
      long limit = Time.now() + Sidecar.GRACE;
      Time.awaitUninterruptibly(
          emptied, () -> table.isEmpty() || Time.now() >= limit ? Time.NEVER : limit);
      // A thread that is still in its unlock gets a new stream.
      table.values().removeIf(entry -> !lock.hasWaiters(entry.changed));
      hangUp();
    }
  }

  /** Sets the timer, unless it is due by then. So a busy caller hardly ever touches it. */
  void wakeBy(long moment) {
    if (moment < timerAt) {
      if (timer != null) {
        timer.cancel(false);
      }
      long delay = Math.max(moment - Time.now(), SHORTEST_TIMER);
      timer = Background.TIMER.schedule(() -> locked(this::review), delay, NANOSECONDS);
      timerAt = moment;
    }
  }

  private void review() {
    long now = Time.now();
    // Timers stand still while the machine is suspended, so none may run longer than this.
    long next = now + PING_PERIOD;
    try {
      connectIfDue(now);
      if (now >= pingAt && !table.isEmpty()) {
        ping();
      }
      for (Entry entry : List.copyOf(table.values())) {
        if (isOpen() && entry.retryAt <= now) {
          entry.send(link);
        }
        next = Math.min(next, Math.min(entry.review(now), isOpen() ? entry.retryAt : next));
      }
      next = Math.min(next, link == null ? connectAt : pingAt);
    } finally {
      timerAt = Time.NEVER;
      wakeBy(table.isEmpty() ? Time.NEVER : next);
    }
  }

  private boolean isOpen() {
    return link != null && link.isOpen();
  }

  private void connectIfDue(long now) {
    if (link == null && now >= connectAt && !table.isEmpty()) {
      link = sidecar.link(this);
      if (link.isOpen()) {
        opened(link);
      }
    }
  }

  private void hangUp() {
    link = null;
    sidecar.disconnect();
  }
}
