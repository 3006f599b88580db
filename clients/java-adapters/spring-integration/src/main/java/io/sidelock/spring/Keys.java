package io.sidelock.spring;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.RecordComponent;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.ArrayList;
import java.util.Calendar;
import java.util.Collection;
import java.util.Date;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SortedMap;
import java.util.SortedSet;

/** Turns an app's own object into the name of a lock, which must be the same in every process. */
final class Keys {
  private static final int MAX_NAME_BYTES = 512;

  private Keys() {}

  static String name(String prefix, Object key) {
    if (key == null) {
      throw new IllegalArgumentException("a lock key must not be null");
    }
    String text = key instanceof Enum<?> constant ? constant.name() : key.toString();
    requireStable(key, text);
    String name = prefix + text;
    boolean isValid =
        !name.isEmpty()
            && name.getBytes(UTF_8).length <= MAX_NAME_BYTES
            && text.chars().noneMatch(Character::isISOControl);
    return isValid ? name : prefix + "sha256:" + sha256(text);
  }

  /** With a text that differs between processes, no two of them would exclude each other. */
  private static void requireStable(Object part, String text) {
    // A record's own toString may leave a component out.
    if (part == null || part instanceof CharSequence || !text.contains(part.toString())) {
      return;
    }
    String problem = instability(part);
    if (problem != null) {
      throw new IllegalArgumentException(
          "a lock key must read the same in every process, but the text of a "
              + part.getClass().getTypeName()
              + problem);
    }
    parts(part).forEach(inner -> requireStable(inner, text));
  }

  /** Null if none is known. */
  private static String instability(Object part) {
    if (part.toString().equals(part.getClass().getName() + "@" + "%x".formatted(part.hashCode()))) {
      return " shows an address; give it a toString";
    } else if (part instanceof Date || part instanceof Calendar) {
      return " depends on the time zone; use java.time";
    }
    boolean isUnordered =
        part instanceof Set<?> set && set.size() > 1 && !(set instanceof SortedSet)
            || part instanceof Map<?, ?> map && map.size() > 1 && !(map instanceof SortedMap);
    return isUnordered ? " depends on its order; use a sorted one" : null;
  }

  private static Collection<?> parts(Object whole) {
    if (whole instanceof Collection<?> elements) {
      return elements;
    } else if (whole instanceof Optional<?> maybe) {
      return maybe.stream().toList();
    } else if (whole instanceof Map<?, ?> map) {
      return List.of(new ArrayList<>(map.keySet()), map.values());
    }
    return whole instanceof Record record ? components(record) : List.of();
  }

  private static List<Object> components(Record record) {
    var values = new ArrayList<>();
    for (RecordComponent component : record.getClass().getRecordComponents()) {
      var accessor = component.getAccessor();
      try {
        values.add(accessor.trySetAccessible() ? accessor.invoke(record) : null);
      } catch (ReflectiveOperationException error) {
        throw new IllegalArgumentException("cannot read the lock key's " + component, error);
      }
    }
    return values;
  }

  private static String sha256(String text) {
    try {
      var digest = MessageDigest.getInstance("SHA-256");
      return HexFormat.of().formatHex(digest.digest(text.getBytes(UTF_8)));
    } catch (NoSuchAlgorithmException impossible) {
      throw new AssertionError("every Java platform has SHA-256", impossible);
    }
  }
}
