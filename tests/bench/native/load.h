// amqp-load: a load generator for any AMQP 1.0 broker on this machine. It is built on Qpid Proton, so it shares no
// code with a broker under test. amqp-load.c has the options and the report, network.c the sockets, traffic.c the
// links, and payload.c the messages.
#pragma once

#include <proton/connection_driver.h>
#include <proton/engine.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
  const char *send, *receive, *selector, *trust, *user, *password;
  long port, producers, consumers, connections;
  long count, first, size, window, rate, delay_ms;
  long duration_ms, limit_s, broker_pid;
  long non_durable, topic, label, shares, untyped;
} Options;

// With --shares the consumers are numbered from here, so that every key has five digits.
enum { FIRST_KEY = 10000 };

// Times in buckets 1% wide, from a nanosecond up to several minutes.
enum { BUCKETS = 2800 };
typedef struct {
  long counts[BUCKETS], total;
} Histogram;

typedef struct {
  int64_t began_ns, first_message_ns, ended_ns;
  long confirmed, received;
  Histogram confirm, end_to_end;
} Results;

typedef struct Party Party;

typedef struct {
  pn_connection_driver_t driver;
  int socket;
  bool wants_output;
  pn_session_t* session;
  // The producer whose message is too large to hand to Proton at once.
  Party* streaming;
} Connection;

extern Options options;
extern Results results;

int64_t now_ns(void);
_Noreturn void fail(const char* what, const char* detail);
void record(Histogram* histogram, int64_t ns);
void start_measuring(void);

// Runs until every connection has closed.
void network_run(void);
// Lets a connection act on what was done to its links outside its own events.
void network_wake(Connection* connection);

void traffic_attach(Connection* connection, long index);
bool traffic_attached(void);
void traffic_begin(void);
void traffic_handle(pn_event_t* event);
void traffic_stream(Party* producer);
// Sends what is due. Returns when to call again, or 0.
int64_t traffic_tick(void);
bool traffic_finished(void);

// Whether each message has its key in its own address, and so goes through an anonymous sender.
bool payload_is_addressed(void);
void payload_prepare(void);
// All of message `seq` that comes before its body's bytes.
pn_bytes_t payload_head(long seq);
// The bytes that every body has from `offset` on, as far as they are in one piece.
pn_bytes_t payload_body(long offset);
// Reads the beginning of a received message. Returns where its body's bytes start.
size_t payload_parse(const char* bytes, size_t size, long* seq);
