package io.sidelock;

import com.google.protobuf.ByteString;
import io.grpc.Deadline;
import io.sidelock.v1.CampaignRequest;
import io.sidelock.v1.Candidate;
import io.sidelock.v1.Grant;
import io.sidelock.v1.HoldRequest;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.ResignRequest;
import io.sidelock.v1.UnlockRequest;
import java.util.function.Consumer;

/**
 * The RPCs behind a hold, which differ between a lock and an election. A stream blocks until it
 * ends, and passes on the grant in each message, or an empty one, which has no validity.
 */
interface Calls {
  void ask(LockRequest request, Consumer<Grant> grants);

  void resume(String handle, Consumer<Grant> grants);

  boolean release(String handle, Deadline deadline);

  record Lock(Sidecar sidecar) implements Calls {
    @Override
    public void ask(LockRequest request, Consumer<Grant> grants) {
      follow(HoldRequest.newBuilder().setLock(request), grants);
    }

    @Override
    public void resume(String handle, Consumer<Grant> grants) {
      follow(HoldRequest.newBuilder().setHandle(handle), grants);
    }

    @Override
    public boolean release(String handle, Deadline deadline) {
      var request = UnlockRequest.newBuilder().setHandle(handle).build();
      return sidecar.locks.withDeadline(deadline).unlock(request).getWasHeld();
    }

    private void follow(HoldRequest.Builder request, Consumer<Grant> grants) {
      sidecar
          .locks
          .hold(request.build())
          .forEachRemaining(
              event -> grants.accept(event.hasGranted() ? event.getGranted() : event.getRenewed()));
    }
  }

  record Campaign(Sidecar sidecar, ByteString value) implements Calls {
    @Override
    public void ask(LockRequest request, Consumer<Grant> grants) {
      var candidate =
          Candidate.newBuilder()
              .setName(request.getName())
              .setValue(value)
              .setRequestId(request.getRequestId())
              .setReleaseOnDisconnect(request.getReleaseOnDisconnect());
      if (request.hasTtl()) {
        candidate.setTtl(request.getTtl());
      }
      if (request.hasWait()) {
        candidate.setWait(request.getWait());
      }
      follow(CampaignRequest.newBuilder().setCandidate(candidate), grants);
    }

    @Override
    public void resume(String handle, Consumer<Grant> grants) {
      follow(CampaignRequest.newBuilder().setHandle(handle), grants);
    }

    @Override
    public boolean release(String handle, Deadline deadline) {
      var request = ResignRequest.newBuilder().setHandle(handle).build();
      return sidecar.elections.withDeadline(deadline).resign(request).getWasHeld();
    }

    private void follow(CampaignRequest.Builder request, Consumer<Grant> grants) {
      sidecar
          .elections
          .campaign(request.build())
          .forEachRemaining(
              event -> grants.accept(event.hasGranted() ? event.getGranted() : event.getRenewed()));
    }
  }
}
