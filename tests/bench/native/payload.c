// Messages are encoded once and patched for each send, so that the client spends little on them.
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "load.h"

// A prime, so that a body that repeats or drops a power-of-two chunk does not match.
enum { PATTERN_BYTES = 1048573 };

// The key seq and the type code of a long, as they stand before the value on the wire.
static const char SEQ_KEY[] = "\xa1\x03seq\x81", DATA_SECTION[] = "\x00\x53\x75";

static char pattern[PATTERN_BYTES], head[256];
static size_t head_size, seq_at, label_at, time_at;
static int64_t first_due_ms;

static void append(const void* bytes, size_t size) {
  memcpy(head + head_size, bytes, size);
  head_size += size;
}
#define APPEND(literal) append(literal, sizeof literal - 1)

// Leaves room for a value, and returns its place.
static size_t reserve(size_t size) { return (head_size += size) - size; }

static void patch(size_t at, uint64_t value) {
  value = htobe64(value);
  memcpy(head + at, &value, sizeof value);
}

void payload_prepare(void) {
  for (long at = 0; at < PATTERN_BYTES; at++) pattern[at] = rand();
  APPEND("\x00\x53\x70\xc0\x02\x01");
  append(options.non_durable ? "\x42" : "\x41", 1);
  if (options.delay_ms) {
    APPEND("\x00\x53\x72\xc1\x1f\x02\xa3\x13x-opt-delivery-time\x81");
    time_at = reserve(8);
    first_due_ms = time(NULL) * 1000 + options.delay_ms;
  }
  APPEND("\x00\x53\x74\xc1");
  append(options.label ? "\x28\x04" : "\x0f\x02", 2);
  APPEND(SEQ_KEY);
  seq_at = reserve(8);
  if (options.label) {
    APPEND("\xa1\x05label\xa1\x10order-");
    label_at = reserve(10);
  }
  uint32_t size = htobe32(options.size);
  APPEND(DATA_SECTION);
  APPEND("\xb0");
  append(&size, sizeof size);
}

pn_bytes_t payload_head(long seq) {
  patch(seq_at, seq);
  if (time_at) patch(time_at, first_due_ms + seq * 7919 % options.delay_ms);
  if (label_at)
    for (long digit = 9, rest = seq; digit >= 0; digit--, rest /= 10) head[label_at + digit] = '0' + rest % 10;
  return pn_bytes(head_size, head);
}

pn_bytes_t payload_body(long offset) {
  long at = offset % PATTERN_BYTES, left = options.size - offset;
  return pn_bytes(left < PATTERN_BYTES - at ? left : PATTERN_BYTES - at, pattern + at);
}

size_t payload_parse(const char* bytes, size_t size, long* seq) {
  const char *end = bytes + size, *key = memmem(bytes, size, SEQ_KEY, sizeof SEQ_KEY - 1);
  if (!key || end - key < 14) fail("received a message that was not sent", NULL);
  uint64_t value;
  memcpy(&value, key + 6, sizeof value);
  *seq = be64toh(value);
  const char* section = memmem(key + 14, end - key - 14, DATA_SECTION, 3);
  if (!section || end - section < 5) fail("received a message with no body", NULL);
  size_t start = section - bytes + (section[3] == '\xa0' ? 5 : 8);
  if (start > size) fail("received a message that is cut short", NULL);
  return start;
}
