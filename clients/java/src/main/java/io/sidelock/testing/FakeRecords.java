package io.sidelock.testing;

import com.google.protobuf.ByteString;
import io.sidelock.v1.FinishRequest;
import io.sidelock.v1.FinishResponse;
import io.sidelock.v1.GetRecordRequest;
import io.sidelock.v1.GetRecordResponse;
import io.sidelock.v1.OnceRecord;
import java.util.HashMap;
import java.util.Map;

/** What work the fake counts as done. Use it only within {@link FakeClock#run}. */
final class FakeRecords {
  private static final int MAX_RESULT_BYTES = 4096;

  private record Done(ByteString result, long until) {
    ByteString keptResult() {
      if (result.size() > MAX_RESULT_BYTES) {
        String problem = "was over %d bytes and is not kept, but the work is done";
        throw Refusal.invalid("result", problem.formatted(MAX_RESULT_BYTES));
      }
      return result;
    }
  }

  private final Map<String, Done> byName = new HashMap<>();

  GetRecordResponse get(GetRecordRequest request, FakeLocks locks) {
    Limits.checkName(request.getName());
    Limits.checkKeep(request.getKeep());
    locks.requireAvailable();
    var reply = GetRecordResponse.newBuilder();
    Done done = byName.get(request.getName());
    if (done != null && locks.now < done.until) {
      reply.setRecord(OnceRecord.newBuilder().setResult(done.keptResult()));
    }
    return reply.build();
  }

  FinishResponse finish(FinishRequest request, FakeLocks locks) {
    Limits.checkKeep(request.getKeep());
    locks.requireAvailable();
    var done = new Done(request.getResult(), locks.now + Ticket.nanos(request.getKeep()));
    byName.put(locks.live(request.getHandle()).ticket.request.getName(), done);
    done.keptResult();
    return FinishResponse.getDefaultInstance();
  }
}
