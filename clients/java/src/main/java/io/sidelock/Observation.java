package io.sidelock;

import io.sidelock.v1.ObserveResponse;
import java.util.Optional;

/** The state of an election. {@code leader} is present with {@link State#LED} only. */
public record Observation(State state, Optional<Leader> leader) {
  /** What an observer knows. */
  public enum State {
    /** There is a leader. */
    LED,
    /** There is no candidate. */
    VACANT,
    /** The sidecar or etcd is out of reach. Forget the last leader. */
    UNSURE
  }

  static final Observation UNSURE = new Observation(State.UNSURE, Optional.empty());

  static Observation of(ObserveResponse reply) {
    return switch (reply.getState()) {
      case ELECTION_STATE_LED ->
          new Observation(State.LED, Optional.of(Leader.of(reply.getLeader())));
      case ELECTION_STATE_VACANT -> new Observation(State.VACANT, Optional.empty());
      default -> UNSURE;
    };
  }
}
