import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryOneTime;

/** One run of the benchmark's load on Curator. external.rs describes the input and output. */
final class CuratorCallers {
  private record Cycle(long asked, long granted) {}

  private final int callers;
  private final AtomicIntegerArray holders;
  private final long work;
  private final long length;
  private final List<String> members;
  private final AtomicLong overlaps = new AtomicLong();
  private final CyclicBarrier ready;
  private long start;

  public static void main(String[] args) {
    try (Scanner input = new Scanner(System.in)) {
      while (input.hasNextLine()) {
        System.out.println(new CuratorCallers(new Scanner(input.nextLine())).run());
      }
    } catch (Exception error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private CuratorCallers(Scanner load) {
    callers = load.nextInt();
    holders = new AtomicIntegerArray(load.nextInt());
    work = load.nextLong();
    length = load.nextLong();
    members = load.tokens().toList();
    ready = new CyclicBarrier(callers, () -> start = System.nanoTime());
  }

  private String run() throws Exception {
    List<CuratorFramework> clients = new ArrayList<>();
    for (String member : members) {
      clients.add(connect(member));
    }
    List<Callable<List<Cycle>>> tasks = new ArrayList<>();
    for (int caller = 0; caller < callers; caller++) {
      int lock = caller % holders.length();
      var mutex = new InterProcessMutex(clients.get(caller % clients.size()), "/bench-" + lock);
      tasks.add(() -> repeat(mutex, lock));
    }

    StringBuilder output = new StringBuilder();
    ExecutorService threads = Executors.newFixedThreadPool(callers);
    for (Future<List<Cycle>> cycles : threads.invokeAll(tasks)) {
      for (Cycle cycle : cycles.get()) {
        output.append(cycle.asked).append(' ').append(cycle.granted).append('\n');
      }
    }
    threads.shutdown();
    clients.forEach(CuratorFramework::close);
    return output + "overlaps " + overlaps;
  }

  private static CuratorFramework connect(String member) throws InterruptedException {
    CuratorFramework client =
        CuratorFrameworkFactory.builder()
            .connectString(member)
            .ensembleTracker(false)
            .retryPolicy(new RetryOneTime(100))
            .build();
    client.start();
    client.blockUntilConnected();
    return client;
  }

  private List<Cycle> repeat(InterProcessMutex mutex, int lock) throws Exception {
    List<Cycle> cycles = new ArrayList<>();
    // The first use of a lock creates its parent node, which is no part of a cycle.
    mutex.acquire();
    mutex.release();
    ready.await(1, TimeUnit.MINUTES);
    for (long asked = elapsed(); asked < length; asked = elapsed()) {
      mutex.acquire();
      long granted = elapsed();
      if (holders.incrementAndGet(lock) > 1) {
        overlaps.incrementAndGet();
      }
      if (work > 0 && granted < length) {
        TimeUnit.MICROSECONDS.sleep(work);
      } else {
        Thread.yield();
      }
      holders.decrementAndGet(lock);
      mutex.release();
      cycles.add(new Cycle(asked, granted));
    }
    return cycles;
  }

  private long elapsed() {
    return TimeUnit.NANOSECONDS.toMicros(System.nanoTime() - start);
  }
}
