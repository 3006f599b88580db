<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds the Java client and its adapters together, and is the parent of the adapters alone. -->
<project xmlns="http://maven.apache.org/POM/4.0.0" child.project.url.inherit.append.path="false">
  <modelVersion>4.0.0</modelVersion>

  <groupId>sidelock</groupId>
  <artifactId>sidelock-adapters</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <name>${project.artifactId}</name>
  <description>The parent of the adapters for the sidelock client</description>
  <licenses>
    <license>
      <name>Apache-2.0</name>
    </license>
  </licenses>
  <url>https://git.invalid/sidelock</url>
  <scm child.scm.url.inherit.append.path="false" child.scm.connection.inherit.append.path="false">
    <url>https://git.invalid/sidelock</url>
    <connection>scm:git:https://git.invalid/sidelock</connection>
  </scm>
  <developers>
    <developer>
      <name>The sidelock project</name>
      <url>https://git.invalid/sidelock</url>
    </developer>
  </developers>

  <modules>
    <module>../java</module>
    <module>concurrent</module>
    <module>shedlock</module>
    <module>spring-integration</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <shedlock.version>7.9.0</shedlock.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>sidelock</groupId>
      <artifactId>sidelock</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.16.0</version>
        <configuration>
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <arg>-Xlint:all</arg>
          </compilerArgs>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>checks</id>
      <modules>
        <module>tests</module>
      </modules>
    </profile>
  </profiles>
</project>
