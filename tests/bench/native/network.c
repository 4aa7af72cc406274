// One thread that moves bytes between sockets and Proton's connection drivers. Proton's own proactor has only
// millisecond timers, which are too coarse to send at a fixed rate.
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <proton/sasl.h>
#include <proton/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "load.h"

// Brokers limit connections that have not logged in, so they are opened a few at a time.
enum { OPENING_MAX = 32, READ_BYTES = 256 << 10, EVENTS_MAX = 256 };
// RabbitMQ forgets acknowledgements that a close follows closely, and would deliver those messages to the next run.
enum { LINGER_US = 150000 };

static Connection* connections;
static long dialled, opened, closed;
static int poller;

static void check(pn_condition_t* condition) {
  if (pn_condition_is_set(condition)) fail(pn_condition_get_name(condition), pn_condition_get_description(condition));
}

static void secure(pn_transport_t* transport) {
  static pn_ssl_domain_t* domain;
  if (!domain) {
    domain = pn_ssl_domain(PN_SSL_MODE_CLIENT);
    if (pn_ssl_domain_set_trusted_ca_db(domain, options.trust)) fail("cannot read", options.trust);
    pn_ssl_domain_set_peer_authentication(domain, PN_SSL_VERIFY_PEER_NAME, NULL);
  }
  if (pn_ssl_init(pn_ssl(transport), domain, NULL)) fail("cannot use TLS", NULL);
}

static void dial(long index) {
  Connection* connection = &connections[index];
  struct sockaddr_in address = {AF_INET, htons(options.port), {htonl(INADDR_LOOPBACK)}, {0}};
  connection->socket = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(connection->socket, (struct sockaddr*)&address, sizeof address)) fail("cannot connect:", strerror(errno));
  setsockopt(connection->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  epoll_ctl(poller, EPOLL_CTL_ADD, connection->socket, &(struct epoll_event){EPOLLIN, {.ptr = connection}});

  pn_connection_driver_init(&connection->driver, NULL, NULL);
  pn_connection_t* amqp = connection->driver.connection;
  pn_transport_t* transport = connection->driver.transport;
  char container[64];
  // A durable subscriber must come back under the same name.
  snprintf(container, sizeof container, "amqp-load-%d-%ld", options.topic ? 0 : getpid(), index);
  pn_connection_set_container(amqp, container);
  pn_connection_set_hostname(amqp, "localhost");
  if (options.user) pn_connection_set_user(amqp, options.user), pn_connection_set_password(amqp, options.password);
  pn_transport_set_max_frame(transport, 128 << 10);
  pn_sasl_set_allow_insecure_mechs(pn_sasl(transport), true);
  pn_sasl_allowed_mechs(pn_sasl(transport), options.user ? "PLAIN" : "ANONYMOUS");
  if (options.trust) secure(transport);
  pn_connection_open(amqp);
  pn_session_open(connection->session = pn_session(amqp));
  traffic_attach(connection, index);
  network_wake(connection);
}

static void dispatch(Connection* connection) {
  for (pn_event_t* event; (event = pn_connection_driver_next_event(&connection->driver));)
    switch (pn_event_type(event)) {
      case PN_CONNECTION_REMOTE_OPEN: opened++; break;
      case PN_LINK_REMOTE_DETACH:
      case PN_LINK_REMOTE_CLOSE: check(pn_link_remote_condition(pn_event_link(event))); break;
      case PN_SESSION_REMOTE_CLOSE: check(pn_session_remote_condition(pn_event_session(event))); break;
      case PN_TRANSPORT_ERROR: check(pn_transport_condition(connection->driver.transport)); break;
      case PN_CONNECTION_REMOTE_CLOSE:
        check(pn_connection_remote_condition(connection->driver.connection));
        if (!results.ended_ns) fail("the broker closed a connection", NULL);
        close(connection->socket);
        connection->socket = -1;
        closed++;
        return;
      default: traffic_handle(event);
    }
}

// Returns whether bytes are left over.
static bool write_out(Connection* connection) {
  for (pn_bytes_t bytes; (bytes = pn_connection_driver_write_buffer(&connection->driver)).size;) {
    ssize_t written = send(connection->socket, bytes.start, bytes.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (written < 0) return errno == EAGAIN;  // After any other error, the next read says why.
    pn_connection_driver_write_done(&connection->driver, written);
  }
  return false;
}

void network_wake(Connection* connection) {
  if (connection->socket >= 0) dispatch(connection);
  if (connection->socket < 0) return;
  bool blocked = write_out(connection);
  if (!blocked && connection->streaming) {
    traffic_stream(connection->streaming);
    blocked = write_out(connection);
  }
  bool wants_output = blocked || (connection->streaming && !pn_session_outgoing_bytes(connection->session));
  if (wants_output != connection->wants_output) {
    struct epoll_event interest = {EPOLLIN | (wants_output ? EPOLLOUT : 0), {.ptr = connection}};
    epoll_ctl(poller, EPOLL_CTL_MOD, connection->socket, &interest);
    connection->wants_output = wants_output;
  }
}

static void read_in(Connection* connection) {
  static char bytes[READ_BYTES];
  ssize_t size = recv(connection->socket, bytes, sizeof bytes, MSG_DONTWAIT);
  if (size == 0 || (size < 0 && errno != EAGAIN)) fail("the broker hung up", NULL);
  for (ssize_t at = 0; at < size && connection->socket >= 0;) {
    pn_rwbytes_t room = pn_connection_driver_read_buffer(&connection->driver);
    size_t piece = room.size < (size_t)(size - at) ? room.size : (size_t)(size - at);
    if (!piece && pn_connection_driver_read_closed(&connection->driver)) fail("cannot read the broker's frames", NULL);
    memcpy(room.start, bytes + at, piece);
    pn_connection_driver_read_done(&connection->driver, piece);
    at += piece;
    dispatch(connection);
  }
}

static void send_heartbeats(int64_t now) {
  for (long index = 0; index < dialled; index++) {
    if (connections[index].socket < 0) continue;
    pn_transport_tick(connections[index].driver.transport, now / 1000000);
    network_wake(&connections[index]);
  }
}

// Begins and ends the measurement. Returns when it next has something to do, or 0.
static int64_t advance(void) {
  while (dialled < options.connections && dialled - opened < OPENING_MAX) dial(dialled++);
  if (!results.began_ns && traffic_attached()) {
    start_measuring();
    traffic_begin();
  }
  if (!results.began_ns || results.ended_ns) return 0;
  int64_t next = traffic_tick();
  if (!traffic_finished()) return next;
  results.ended_ns = now_ns();
  for (long index = 0; index < dialled; index++) network_wake(&connections[index]);
  if (options.consumers) usleep(LINGER_US);
  for (long index = 0; index < dialled; index++) {
    pn_connection_close(connections[index].driver.connection);
    network_wake(&connections[index]);
  }
  return 0;
}

void network_run(void) {
  connections = calloc(options.connections, sizeof *connections);
  if (!connections) fail("out of memory", NULL);
  poller = epoll_create1(0);
  prctl(PR_SET_TIMERSLACK, 1);
  int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  epoll_ctl(poller, EPOLL_CTL_ADD, timer, &(struct epoll_event){EPOLLIN | EPOLLET, {.ptr = NULL}});
  int64_t limit = now_ns() + options.limit_s * 1000000000, heartbeat = 0, armed = 0;
  while (closed < options.connections) {
    int64_t next = advance(), now = now_ns();
    if (now > limit) fail("time limit reached", NULL);
    if (now > heartbeat) send_heartbeats(now), heartbeat = now + 2000000000;
    if (next && next != armed) {
      struct itimerspec when = {.it_value = {next / 1000000000, next % 1000000000}};
      timerfd_settime(timer, TFD_TIMER_ABSTIME, &when, NULL);
      armed = next;
    }
    struct epoll_event events[EVENTS_MAX];
    for (int index = 0, count = epoll_wait(poller, events, EVENTS_MAX, 1000); index < count; index++) {
      Connection* connection = events[index].data.ptr;
      if (!connection) continue;
      if (events[index].events & ~EPOLLOUT) read_in(connection);
      network_wake(connection);
    }
  }
}
