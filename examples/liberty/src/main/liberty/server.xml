<server>
  <featureManager>
    <feature>mdb-3.2</feature>
    <feature>jms-2.0</feature>
    <feature>jca-1.7</feature>
    <feature>jdbc-4.2</feature>
    <feature>jndi-1.0</feature>
  </featureManager>

  <!-- The environment overrides these. -->
  <variable name="WEIR_URL" defaultValue="amqp://localhost:5672"/>
  <variable name="WEIR_PASSWORD" defaultValue="for-a-trial"/>
  <variable name="DATABASE_URL" defaultValue="jdbc:postgresql://localhost/billing"/>

  <resourceAdapter id="weir" location="${server.config.dir}/weir-ra-javax.rar">
    <properties.weir url="${WEIR_URL}" userName="billing" password="${WEIR_PASSWORD}"/>
  </resourceAdapter>
  <jmsConnectionFactory jndiName="jms/ConnectionFactory">
    <properties.weir/>
  </jmsConnectionFactory>
  <jmsQueue id="jms/Orders" jndiName="jms/Orders">
    <properties.weir address="orders"/>
  </jmsQueue>
  <jmsQueue jndiName="jms/Invoices">
    <properties.weir address="invoices"/>
  </jmsQueue>
  <jmsActivationSpec id="billing/Billing">
    <properties.weir/>
  </jmsActivationSpec>

  <dataSource jndiName="jdbc/Billing" type="javax.sql.XADataSource">
    <jdbcDriver>
      <library>
        <file name="${server.config.dir}/postgresql.jar"/>
      </library>
    </jdbcDriver>
    <properties.postgresql URL="${DATABASE_URL}" user="billing"/>
  </dataSource>

  <!-- By default, a commit or a rollback that has failed is tried again only after a minute. -->
  <transaction heuristicRetryInterval="2s" heuristicRetryWait="0"/>

  <ejbApplication location="billing.jar"/>
</server>
