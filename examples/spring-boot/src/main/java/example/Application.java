package example;

import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import dev.snowdrop.boot.narayana.core.jdbc.GenericXADataSourceWrapper;
import dev.snowdrop.boot.narayana.core.properties.NarayanaProperties;
import dev.weir.jms.WeirConnectionFactory;
import jakarta.jms.ConnectionFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.jdbc.XADataSourceWrapper;
import org.springframework.boot.jms.XAConnectionFactoryWrapper;
import org.springframework.context.annotation.Bean;

/** The only class that names Weir. */
@SpringBootApplication
public class Application {
    public static void main(String[] arguments) {
        SpringApplication.run(Application.class, arguments);
    }

    /** The wrapper pools connections, enlists their sessions in Narayana's transactions, and recovers through them. */
    @Bean
    ConnectionFactory jmsConnectionFactory(
            XAConnectionFactoryWrapper wrapper,
            @Value("${weir.url}") String url,
            @Value("${weir.user}") String user,
            @Value("${weir.password}") String password) throws Exception {
        return wrapper.wrapConnectionFactory(new WeirConnectionFactory(user, password, url));
    }

    @Bean
    XADataSourceWrapper xaDataSourceWrapper(XARecoveryModule recovery, NarayanaProperties properties) {
        XADataSourceWrapper usual = new GenericXADataSourceWrapper(recovery, properties.getTransactionalDriver());
        return database -> {
            recovery.addXAResourceRecoveryHelper(new DatabaseRecovery(database));
            return usual.wrapDataSource(database);
        };
    }
}
