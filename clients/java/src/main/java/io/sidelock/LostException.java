package io.sidelock;

/** The hold or the place in the queue is gone. Stop the work. */
public final class LostException extends SidelockException {
  private static final long serialVersionUID = 1;

  LostException(String message) {
    super(message);
  }
}
