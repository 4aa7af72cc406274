<?xml version="1.0" encoding="UTF-8"?>
<!-- Lists OpenMQ's distribution, which has its broker and its client. Later ones need Java 21. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.weir</groupId>
  <artifactId>openmq</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.glassfish.mq</groupId>
      <artifactId>mq-distribution</artifactId>
      <version>6.5.1</version>
      <type>zip</type>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
