<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>sidelock</groupId>
    <artifactId>sidelock-adapters</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>sidelock-spring-integration</artifactId>
  <name>${project.artifactId}</name>
  <description>A Spring Integration LockRegistry on sidelock</description>

  <dependencies>
    <dependency>
      <groupId>sidelock</groupId>
      <artifactId>sidelock-concurrent</artifactId>
      <version>${project.version}</version>
    </dependency>
    <!-- The app's own version counts. -->
    <dependency>
      <groupId>org.springframework.integration</groupId>
      <artifactId>spring-integration-core</artifactId>
      <version>7.2.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
