package example;

import io.sidelock.Sidelock;
import io.sidelock.shedlock.SidelockLockProvider;
import java.time.Instant;
import net.javacrumbs.shedlock.core.LockProvider;
import net.javacrumbs.shedlock.spring.annotation.EnableSchedulerLock;
import net.javacrumbs.shedlock.spring.annotation.SchedulerLock;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

@SpringBootApplication
@EnableScheduling
@EnableSchedulerLock(defaultLockAtMostFor = "10m")
public class Billing {
  @Bean
  Sidelock sidelock() {
    return new Sidelock();
  }

  @Bean
  LockProvider lockProvider(Sidelock sidelock) {
    return new SidelockLockProvider(sidelock);
  }

  @Scheduled(cron = "*/5 * * * * *")
  @SchedulerLock(name = "invoices", lockAtLeastFor = "3s")
  public void sendInvoices() {
    long token = SidelockLockProvider.fencingToken();
    System.out.println("invoices at " + Instant.now() + " with token " + token);
  }

  public static void main(String[] args) {
    SpringApplication.run(Billing.class, args);
  }
}
