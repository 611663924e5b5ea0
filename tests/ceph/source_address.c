/* Preloaded into a client, so that it connects from $SOURCE. On loopback it would come from 127.0.0.1. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int connect(int fd, const struct sockaddr *to, socklen_t size) {
    struct sockaddr_in from = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(getenv("SOURCE"))};
    if (to->sa_family == AF_INET)
        bind(fd, (struct sockaddr *)&from, sizeof from);
    return syscall(SYS_connect, fd, to, size);
}
