<!-- For images that use logback: the console for `kubectl logs`, a rolling file for the web UI. -->
<configuration scan="true" scanPeriod="30 seconds">
  <property name="layout" value="%d{yyyy-MM-dd HH:mm:ss,SSS} %-5level %logger - %msg%n"/>

  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>${layout}</pattern></encoder>
  </appender>

  <appender name="file" class="ch.qos.logback.core.rolling.RollingFileAppender">
    <file>${log.file}</file>
    <encoder><pattern>${layout}</pattern></encoder>
    <triggeringPolicy class="ch.qos.logback.core.rolling.SizeBasedTriggeringPolicy">
      <maxFileSize>50MB</maxFileSize>
    </triggeringPolicy>
    <rollingPolicy class="ch.qos.logback.core.rolling.FixedWindowRollingPolicy">
      <fileNamePattern>${log.file}.%i</fileNamePattern>
      <maxIndex>4</maxIndex>
    </rollingPolicy>
  </appender>

  <root level="${ROOT_LOG_LEVEL:-INFO}">
    <appender-ref ref="console"/>
    <appender-ref ref="file"/>
  </root>
</configuration>
