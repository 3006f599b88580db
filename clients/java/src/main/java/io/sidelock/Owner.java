package io.sidelock;

import static java.nio.charset.StandardCharsets.UTF_8;

/** Public text that names the thread or task behind a call. */
final class Owner {
  private static final int MAX_BYTES = 256;
  private static final String PROCESS = "pid " + ProcessHandle.current().pid() + "/";

  private Owner() {}

  static String ofThisThread() {
    Thread thread = Thread.currentThread();
    // Names repeat, so the id must survive the cut.
    return PROCESS + cut(thread.getName(), 192) + "-" + thread.getId();
  }

  static String cut(String owner) {
    return cut(owner, MAX_BYTES);
  }

  private static String cut(String text, int most) {
    if (3 * (long) text.length() <= most) {
      return text;
    }
    byte[] bytes = text.getBytes(UTF_8);
    int end = Math.min(bytes.length, most);
    while (end < bytes.length && (bytes[end] & 0xc0) == 0x80) {
      end--;
    }
    return new String(bytes, 0, end, UTF_8);
  }
}
