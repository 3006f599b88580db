<?xml version="1.0" encoding="UTF-8"?>
<!-- Only gathers jars: "sidelock" as an app would, "jetcd" apart because it has its own gRPC. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>sidelock</groupId>
  <artifactId>drivers</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <profiles>
    <profile>
      <id>sidelock</id>
      <dependencies>
        <dependency>
          <groupId>sidelock</groupId>
          <artifactId>sidelock</artifactId>
          <version>0.1.0</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>jetcd</id>
      <dependencies>
        <dependency>
          <groupId>io.etcd</groupId>
          <artifactId>jetcd-core</artifactId>
          <version>0.8.6</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
