#include "host.h"

#include <stdarg.h>
#include <stdio.h>

#include "block.h"

__thread Host host;

void host_fail(Host *host, const char *kind, const char *format, ...) {
  if (atomic_exchange(&host->has_failed, true)) return;
  host->fault.kind = kind;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(host->fault.message, sizeof host->fault.message, format, arguments);
  va_end(arguments);
}

void host_note(const char *kind, opsdk_cuda_site site, const char *text) {
  if (site.file == host.noted.file && site.line == host.noted.line) return;
  host.noted = site;
  char message[MESSAGE_BYTES];
  snprintf(message, sizeof message, "%s, at " SITE, text, SITE_OF(site));
  host.probes->note(kind, message, NULL);
}

int opsdk_cuda_last_error(bool clear) {
  int error = host.last_error;
  if (clear) host.last_error = 0;
  if (!host.probes) host.unread.kind = NULL; /* The source deals with it. */
  return error;
}

void opsdk_cuda_begin(void) {
  static _Atomic uint64_t calls;
  host = (Host){.is_in_call = true, .call = ++calls};
}

const opsdk_cuda_fault *opsdk_cuda_finish(void) {
  if (running) block_release();
  host.is_in_call = false;
  return host.unread.kind ? &host.unread : &host.fault;
}
