import jakarta.jms.Connection;
import jakarta.jms.ConnectionFactory;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Logs in with a token, and sends one numbered message to the queue "orders", and one more for each byte of its input.
 *
 * <p>The arguments are the class of the factory and its URL. With a user and a file, the file's token is the password.
 */
public final class TokenLogin {
  private TokenLogin() {}

  public static void main(String[] arguments) throws Exception {
    ConnectionFactory factory =
        (ConnectionFactory) Class.forName(arguments[0]).getConstructor(String.class).newInstance(arguments[1]);
    try (Connection connection = arguments.length == 2
        ? factory.createConnection()
        : factory.createConnection(arguments[2], Files.readString(Path.of(arguments[3])))) {
      Session session = connection.createSession(Session.AUTO_ACKNOWLEDGE);
      MessageProducer producer = session.createProducer(session.createQueue("orders"));
      int seq = 0;
      do {
        Message message = session.createTextMessage(arguments[0]);
        message.setIntProperty("seq", seq++);
        producer.send(message);
      } while (System.in.read() >= 0);
    }
  }
}
