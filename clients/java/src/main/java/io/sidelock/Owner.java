package io.sidelock;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.grpc.Metadata;
import java.util.HexFormat;

/** Public text that names the thread or task behind a call. */
final class Owner {
  private static final Metadata.Key<String> HEADER =
      Metadata.Key.of("sidelock-owner", Metadata.ASCII_STRING_MARSHALLER);
  private static final int MAX_BYTES = 256;
  private static final String PROCESS = "pid " + ProcessHandle.current().pid() + "/";
  private static final HexFormat HEX = HexFormat.of().withUpperCase();

  private Owner() {}

  static String ofThisThread() {
    Thread thread = Thread.currentThread();
    String name = thread.getName();
    // Names repeat, so the id must survive the cut.
    return PROCESS + name.substring(0, Math.min(name.length(), 64)) + "-" + thread.getId();
  }

  static Metadata header(String owner) {
    var headers = new Metadata();
    headers.put(HEADER, encode(owner));
    return headers;
  }

  static String encode(String owner) {
    byte[] bytes = owner.getBytes(UTF_8);
    int end = Math.min(bytes.length, MAX_BYTES);
    while (end < bytes.length && (bytes[end] & 0xc0) == 0x80) {
      end--;
    }
    var encoded = new StringBuilder();
    for (int i = 0; i < end; i++) {
      byte next = bytes[i];
      if (next > 0 && (Character.isLetterOrDigit(next) || "-._~/:".indexOf(next) >= 0)) {
        encoded.append((char) next);
      } else {
        HEX.toHexDigits(encoded.append('%'), next);
      }
    }
    return encoded.toString();
  }
}
