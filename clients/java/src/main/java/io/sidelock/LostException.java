package io.sidelock;

/** The hold or the place in the queue is gone. Stop the work. */
public final class LostException extends SidelockException {
  private static final long serialVersionUID = 1;

  private final String reason;

  /** For your own tests. */
  public LostException(String message, String reason) {
    super(message);
    this.reason = reason;
  }

  /**
   * The cause of the loss: the sidecar's word, such as {@code key_removed}; {@code expired} if the
   * client's own deadline came first; or {@code closed} if the client was closed.
   */
  public String reason() {
    return reason;
  }

  @Override
  LostException copy() {
    return new LostException(getMessage(), reason);
  }
}
