package io.sidelock;

/** The work of {@link Sidelock#once}, which passes on what it throws. */
@FunctionalInterface
public interface Job<E extends Exception> {
  /** Returns up to 4,096 bytes for all callers, or null. It must not close the hold. */
  byte[] run(Hold hold) throws E, InterruptedException;
}
