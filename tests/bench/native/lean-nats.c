// NATS JetStream. The address is a work queue's subject and name, and its pull consumer is called "worker".
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lean.h"

static char queue[64];
static long requested;

void protocol_open(Wire* wire) {
  snprintf(queue, sizeof queue, "%s", wire == &producer ? options.send : options.receive);
  if (strchr(queue, '#')) *strchr(queue, '#') = '0';
  PUT(wire, "CONNECT {\"verbose\":false}\r\n");
  wire == &producer ? PUT(wire, "SUB confirms 1\r\nPING\r\n") : PUT(wire, "SUB deliveries 1\r\nPING\r\n");
}

size_t protocol_read(Wire* wire, const char* bytes, size_t size) {
  const char* line_end = memchr(bytes, '\r', size);
  if (!line_end || line_end + 2 > bytes + size) return 0;
  size_t line = line_end + 2 - bytes;
  if (!memcmp(bytes, "-ERR", 4)) fail("the server reports an error", NULL);
  if (!memcmp(bytes, "PING", 4)) PUT(wire, "PONG\r\n");
  if (!memcmp(bytes, "PONG", 4)) wire->is_ready = true;
  if (memcmp(bytes, "MSG ", 4)) return line;

  const char *last_space = memrchr(bytes, ' ', line), *payload = bytes + line;
  size_t length = strtoul(last_space, NULL, 10);
  if (size < line + length + 2) return 0;
  if (wire == &producer) {
    if (memmem(payload, length, "error", 5)) fail("a send was refused", NULL);
    handle_confirmed(1);
  } else {
    handle_message(payload, length);
    const char* reply = memrchr(bytes, ' ', last_space - bytes);
    PUT(wire, "PUB"), put(wire, reply, last_space - reply), PUT(wire, " 0\r\n\r\n");
  }
  return line + length + 2;
}

bool protocol_has_credit(void) { return true; }

void protocol_send(pn_bytes_t head, pn_bytes_t body) {
  static char line[128];
  static size_t line_size;
  if (!line_size) line_size = snprintf(line, sizeof line, "PUB %s confirms %zu\r\n", queue, head.size + body.size);
  put(&producer, line, line_size), put(&producer, head.start, head.size), put(&producer, body.start, body.size);
  PUT(&producer, "\r\n");
}

void protocol_acknowledge(void) {
  while (requested - results.received <= CREDIT / 2) {
    char line[200];
    const char* form = "PUB $JS.API.CONSUMER.MSG.NEXT.%s.worker deliveries 13\r\n{\"batch\":%d}\r\n";
    put(&consumer, line, snprintf(line, sizeof line, form, queue, CREDIT / 2));
    requested += CREDIT / 2;
  }
}

void protocol_close(Wire* wire) { (void)wire; }
