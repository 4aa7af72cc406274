// Producers and consumers. Every send waits for the broker's outcome, and every receive is checked and acknowledged.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "load.h"

enum { CREDIT = 1000, CHUNK_BYTES = 1 << 20, HEAD_BYTES_MAX = 1024 };

// A producer or a consumer.
struct Party {
  Connection* connection;
  pn_link_t* link;
  long number;
  // Messages that it has to handle, that are due, that it has sent or received, and that are confirmed.
  long count, due, handled, confirmed;
  // How much of the current message's body has passed; -1 before its head.
  long offset;
};

static Party* parties;
static long attached, due_in_all, count_in_all, expected_in_all;
static bool stopped;

static long party_count(void) { return options.producers + options.consumers; }

static int64_t due_ns(long producer, long index) {
  return results.began_ns + (int64_t)((index * options.producers + producer) * 1e9 / options.rate);
}

// The text with the number in place of its #. It lasts until the next call.
static const char* numbered(const char* pattern, long number) {
  static char text[512];
  const char* mark = strchr(pattern, '#');
  if (options.shares) number += FIRST_KEY;
  if (mark) snprintf(text, sizeof text, "%.*s%ld%s", (int)(mark - pattern), pattern, number, mark + 1);
  return mark ? text : pattern;
}

// How many of the messages that its producer sends a consumer gets.
static long share_of(const Party* consumer, long sent) {
  if (!options.shares) return sent;
  return sent / options.consumers + (consumer->number < sent % options.consumers);
}

static void set_address(pn_terminus_t* terminus, const char* pattern, long number) {
  pn_terminus_set_address(terminus, numbered(pattern, number));
  if (options.untyped) return;
  pn_data_put_symbol(pn_terminus_capabilities(terminus), pn_bytes(5, options.topic ? "topic" : "queue"));
}

static void set_selector(pn_data_t* filter, const char* selector) {
  pn_data_put_map(filter), pn_data_enter(filter);
  pn_data_put_symbol(filter, pn_bytes(12, "jms-selector"));
  pn_data_put_described(filter), pn_data_enter(filter);
  pn_data_put_ulong(filter, 0x0000468C00000004);
  pn_data_put_string(filter, pn_bytes(strlen(selector), selector));
}

void traffic_attach(Connection* connection, long index) {
  if (!parties && !(parties = calloc(party_count(), sizeof *parties))) fail("out of memory", NULL);
  for (; index < party_count(); index += options.connections) {
    bool sends = index < options.producers;
    Party* party = &parties[index];
    *party =
        (Party){connection, .number = sends ? index : index - options.producers, .count = options.count, .offset = -1};
    if (!sends) party->count = share_of(party, options.count);
    char name[64];
    snprintf(name, sizeof name, "link-%ld", index);
    party->link = sends ? pn_sender(connection->session, name) : pn_receiver(connection->session, name);
    pn_terminus_t* terminus = sends ? pn_link_target(party->link) : pn_link_source(party->link);
    if (!sends || !payload_is_addressed()) set_address(terminus, sends ? options.send : options.receive, party->number);
    if (!sends && options.selector)
      set_selector(pn_terminus_filter(terminus), numbered(options.selector, party->number));
    if (!sends && options.topic) {
      pn_terminus_set_durability(terminus, PN_DELIVERIES);
      pn_terminus_set_expiry_policy(terminus, PN_EXPIRE_NEVER);
    }
    pn_link_set_snd_settle_mode(party->link, PN_SND_UNSETTLED);
    pn_link_set_context(party->link, party);
    pn_link_open(party->link);
  }
}

bool traffic_attached(void) { return attached == party_count(); }

// Hands Proton the next chunk of the current message. Returns whether that was the last.
static bool send_chunk(Party* party) {
  pn_bytes_t body = payload_body(party->offset);
  pn_link_send(party->link, body.start, body.size);
  party->offset += body.size;
  if (party->offset < options.size) {
    if (party->connection->streaming && party->connection->streaming != party)
      fail("large messages need a connection each", NULL);
    party->connection->streaming = party;
    return false;
  }
  pn_link_advance(party->link);
  party->connection->streaming = NULL;
  party->offset = -1;
  party->handled++;
  return true;
}

static void produce(Party* party) {
  long allowed = options.rate && party->due < party->count ? party->due : party->count;
  while (party->offset < 0 && party->handled < allowed && party->handled - party->confirmed < options.window &&
         pn_link_credit(party->link) > 0) {
    pn_delivery_t* delivery = pn_delivery(party->link, pn_dtag((char*)&party->handled, sizeof party->handled));
    pn_delivery_set_context(delivery,
                            (void*)(intptr_t)(options.rate ? due_ns(party->number, party->handled) : now_ns()));
    pn_bytes_t head = payload_head(options.first + party->handled);
    pn_link_send(party->link, head.start, head.size);
    party->offset = 0;
    send_chunk(party);
  }
}

void traffic_stream(Party* producer) {
  if (pn_session_outgoing_bytes(producer->connection->session) < CHUNK_BYTES && send_chunk(producer)) produce(producer);
}

static void check_body(Party* party, const char* bytes, size_t size) {
  while (size) {
    pn_bytes_t expected = payload_body(party->offset);
    size_t piece = expected.size < size ? expected.size : size;
    if (!piece || memcmp(bytes, expected.start, piece)) fail("received a damaged body", NULL);
    bytes += piece, size -= piece, party->offset += piece;
  }
}

// Checks what has come of the current message. Returns whether that was all of it.
static bool read_message(Party* party, pn_delivery_t* delivery) {
  static char bytes[CHUNK_BYTES];
  if (pn_delivery_partial(delivery) && pn_delivery_pending(delivery) < HEAD_BYTES_MAX) return false;
  for (ssize_t size; (size = pn_link_recv(party->link, bytes, sizeof bytes)) > 0;) {
    size_t start = 0;
    if (party->offset < 0) {
      long seq;
      start = payload_parse(bytes, size, &seq);
      long expected = options.shares ? party->handled * options.consumers + party->number : party->handled;
      if (seq != options.first + expected) {
        snprintf(bytes, sizeof bytes, "%ld came in place of %ld", seq, options.first + expected);
        fail("a message is missing, repeated or out of order:", bytes);
      }
      party->offset = 0;
    }
    check_body(party, bytes + start, size - start);
  }
  if (pn_delivery_partial(delivery)) return false;
  if (party->offset != options.size) fail("received a body that is cut short", NULL);
  party->offset = -1;
  return true;
}

static void consume(Party* party) {
  for (pn_delivery_t* delivery; (delivery = pn_link_current(party->link));) {
    if (!read_message(party, delivery)) break;
    if (!results.received++) results.first_message_ns = now_ns();
    if (options.rate) record(&results.end_to_end, now_ns() - due_ns(party->number % options.producers, party->handled));
    pn_link_advance(party->link);
    pn_delivery_update(delivery, PN_ACCEPTED);
    pn_delivery_settle(delivery);
    party->handled++;
  }
  long credit = pn_link_credit(party->link), wanted = party->count - party->handled - credit;
  if (credit <= CREDIT / 2 && wanted > 0)
    pn_link_flow(party->link, wanted < CREDIT - credit ? wanted : CREDIT - credit);
}

static void work(Party* party) {
  if (results.began_ns) pn_link_is_sender(party->link) ? produce(party) : consume(party);
}

static void on_outcome(Party* party, pn_delivery_t* delivery) {
  uint64_t outcome = pn_delivery_remote_state(delivery);
  pn_disposition_t* remote = pn_delivery_remote(delivery);
  if (!outcome) return;
  if (outcome != PN_ACCEPTED) fail("refused:", pn_condition_get_description(pn_disposition_condition(remote)));
  record(&results.confirm, now_ns() - (intptr_t)pn_delivery_get_context(delivery));
  party->confirmed++, results.confirmed++;
  pn_delivery_settle(delivery);
}

void traffic_handle(pn_event_t* event) {
  pn_event_type_t type = pn_event_type(event);
  if (type != PN_LINK_REMOTE_OPEN && type != PN_LINK_FLOW && type != PN_DELIVERY) return;
  pn_link_t* link = pn_event_link(event);
  Party* party = pn_link_get_context(link);
  if (type == PN_LINK_REMOTE_OPEN) attached++;
  if (type == PN_DELIVERY && pn_link_is_sender(link) && pn_delivery_updated(pn_event_delivery(event))) {
    pn_delivery_clear(pn_event_delivery(event));
    on_outcome(party, pn_event_delivery(event));
  }
  work(party);
}

void traffic_begin(void) {
  count_in_all = options.count * options.producers;
  expected_in_all = options.count * (options.shares ? 1 : options.consumers);
  for (long index = party_count() - 1; index >= 0; index--) {
    work(&parties[index]);
    network_wake(parties[index].connection);
  }
}

// Cuts each count down to what is already due or begun.
static void stop_sending(void) {
  stopped = true;
  count_in_all = expected_in_all = 0;
  for (long index = 0; index < party_count(); index++) {
    Party* party = &parties[index];
    if (index < options.producers) {
      long begun = options.rate ? party->due : party->handled + (party->offset >= 0);
      if (begun < party->count) party->count = begun;
      count_in_all += party->count;
    } else {
      expected_in_all += party->count = share_of(party, parties[party->number % options.producers].count);
    }
  }
}

int64_t traffic_tick(void) {
  if (stopped) return 0;
  int64_t now = now_ns(), end = options.duration_ms ? results.began_ns + options.duration_ms * 1000000 : 0, next = end;
  if (options.rate) {
    long first = due_in_all;
    while (due_in_all < count_in_all && due_ns(due_in_all, 0) <= now) parties[due_in_all++ % options.producers].due++;
    for (long at = first; at < due_in_all && at < first + options.producers; at++) {
      produce(&parties[at % options.producers]);
      network_wake(parties[at % options.producers].connection);
    }
    if (due_in_all < count_in_all) next = due_ns(due_in_all, 0);
  }
  if (end && now >= end) stop_sending();
  return stopped ? 0 : next;
}

bool traffic_finished(void) { return results.confirmed == count_in_all && results.received == expected_in_all; }
