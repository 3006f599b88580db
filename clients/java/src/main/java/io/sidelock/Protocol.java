package io.sidelock;

import com.google.protobuf.ByteString;
import io.grpc.Metadata;
import io.sidelock.v1.CampaignRequest;
import io.sidelock.v1.Candidate;
import io.sidelock.v1.ElectionServiceGrpc;
import io.sidelock.v1.ExtendRequest;
import io.sidelock.v1.ExtendResponse;
import io.sidelock.v1.Grant;
import io.sidelock.v1.HoldRequest;
import io.sidelock.v1.KeepAliveRequest;
import io.sidelock.v1.KeepAliveResponse;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.LockServiceGrpc;
import io.sidelock.v1.ResignRequest;
import io.sidelock.v1.ResignResponse;
import io.sidelock.v1.UnlockRequest;
import io.sidelock.v1.UnlockResponse;

/** The RPCs behind a hold, which differ between a lock and an election. */
interface Protocol {
  /** One message of a stream. Both are null for an event of a later version. */
  record Event(Queued queued, Grant grant) {}

  Sidecar sidecar();

  Exchange<Event> ask(LockRequest request, Metadata headers);

  Exchange<Event> takeOver(String handle);

  /** Answers whether the hold was live. */
  Exchange<Boolean> release(String handle);

  default Exchange<Grant> keepAlive(String handle) {
    var request = KeepAliveRequest.newBuilder().setHandle(handle).build();
    return sidecar()
        .start(LockServiceGrpc.getKeepAliveMethod(), request, KeepAliveResponse::getGrant);
  }

  default Exchange<Grant> extend(ExtendRequest request) {
    return sidecar().start(LockServiceGrpc.getExtendMethod(), request, ExtendResponse::getGrant);
  }

  record Lock(Sidecar sidecar) implements Protocol {
    @Override
    public Exchange<Event> ask(LockRequest request, Metadata headers) {
      return open(HoldRequest.newBuilder().setLock(request), headers);
    }

    @Override
    public Exchange<Event> takeOver(String handle) {
      return open(HoldRequest.newBuilder().setHandle(handle), new Metadata());
    }

    @Override
    public Exchange<Boolean> release(String handle) {
      var request = UnlockRequest.newBuilder().setHandle(handle).build();
      return sidecar.start(LockServiceGrpc.getUnlockMethod(), request, UnlockResponse::getWasHeld);
    }

    private Exchange<Event> open(HoldRequest.Builder request, Metadata headers) {
      return sidecar.start(
          LockServiceGrpc.getHoldMethod(),
          headers,
          request.build(),
          reply ->
              switch (reply.getEventCase()) {
                case QUEUED -> new Event(Queued.of(reply.getQueued()), null);
                case GRANTED -> new Event(null, reply.getGranted());
                case RENEWED -> new Event(null, reply.getRenewed());
                default -> new Event(null, null);
              });
    }
  }

  record Campaign(Sidecar sidecar, ByteString value) implements Protocol {
    @Override
    public Exchange<Event> ask(LockRequest request, Metadata headers) {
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
      return open(CampaignRequest.newBuilder().setCandidate(candidate), headers);
    }

    @Override
    public Exchange<Event> takeOver(String handle) {
      return open(CampaignRequest.newBuilder().setHandle(handle), new Metadata());
    }

    @Override
    public Exchange<Boolean> release(String handle) {
      var request = ResignRequest.newBuilder().setHandle(handle).build();
      return sidecar.start(
          ElectionServiceGrpc.getResignMethod(), request, ResignResponse::getWasHeld);
    }

    private Exchange<Event> open(CampaignRequest.Builder request, Metadata headers) {
      return sidecar.start(
          ElectionServiceGrpc.getCampaignMethod(),
          headers,
          request.build(),
          reply ->
              switch (reply.getEventCase()) {
                case QUEUED -> new Event(Queued.of(reply.getQueued()), null);
                case GRANTED -> new Event(null, reply.getGranted());
                case RENEWED -> new Event(null, reply.getRenewed());
                default -> new Event(null, null);
              });
    }
  }
}
