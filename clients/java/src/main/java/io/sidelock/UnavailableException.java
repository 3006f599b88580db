package io.sidelock;

/** The sidecar or etcd stayed out of reach. */
public final class UnavailableException extends SidelockException {
  private static final long serialVersionUID = 1;

  /** For your own tests. */
  public UnavailableException(String message) {
    super(message);
  }

  @Override
  UnavailableException copy() {
    return new UnavailableException(getMessage());
  }
}
