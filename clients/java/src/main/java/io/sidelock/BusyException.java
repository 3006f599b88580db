package io.sidelock;

/** The wait ran out. */
public final class BusyException extends SidelockException {
  private static final long serialVersionUID = 1;

  /** For your own tests. */
  public BusyException(String message) {
    super(message);
  }

  @Override
  BusyException copy() {
    return new BusyException(getMessage());
  }
}
