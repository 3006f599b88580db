package io.sidelock;

import com.google.protobuf.ByteString;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.ProclaimRequest;

/** The hold of an election's leader. Closing it resigns. */
public final class Leadership extends Hold {
  private final Sidecar sidecar;

  Leadership(Sidecar sidecar, Keeper keeper) {
    super(keeper);
    this.sidecar = sidecar;
  }

  /** Changes the leader's value without a new election. */
  public void proclaim(byte[] value) throws InterruptedException {
    var request = ProclaimRequest.newBuilder().setValue(ByteString.copyFrom(value));
    sidecar.call(
        () ->
            sidecar.start(
                ElectionServiceGrpc.getProclaimMethod(),
                request.setHandle(keeper.liveHandle()).build(),
                reply -> reply));
  }
}
