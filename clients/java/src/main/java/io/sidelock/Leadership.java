package io.sidelock;

import com.google.protobuf.ByteString;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.ProclaimRequest;

/** The hold of an election's leader. Closing it resigns. */
public final class Leadership extends Hold {
  Leadership(Held held) {
    super(held);
  }

  /** Changes the leader's value without a new election. */
  public void proclaim(byte[] value) throws InterruptedException {
    var request = ProclaimRequest.newBuilder().setValue(ByteString.copyFrom(value));
    held.session.sidecar.call(
        ElectionServiceGrpc.getProclaimMethod(),
        () -> {
          check();
          return request.setHandle(held.grant.getHandle()).build();
        });
  }
}
