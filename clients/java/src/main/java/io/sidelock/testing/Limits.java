package io.sidelock.testing;

import static io.sidelock.testing.Refusal.invalid;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.Mode;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;

/** Refuses what src/api/parse.rs refuses, with the same reasons and in the same order. */
final class Limits {
  private static final Duration SHORTEST = Duration.ofMillis(100);
  private static final Duration DAY = Duration.ofDays(1);
  private static final Duration MONTH = Duration.ofDays(30);
  private static final Duration LONGEST = Duration.ofSeconds(315_576_000_000L);

  private Limits() {}

  static void check(LockRequest request) {
    atMost("note", request.getNoteBytes(), 1024);
    atMost("reentry_key", request.getReentryKeyBytes(), 256);
    if (request.getUnfair()) {
      checkUnfair(request);
    }
    checkNames(request);
    within("ttl", request.hasTtl(), request.getTtl(), SHORTEST, DAY);
    checkMode(request);
    within("max_hold", request.hasMaxHold(), request.getMaxHold(), SHORTEST, MONTH);
    within("min_hold", request.hasMinHold(), request.getMinHold(), Duration.ZERO, MONTH);
    within("lock_delay", request.hasLockDelay(), request.getLockDelay(), Duration.ZERO, DAY);
    within("wait", request.hasWait(), request.getWait(), Duration.ZERO, LONGEST);
    int length = (int) request.getRequestId().codePoints().count();
    if (length != 0 && (length < 16 || length > 128)) {
      throw invalid(
          "request_id", "has " + length + " characters, and needs 16 to 128; use a random UUID");
    }
  }

  static void check(ExtendRequest request) {
    within("ttl", request.hasTtl(), request.getTtl(), SHORTEST, DAY);
    within("min_hold", request.hasMinHold(), request.getMinHold(), Duration.ZERO, MONTH);
  }

  static void checkName(String name) {
    checkName("name", "", name);
  }

  static void checkKeep(com.google.protobuf.Duration keep) {
    within("keep", true, keep, SHORTEST, Duration.ofDays(366));
  }

  static void checkValue(ByteString value) {
    atMost("value", value, 4096);
  }

  static void atMost(String field, ByteString bytes, int most) {
    if (bytes.size() > most) {
      throw invalid(field, "has " + bytes.size() + " bytes, and the most is " + most);
    }
  }

  static Duration span(com.google.protobuf.Duration given) {
    return Duration.ofSeconds(given.getSeconds(), given.getNanos());
  }

  private static void checkNames(LockRequest request) {
    List<String> extra = request.getExtraNamesList();
    if (extra.size() > 15) {
      throw invalid("extra_names", "has " + extra.size() + " names, and the most is 15");
    }
    checkName(request.getName());
    var seen = new HashSet<>(List.of(request.getName()));
    for (int i = 0; i < extra.size(); i++) {
      checkName("extra_names", "entry " + i + " ", extra.get(i));
      if (!seen.add(extra.get(i))) {
        throw invalid(
            "extra_names", "repeats \"" + extra.get(i) + "\", so the call would wait for itself");
      }
    }
  }

  private static void checkName(String field, String which, String name) {
    int bytes = name.getBytes(UTF_8).length;
    if (bytes == 0) {
      throw invalid(field, which + "must not be empty");
    } else if (bytes > 512) {
      throw invalid(field, which + "has " + bytes + " bytes, and the most is 512");
    } else if (name.chars().anyMatch(Character::isISOControl)) {
      throw invalid(field, which + "must not contain control characters");
    }
  }

  private static void checkUnfair(LockRequest request) {
    Mode mode = request.getMode();
    notWithUnfair("mode", mode == Mode.MODE_SHARED || mode == Mode.MODE_SEMAPHORE);
    notWithUnfair("extra_names", request.getExtraNamesCount() > 0);
    notWithUnfair("reentry_key", !request.getReentryKey().isEmpty());
    notWithUnfair("min_hold", !span(request.getMinHold()).isZero());
    notWithUnfair("lock_delay", !span(request.getLockDelay()).isZero());
    notWithUnfair("guard", request.getGuard());
  }

  private static void notWithUnfair(String field, boolean isUsed) {
    if (isUsed) {
      String problem = "cannot go with this `%s`, which needs an etcd key for each hold";
      throw invalid("unfair", problem.formatted(field) + "; leave one of them out");
    }
  }

  private static void checkMode(LockRequest request) {
    long limit = Integer.toUnsignedLong(request.getLimit());
    if (request.getMode() == Mode.UNRECOGNIZED) {
      throw invalid(
          "mode",
          "is " + request.getModeValue() + ", which this version of sidelock does not know");
    } else if (request.getMode() != Mode.MODE_SEMAPHORE && limit != 0) {
      throw invalid("limit", "needs MODE_SEMAPHORE: no other mode counts permits");
    } else if (request.getMode() == Mode.MODE_SEMAPHORE && (limit < 1 || limit > 1000)) {
      throw invalid("limit", "is " + limit + ", and a semaphore needs 1 to 1000 permits");
    }
  }

  private static void within(
      String field,
      boolean isSet,
      com.google.protobuf.Duration given,
      Duration least,
      Duration most) {
    Duration span = isSet ? span(given) : least;
    if (span.isNegative()) {
      throw invalid(field, "must not be negative");
    } else if (span.compareTo(least) < 0) {
      throw invalid(field, "is " + text(span) + ", and the least is " + text(least));
    } else if (span.compareTo(most) > 0) {
      throw invalid(field, "is " + text(span) + ", and the most is " + text(most));
    }
  }

  private static String text(Duration span) {
    return span.toString().substring("PT".length()).toLowerCase(Locale.ROOT);
  }
}
