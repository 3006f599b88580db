import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.sidelock.Sidelock;
import io.sidelock.v1.LockRequest;
import io.sidelock.v1.LockServiceGrpc;
import io.sidelock.v1.UnlockRequest;
import org.redisson.Redisson;
import org.redisson.config.Config;

/** Prints one caller's lock cycles a second. Its arguments are PEER ADDRESS SECONDS. */
final class Cycles {
  private static final String NAME = "bench";

  private interface Cycle {
    void run() throws InterruptedException;
  }

  public static void main(String[] args) throws InterruptedException {
    Cycle cycle =
        switch (args[0]) {
          case "client" -> client(args[1]);
          case "stubs" -> stubs(args[1]);
          case "redis" -> redis(args[1]);
          default -> throw new IllegalArgumentException(args[0] + " is not client, stubs or redis");
        };
    double seconds = Double.parseDouble(args[2]);
    // The JIT compiler needs this long.
    rate(cycle, 2 * seconds);
    System.out.println(Math.round(rate(cycle, seconds)));
    System.exit(0);
  }

  private static double rate(Cycle cycle, double seconds) throws InterruptedException {
    long started = System.nanoTime();
    long cycles = 0;
    for (; System.nanoTime() - started < seconds * 1e9; cycles++) {
      cycle.run();
    }
    return cycles * 1e9 / (System.nanoTime() - started);
  }

  private static Cycle client(String address) {
    var client = new Sidelock(address);
    return () -> client.lock(NAME).close();
  }

  private static Cycle stubs(String address) {
    var channel = Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
    var locks = LockServiceGrpc.newBlockingStub(channel);
    return () -> {
      var grant = locks.lock(LockRequest.newBuilder().setName(NAME).build()).getGrant();
      locks.unlock(UnlockRequest.newBuilder().setHandle(grant.getHandle()).build());
    };
  }

  private static Cycle redis(String address) {
    var config = new Config();
    config.useSingleServer().setAddress("redis://" + address);
    var lock = Redisson.create(config).getLock(NAME);
    return () -> {
      lock.lock();
      lock.unlock();
    };
  }
}
