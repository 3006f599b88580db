import static java.nio.charset.StandardCharsets.UTF_8;

import io.sidelock.BusyException;
import io.sidelock.Hold;
import io.sidelock.Leader;
import io.sidelock.Leadership;
import io.sidelock.LostException;
import io.sidelock.Options;
import io.sidelock.Partition;
import io.sidelock.Queued;
import io.sidelock.Sidelock;
import io.sidelock.UnavailableException;
import io.sidelock.WorkerOptions;
import io.sidelock.testing.FakeSidecar;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Scanner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** The Java client's driver, a thread a call. tests/conformance/README.md has the protocol. */
final class Driver extends Thread {
  private static final Map<String, Sidelock> CLIENTS = new ConcurrentHashMap<>();
  private static final Map<String, FakeSidecar> FAKES = new ConcurrentHashMap<>();

  private final BlockingQueue<String[]> commands = new LinkedBlockingQueue<>();
  private final Map<String, String> args = new HashMap<>();
  private final Map<Integer, BlockingQueue<String[]>> endings = new ConcurrentHashMap<>();
  private final String verb;
  private CompletableFuture<LostException> lost;

  public static void main(String[] unused) {
    var calls = new HashMap<String, Driver>();
    for (var lines = new Scanner(System.in, UTF_8); lines.hasNextLine(); ) {
      String[] words = lines.nextLine().split(" ");
      if (words[1].equals("cancel")) {
        calls.get(words[0]).interrupt();
      } else if (calls.containsKey(words[0]) && calls.get(words[0]).verb.equals("partitions")) {
        calls.get(words[0]).endings.get(Integer.parseInt(words[2])).add(words);
      } else if (calls.containsKey(words[0])) {
        calls.get(words[0]).commands.add(words);
      } else {
        calls.computeIfAbsent(words[0], id -> new Driver(words)).start();
      }
    }
    System.exit(0);
  }

  private Driver(String[] words) {
    super(words[0]);
    verb = words[1];
    for (int i = 2; i < words.length; i++) {
      args.put(words[i].split("=", 2)[0], words[i].split("=", 2)[1]);
    }
  }

  @Override
  public void run() {
    try {
      var client =
          args.containsKey("fake")
              ? fake().client()
              : CLIENTS.computeIfAbsent(
                  args.get("addr") + " " + args.get("patience"), key -> newClient());
      String name = args.get("name");
      switch (verb) {
        case "lock" -> holdUntilUnlock(client.lock(name, options()));
        case "campaign" ->
            holdUntilUnlock(client.campaign(name, args.get("value").getBytes(UTF_8), options()));
        case "leader" -> sayState("vacant", client.leader(name));
        case "check_token" ->
            say(client.check(name, Long.parseLong(args.get("token"))) ? "held" : "not_held");
        case "observe" ->
            client.observe(
                name,
                seen -> sayState(seen.state().name().toLowerCase(Locale.ROOT), seen.leader()));
        case "partitions" ->
            client.partitions(
                name, Integer.parseInt(args.get("count")), this::work, workerOptions());
        case "once" -> {
          var outcome = client.once(name, millis(args.get("keep")), this::job, options());
          say((outcome.ran() ? "ran " : "done ") + outcome.result().toStringUtf8());
        }
        case "fake" -> say(direct(fake(), name));
        default -> {
          client.close();
          say("ok");
        }
      }
    } catch (RuntimeException | InterruptedException error) {
      report(error);
    } catch (IOException ofTheWork) {
      say("failed");
    }
  }

  private void work(Partition partition) throws IOException, InterruptedException {
    var ending = new LinkedBlockingQueue<String[]>();
    endings.put(partition.number(), ending);
    say("start " + partition.number() + " " + partition.fencingToken());
    try {
      end(ending.take());
    } catch (InterruptedException stop) {
      say((partition.isStopped() ? "stop " : "interrupted_without_a_stop ") + partition.number());
      if (args.containsKey("slow")) {
        end(ending.take());
      }
    }
  }

  private byte[] job(Hold hold) throws IOException {
    say("running " + hold.fencingToken());
    hold.lost().thenRun(() -> commands.add(new String[] {getName(), "return", "late"}));
    try {
      return end(commands.take());
    } catch (InterruptedException cancellation) {
      interrupt();
      return "late".getBytes(UTF_8);
    }
  }

  private static byte[] end(String[] words) throws IOException {
    return switch (words[1]) {
      case "fail" -> throw new IOException("the work was told to fail");
      case "return_bytes" -> "x".repeat(Integer.parseInt(words[2])).getBytes(UTF_8);
      default -> words[2].getBytes(UTF_8);
    };
  }

  private WorkerOptions workerOptions() {
    var options = new WorkerOptions().onError(error -> {});
    options = args.containsKey("ttl") ? options.ttl(millis(args.get("ttl"))) : options;
    return args.containsKey("on_queued") ? options.onQueued(this::sayQueued) : options;
  }

  private void sayQueued(Queued queued) {
    say("queued " + queued.ahead() + " " + queued.holder());
  }

  private FakeSidecar fake() {
    return FAKES.computeIfAbsent(args.get("fake"), key -> new FakeSidecar());
  }

  private String direct(FakeSidecar fake, String name) {
    switch (args.get("do")) {
      case "busy" -> fake.busy(name);
      case "free" -> fake.free(name);
      case "lose" -> fake.lose(name, args.get("cause"));
      case "advance" -> fake.advance(millis(args.get("ms")));
      case "unavailable" -> fake.unavailable(args.get("on").equals("1"));
      default -> {
        return fake.isHeld(name) ? "held" : "not_held";
      }
    }
    return "ok";
  }

  private Sidelock newClient() {
    String address = args.get("addr");
    if (!args.containsKey("patience")) {
      return address == null ? new Sidelock() : new Sidelock(address);
    }
    Duration patience = millis(args.get("patience"));
    return address == null ? new Sidelock(patience) : new Sidelock(address, patience);
  }

  private void holdUntilUnlock(Hold hold) throws InterruptedException {
    try (hold) {
      say("granted " + hold.fencingToken());
      lost = hold.lost();
      lost.thenAccept(loss -> say("lost " + loss.reason()));
      for (var words = commands.take(); !words[1].equals("unlock"); words = commands.take()) {
        try {
          say(answer(hold, words));
        } catch (RuntimeException error) {
          report(error);
        }
      }
    }
    say("ok");
  }

  private String answer(Hold hold, String[] words) throws InterruptedException {
    if (words[1].equals("show")) {
      return "shown " + hold;
    } else if (words[1].equals("guard")) {
      var guard = hold.guard().orElseThrow();
      return "guard " + guard.createRevision() + " " + String.join(" ", guard.keys());
    } else if (words[1].equals("proclaim")) {
      ((Leadership) hold).proclaim(words[2].getBytes(UTF_8));
    } else if (words[1].equals("extend")) {
      Duration span = millis(words[2].split("=")[1]);
      if (words[2].startsWith("ttl=")) {
        hold.extend(span);
      } else {
        hold.setMinHold(span);
      }
    }
    return isLost(hold) ? "was_lost" : "ok";
  }

  private boolean isLost(Hold hold) throws InterruptedException {
    try {
      return switch (args.getOrDefault("way", "check")) {
        case "isDone" -> lost.isDone();
        case "getNow" -> lost.getNow(null) != null;
        case "get" -> lost.get(1, TimeUnit.MILLISECONDS) != null;
        default -> {
          hold.check();
          yield false;
        }
      };
    } catch (TimeoutException | ExecutionException noLoss) {
      return false;
    }
  }

  private Options options() {
    var options = new Options();
    for (var arg : args.entrySet()) {
      String value = arg.getValue();
      options =
          switch (arg.getKey()) {
            case "ttl" -> options.ttl(millis(value));
            case "wait" -> options.waitAtMost(millis(value));
            case "release_on_disconnect" -> options.releaseOnDisconnect();
            case "note" -> options.note(value);
            case "shared" -> options.shared();
            case "semaphore" -> options.semaphore(Integer.parseInt(value));
            case "extra_names" -> options.extraNames(value.split(","));
            case "reentry_key" -> options.reentryKey(value);
            case "max_hold" -> options.maxHold(millis(value));
            case "min_hold" -> options.minHold(millis(value));
            case "lock_delay" -> options.lockDelay(millis(value));
            case "guard" -> options.guard();
            case "unfair" -> options.unfair();
            case "owner" -> options.owner(value);
            case "on_queued" -> options.onQueued(this::sayQueued);
            default -> options;
          };
    }
    return options;
  }

  private static Duration millis(String value) {
    return Duration.ofMillis(Long.parseLong(value));
  }

  private void sayState(String otherwise, Optional<Leader> leader) {
    say(
        leader
            .map(
                it ->
                    "led %s %d %s"
                        .formatted(it.value().toStringUtf8(), it.fencingToken(), it.sidecar()))
            .orElse(otherwise));
  }

  private void report(Exception error) {
    Map<Class<?>, String> outcomes =
        Map.of(
            BusyException.class, "busy",
            LostException.class, "was_lost",
            UnavailableException.class, "unavailable",
            InterruptedException.class, "cancelled");
    String outcome = outcomes.getOrDefault(error.getClass(), "refused");
    say(error instanceof InterruptedException ? outcome : outcome + " " + error.getMessage());
  }

  private void say(String answer) {
    System.out.println(getName() + " " + answer);
  }
}
