<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>sidelock</groupId>
    <artifactId>sidelock-adapters</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>sidelock-shedlock</artifactId>
  <name>${project.artifactId}</name>
  <description>A ShedLock LockProvider on sidelock</description>

  <dependencies>
    <!-- The app's own version counts. -->
    <dependency>
      <groupId>net.javacrumbs.shedlock</groupId>
      <artifactId>shedlock-core</artifactId>
      <version>${shedlock.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
