<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>dev.weir</groupId>
    <artifactId>weir-java</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>weir-relay</artifactId>
  <name>Weir relay</name>
  <description>The program behind a Bridge's jms end, for providers of Jakarta Messaging.</description>

  <properties>
    <!-- It is a program, and has no API to describe. -->
    <maven.javadoc.skip>true</maven.javadoc.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.weir</groupId>
      <artifactId>weir-jms</artifactId>
      <version>${project.version}</version>
      <exclusions>
        <!-- The client's jar holds these already. -->
        <exclusion>
          <groupId>org.apache.qpid</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-api</artifactId>
      <version>2.0.17</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <!-- One jar with all that the relay needs, but for a provider's jars. -->
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <executions>
          <execution>
            <id>default</id>
            <configuration combine.self="override">
              <outputFile>${project.basedir}/../target/weir-relay.jar</outputFile>
              <createDependencyReducedPom>false</createDependencyReducedPom>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
