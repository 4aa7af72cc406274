// machine-limits FOLDER: what no broker can beat on this machine, as one line of JSON. Syncs overwrite a file that is
// already allocated, which is the fastest way to make data durable.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 2000, MESSAGE_BYTES = 1024, BLOCK_BYTES = 4 << 20, BLOCKS = 8, PASSES = 4 };

static char block[BLOCK_BYTES];
static double samples[SAMPLES];

static void require(bool holds, const char* what) {
  if (!holds) perror(what), exit(1);
}

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static int ascending(const void* left, const void* right) {
  return (*(const double*)left > *(const double*)right) - (*(const double*)left < *(const double*)right);
}

static void print_samples(const char* name) {
  qsort(samples, SAMPLES, sizeof *samples, ascending);
  printf("\"%s_p50_us\":%.1f,\"%s_p99_us\":%.1f,", name, samples[SAMPLES / 2], name, samples[SAMPLES * 99 / 100]);
}

static double synced_write_us(int file, ssize_t size, off_t offset) {
  double began = now_us();
  require(pwrite(file, block, size, offset) == size && !fdatasync(file), "write");
  return now_us() - began;
}

static bool receive(int peer) { return recv(peer, block, MESSAGE_BYTES, MSG_WAITALL) == MESSAGE_BYTES; }
static bool transmit(int peer) { return send(peer, block, MESSAGE_BYTES, 0) == MESSAGE_BYTES; }

static void measure_round_trips(void) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  socklen_t size = sizeof address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), near = socket(AF_INET, SOCK_STREAM, 0);
  require(!bind(listener, (struct sockaddr*)&address, size) && !listen(listener, 1), "listen");
  require(!getsockname(listener, (struct sockaddr*)&address, &size), "getsockname");
  require(!connect(near, (struct sockaddr*)&address, size), "connect");
  int far = accept(listener, NULL, NULL);
  setsockopt(near, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  setsockopt(far, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (!fork()) {
    close(near);
    while (receive(far) && transmit(far)) continue;
    _exit(0);
  }
  close(far);
  for (int index = 0; index < SAMPLES; index++) {
    double began = now_us();
    require(transmit(near) && receive(near), "round trip");
    samples[index] = now_us() - began;
  }
  close(near);
  wait(NULL);
}

int main(int argc, char** argv) {
  if (argc != 2) return fputs("usage: machine-limits FOLDER\n", stderr), 2;
  int file = open(argv[1], O_TMPFILE | O_WRONLY, 0600);
  require(file >= 0, argv[1]);
  for (int at = 0; at < BLOCK_BYTES; at++) block[at] = rand();
  putchar('{');
  // Allocated in small writes, so that the page cache holds it in small pieces and a small sync stays small.
  for (off_t at = 0; at < BLOCK_BYTES; at += 4096) require(pwrite(file, block, 4096, at) == 4096, "write");
  require(!fsync(file), "sync");
  for (off_t index = 0; index < SAMPLES; index++)
    samples[index] = synced_write_us(file, MESSAGE_BYTES, index * MESSAGE_BYTES);
  print_samples("sync");
  measure_round_trips();
  print_samples("round_trip");
  double total_us = 0;
  for (off_t index = 0; index < BLOCKS; index++) synced_write_us(file, BLOCK_BYTES, index * BLOCK_BYTES);
  for (off_t index = 0; index < PASSES * BLOCKS; index++)
    total_us += synced_write_us(file, BLOCK_BYTES, index % BLOCKS * BLOCK_BYTES);
  printf("\"write_bytes_per_s\":%.0f}\n", 1e6 * PASSES * BLOCKS * BLOCK_BYTES / total_us);
  return 0;
}
