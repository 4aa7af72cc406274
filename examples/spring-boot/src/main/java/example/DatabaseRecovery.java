package example;

import com.arjuna.ats.jta.recovery.XAResourceRecoveryHelper;
import java.sql.SQLException;
import javax.sql.XAConnection;
import javax.sql.XADataSource;
import javax.transaction.xa.XAResource;

/**
 * Gives each of Narayana's recovery scans a new connection to the database. The starter's own helper can keep one that is
 * lost, and then that helper recovers nothing more until the application restarts.
 */
class DatabaseRecovery implements XAResourceRecoveryHelper {
    private final XADataSource database;
    private XAConnection connection;

    DatabaseRecovery(XADataSource database) {
        this.database = database;
    }

    @Override
    public boolean initialise(String parameter) {
        return true;
    }

    @Override
    public synchronized XAResource[] getXAResources() throws SQLException {
        XAConnection last = connection;
        connection = database.getXAConnection();
        if (last != null) {
            last.close();
        }
        return new XAResource[] {connection.getXAResource()};
    }
}
