<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds the Java recipe against the client of this checkout, and installs neither. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>example</groupId>
  <artifactId>transfer-with-client</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>../../clients/java</module>
    <module>../../examples/transfer/java</module>
  </modules>
</project>
