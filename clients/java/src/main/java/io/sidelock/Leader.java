package io.sidelock;

import com.google.protobuf.ByteString;

/** The oldest candidate of an election. {@code sidecar} is empty for another etcd client. */
public record Leader(ByteString value, long fencingToken, String sidecar) {
  static Leader of(io.sidelock.v1.Leader leader) {
    return new Leader(leader.getValue(), leader.getFencingToken(), leader.getSidecar());
  }
}
