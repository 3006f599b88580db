<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>sidelock</groupId>
    <artifactId>sidelock-adapters</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>sidelock-concurrent</artifactId>
  <name>${project.artifactId}</name>
  <description>java.util.concurrent's Lock and ReadWriteLock on sidelock</description>
</project>
